"""Which parts of the kit ship to students and which decide a mark. No other file lists them."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

KIT = Path(__file__).parent

SHIPPED = ("__init__.py", "model", "source", "runner", "explain", "search", "student")
"""Copied into each release. It may import only the standard library, NumPy and pytest."""
MARKING = (*SHIPPED, "layout.py", "files.py", "course", "intake", "sandbox", "grading")
"""All that it takes to mark one submission. A change to it outdates the stored marks."""
REPORTING = ("reports",)
UPLOADING = (*REPORTING, "lms")


def source_files(parts: Iterable[str]) -> dict[str, bytes]:
    """Read every file of these modules and packages, by its path from `autograder/` on."""
    files = {}
    for part in parts:
        root = KIT / part
        # If a listed part has been renamed, reading it raises, so it is never silently left out.
        for path in sorted(root.rglob("[!.]*")) if root.is_dir() else [root]:
            if not path.is_dir() and "__pycache__" not in path.parts:
                files[path.relative_to(KIT.parent).as_posix()] = path.read_bytes()
    return files


def source_digest(parts: Iterable[str]) -> bytes:
    hashes = (hashlib.sha256(content).digest() for content in source_files(parts).values())
    return hashlib.sha256(b"".join(hashes)).digest()
