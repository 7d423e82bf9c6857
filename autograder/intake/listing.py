"""Lists a folder, a zip or a tar, without following a link or unpacking files to their paths."""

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
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO, NoReturn

from autograder.intake import kinds
from autograder.intake.limits import CLASS, FILE_BYTES, MIB, TAR_BYTES, ZIP_BYTES, ListingLimits
from autograder.model.errors import NeedsAttention
from autograder.model.submission import FolderContent, HandedInFile

ZipSource = Path | bytes | io.FileIO

_ENCRYPTED, _UTF8_NAME = 0x1, 0x800
INDEX_ENTRY = b"PK\x01\x02"
"""The bytes with which each entry of a zip's index starts."""
# Everything that zipfile raises on bytes that are not what its headers promise.
ZIP_FAULTS = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    OSError,
    ValueError,
    RuntimeError,
    OverflowError,
)
_TAR_SUFFIX = re.compile(r"\.(tar(\.(gz|bz2|xz))?|tgz|tbz2?|txz)$", re.IGNORECASE)
_TAR_FAULTS = (tarfile.TarError, EOFError, zlib.error, lzma.LZMAError, OSError)
_LINK = "is a link or a special file, which is never opened. Ask for the file itself."


def folder_entries(folder: Path) -> Iterator[HandedInFile]:
    """List every file that is not junk, and every folder as a name that ends in `/`."""
    waiting = [(folder, "")]
    while waiting:
        path, prefix = waiting.pop()
        try:
            with os.scandir(path) as entries:
                for entry in entries:
                    if kinds.is_junk(entry.name):
                        continue
                    name = prefix + shown(entry.name)
                    if entry.is_file(follow_symlinks=False):
                        yield loose_file(entry.path, name)
                    elif _is_real_folder(entry):
                        waiting.append((Path(entry.path), f"{name}/"))
                    else:
                        # Unlike Path.is_dir, this never raises on a link that cannot be followed.
                        is_folder = os.path.isdir(entry.path)  # noqa: PTH112
                        yield _unreadable_file(f"{name}/" if is_folder else name, _LINK)
        except OSError as error:
            if not prefix:
                raise
            yield _unreadable_file(prefix, _unreadable(error))
        else:
            if prefix:
                yield HandedInFile(prefix, FolderContent())


def zip_entries(source: ZipSource, limits: ListingLimits, label: str) -> Iterator[HandedInFile]:
    """List a zip as `folder_entries` lists a folder. `label` is what messages call the zip."""
    archive = _open_zip(source, limits, label)
    for entry in archive.infolist():
        *folders, last = _entry_name(entry).replace("\\", "/").split("/")
        parts = [part for part in (*folders, last) if part not in ("", ".", "..")]
        junk = next((place for place, part in enumerate(parts) if kinds.is_junk(part)), None)
        if not (name := "/".join(parts[:junk])):
            continue
        if junk is not None or not last:
            yield HandedInFile(f"{name}/", FolderContent())
        elif stat.S_ISLNK(entry.external_attr >> 16):
            yield _unreadable_file(name, _LINK)
        else:
            stream = partial(_open_entry, archive, entry, f"{name} in {label}")
            yield HandedInFile(name, partial(_read_entry, stream, entry, name, label), stream)


def is_tar(name: str) -> bool:
    return bool(_TAR_SUFFIX.search(name))


def tar_entries(path: Path, label: str) -> Iterator[HandedInFile]:
    """List a class's tar archive. It can be read only from its start, so it is copied to a zip."""
    # The copy has no name on disk, and is deleted once no entry refers to it.
    copy = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
    try:
        with tarfile.open(path) as source, zipfile.ZipFile(copy, "w") as target:
            _copy_tar(source, target, label)
    except _TAR_FAULTS as error:
        copy.close()
        cause = getattr(error, "strerror", None) or "it is damaged, or was cut short"
        raise NeedsAttention(f"{label} cannot be unpacked: {cause}. Get it again.") from None
    except NeedsAttention:
        copy.close()
        raise
    return zip_entries(copy, CLASS, label)


def _copy_tar(source: tarfile.TarFile, target: zipfile.ZipFile, label: str) -> None:
    size = 0
    for count, member in enumerate(source, 1):
        size += member.size
        if size > TAR_BYTES or count > CLASS.zip_entries:
            raise NeedsAttention(
                f"{label} is past the limit of {TAR_BYTES // MIB:,} MiB or {CLASS.zip_entries:,} "
                "entries. Unpack it, and grade the folder."
            )
        name = shown(member.name)
        entry = zipfile.ZipInfo(f"{name}/" if member.isdir() else name)
        entry.file_size = member.size
        content = source.extractfile(member) if member.isreg() else None
        if not (content or member.isdir()):
            entry.external_attr = stat.S_IFLNK << 16
        with target.open(entry, "w") as file:
            if content:
                shutil.copyfileobj(content, file)


