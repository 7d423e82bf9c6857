"""Tells what kind of file something is, from its name or its first bytes."""

import re

from autograder.layout import SHIPPED

_JUNK = re.compile(
    r"\..*|__macosx|__pycache__|venv|site-packages|node_modules|conda-meta|.*\.egg-info"
    r"|thumbs\.db|desktop\.ini|icon\r|~\$.*",
    re.IGNORECASE | re.DOTALL,
)
_BACKUP = re.compile(
    r"(~|\.(bak|orig|swp|swo|save|tmp)|(^|/)#[^/]*#|-checkpoint\.(py|ipynb))$", re.IGNORECASE
)
_CODE_OR_ZIP_NAME = re.compile(r"\.(py|ipynb|zip)\b[^/]*$", re.IGNORECASE)
KIT_FILE = re.compile(rf"(^|/)autograder/({'|'.join(map(re.escape, SHIPPED))})(/|$)")
"""Matches a path in the copy of the kit that comes with a release."""
_RELEASE_OR_PROSE = re.compile(
    r"(^|/)(makefile|(grade|conftest|test_visible\w*|examples|probes|plots|explore)\.py)$"
    r"|\.(md|rst|tex|log|toml)$",
    re.IGNORECASE,
)

ARCHIVE = "a RAR, 7z or tar archive"
DOCUMENTS = ("a PDF", "a word processor's document")
_SUFFIXES = {
    ARCHIVE: "rar 7z tar gz tgz bz2 xz zst",
    "a PDF": "pdf",
    "a word processor's document": "doc docx odt pages rtf",
    "a web page": "html htm",
    "a picture": "png jpg jpeg gif bmp svg webp heic tif tiff",
    "a recording": "mp4 mov avi mkv webm wmv m4v mp3 m4a wav",
    "a presentation": "ppt pptx odp key",
    "a data file": "csv tsv xls xlsx ods npy npz pkl pickle pt pth h5 mat parquet db sqlite",
    "a compiled program": "pyc pyd so dll dylib exe whl dmg",
}
_BY_SUFFIX = {suffix: kind for kind, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
_FIRST_BYTES = {
    ARCHIVE: (b"Rar!\x1a", b"7z\xbc\xaf", b"\x1f\x8b"),
    "a PDF": (b"%PDF-",),
    "a word processor's document": (b"\xd0\xcf\x11\xe0", b"{\\rtf"),
    "a web page": (b"<!doctype html", b"<!DOCTYPE html", b"<html"),
    "a picture": (b"\x89PNG", b"\xff\xd8\xff"),
}
SIGNATURE_BYTES = 14
"""This many bytes from the start of a file are enough for `kind_by_content`."""


def basename(name: str) -> str:
    return name.rpartition("/")[2]


def suffix(name: str) -> str:
    """Return the last extension, in lower case and without its dot."""
    _, dot, ending = basename(name).rpartition(".")
    return ending.lower() if dot else ""


def is_junk(part: str) -> bool:
    """Whether a file or folder of this name is something that a tool left behind."""
    return bool(_JUNK.fullmatch(part))


def is_backup(name: str) -> bool:
    """Whether an editor made this file, as with `deck.py~`, `deck.py.bak` and `#deck.py#`."""
    return bool(_BACKUP.search(name))


def is_release_file_or_prose(name: str) -> bool:
    """Whether this is a file such as `conftest.py` or `README.md`, which is never the work."""
    return bool(KIT_FILE.search(name) or _RELEASE_OR_PROSE.search(name))


def is_named_as_work(name: str) -> bool:
    """Whether the name suggests code, as `a.py`, `a.ipynb.txt` and `a.ZIP` do."""
    return bool(_CODE_OR_ZIP_NAME.search(basename(name))) and not kind_by_name(name)


def is_zip(content: bytes) -> bool:
    return content.startswith((b"PK\x03\x04", b"PK\x05\x06"))


def kind_by_name(name: str) -> str:
    """Describe a file that cannot be code, as in "a PDF". For any other file, return ""."""
    return _BY_SUFFIX.get(suffix(name), "")


def kind_by_content(content: bytes) -> str:
    """Describe a file whose first bytes show that it is not code. For any other, return `""`."""
    return next((kind for kind, starts in _FIRST_BYTES.items() if content.startswith(starts)), "")


def unreadable_kind(name: str, content: bytes) -> str:
    """Describe a file that may hold the student's work but cannot be graded, or else return ""."""
    # `read_submission` has emptied the files whose names show that they are not code.
    kind = kind_by_content(content) if content else kind_by_name(name)
    if kind in (ARCHIVE, *DOCUMENTS) or suffix(name) == "pyc":
        return kind
    if not is_named_as_work(name) or basename(name) == "__init__.py":
        return ""
    if not content or (suffix(name) == "zip" and b"\0" in content):
        return "empty, damaged or not text"
    return kind
