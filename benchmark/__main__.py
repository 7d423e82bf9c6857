"""Runs the chosen rows of the benchmark, and prints their figures in one table."""

import argparse
import platform
import statistics
import sys
import tempfile
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from autograder.authoring.release import solution_files
from autograder.course import find_course
from autograder.files import write_tree
from autograder.grading.workers import Worker, cores
from autograder.model.marking import ConfinementPolicy
from benchmark import baselines, notebook
from benchmark.classes import Student, check_marks, right_class, sample_class, write_class
from benchmark.earlier import RELEASED, TwoKits
from benchmark.timing import AUTOGRADER, Clock, megabytes_of_children, sampled_megabytes, seconds

CLASS_SIZE = 200
NOTEBOOK_CLASS_SIZE = 50
NOTEBOOK_SAMPLE = 10
BASELINE_SAMPLE = 16
MEMORY_SAMPLE = 30
STUDENT_RUNS = 9

Figures = dict[str, float]


@dataclass(frozen=True)
class Run:
    """The seconds that one class took: for each submission, and when graded again unchanged."""

    each: float
    again_each: float


class Benchmark:
    """Each public method is a row that `--rows` can name, and returns its figures."""

    def __init__(self, scratch: Path, commit: str) -> None:
        self._scratch = scratch
        self._commit = commit
        self._course = find_course()
        self._materials = self._course.materials("perceptron")
        self._students = sample_class(self._materials, CLASS_SIZE)
        self._finite = [student for student in self._students if not student.endless]

    def wasm(self) -> Figures:
        from autograder.sandbox.wasm.image import find_image

        # The runtime is fetched and prepared once on a machine, and not for each class.
        find_image()
        run = self._graded("wasm", self._students, "--confinement", "wasm")
        return {"Speed in WebAssembly, times nbgrader's": self._nbgrader_seconds / run.each}

    def memory(self) -> Figures:
        sizes = []
        with closing(Worker(self._materials, ConfinementPolicy.WASM)) as worker:
            for student in self._finite[:MEMORY_SAMPLE]:
                worker.mark({"perceptron.py": student.code.encode()})
                sizes.append(sum(megabytes_of_children()))
        return {"Most MB that a WebAssembly worker holds between submissions": max(sizes)}

    def linux(self) -> Figures:
        run = self._graded("linux", self._students)
        earlier = self._kits.grade_class("perceptron", self._students)
        return {
            "Speed under Linux's guards, times nbgrader's": self._nbgrader_seconds / run.each,
            "Time for an unchanged class, against the first run": run.again_each / run.each,
            f"Time for a class under Linux's guards, against {self._commit}": earlier,
        }

    def notebook(self) -> Figures:
        folder, source = self._scratch / "notebook", notebook.source_files()
        course, handed_in = folder / "course", folder / "class"
        members = notebook.sample_class(NOTEBOOK_CLASS_SIZE)
        write_tree(folder / "source", source)
        write_tree(handed_in, {f"{name}/{notebook.NOTEBOOK}": work for name, work, _ in members})
        seconds([*AUTOGRADER, "init", course], folder)
        seconds([*AUTOGRADER, "import", "trips", folder / "source" / notebook.NOTEBOOK], course)
        each = seconds([*AUTOGRADER, "grade", "trips", handed_in], course) / len(members)
        check_marks(course / "grades/trips", [Student(n, "", mark, mark) for n, _, mark in members])
        print(f"autograder grade, {len(members)} pandas notebooks: {each * 1000:.0f} ms each")
        sample = {name: work for name, work, _ in members[:NOTEBOOK_SAMPLE]}
        theirs = baselines.nbgrader_seconds(folder / "nbgrader", source, sample)
        return {"Speed on an imported pandas notebook, times nbgrader's": theirs / each}

    def commands(self) -> Figures:
        return {
            f"Time for make grade, against {self._commit}": self._kits.grade_after_an_edit(),
            f"Time for release, against {self._commit}": self._kits.release(),
            f"Time for verify, against {self._commit}": self._kits.verify(),
        }

    def student(self) -> Figures:
        work, empty = self._scratch / "work", self._scratch / "empty"
        write_tree(work, solution_files(self._materials))
        write_tree(empty, {"test_it.py": b"import numpy\ndef test_it():\n    pass\n"})
        ours, theirs = [], []
        for _ in range(STUDENT_RUNS):
            ours.append(seconds(["make", "grade"], work, baselines.ACTIVATED))
            theirs.append(seconds([sys.executable, "-m", "pytest"], empty, baselines.PLAIN))
        grade, pytest = statistics.median(ours), statistics.median(theirs)
        print(f"A student's make grade: {grade:.2f} s; pytest on one empty test: {pytest:.2f} s")
        return {"Time for a student's make grade, against an empty test": grade / pytest}

    def others(self) -> Figures:
        run, sample = self._graded("others", self._students), self._finite[:BASELINE_SAMPLE]
        two = baselines.perceptron_by_nbgrader(self._scratch / "two", sample, processes=2)
        cold = baselines.cold_pytest_seconds(self._scratch / "pytest", self._materials, sample)
        mlp = self._kits.grade_class("mlp", right_class(self._course.materials("mlp"), 200))
        return {
            "Speed under Linux's guards, times two nbgrader processes'": two / run.each,
            "Speed under Linux's guards, times cold pytest's": cold / run.each,
            f"Time for 200 right mlp answers, against {self._commit}": mlp,
        }

    def large(self) -> Figures:
        small = self._graded("small", sample_class(self._materials, 1000))
        big = self._graded("big", sample_class(self._materials, 10_000))
        return {"Time for each of 10,000, against each of 1,000": big.each / small.each}

    @cached_property
    def _kits(self) -> TwoKits:
        return TwoKits(self._scratch / "kits", self._course, self._commit)

    @cached_property
    def _nbgrader_seconds(self) -> float:
        sample = self._finite[:BASELINE_SAMPLE]
        return baselines.perceptron_by_nbgrader(self._scratch / "nbgrader", sample, processes=1)

    def _graded(self, name: str, students: list[Student], *options: str) -> Run:
        folder = self._scratch / name
        write_class(folder / "class", "perceptron", students)
        command = [*AUTOGRADER, "grade", "perceptron", folder / "class", "--out", folder / "out"]
        with sampled_megabytes() as sizes:
            first = seconds([*command, *options], self._course.root)
        again = seconds([*command, *options], self._course.root)
        check_marks(folder / "out", students)
        run = Run(first / len(students), again / len(students))
        print(
            f"{' '.join(['autograder grade', *options])}, {len(students):,} submissions: "
            f"{first:.1f} s, {run.each * 1000:.0f} ms each, no wrong mark; again {again:.2f} s; "
            f"largest process {max(sizes):.0f} MB"
        )
        return run


USUAL_ROWS = ("wasm", "memory", "linux", "notebook", "commands", "student")
LONG_ROWS = ("others", "large")


def main(scratch: Path) -> None:
    parser = argparse.ArgumentParser(prog="make bench FLAGS=")
    rows = [*USUAL_ROWS, *LONG_ROWS]
    parser.add_argument("--rows", nargs="+", choices=rows, default=USUAL_ROWS, help="what to run")
    parser.add_argument("--large", action="store_true", help=f"also run {' and '.join(LONG_ROWS)}")
    parser.add_argument("--against", default=RELEASED, help="the commit to compare commands with")
    parser.add_argument("--cpu", action="store_true", help="count CPU time, on a busy machine")
    options = parser.parse_args()
    Clock.counts_cpu = options.cpu
    print(f"{cores()} cores, {platform.machine()}, Python {platform.python_version()}")
    benchmark, figures = Benchmark(scratch, options.against), {}
    for name in [*options.rows, *(LONG_ROWS if options.large else ())]:
        row: Callable[[], Figures] = getattr(benchmark, name)
        figures |= row()
    print()
    for name, figure in figures.items():
        print(f"{name:<64}{figure:8.2f}")


with tempfile.TemporaryDirectory() as temporary:
    main(Path(temporary))
