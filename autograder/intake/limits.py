"""How much of a submission is read. docs/reference/submissions.md states the same figures."""

from dataclasses import dataclass

MIB = 2**20

FILE_BYTES = 64 * MIB
SUBMISSION_BYTES = 128 * MIB
ZIP_BYTES = 200 * MIB
"""The largest total size of the zips in one submission."""
TAR_BYTES = 4096 * MIB
"""The largest size of a class's tar archive, once it is unpacked."""
ZIP_NESTING = 4
UNREADABLE_FILES = 20
"""The most unreadable files that are skipped. One more, or one named as code, holds the work."""

# These two limits are for all the code that is parsed in one submission.
CODE_CHARACTERS = 4_000_000
CODE_TOKENS = 200_000

SYNTAX_DEPTH = 200
ANSWER_CHARACTERS = 50_000
NOTEBOOK_CELLS = 5_000
NOTEBOOK_VALUES = 3_000_000


@dataclass(frozen=True)
class ListingLimits:
    """How many entries a folder or a zip may hold."""

    files: int
    """Junk such as a `.venv` folder does not count here."""
    zip_entries: int
    """Junk does count here, because a zip's index is loaded whole."""
    index_bytes: int


SUBMISSION = ListingLimits(files=10_000, zip_entries=100_000, index_bytes=24 * MIB)
CLASS = ListingLimits(files=400_000, zip_entries=400_000, index_bytes=64 * MIB)
