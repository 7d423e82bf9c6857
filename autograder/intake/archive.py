"""Lists and reads the files in a folder, a zip or a tar, for a whole class or for one submission.

No link is followed, and nothing is unpacked to the paths that an archive names. Junk such as
`.DS_Store` is left out. A folder is listed under a name that ends in `/`.
"""

import io
import lzma
import os
import re
import shutil
import stat
import tarfile
import tempfile
import weakref
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import takewhile, zip_longest
from pathlib import Path
from typing import IO, NoReturn

from autograder.intake import kinds, limits
from autograder.intake.limits import CLASS, MIB, SUBMISSION, ListingLimits
from autograder.model.errors import KitError, NeedsAttention
from autograder.model.submission import HandedInFile

ZIP_FAULTS = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    OSError,
    ValueError,
    RuntimeError,
    OverflowError,
)
"""Everything that zipfile raises on a damaged zip."""
_INDEX_ENTRY = b"PK\x01\x02"  # Each entry in a zip's index starts with these bytes.
_ENCRYPTED_FLAG, _UTF8_NAME_FLAG = 0x1, 0x800
_WINDOWS_JUNCTION = 0xA0000003  # A junction is a kind of link that looks like a folder.
_TAR_NAME = re.compile(r"\.(tar(\.(gz|bz2|xz))?|tgz|tbz2?|txz)$", re.IGNORECASE)
# A Word or LibreOffice document is a zip that holds one of these files.
_OFFICE_PARTS = {"[Content_Types].xml", "META-INF/manifest.xml"}
_MACOS_METADATA = b"\x00\x05\x16\x07"  # Files such as `._deck.py` start with these bytes.
_IS_A_LINK = "is a link or a special file, which is never opened. Ask for the file itself."
_NO_ACCESS = "cannot be read. Check that it is there and that you may open it."


def class_files(path: Path) -> list[HandedInFile]:
    """List a class's folder, zip or tar, sorted by name. Any other file is listed by itself.

    Empty folders are listed too, so that no student goes unseen. So are links and folders that
    cannot be opened, and reading one of those raises `NeedsAttention`.
    Raises `KitError` if the download as a whole is missing, damaged or too large.
    """
    name = storable_name(path.name)
    try:
        if path.is_dir():
            found = _folder_entries(path)
        elif not path.is_file():
            raise KitError(f"There is no file or folder {storable_name(path)}. Check the path.")
        elif _is_zip_file(path):
            found = zip_entries(io.FileIO(path), CLASS, name)
        elif _TAR_NAME.search(name):
            found = zip_entries(_tar_as_zip(path, name), CLASS, name)
        else:
            return [_file_on_disk(path.resolve(), name)]
        entries = _sorted_within_limit(found, CLASS, name)
    except NeedsAttention as error:
        raise KitError(str(error)) from None
    # In sorted order a folder's contents come straight after it, so the next entry shows if it
    # is empty.
    return [
        entry
        for entry, following in zip_longest(entries, entries[1:])
        if not (entry.is_folder and following and following.name.startswith(entry.name))
    ]


def folder_files(folder: Path) -> list[HandedInFile]:
    """List one submission's folder, sorted by name. A link is listed, but cannot be read."""
    entries = _sorted_within_limit(_folder_entries(folder), SUBMISSION, storable_name(folder.name))
    return [entry for entry in entries if not entry.is_folder]


def read_submission(files: Sequence[HandedInFile]) -> dict[str, bytes]:
    """Return the content of each file of one submission by its name, or raise `NeedsAttention`.

    Zips are replaced by their files, under names such as `work.zip/perceptron.py`. A file that
    cannot be code (a video, a PDF) keeps its name and loses its content. Passing the result
    through this function again changes nothing.
    """
    reader = _SubmissionReader()
    reader.add(files, prefix="", zip_depth=0)
    if reader.skipped and not any(reader.found.values()):
        raise reader.skipped[0]
    return reader.found


def storable_name(name: str | Path) -> str:
    """Turn a file's name into text that can be stored, even if its bytes are not valid UTF-8."""
    return os.fsencode(name).decode(errors="backslashreplace")


