"""Times the commands that people wait for, here and at an earlier commit, in turns."""

import compileall
import io
import os
import shutil
import statistics
import subprocess
import zipfile
from collections.abc import Callable
from pathlib import Path

from autograder.authoring.stub import without_marks
from autograder.course import Course
from autograder.course.variants import with_code
from benchmark.classes import Student, check_marks, write_class
from benchmark.timing import AUTOGRADER, seconds

RELEASED = "aead8d5"


class TwoKits:
    """This kit and an earlier one, each in a folder with its own assignments.

    Each method returns the time that a command takes now, divided by the time that it took then.
    """

    def __init__(self, scratch: Path, course: Course, commit: str) -> None:
        self._course = course
        self._scratch = scratch
        self._now, self._then = scratch / "now", scratch / "then"
        command = ["git", "archive", "--format=zip", commit]
        archive = subprocess.run(command, cwd=course.root, capture_output=True)
        if archive.returncode:
            raise SystemExit(f"This checkout has no commit {commit}. Name another with --against.")
        zipfile.ZipFile(io.BytesIO(archive.stdout)).extractall(self._then)
        for part in ("autograder", "assignments", "solutions"):
            shutil.copytree(course.root / part, self._now / part)
        for kit in (self._now, self._then):
            compileall.compile_dir(kit / "autograder", quiet=1)

    def grade_class(self, name: str, students: list[Student]) -> float:
        folder = self._scratch / name
        write_class(folder, name, students)
        ratio = self._ratio(1, _clean, "grade", name, folder)
        for kit in (self._now, self._then):
            check_marks(kit / "grades" / name, students)
        return ratio

    def grade_after_an_edit(self) -> float:
        """Time `make grade` up to its score. Right and wrong edits alternate."""
        materials = self._course.materials("perceptron")
        [strict] = [wrong for wrong in materials.variants.wrong if wrong.name == "strict_threshold"]
        edits = [materials.reference, with_code(materials.reference, strict.code)]
        stub = "assignments/perceptron/perceptron.py"
        originals = {kit: (kit / stub).read_bytes() for kit in (self._now, self._then)}

        def edit(kit: Path, turn: int) -> None:
            work = without_marks(edits[turn % 2]) + f"\n# Edit {turn}\n"
            (kit / stub).write_text(work, "utf-8")

        ratio = self._ratio(12, edit, "grade", "perceptron", until="Score")
        for kit, original in originals.items():
            (kit / stub).write_bytes(original)
        return ratio

    def release(self) -> float:
        return self._ratio(3, _clean, "release")

    def verify(self) -> float:
        return self._ratio(1, _clean, "verify")

    def _ratio(
        self,
        turns: int,
        prepare: Callable[[Path, int], None],
        *arguments: str | Path,
        until: str = "",
    ) -> float:
        times: dict[Path, list[float]] = {self._now: [], self._then: []}
        for turn in range(turns):
            for kit in times:
                prepare(kit, turn)
                env = os.environ | {"PYTHONPATH": str(kit)}
                times[kit].append(seconds([*AUTOGRADER, *arguments], kit, env, until=until))
        now, then = map(statistics.median, times.values())
        words = " ".join(getattr(word, "name", str(word)) for word in arguments)
        print(f"autograder {words}: {now:.2f} s; then {then:.2f} s")
        return now / then


def _clean(kit: Path, turn: int) -> None:
    for name in ("build", "grades"):
        shutil.rmtree(kit / name, ignore_errors=True)
