"""Lists a folder, a zip or a tar, without following a link or unpacking files to their paths.

Each listing leaves out junk, and gives every folder as an entry whose name ends in `/`.
"""

import io
import lzma
import os
import shutil
import stat
import tarfile
import tempfile
import weakref
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO, NoReturn

from autograder.intake import kinds
from autograder.intake.limits import CLASS, FILE_BYTES, MIB, TAR_BYTES, ZIP_BYTES, ListingLimits
from autograder.model.errors import NeedsAttention
from autograder.model.submission import HandedInFile

INDEX_ENTRY = b"PK\x01\x02"
"""The bytes with which each entry of a zip's index starts."""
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
_ENCRYPTED, _UTF8_NAME = 0x1, 0x800
_LINK = "is a link or a special file, which is never opened. Ask for the file itself."
_NO_ACCESS = "cannot be read. Check that it is there and that you may open it."


def storable_name(name: str) -> str:
    """Turn a file's name into text that can be stored, even if its bytes are not valid UTF-8."""
    return os.fsencode(name).decode(errors="backslashreplace")


def folder_entries(folder: Path) -> Iterator[HandedInFile]:
    waiting = [(folder, "")]
    while waiting:
        parent, prefix = waiting.pop()
        try:
            paths = [path for path in parent.iterdir() if not kinds.is_junk(path.name)]
            statuses = [path.lstat() for path in paths]
        except OSError:
            if not prefix:
                raise
            yield _unreadable_file(prefix, _NO_ACCESS)
            continue
        if prefix:
            yield HandedInFile(prefix, bytes, is_folder=True)
        for path, status in zip(paths, statuses, strict=True):
            name = prefix + storable_name(path.name)
            # Windows has a second kind of link, the junction, which passes for a folder.
            is_junction = getattr(status, "st_reparse_tag", 0) == 0xA0000003
            if stat.S_ISREG(status.st_mode):
                yield loose_file(path, name)
            elif stat.S_ISDIR(status.st_mode) and not is_junction:
                waiting.append((path, f"{name}/"))
            else:
                # Unlike Path.is_dir, this never raises on a link that cannot be followed.
                is_folder = os.path.isdir(path)  # noqa: PTH112
                yield _unreadable_file(f"{name}/" if is_folder else name, _LINK)


def loose_file(path: Path, name: str) -> HandedInFile:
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


def zip_entries(raw: IO[bytes], limits: ListingLimits, label: str) -> Iterator[HandedInFile]:
    """`label` is what messages call the zip. `raw` is closed once no entry refers to it."""
    file = _BoundedZip(raw, limits, label)
    try:
        archive = zipfile.ZipFile(file)
    except ZIP_FAULTS:
        file.close()
        _refuse(label, "is a damaged zip, perhaps cut short on its way here. Get it again.")
    weakref.finalize(archive, file.close)
    for entry in archive.infolist():
        if not entry.flag_bits & _UTF8_NAME:
            # macOS writes names in UTF-8 without saying so.
            with suppress(UnicodeError):
                entry.filename = entry.filename.encode("cp437").decode()
        path = entry.filename.replace("\\", "/")
        parts = [part for part in path.split("/") if part not in ("", ".", "..")]
        # Junk is cut from the path but its folder stays, so that the student is still seen.
        junk = next((place for place, part in enumerate(parts) if kinds.is_junk(part)), None)
        if not (name := "/".join(parts[:junk])):
            continue
        if junk is not None or path.endswith("/"):
            yield HandedInFile(f"{name}/", bytes, is_folder=True)
        else:
            yield _zipped_file(archive, entry, name, f"{name} in {label}")


def _zipped_file(
    archive: zipfile.ZipFile, entry: zipfile.ZipInfo, name: str, place: str
) -> HandedInFile:
    if stat.S_ISLNK(entry.external_attr >> 16):
        return _unreadable_file(name, _LINK)
    if entry.flag_bits & _ENCRYPTED:
        return _unreadable_file(name, "is encrypted. Ask for a zip without a password.")
    # zipfile cannot bound the memory that its other methods use.
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        return _unreadable_file(name, "is compressed by an unusual method. Unpack its zip first.")

    def read() -> bytes:
        try:
            with archive.open(entry) as file:
                return _read_within_limit(file, entry.file_size, name)
        except ZIP_FAULTS:
            _refuse(place, "is damaged. Get the zip again.")

    return HandedInFile(name, read, partial(archive.open, entry))


class _BoundedZip(io.BufferedReader):
    """A zip file that refuses a huge index, before zipfile makes an object for each entry."""

    def __init__(self, raw: IO[bytes], limits: ListingLimits, label: str) -> None:
        super().__init__(raw)  # type: ignore[arg-type]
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


def tar_as_zip(path: Path, label: str) -> IO[bytes]:
    """Copy a class's tar archive to a temporary zip, whose files can be read in any order."""
    copy, size = tempfile.TemporaryFile(buffering=0), 0  # noqa: SIM115
    try:
        with tarfile.open(path) as source, zipfile.ZipFile(copy, "w") as target:
            for count, member in enumerate(source, 1):
                size += member.size
                if size > TAR_BYTES or count > CLASS.zip_entries:
                    limit = f"{TAR_BYTES // MIB:,} MiB or {CLASS.zip_entries:,} entries"
                    _refuse(label, f"is past the limit of {limit}. Unpack it, and grade that.")
                entry = zipfile.ZipInfo(
                    storable_name(member.name) + ("/" if member.isdir() else "")
                )
                entry.file_size = member.size
                content = source.extractfile(member) if member.isreg() else None
                if not content:
                    entry.external_attr = stat.S_IFLNK << 16
                with target.open(entry, "w") as file:
                    shutil.copyfileobj(content or io.BytesIO(), file)
    except (tarfile.TarError, EOFError, zlib.error, lzma.LZMAError, OSError) as error:
        cause = getattr(error, "strerror", None) or "it is damaged, or was cut short"
        _refuse(label, f"cannot be unpacked: {cause}. Get it again.")
    return copy


def _read_within_limit(file: IO[bytes], size: int, name: str) -> bytes:
    """Read `size` bytes and no more, since a zip can lie about a file's size."""
    limit = ZIP_BYTES if kinds.suffix(name) == "zip" else FILE_BYTES
    if size > limit:
        _refuse(name, f"is past the limit of {limit // MIB} MiB. Ask for the code alone.")
    content = io.BytesIO()
    while content.tell() <= size and (piece := file.read(min(size + 1, MIB))):
        content.write(piece)
    return content.getvalue()


def _unreadable_file(name: str, why: str) -> HandedInFile:
    return HandedInFile(name, partial(_refuse, name, why))


def _refuse(name: str, why: str) -> NoReturn:
    raise NeedsAttention(f"{name} {why}") from None


shown = storable_name