class _SubmissionReader:
    """Reads one submission, and counts how much of each limit it has used."""

    def __init__(self) -> None:
        self.found: dict[str, bytes] = {}
        self.skipped: list[NeedsAttention] = []
        """The errors from unreadable files that were skipped, since they are not named as code."""
        self._files = self._file_bytes = self._zip_bytes = self._zip_entries = 0

    def add(self, files: Sequence[HandedInFile], prefix: str, zip_depth: int) -> None:
        files = [file for file in files if not _is_in_junk(file.name)]
        self._files += len(files)
        _check_limit(self._files, SUBMISSION.files, "files")
        # A "document" that is the only file may be code, renamed to get past an upload form.
        is_only_file = self._files - zip_depth == 1
        for file in files:
            name, kind = prefix + file.name, kinds.kind_by_name(file.name)
            if kind and not (kind in kinds.DOCUMENTS and is_only_file):
                self._keep(name, b"")
            elif not file.is_folder:
                content = self._read(file)
                if kinds.is_zip(content):
                    self._add_zip(name, content, zip_depth + 1)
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
        # Discarded bytes count towards the limit too, or unpacking a zip could take endless time.
        self._file_bytes += len(content)
        _check_limit(len(content) / MIB, limits.FILE_BYTES // MIB, f"MiB in {name}")
        _check_limit(self._file_bytes / MIB, limits.SUBMISSION_BYTES // MIB, "MiB of files")
        if kinds.kind_by_content(content):
            self._keep(name, content[: kinds.SIGNATURE_BYTES])
        elif not content.startswith(_MACOS_METADATA):
            self._keep(name, content)

    def _add_zip(self, name: str, content: bytes, zip_depth: int) -> None:
        self._zip_bytes += len(content)
        self._zip_entries += content.count(_INDEX_ENTRY)
        _check_limit(self._zip_bytes / MIB, limits.ZIP_BYTES // MIB, "MiB of zips")
        _check_limit(self._zip_entries, SUBMISSION.zip_entries, "entries in zips")
        _check_limit(zip_depth, limits.ZIP_NESTING, "levels of zips inside zips")
        entries = zip_entries(io.BytesIO(content), SUBMISSION, name)
        inside = [e for e in _sorted_within_limit(entries, SUBMISSION, name) if not e.is_folder]
        if not inside or any(file.name in _OFFICE_PARTS for file in inside):
            self._keep(name, b"")
        else:
            self.add(inside, f"{name}/", zip_depth)

    def _keep(self, name: str, content: bytes) -> None:
        """Store a file. A zip can hold one name twice, and the second becomes `deck (2).py`."""
        while self.found.get(name, content) != content:
            folder, slash, last = name.rpartition("/")
            stem, dot, ending = last.partition(".")
            name = f"{folder}{slash}{stem} ({len(self.found) + 1}){dot}{ending}"
        self.found[name] = content


def _is_in_junk(name: str) -> bool:
    return any(kinds.is_junk(part) for part in name.split("/") if part not in (".", ".."))


def _sorted_within_limit(
    entries: Iterable[HandedInFile], allowed: ListingLimits, label: str
) -> list[HandedInFile]:
    """Sort entries by name, and raise as soon as there are too many files or too many folders."""
    files: list[HandedInFile] = []
    folders: dict[str, HandedInFile] = {}
    for entry in entries:
        if entry.is_folder:
            folders[entry.name] = entry
        else:
            files.append(entry)
        _check_limit(max(len(files), len(folders)), allowed.files, f"files in {label}")
    return sorted([*folders.values(), *files], key=lambda entry: entry.name)


def _folder_entries(folder: Path) -> Iterator[HandedInFile]:
    """Yield every file and folder inside `folder`, at any depth."""
    waiting = [(folder, "")]
    while waiting:
        parent, prefix = waiting.pop()
        try:
            paths = [path for path in parent.iterdir() if not kinds.is_junk(path.name)]
            statuses = [path.lstat() for path in paths]
        except OSError:
            if parent == folder:
                raise
            yield _unreadable_file(prefix, _NO_ACCESS)
            continue
        for path, status in zip(paths, statuses, strict=True):
            name = prefix + storable_name(path.name)
            is_junction = getattr(status, "st_reparse_tag", 0) == _WINDOWS_JUNCTION
            if stat.S_ISREG(status.st_mode):
                yield _file_on_disk(path, name)
            elif stat.S_ISDIR(status.st_mode) and not is_junction:
                waiting.append((path, f"{name}/"))
            else:
                # Unlike Path.is_dir, this never raises on a link that cannot be followed.
                is_folder = os.path.isdir(path)  # noqa: PTH112
                yield _unreadable_file(f"{name}/" if is_folder else name, _IS_A_LINK)
        if prefix:
            yield HandedInFile(prefix, read=bytes, is_folder=True)


def _file_on_disk(path: Path, name: str) -> HandedInFile:
    def opener(path: str, flags: int) -> int:
        # The file may have become a link or a FIFO since it was listed.
        return os.open(path, flags | getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0))

    def stream() -> IO[bytes]:
        return open(path, "rb", opener=opener)

    def read() -> bytes:
        try:
            with stream() as file:
                return _read_within_limit(file, os.fstat(file.fileno()).st_size, name)
        except OSError:
            _refuse(name, _NO_ACCESS)

    return HandedInFile(name, read, stream)


def _is_zip_file(path: Path) -> bool:
    """Whether a file is a zip, by its name or first bytes. A `.docx` or `.xlsx` does not count."""
    with path.open("rb") as file:
        starts_as_zip = kinds.is_zip(file.read(4))
    return kinds.suffix(path.name) == "zip" or (starts_as_zip and not kinds.kind_by_name(path.name))


def zip_entries(raw: IO[bytes], allowed: ListingLimits, label: str) -> Iterator[HandedInFile]:
    """Yield the files and folders in a zip. `label` is the zip's name in error messages.

    `raw` stays open for reading the entries, and is closed when the last of them is discarded.
    """
    file = _BoundedZip(raw, allowed, label)
    try:
        archive = zipfile.ZipFile(file)
    except ZIP_FAULTS:
        file.close()
        _refuse(label, "is a damaged zip, perhaps cut short on its way here. Get it again.")
    weakref.finalize(archive, file.close)
    for entry in archive.infolist():
        if not entry.flag_bits & _UTF8_NAME_FLAG:
            # macOS writes names in UTF-8 without setting the flag.
            with suppress(UnicodeError):
                entry.filename = entry.filename.encode("cp437").decode()
        path = entry.filename.replace("\\", "/")
        parts = [part for part in path.split("/") if part not in ("", ".", "..")]
        # `ada/.DS_Store` is listed as the folder `ada/`, so that this student is still seen.
        before_junk = list(takewhile(lambda part: not kinds.is_junk(part), parts))
        if not before_junk:
            continue
        name = "/".join(before_junk)
        if before_junk != parts or path.endswith("/"):
            yield HandedInFile(f"{name}/", read=bytes, is_folder=True)
        else:
            yield _file_in_zip(archive, entry, name, label)


def _file_in_zip(
    archive: zipfile.ZipFile, entry: zipfile.ZipInfo, name: str, label: str
) -> HandedInFile:
    if stat.S_ISLNK(entry.external_attr >> 16):
        return _unreadable_file(name, _IS_A_LINK)
    if entry.flag_bits & _ENCRYPTED_FLAG:
        return _unreadable_file(name, "is encrypted. Ask for a zip without a password.")
    # With bzip2 or LZMA, zipfile cannot limit how much memory unpacking takes.
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        return _unreadable_file(name, "is compressed by an unusual method. Unpack its zip first.")

    def read() -> bytes:
        try:
            with archive.open(entry) as file:
                return _read_within_limit(file, entry.file_size, name)
        except ZIP_FAULTS:
            _refuse(f"{name} in {label}", "is damaged. Get the zip again.")

    return HandedInFile(name, read, partial(archive.open, entry))


class _BoundedZip(io.BufferedReader):
    """A stream that refuses a huge zip index. It can tell, as zipfile reads the index in one go."""

    def __init__(self, raw: IO[bytes], allowed: ListingLimits, label: str) -> None:
        super().__init__(raw)  # type: ignore[arg-type]
        self.allowed, self.label = allowed, label

    def read(self, size: int | None = -1, /) -> bytes:
        if (size or 0) <= self.allowed.index_bytes:
            content = super().read(size)
            if content.count(_INDEX_ENTRY) <= self.allowed.zip_entries:
                return content
        raise NeedsAttention(
            f"{self.label} is past the limit of {self.allowed.zip_entries:,} entries, in an index "
            f"of {self.allowed.index_bytes // MIB} MiB. Zip only the work itself."
        )


def _tar_as_zip(path: Path, label: str) -> IO[bytes]:
    """Copy a class's tar archive to a temporary zip, whose files can be read in any order."""
    copy, size = tempfile.TemporaryFile(buffering=0), 0  # noqa: SIM115
    try:
        with tarfile.open(path) as source, zipfile.ZipFile(copy, "w") as target:
            for count, member in enumerate(source, 1):
                size += member.size
                if size > limits.TAR_BYTES or count > CLASS.zip_entries:
                    limit = f"{limits.TAR_BYTES // MIB:,} MiB or {CLASS.zip_entries:,} entries"
                    _refuse(label, f"is past the limit of {limit}. Unpack it, and grade that.")
                name = storable_name(member.name)
                entry = zipfile.ZipInfo(f"{name}/" if member.isdir() else name)
                entry.file_size = member.size
                content = source.extractfile(member) if member.isreg() else None
                if not content:
                    entry.external_attr = stat.S_IFLNK << 16  # Marked as a link, it is never read.
                with target.open(entry, "w") as file:
                    shutil.copyfileobj(content or io.BytesIO(), file)
    except (tarfile.TarError, EOFError, zlib.error, lzma.LZMAError, OSError) as error:
        cause = getattr(error, "strerror", None) or "it is damaged, or was cut short"
        _refuse(label, f"cannot be unpacked: {cause}. Get it again.")
    return copy


def _read_within_limit(file: IO[bytes], size: int, name: str) -> bytes:
    """Read a file that claims to have `size` bytes, and stop soon after if it has more."""
    limit = limits.ZIP_BYTES if kinds.suffix(name) == "zip" else limits.FILE_BYTES
    _check_limit(size / MIB, limit // MIB, f"MiB in {name}")
    content = io.BytesIO()
    # Read in pieces, because `_BoundedZip` would mistake one large read for a huge index.
    while content.tell() <= size and (piece := file.read(min(size + 1, MIB))):
        content.write(piece)
    return content.getvalue()


def _unreadable_file(name: str, why: str) -> HandedInFile:
    return HandedInFile(name, read=partial(_refuse, name, why))


def _check_limit(amount: float, limit: int, unit: str) -> None:
    if amount > limit:
        _refuse("This", f"is past the limit of {limit:,} {unit}. Ask for the code alone.")


def _refuse(name: str, why: str) -> NoReturn:
    raise NeedsAttention(f"{name} {why}") from None
