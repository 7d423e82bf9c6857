"""Helpers to write files atomically, make reproducible zips, and quote for CSV and the shell."""

import errno
import io
import os
import shlex
import subprocess
import zipfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from autograder.model.text import printable

_PARTIAL = ".partial"
_ZIP_EPOCH = (1980, 1, 1, 0, 0, 0)
_FORMULA_STARTS = tuple("=+-@＝＋－＠")


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` only once it is complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(_PARTIAL + os.urandom(8).hex())
    try:
        with partial.open("xb") as file:
            yield file
        partial.replace(path)
    except OSError as error:
        # The error should name the file that the user knows, and not the temporary one.
        if error.filename in (None, str(partial)):
            error.filename = str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)


def error_message(error: Exception) -> str:
    """Return an error's message. For a file that could not be used, give the cause and remedy."""
    if not isinstance(error, OSError):
        return str(error)
    file = error.filename or "a file"
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"Cannot write {file}: the disk is full. Free some space, and run this again."
    if not error.filename:
        return str(error)
    if isinstance(error, PermissionError):
        # Windows refuses to replace or delete a file that another program has open.
        return (
            f"Cannot use {file}: permission was denied. If it is open in another program, such as "
            "a spreadsheet, close it there. Otherwise check its permissions. Then run this again."
        )
    return f"Cannot use {file}: {error.strerror}."


def remove_partials(folder: Path) -> None:
    """Delete temporary files that a killed run left. No other run may be writing in `folder`."""
    for partial in folder.glob(f"{_PARTIAL}*"):
        partial.unlink()


def write_whole(path: Path, content: bytes | str) -> None:
    """Write a file atomically, so that an interruption never leaves half of it."""
    with replacing(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


def write_tree(folder: Path, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        write_whole(folder / name, content)


def zip_entry(name: str, executable: bool = False) -> zipfile.ZipInfo:
    """Return an entry with a fixed date and Unix permissions, whatever the system."""
    entry = zipfile.ZipInfo(name, _ZIP_EPOCH)
    entry.create_system = 3  # Unix
    entry.external_attr = (0o100755 if executable else 0o100644) << 16
    entry.compress_type = zipfile.ZIP_DEFLATED
    return entry


def zipped(files: Mapping[str, bytes], executable: Collection[str] = ()) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name in sorted(files):
            archive.writestr(zip_entry(name, name in executable), files[name])
    return buffer.getvalue()


def unzipped(content: bytes) -> dict[str, bytes]:
    """Read a trusted zip, made by the kit or the instructor. For students' zips, use `intake`."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist() if not name.endswith("/")}


def spreadsheet_text(text: str) -> str:
    """Escape `text` for a CSV file, so that no spreadsheet runs it as a formula."""
    shown = printable(text)
    looks_like_a_formula = shown.startswith("\t") or shown.lstrip().startswith(_FORMULA_STARTS)
    return f"'{shown}" if looks_like_a_formula else shown


def command_line(*words: object) -> str:
    """Quote a command for the user to paste into their shell, on Windows or elsewhere."""
    arguments = [str(word) for word in words]
    return subprocess.list2cmdline(arguments) if os.name == "nt" else shlex.join(arguments)
