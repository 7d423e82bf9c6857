"""How much intake will read. docs/reference/submissions.md states the same figures."""

from dataclasses import dataclass

MIB = 2**20

FILE_BYTES = 64 * MIB
ZIP_BYTES = 200 * MIB
"""The most that all the zips in one submission may weigh together."""
SUBMISSION_BYTES = 128 * MIB
TAR_BYTES = 4096 * MIB
"""The most that a class's tar archive may hold, once unpacked."""
ZIP_NESTING = 4
UNREADABLE_FILES = 20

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
    """How many files there may be, apart from junk such as a `.venv` folder."""
    zip_entries: int
    """How many entries a zip may have. Junk counts here, because the index is loaded whole."""
    index_bytes: int


SUBMISSION = ListingLimits(files=10_000, zip_entries=100_000, index_bytes=24 * MIB)
CLASS = ListingLimits(files=400_000, zip_entries=400_000, index_bytes=64 * MIB)
