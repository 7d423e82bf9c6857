"""The file name of each student's pages."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

# "~" is kept for the names made here, so that no id can spell another id's file.
_FORBIDDEN = re.compile(r'[<>:"/\\|?*~]')
_WINDOWS_DEVICE = re.compile(r"(con|conin\$|conout\$|prn|aux|nul|(com|lpt)[\d¹²³]) *(\.|$)", re.I)
_MAX_BYTES = 200


def page_name(student: str) -> str:
    """Return `<id>.html`, or for an id that is no safe file name, a likeness and a digest."""
    ordinary = (
        student[:1] not in ("", ".", " ")
        and student.isprintable()
        and len(student.encode()) <= _MAX_BYTES
        and not _FORBIDDEN.search(student)
        and not _WINDOWS_DEVICE.match(student)
    )
    return f"{student}.html" if ordinary else _digested(student)


def page_names(students: Iterable[str], *, disk_ignores_case: bool) -> dict[str, str]:
    """Name a class's pages. Ids that the disk would take for one another all get a digest."""

    def on_disk(name: str) -> str:
        return unicodedata.normalize("NFD", name.upper().casefold() if disk_ignores_case else name)

    names = {student: page_name(student) for student in students}
    uses = Counter(map(on_disk, names.values()))
    return {s: name if uses[on_disk(name)] == 1 else _digested(s) for s, name in names.items()}


def _digested(student: str) -> str:
    likeness = re.sub(r"\W+", "_", student[:40]).strip("_") or "student"
    digest = hashlib.sha256(student.encode(errors="surrogatepass")).hexdigest()
    return f"{likeness}~{digest[:20]}.html"
