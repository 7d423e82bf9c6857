"""What a new sandbox is told about its assignment, and how a new process reads that."""

import importlib
import json
import sys
from pathlib import Path
from typing import NamedTuple

from autograder.model.assignment import Assignment
from autograder.runner.scratch import Scratch


class SandboxSettings(NamedTuple):
    """What a sandbox knows before any code arrives. It travels as JSON, and holds no secret."""

    import_path: dict[str, list[str]]
    """Each folder to import from, besides the standard library's, and the names allowed there."""
    packages: tuple[str, ...]
    memory_mib: int
    asleep_seconds: float
    data_folder: str
    data: tuple[str, ...]
    runs_tests: bool
    """Whether the assignment has ordinary tests, so that pytest is worth importing ahead."""

    @classmethod
    def of(
        cls, assignment: Assignment, import_path: dict[str, list[str]], data_folder: str
    ) -> "SandboxSettings":
        limits = assignment.limits
        return cls(
            import_path,
            assignment.packages,
            limits.memory_mib,
            limits.asleep_seconds,
            data_folder,
            assignment.data,
            runs_tests=bool(assignment.tests),
        )

    def scratch(self, folder: str) -> Scratch:
        return Scratch(Path(folder), Path(self.data_folder), self.data)


def main() -> None:
    """Call `main` of the module named on the command line. Its arguments are on standard input."""
    fields, *arguments = json.loads(sys.stdin.readline())
    settings = SandboxSettings(*fields)
    # The kit's folder was put first to find this module. Packages belong after Python's own.
    sys.path[:] = [*sys.path[1:], *settings.import_path]
    importlib.import_module(sys.argv[-1]).main(settings, *arguments)
