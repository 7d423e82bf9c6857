import argparse
import json
import platform
import statistics
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from autograder.authoring.release import solution_files
from autograder.course import Materials, find_course
from autograder.files import write_tree
from autograder.grading.workers import cores
from benchmark.baselines import ACTIVATED, PLAIN, cold_pytest_seconds, nbgrader_seconds
from benchmark.classes import Student, sample_class, write_class
from benchmark.earlier import RELEASED, against_commit
from benchmark.timing import peak_megabytes, seconds

BASELINE_SAMPLE = 24
STUDENT_RUNS = 9


@dataclass(frozen=True)
class Run:
    each: float
    first: float
    again: float
    megabytes: float


def graded(folder: Path, students: list[Student]) -> Run:
    write_class(folder / "class", "perceptron", students)
    command = [sys.executable, "-m", "autograder", "grade", "perceptron", folder / "class"]
    command += ["--out", folder / "out"]
    with peak_megabytes() as sizes:
        first, again = (seconds(command, find_course().root) for _ in range(2))
    results = json.loads((folder / "out" / "results.json").read_bytes())["submissions"]
    scores = {result["student"]: result["score"] for result in results}
    wrong = sum(not s.score <= (scores[s.id] or 0) <= s.best_score for s in students)
    names = {(r["student"], t["task"]): t["mistake"] for r in results for t in r["tasks"]}
    if any(names[s.id, s.unnamed] for s in students if s.unnamed):
        raise SystemExit("A variant now names a mistake in tests/bench/slips.py. Replace it.")
    run = Run(first / len(students), first, again, max(sizes))
    print(
        f"autograder grade, {len(students):,} submissions: {first:.1f} s, {run.each * 1000:.1f} ms "
        f"each, {wrong} wrong marks; again {again:.2f} s; largest process {run.megabytes:.0f} MB"
    )
    if wrong:
        raise SystemExit("A time means nothing while marks are wrong.")
    return run


def student_ratio(folder: Path, materials: Materials) -> float:
    write_tree(folder / "work", solution_files(materials))
    write_tree(folder / "empty", {"test_it.py": b"import numpy\ndef test_it():\n    pass\n"})
    pairs = [
        (
            seconds(["make", "grade"], folder / "work", ACTIVATED),
            seconds([sys.executable, "-m", "pytest"], folder / "empty", PLAIN),
        )
        for _ in range(STUDENT_RUNS)
    ]
    ours, empty = map(statistics.median, zip(*pairs, strict=True))
    print(f"A student's make grade: {ours:.2f} s; pytest on one empty test: {empty:.2f} s")
    return ours / empty


def main(scratch: Path) -> None:
    parser = argparse.ArgumentParser(prog="make bench FLAGS=")
    parser.add_argument("--large", action="store_true", help="also grade 1,000 and 10,000")
    parser.add_argument("--against", default=RELEASED, help="the commit to compare commands with")
    options = parser.parse_args()
    materials = find_course().materials("perceptron")
    print(f"{cores()} cores, {platform.machine()}, Python {platform.python_version()}")
    students = sample_class(materials, 500)
    sample = [student for student in students if not student.endless][:BASELINE_SAMPLE]
    # A shared machine's pace drifts, so nbgrader is timed on both sides of the kit.
    before = nbgrader_seconds(scratch / "before", sample, 1)
    run = graded(scratch / "500", students)
    others = {
        "nbgrader autograde": (before + nbgrader_seconds(scratch / "after", sample, 1)) / 2,
        "two nbgrader processes": nbgrader_seconds(scratch / "two", sample, 2),
        "cold pytest": cold_pytest_seconds(scratch / "pytest", materials, sample),
    }
    for name, each in others.items():
        print(f"{name}, {len(sample)} submissions: {each * 1000:.0f} ms each")
    ratios = {f"Throughput against {name}": each / run.each for name, each in others.items()}
    ratios["Unchanged class against the first run"] = run.again / run.first
    ratios["make grade against an empty test"] = student_ratio(scratch / "student", materials)
    ratios |= against_commit(scratch / "commit", find_course(), options.against)
    if options.large:
        small, big = (graded(scratch / str(n), sample_class(materials, n)) for n in (1000, 10_000))
        ratios["Time for each of 10,000 against 1,000"] = big.each / small.each
    print()
    for name, ratio in ratios.items():
        print(f"{name:<52}{ratio:7.2f}x")


with tempfile.TemporaryDirectory() as temporary:
    main(Path(temporary))
