"""Times the commands that people wait for, here and at an earlier commit, turn and turn about."""

import compileall
import io
import os
import shutil
import statistics
import subprocess
import sys
import zipfile
from collections.abc import Callable
from pathlib import Path

from autograder.authoring.stub import without_marks
from autograder.course import Course
from autograder.course.variants import with_code
from benchmark.classes import right_class, write_class
from benchmark.timing import seconds

RELEASED = "51471ec"
MLP_CLASS = 200


def against_commit(scratch: Path, course: Course, commit: str) -> dict[str, float]:
    """Each kit works on a copy of its own assignments. Empty where git lacks the commit."""
    now, then = scratch / "now", scratch / "then"
    command = ["git", "archive", "--format=zip", commit]
    if (archive := subprocess.run(command, cwd=course.root, capture_output=True)).returncode:
        print(f"This checkout has no commit {commit}, so nothing is compared with it.")
        return {}
    zipfile.ZipFile(io.BytesIO(archive.stdout)).extractall(then)
    for part in ("autograder", "assignments", "solutions"):
        shutil.copytree(course.root / part, now / part)
    for kit in (now, then):
        compileall.compile_dir(kit / "autograder", quiet=1)
    write_class(scratch / "class", "mlp", right_class(course.materials("mlp"), MLP_CLASS))
    perceptron = course.materials("perceptron")
    [strict] = [wrong for wrong in perceptron.variants.wrong if wrong.name == "strict_threshold"]
    edits = [perceptron.reference, with_code(perceptron.reference, strict.code)]

    def edit(kit: Path, turn: int) -> None:
        work = without_marks(edits[turn % 2]) + f"\n# Edit {turn}\n"
        (kit / "assignments/perceptron/perceptron.py").write_text(work, "utf-8")

    def clean(kit: Path, turn: int) -> None:
        for name in ("build", "grades"):
            shutil.rmtree(kit / name, ignore_errors=True)

    def ratio(
        turns: int, prepare: Callable[[Path, int], None], *arguments: str | Path, until: str = ""
    ) -> float:
        command = [sys.executable, "-m", "autograder", *arguments]
        times: dict[Path, list[float]] = {now: [], then: []}
        for turn in range(turns):
            for kit in times:
                prepare(kit, turn)
                env = os.environ | {"PYTHONPATH": str(kit)}
                times[kit].append(seconds(command, kit, env, until=until))
        ours, theirs = map(statistics.median, times.values())
        print(f"autograder {' '.join(map(str, arguments[:2]))}: {ours:.2f} s; then {theirs:.2f} s")
        return ours / theirs

    return {
        f"release, against {commit}": ratio(3, clean, "release"),
        f"verify, against {commit}": ratio(1, clean, "verify"),
        f"Right mlp answers, against {commit}": ratio(1, clean, "grade", "mlp", scratch / "class"),
        f"make grade after an edit, against {commit}": ratio(
            20, edit, "grade", "perceptron", until="Score:"
        ),
    }
