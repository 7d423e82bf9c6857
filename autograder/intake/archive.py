"""Lists and reads the files of a class or a submission, within limits and leaving out junk."""

import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from autograder.intake import kinds, limits, listing
from autograder.intake.limits import CLASS, MIB, SUBMISSION
from autograder.model.errors import KitError, NeedsAttention
from autograder.model.submission import HandedInFile

_TAR_NAME = re.compile(r"\.(tar(\.(gz|bz2|xz))?|tgz|tbz2?|txz)$", re.IGNORECASE)
_OFFICE_PARTS = {"[Content_Types].xml", "META-INF/manifest.xml"}
_MACOS_METADATA = b"\x00\x05\x16\x07"


def folder_files(folder: Path) -> list[HandedInFile]:
    """List one submission's folder, sorted by name. A link is listed, but cannot be read."""
    entries = _sorted(
        listing.folder_entries(folder), SUBMISSION.files, listing.storable_name(folder.name)
    )
    return [entry for entry in entries if not entry.is_folder]


def class_files(path: Path) -> list[HandedInFile]:
    """List a class's folder, zip or tar, sorted by name. Any other file is listed by itself.

    So that no student goes unseen, an empty folder is listed too, under a name that ends in `/`.
    So is a link or a folder that cannot be opened, and its `read` raises `NeedsAttention`.
    Raises `KitError` only if the download as a whole cannot be read.
    """
    name = listing.storable_name(path.name)
    try:
        if path.is_dir():
            found = listing.folder_entries(path)
        elif not path.is_file():
            raise KitError(
                f"There is no file or folder {listing.storable_name(str(path))}. Check the path."
            )
        elif _is_zip_file(path):
            found = listing.zip_entries(io.FileIO(path), CLASS, name)
        elif _TAR_NAME.search(name):
            found = listing.zip_entries(listing.tar_as_zip(path, name), CLASS, name)
        else:
            return [listing.loose_file(path.resolve(), name)]
        entries = _sorted(found, CLASS.files, name)
    except NeedsAttention as error:
        raise KitError(str(error)) from None
    # In sorted order, whatever a folder holds comes straight after it.
    following = [entry.name for entry in entries[1:]] + [""]
    return [
        entry
        for entry, next_name in zip(entries, following, strict=False)
        if not (entry.is_folder and next_name.startswith(entry.name))
    ]


def _is_zip_file(path: Path) -> bool:
    with path.open("rb") as file:
        starts_as_zip = kinds.is_zip(file.read(4))
    return kinds.suffix(path.name) == "zip" or (starts_as_zip and not kinds.kind_by_name(path.name))


def _sorted(entries: Iterable[HandedInFile], most: int, label: str) -> list[HandedInFile]:
    """Sort a listing by name, and stop as soon as it has too many files or folders."""
    files: list[HandedInFile] = []
    folders: dict[str, HandedInFile] = {}
    for entry in entries:
        if entry.is_folder:
            folders[entry.name] = entry
        else:
            files.append(entry)
        _check_limit(max(len(files), len(folders)), most, f"{most:,} files in {label}")
    return sorted([*folders.values(), *files], key=lambda entry: entry.name)


def read_submission(files: Sequence[HandedInFile]) -> dict[str, bytes]:
    """Read all that grading needs of one submission, or raise `NeedsAttention`.

    Zips are replaced by their files, under names such as `work.zip/perceptron.py`. A file that
    cannot be code (a video, a PDF) keeps its name and loses its content. Reading the result
    again changes nothing.
    """
    reader = _Reader()
    reader.add(files, prefix="", depth=0)
    if reader.skipped and not any(reader.found.values()):
        raise reader.skipped[0]
    return reader.found


class _Reader:
    """Reads one submission, and counts how much of each limit it has used."""

    def __init__(self) -> None:
        self.found: dict[str, bytes] = {}
        self.skipped: list[NeedsAttention] = []
        """Why some files could not be read. Their names suggest no code, so reading went on."""
        self._files = self._file_bytes = self._zip_bytes = self._zip_entries = 0

    def add(self, files: Sequence[HandedInFile], prefix: str, depth: int) -> None:
        files = [file for file in files if not _is_in_junk(file.name)]
        self._files += len(files)
        _check_limit(self._files, SUBMISSION.files, f"{SUBMISSION.files:,} files")
        for file in files:
            name, kind = prefix + file.name, kinds.kind_by_name(file.name)
            # A lone "document" may be code, renamed to get past an upload form. It is lone if the
            # only other files are the zips around it.
            if kind and not (kind in kinds.DOCUMENTS and self._files == depth + 1):
                self._keep(name, b"")
            elif file.is_folder:
                continue
            elif kinds.is_zip(content := self._read(file)):
                self._add_zip(name, content, depth + 1)
            else:
                self._add_file(name, content)

    def _read(self, file: HandedInFile) -> bytes:
        try:
            return file.read()
        except NeedsAttention as fault:
            if kinds.is_named_as_work(file.name) or len(self.skipped) == limits.UNREADABLE_FILES:
                raise
            self.skipped.append(fault)
            return b""

    def _add_file(self, name: str, content: bytes) -> None:
        # All that was read counts, kept or not, so that a zip cannot cost endless time.
        self._file_bytes += len(content)
        _check_size(len(content), limits.FILE_BYTES, f"in {name}")
        _check_size(self._file_bytes, limits.SUBMISSION_BYTES, "of files")
        if kinds.kind_by_content(content):
            self._keep(name, content[: kinds.SIGNATURE_BYTES])
        elif not content.startswith(_MACOS_METADATA):
            self._keep(name, content)

    def _add_zip(self, name: str, content: bytes, depth: int) -> None:
        self._zip_bytes += len(content)
        self._zip_entries += content.count(listing.INDEX_ENTRY)
        most = SUBMISSION.zip_entries
        _check_size(self._zip_bytes, limits.ZIP_BYTES, "of zips")
        _check_limit(self._zip_entries, most, f"{most:,} entries in zips")
        _check_limit(depth, limits.ZIP_NESTING, f"{limits.ZIP_NESTING} levels of zips inside zips")
        entries = listing.zip_entries(io.BytesIO(content), SUBMISSION, name)
        inside = [file for file in _sorted(entries, SUBMISSION.files, name) if not file.is_folder]
        if not inside or any(file.name in _OFFICE_PARTS for file in inside):
            self._keep(name, b"")
        else:
            self.add(inside, f"{name}/", depth)

    def _keep(self, name: str, content: bytes) -> None:
        # A zip can hold one name twice, and either entry may be the work.
        while self.found.setdefault(name, content) != content:
            folder, slash, last = name.rpartition("/")
            stem, dot, ending = last.partition(".")
            name = f"{folder}{slash}{stem} ({len(self.found) + 1}){dot}{ending}"


def _is_in_junk(name: str) -> bool:
    return any(kinds.is_junk(part) for part in name.split("/") if part not in (".", ".."))


def _check_size(size: int, limit: int, of_what: str) -> None:
    _check_limit(size, limit, f"{limit // MIB} MiB {of_what}")


def _check_limit(amount: int, limit: int, in_words: str) -> None:
    if amount > limit:
        raise NeedsAttention(f"This is past the limit of {in_words}. Ask for the code alone.")


contents = read_submission
