"""Lists and reads the files of a class or a submission, within limits and leaving out junk."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from autograder.intake import kinds, limits
from autograder.intake.limits import CLASS, MIB, SUBMISSION, ListingLimits
from autograder.intake.listing import (
    INDEX_ENTRY,
    folder_entries,
    is_tar,
    loose_file,
    shown,
    tar_entries,
    zip_entries,
)
from autograder.model.errors import KitError, NeedsAttention
from autograder.model.submission import FolderContent, HandedInFile

_OFFICE_PARTS = {"[Content_Types].xml", "META-INF/manifest.xml"}
_APPLE_DOUBLE = b"\x00\x05\x16\x07"


def zip_files(
    source: Path | bytes, limits: ListingLimits = SUBMISSION, label: str = "The zip"
) -> list[HandedInFile]:
    """List one submission's zip, sorted by name. Zips inside it stay closed. Names may repeat."""
    label = shown(source.name) if isinstance(source, Path) else label
    return _sort_entries(zip_entries(source, limits, label), limits, label)[0]


def folder_files(folder: Path, limits: ListingLimits = SUBMISSION) -> list[HandedInFile]:
    """List one submission's folder, sorted by name. A link is listed, but cannot be read."""
    return _sort_entries(folder_entries(folder), limits, shown(folder.name))[0]


def class_files(path: Path) -> list[HandedInFile]:
    """List a class's folder, zip or tar, sorted by name. Any other file is listed by itself.

    So that no student goes unseen, a folder with nothing else to list (it is empty, or holds only
    junk) is one entry whose name ends in `/` and whose content is empty. A link, a special file
    or a closed folder is listed too, and its `read` raises `NeedsAttention`; a link to a folder
    has a name that ends in `/`. Pass all of these on to `contents` like any other file.

    Raises `KitError` only if the download as a whole cannot be read.
    """
    name = shown(path.name)
    try:
        if path.is_dir():
            entries = folder_entries(path)
        elif not path.is_file():
            raise KitError(f"There is no file or folder {shown(str(path))}. Check the path.")
        elif _holds_zip(path):
            entries = zip_entries(path, CLASS, name)
        elif is_tar(name):
            entries = tar_entries(path, name)
        else:
            return [loose_file(path.resolve(), name)]
        files, folders = _sort_entries(entries, CLASS, name)
    except OSError as error:
        raise KitError(f"{name} cannot be read ({error.strerror}). Check the path.") from None
    except NeedsAttention as error:
        raise KitError(str(error)) from None
    parents = _parent_folders([*(file.name for file in files), *folders])
    empty = [HandedInFile(name, FolderContent()) for name in folders if name[:-1] not in parents]
    return sorted(files + empty, key=lambda file: file.name)


def _parent_folders(names: Iterable[str]) -> set[str]:
    """Every folder that holds one of these files or folders, at any depth."""
    parents: set[str] = set()
    for name in names:
        parent = name.removesuffix("/").rpartition("/")[0]
        while parent and parent not in parents:
            parents.add(parent)
            parent = parent.rpartition("/")[0]
    return parents


def contents(files: Sequence[HandedInFile]) -> dict[str, bytes]:
    """Read all that grading needs of one submission, or raise `NeedsAttention`.

    Zips are replaced by their files, under names such as `work.zip/perceptron.py`. A file that
    cannot be code (a video, a PDF) keeps its name and loses its content. Reading the result
    again changes nothing.
    """
    reading = _Reading()
    reading.add(files, prefix="", depth=0)
    if reading.faults and not any(reading.found.values()):
        raise reading.faults[0]
    return reading.found


@dataclass
class _Reading:
    """What has been read of one submission so far, and how much of each limit it has used."""

    found: dict[str, bytes] = field(default_factory=dict)
    faults: list[NeedsAttention] = field(default_factory=list)
    """Why some files could not be read. Their names suggest no code, so reading went on."""
    files: int = 0
    file_bytes: int = 0
    zip_bytes: int = 0
    zip_entries: int = 0

    def add(self, files: Sequence[HandedInFile], prefix: str, depth: int) -> None:
        files = [file for file in files if not _in_junk(file.name)]
        self.files += len(files)
        if self.files > SUBMISSION.files:
            raise _too_much(f"{SUBMISSION.files:,} files")
        for file in files:
            kind = kinds.kind_by_name(file.name)
            # A lone "document" may be code, renamed to get past an upload form.
            if kind and not (kinds.is_document(kind) and self.files == depth + 1):
                self._keep(prefix + file.name, b"")
            elif not file.is_folder:
                self._take(prefix + file.name, self._read(file), depth)

    def _read(self, file: HandedInFile) -> bytes:
        try:
            return file.read()
        except NeedsAttention as fault:
            if kinds.is_named_as_work(file.name) or len(self.faults) == limits.UNREADABLE_FILES:
                raise
            self.faults.append(fault)
            return b""

    def _take(self, name: str, content: bytes, depth: int) -> None:
        if kinds.is_zip(content):
            self._unpack(name, content, depth + 1)
            return
        # All that was read counts, kept or not, so that a zip cannot cost endless time.
        self.file_bytes += len(content)
        if len(content) > limits.FILE_BYTES:
            raise _too_much(f"{limits.FILE_BYTES // MIB} MiB in {name}")
        if self.file_bytes > limits.SUBMISSION_BYTES:
            raise _too_much(f"{limits.SUBMISSION_BYTES // MIB} MiB of files")
        if kinds.kind_by_content(content):
            self._keep(name, content[: kinds.SIGNATURE_BYTES])
        elif not content.startswith(_APPLE_DOUBLE):
            self._keep(name, content)

    def _unpack(self, name: str, content: bytes, depth: int) -> None:
        self.zip_bytes += len(content)
        if self.zip_bytes > limits.ZIP_BYTES:
            raise _too_much(f"{limits.ZIP_BYTES // MIB} MiB of zips")
        if depth > limits.ZIP_NESTING:
            raise _too_much(f"{limits.ZIP_NESTING} levels of zips inside zips")
        self.zip_entries += content.count(INDEX_ENTRY)
        if self.zip_entries > SUBMISSION.zip_entries:
            raise _too_much(f"{SUBMISSION.zip_entries:,} entries in zips")
        inside = zip_files(content, label=name)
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


def _sort_entries(
    entries: Iterable[HandedInFile], limits: ListingLimits, label: str
) -> tuple[list[HandedInFile], set[str]]:
    """Split a listing into its files, sorted by name, and the names of its folders."""
    files: list[HandedInFile] = []
    folders: set[str] = set()
    for entry in entries:
        if entry.is_folder:
            folders.add(entry.name)
        else:
            files.append(entry)
        if max(len(files), len(folders)) > limits.files:
            raise NeedsAttention(
                f"{label} holds more than the limit of {limits.files:,} files. "
                "Leave out what is not students' code."
            )
    return sorted(files, key=lambda file: file.name), folders


def _holds_zip(path: Path) -> bool:
    with path.open("rb") as file:
        starts_as_zip = kinds.is_zip(file.read(4))
    return kinds.suffix(path.name) == "zip" or (starts_as_zip and not kinds.kind_by_name(path.name))


def _in_junk(name: str) -> bool:
    return any(kinds.is_junk(part) for part in name.split("/") if part not in (".", ".."))


def _too_much(limit: str) -> NeedsAttention:
    return NeedsAttention(f"The submission is past the limit of {limit}. Ask for the code alone.")
