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
    """The folders to import from, beyond the standard library's, and what from each."""
    packages: tuple[str, ...]
    memory_mib: int
    asleep_seconds: float
    data_folder: str
    data: tuple[str, ...]
    runs_tests: bool
    """The assignment has ordinary tests, so pytest is worth importing ahead."""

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
    """Call `main` in the module that the command line names, with the arguments on our input."""
    fields, *arguments = json.loads(sys.stdin.readline())
    settings = SandboxSettings(*fields)
    # The kit's folder was put first to find this module. Packages belong after Python's own.
    sys.path[:] = [*sys.path[1:], *settings.import_path]
    importlib.import_module(sys.argv[-1]).main(settings, *arguments)