def shown(name: str) -> str:
    """Turn a file's name into text that can be stored, even if its bytes are not valid UTF-8."""
    return os.fsencode(name).decode(errors="backslashreplace")


def loose_file(path: str | Path, name: str) -> HandedInFile:
    return HandedInFile(name, partial(read_file, path, name), partial(_open_file, path, name))


def read_file(path: str | Path, name: str) -> bytes:
    try:
        with _open_file(path, name) as file:
            return _read_within_limit(file, os.fstat(file.fileno()).st_size, name)
    except OSError as error:
        _refuse(name, _unreadable(error))


def _open_file(path: str | Path, name: str) -> IO[bytes]:
    def opener(path: str, flags: int) -> int:
        # The file may have become a link or a FIFO since it was listed.
        return os.open(path, flags | getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0))

    file = open(path, "rb", opener=opener)  # noqa: SIM115
    if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
        file.close()
        _refuse(name, _LINK)
    return file


def _is_real_folder(entry: os.DirEntry[str]) -> bool:
    if not entry.is_dir(follow_symlinks=False):
        return False
    # Windows has a second kind of link, the junction, which passes for a folder.
    junction = getattr(stat, "IO_REPARSE_TAG_MOUNT_POINT", None)
    if junction is None:
        return True
    return bool(getattr(entry.stat(follow_symlinks=False), "st_reparse_tag", 0) != junction)


class _BoundedZip(io.BufferedReader):
    """A zip file that refuses a huge index, before zipfile makes an object for each entry."""

    def __init__(self, source: ZipSource, limits: ListingLimits, label: str) -> None:
        raw = io.FileIO(source) if isinstance(source, Path) else source
        super().__init__(io.BytesIO(raw) if isinstance(raw, bytes) else raw)
        self.limits, self.label = limits, label

    def read(self, size: int | None = -1, /) -> bytes:
        if (size or 0) <= self.limits.index_bytes:
            content = super().read(size)
            if content.count(INDEX_ENTRY) <= self.limits.zip_entries:
                return content
        raise NeedsAttention(
            f"{self.label} is past the limit of {self.limits.zip_entries:,} entries, in an index "
            f"of {self.limits.index_bytes // MIB} MiB. Zip only the work itself."
        )


def _open_zip(source: ZipSource, limits: ListingLimits, label: str) -> zipfile.ZipFile:
    file = _BoundedZip(source, limits, label)
    try:
        archive = zipfile.ZipFile(file)
    except ZIP_FAULTS:
        file.close()
        _refuse(label, "is a damaged zip, perhaps cut short on its way here. Get it again.")
    except NeedsAttention:
        file.close()
        raise
    weakref.finalize(archive, file.close)
    return archive


def _entry_name(entry: zipfile.ZipInfo) -> str:
    if not entry.flag_bits & _UTF8_NAME:
        # macOS writes UTF-8 without saying so.
        with suppress(UnicodeError):
            return entry.filename.encode("cp437").decode()
    return entry.filename


def _open_entry(archive: zipfile.ZipFile, entry: zipfile.ZipInfo, place: str) -> IO[bytes]:
    if entry.flag_bits & _ENCRYPTED:
        _refuse(place, "is encrypted. Ask for a zip without a password.")
    # zipfile cannot bound the memory that its other methods use.
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        _refuse(place, "is compressed by an unusual method. Unpack the zip and grade its files.")
    return archive.open(entry)


def _read_entry(
    stream: Callable[[], IO[bytes]], entry: zipfile.ZipInfo, name: str, label: str
) -> bytes:
    try:
        with stream() as file:
            return _read_within_limit(file, entry.file_size, name)
    except ZIP_FAULTS:
        _refuse(f"{name} in {label}", "is damaged. Get the zip again.")


def _read_within_limit(file: IO[bytes], claimed_bytes: int, name: str) -> bytes:
    limit = ZIP_BYTES if kinds.suffix(name) == "zip" else FILE_BYTES
    content = io.BytesIO()
    while max(claimed_bytes, content.tell()) <= limit:
        if not (piece := file.read(min(claimed_bytes + 1024, MIB))):
            return content.getvalue()
        content.write(piece)
    raise NeedsAttention(f"{name} is past the limit of {limit // MIB} MiB. Ask for the code alone.")


def _unreadable(error: OSError) -> str:
    return f"cannot be read ({error.strerror}). Check that it is there and that you may open it."


def _unreadable_file(name: str, why: str) -> HandedInFile:
    return HandedInFile(name, partial(_refuse, name, why))


def _refuse(name: str, why: str) -> NoReturn:
    raise NeedsAttention(f"{name} {why}") from None
