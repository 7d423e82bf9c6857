"""What a file's name or first bytes say about it."""

import re
from collections.abc import Iterable

from autograder.layout import SHIPPED
from autograder.model.text import clipped

NAME_LENGTH = 200
_NAMES_LISTED = 5

_JUNK = re.compile(
    r"\..*|__macosx|__pycache__|venv|site-packages|node_modules|conda-meta|.*\.egg-info"
    r"|thumbs\.db|desktop\.ini|icon\r|~\$.*",
    re.IGNORECASE | re.DOTALL,
)
_BACKUP = re.compile(
    r"(~|\.(bak|orig|swp|swo|save|tmp)|(^|/)#[^/]*#|-checkpoint\.(py|ipynb))$", re.IGNORECASE
)
_WORK = re.compile(r"\.(py|ipynb|zip)\b[^/]*$", re.IGNORECASE)
_KIT_FILE = re.compile(rf"(^|/)autograder/({'|'.join(map(re.escape, SHIPPED))})(/|$)")
_BESIDE_THE_WORK = re.compile(
    r"(^|/)(makefile"
    r"|(grade|conftest|test_visible\w*|examples|probes|plots|explore)\.py)$|\.(md|rst|tex|log|toml)$",
    re.IGNORECASE,
)

_ARCHIVES = {
    "a RAR archive": "rar",
    "a 7z archive": "7z",
    "a tar or gzip archive": "tar gz tgz bz2 xz zst",
}
_DOCUMENTS = {
    "a PDF": "pdf",
    "a word processor's document": "doc docx odt pages rtf",
}
_MEDIA = {
    "a web page": "html htm",
    "a picture": "png jpg jpeg gif bmp svg webp heic tif tiff",
    "a recording": "mp4 mov avi mkv webm wmv m4v mp3 m4a wav",
    "a presentation": "ppt pptx odp key",
    "a data file": "csv tsv xls xlsx ods npy npz pkl pickle pt pth h5 mat parquet db sqlite",
    "a compiled program": "pyc pyd so dll dylib exe whl dmg",
}
_BY_SUFFIX = {
    suffix: kind
    for kind, suffixes in (_ARCHIVES | _DOCUMENTS | _MEDIA).items()
    for suffix in suffixes.split()
}
_BY_SIGNATURE = {
    b"%PDF-": "pdf",
    b"Rar!\x1a": "rar",
    b"7z\xbc\xaf": "7z",
    b"\x1f\x8b": "gz",
    b"\xd0\xcf\x11\xe0": "doc",
    b"{\\rtf": "rtf",
    b"\x89PNG": "png",
    b"\xff\xd8\xff": "jpg",
    b"<!doctype html": "html",
    b"<!DOCTYPE html": "html",
    b"<html": "html",
}
SIGNATURE_BYTES = max(map(len, _BY_SIGNATURE))


def listed(names: Iterable[str]) -> str:
    """Name the first few files in a message, as in `a.py, b.py and 12 more`."""
    shown = [clipped(name, 2 * NAME_LENGTH) for name in names]
    more = f" and {len(shown) - _NAMES_LISTED:,} more" if len(shown) > _NAMES_LISTED else ""
    return ", ".join(shown[:_NAMES_LISTED]) + more


def basename(name: str) -> str:
    return name.rpartition("/")[2]


def suffix(name: str) -> str:
    """The last extension, in lower case and without its dot."""
    _, dot, ending = basename(name).rpartition(".")
    return ending.lower() if dot else ""


def is_junk(part: str) -> bool:
    """Whether a file or folder of this name is something that a tool left behind."""
    return bool(_JUNK.fullmatch(part))


def is_backup(name: str) -> bool:
    return bool(_BACKUP.search(name))


def is_beside_the_work(name: str) -> bool:
    """Whether this is prose, or one of the files that come with a release."""
    return is_kit_file(name) or bool(_BESIDE_THE_WORK.search(name))


def is_kit_file(name: str) -> bool:
    """Whether this lies in the copy of the kit that comes with a release."""
    return bool(_KIT_FILE.search(name))


def is_named_as_work(name: str) -> bool:
    """Whether the name suggests code, as `a.py`, `a.ipynb.txt` and `a.ZIP` do."""
    return bool(_WORK.search(basename(name))) and not kind_by_name(name)


def is_zip(content: bytes) -> bool:
    return content.startswith((b"PK\x03\x04", b"PK\x05\x06"))


def kind_by_name(name: str) -> str:
    """Describe a file that cannot be graded, as in "a PDF". For any other file, return ""."""
    return _BY_SUFFIX.get(suffix(name), "")


def kind_by_content(content: bytes) -> str:
    return next(
        (_BY_SUFFIX[s] for start, s in _BY_SIGNATURE.items() if content.startswith(start)), ""
    )


def is_archive(kind: str) -> bool:
    return kind in _ARCHIVES


def is_document(kind: str) -> bool:
    return kind in _DOCUMENTS
