"""What a new sandbox is told about its assignment."""

from pathlib import Path
from typing import NamedTuple

from autograder.runner.scratch import Scratch


class SandboxSettings(NamedTuple):
    """It travels as JSON, and holds nothing private."""

    import_path: dict[str, list[str]]
    """The folders to import from, beyond the standard library's, and what from each."""
    packages: tuple[str, ...]
    memory_mib: int
    asleep_seconds: float
    data_folder: str
    data: tuple[str, ...]

    def scratch(self, folder: str) -> Scratch:
        return Scratch(Path(folder), Path(self.data_folder), self.data)
