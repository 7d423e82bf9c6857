"""A seeded class of distinct submissions, each with the mark that it should get."""

import json
import random
import re
from dataclasses import dataclass
from pathlib import Path

from autograder.authoring.stub import without_marks
from autograder.course import Materials
from autograder.course.variants import Wrong, with_code
from autograder.files import write_tree
from benchmark.slips import BEGINNER, UNNAMED

STUCK = "def weighted_sum(x, w, b):\n    i = 0\n    while i < len(x):\n        b += x[i] * w[i]"
LOCALS = re.compile(r"\b(mistakes|wrong|error|target|total)\b")


@dataclass(frozen=True)
class Student:
    id: str
    code: str
    score: float
    best_score: float
    """Higher where a mend, or a second mistake, can spare a task that the mistake would cost."""
    endless: bool = False
    unnamed: str = ""
    """The task whose mistake no variant names, if there is one."""


def sample_class(materials: Materials, size: int) -> list[Student]:
    """Return a class in which the same shares of the students have each kind of work.

    Of each hundred, 60 are right, 20 have an unnamed mistake, 13 have a named one, 6 have two named
    ones, and one has an endless loop.
    """
    chance, variants = random.Random(size), materials.variants
    [unlimited] = [wrong for wrong in variants.wrong if wrong.name == "no_epoch_limit"]
    loops = [unlimited, Wrong("stuck", "weighted_sum", STUCK)]
    named = [wrong for wrong in variants.wrong if wrong.mistake and wrong is not unlimited]
    students = []
    for number in range(size):
        place, style, mistakes, slip = number % 100, "", [], None
        if place < 60:
            style = chance.choice(["", *(right.code for right in variants.right)])
        elif place < 80:
            style, slip = BEGINNER, chance.choice(UNNAMED)
        elif place < 93:
            mistakes = [chance.choice(named)]
        elif place < 99:
            first = chance.choice(named)
            mistakes = [first, chance.choice([w for w in named if w.task != first.task])]
        else:
            mistakes = [loops[number // 100 % 2]]
        code = materials.reference
        for change in [style, *(mistake.code for mistake in mistakes)]:
            code = with_code(code, change)
        code = without_marks(code)
        if slip:
            code, mistakes = code.replace(slip.old, slip.new), [slip]
        wrong = {mistake.task for mistake in mistakes}
        lost = wrong.union(*(mistake.also_loses for mistake in mistakes))
        score, best = (
            sum(task.points for task in materials.assignment.tasks if task.name not in unearned)
            for unearned in (lost, lost if slip else wrong)
        )
        code = _distinct(code, number)
        unnamed = slip.task if slip else ""
        students.append(Student(f"s{number:05}", code, score, best, place == 99, unnamed))
    chance.shuffle(students)
    return students


def right_class(materials: Materials, size: int) -> list[Student]:
    styles = ["", *(right.code for right in materials.variants.right)]
    codes = [without_marks(with_code(materials.reference, style)) for style in styles]
    full = materials.assignment.max_score
    return [
        Student(f"s{number:05}", _distinct(codes[number % len(codes)], number), full, full)
        for number in range(size)
    ]


def _distinct(code: str, number: int) -> str:
    """Rename some variables, so that no mark can be reused for another student."""
    return LOCALS.sub(rf"\1_{number}", code) + f"\nSTUDENT = {number}\n"


def write_class(folder: Path, name: str, students: list[Student]) -> None:
    write_tree(folder, {f"{s.id}/{name}.py": s.code.encode() for s in students})


def check_marks(out: Path, students: list[Student]) -> None:
    """Stop the benchmark unless the results in `out` give every student the expected mark."""
    results = json.loads((out / "results.json").read_bytes())["submissions"]
    scores = {result["student"]: result["score"] for result in results}
    wrong = [s.id for s in students if not s.score <= (scores[s.id] or 0) <= s.best_score]
    if wrong:
        raise SystemExit(f"A time means nothing while marks are wrong: {', '.join(wrong)}.")
    names = {(r["student"], t["task"]): t["mistake"] for r in results for t in r["tasks"]}
    if any(names[s.id, s.unnamed] for s in students if s.unnamed):
        raise SystemExit("A variant now names a mistake in benchmark/slips.py. Replace it.")
