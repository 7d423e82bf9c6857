"""The small folder in which student code runs, and the only place where it may write."""

import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from types import ModuleType
from typing import ClassVar

from autograder.model.assignment import Assignment
from autograder.source.check_files import runs_as_written

MAX_MIB = 32
MAX_ENTRIES = 2000
_FEW_ENTRIES = 50


class Scratch:
    """One sandbox's working folder. It starts with only links to the assignment's `data` files."""

    current: ClassVar["Scratch | None"] = None
    """The folder of the student code that is running in this process, if any is."""

    def __init__(self, folder: Path, originals: Path, data: Sequence[str]) -> None:
        self.folder = folder
        self.data = {folder / name: originals / name for name in data}
        """The original of each data file, by the path of its link here."""
        self.loaders: dict[str, Callable[[ModuleType], None]] = {}
        """By absolute path, the function that runs a file of this folder when it is imported."""
        self.student_files: set[str] = set()
        """The paths of the student's files here, both absolute and relative."""
        self.test_files: set[Path] = set()
        self.private_modules: set[str] = set()
        """The absolute paths of the modules that only hidden tests use, such as a solution."""
        self.refusals: list[BaseException] = []
        """The errors that `refusals.py` has raised during the current request."""
        self.tampering: set[str] = set()
        """The ways in which the student's code has interfered with the tests."""
        self.has_imported_tests = False
        """If True, code may change data files, and a missing outside path is not refused."""
        self._kept = set(map(str, self.data))
        """The assignment's own files, which count towards no limit."""
        self._working_folder = folder
        self._entries = 0
        """How many files and folders there were at the last count."""
        self._ever_written = self._written_since_count = False

    @classmethod
    def create(cls, originals: Path, data: Sequence[str], parent: Path | None = None) -> "Scratch":
        # Where sandboxes share a user, a name that cannot be guessed is what keeps them apart.
        name = f"autograder-{os.urandom(16).hex()}"
        folder = (parent or Path(tempfile.gettempdir()).resolve()) / name
        folder.mkdir(0o700)
        scratch = cls(folder, originals, data)
        for link, original in scratch.data.items():
            link.parent.mkdir(parents=True, exist_ok=True)
            if os.name != "nt":
                link.symlink_to(original)
            elif original.exists():
                shutil.copyfile(original, link)
        return scratch

    def lay_out(
        self,
        assignment: Assignment,
        written: Mapping[str, str],
        given: Mapping[str, bytes],
        tests: Sequence[str],
    ) -> None:
        """Write the student's files beside the `given` ones, and record which files are which."""
        self.add_files(given)
        self.add_files({path: text.encode(errors="replace") for path, text in written.items()})
        self.student_files = {*written, *(str(self.folder / path) for path in written)}
        self.test_files = {self.folder / path for path in tests}
        self.has_imported_tests = runs_as_written(assignment)
        if self.has_imported_tests and not assignment.notebook:
            private = given.keys() - {*assignment.data, *assignment.helpers}
            modules = (path for path in private if path.endswith(".py") and given[path])
            self.private_modules = {str(self.folder / path) for path in modules}

    def add_files(self, files: Mapping[str, bytes]) -> None:
        """Write files that count towards no limit and are never cleared, such as the tests."""
        for name, content in files.items():
            path = self.folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)
            path.write_bytes(content)
            self._kept.add(str(path))

    def copy_before_writing(self, path: Path) -> None:
        """If `path` is a link to a data file, put a copy of the file in its place."""
        if (original := self.data.pop(path, None)) and path.is_symlink():
            path.unlink()
            shutil.copyfile(original, path)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Make this the working folder, and the place for temporary files."""
        outside, before = Path.cwd(), (Scratch.current, tempfile.tempdir)
        os.chdir(self._working_folder if self._working_folder.is_dir() else self.folder)
        Scratch.current, tempfile.tempdir = self, str(self.folder)
        try:
            yield
        finally:
            Scratch.current, tempfile.tempdir = before
            with suppress(FileNotFoundError):
                self._working_folder = Path.cwd()
            os.chdir(outside)

    def note_write(self) -> None:
        self._ever_written = self._written_since_count = True

    def has_overflowed(self) -> bool:
        """Whether the latest call overfilled the folder. Nothing is measured until code writes."""
        # An open file can grow with no new `open`, so always measure again if there are few files.
        is_quick = self._ever_written and self._entries < _FEW_ENTRIES
        worth_a_look = self._written_since_count or is_quick
        self._written_since_count = False
        return worth_a_look and self.fullness() > 1

    def make_room(self) -> None:
        """Empty the folder if it is over half full, so that old files cannot fail a new check."""
        # Folders are removed only if removing the files was not enough.
        for remove in (os.unlink, os.rmdir):
            if self._ever_written and self.fullness() > 0.5:
                with suppress(OSError):
                    for entry in reversed(list(self._contents())):
                        with suppress(OSError):
                            remove(entry)

    def fullness(self) -> float:
        """Return how full the folder is, by size or by number of files. 1 is the limit."""
        size = self._entries = 0
        try:
            for entry in self._contents():
                self._entries += 1
                if self._entries > 3 * MAX_ENTRIES:
                    break
                with suppress(FileNotFoundError):
                    size += entry.stat(follow_symlinks=False).st_size
        except OSError:
            # A folder that cannot be listed may be hiding files, so count it as over the limit.
            return float("inf")
        return max(size / (MAX_MIB * 2**20), self._entries / MAX_ENTRIES)

    def _contents(self) -> Iterator[os.DirEntry[str]]:
        """Yield everything but the assignment's own files, each folder before what it holds."""
        waiting = [str(self.folder)]
        while waiting:
            with (
                suppress(FileNotFoundError, NotADirectoryError),
                os.scandir(waiting.pop()) as found,
            ):
                for entry in found:
                    if entry.path not in self._kept:
                        yield entry
                    if entry.is_dir(follow_symlinks=False):
                        waiting.append(entry.path)

    def remove(self) -> None:
        """Delete the folder. Unlike `shutil.rmtree`, this copes with any depth or permissions."""
        waiting, numbers = [self.folder], count()
        with suppress(OSError):
            while waiting:
                folder = waiting.pop()
                for path in list(folder.iterdir()):
                    if path.is_symlink() or not path.is_dir():
                        path.unlink()
                    else:
                        # Moving each subfolder out keeps the paths short.
                        path.chmod(0o700)
                        waiting.append(path.rename(f"{self.folder}-{next(numbers)}"))
                folder.rmdir()


def is_loaded_from(module: object, folder: Path) -> bool:
    """Whether a module's file, or a package's folder, lies in `folder`."""
    # In WebAssembly some entries are JavaScript objects, which must not be touched.
    names = vars(module) if issubclass(type(module), ModuleType) else {}
    # A package with no __init__.py has a path but no file.
    places = [names.get("__file__"), *getattr(names.get("__path__"), "_path", ())]
    return any(isinstance(place, str) and place.startswith(str(folder)) for place in places)


def take_modules_from(folder: Path) -> dict[str, ModuleType]:
    """Remove from `sys.modules`, and return, the modules that were loaded from `folder`."""
    names = [name for name, module in sys.modules.items() if is_loaded_from(module, folder)]
    return {name: sys.modules.pop(name) for name in names}
