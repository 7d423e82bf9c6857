"""A seeded class of distinct submissions, each with the mark that it should get."""

import random
import re
from dataclasses import dataclass
from pathlib import Path

from autograder.authoring.stub import without_marks
from autograder.course import Materials
from autograder.course.variants import Wrong, with_code
from autograder.files import write_tree

STUCK = "def weighted_sum(x, w, b):\n    i = 0\n    while i < len(x):\n        b += x[i] * w[i]"
LOCALS = re.compile(r"\b(mistakes|wrong|error|target|total)\b")


@dataclass(frozen=True)
class Student:
    id: str
    code: str
    score: float
    best_score: float
    """Higher where a second mistake can hide the first one's effect on a later task."""
    endless: bool


def sample_class(materials: Materials, size: int) -> list[Student]:
    """Of each hundred, 60 are right, 26 have one mistake, 13 have two, and one never ends."""
    chance, variants = random.Random(size), materials.variants
    [unlimited] = [wrong for wrong in variants.wrong if wrong.name == "no_epoch_limit"]
    loops = [unlimited, Wrong("stuck", "weighted_sum", STUCK)]
    named = [wrong for wrong in variants.wrong if wrong.mistake and wrong is not unlimited]
    ending = [wrong for wrong in variants.wrong if wrong is not unlimited]
    students = []
    for number in range(size):
        place, style, mistakes = number % 100, "", []
        if place < 60:
            style = chance.choice(["", *(right.code for right in variants.right)])
        elif place < 86:
            mistakes = [chance.choice(ending)]
        elif place < 99:
            first = chance.choice(named)
            mistakes = [first, chance.choice([w for w in named if w.task != first.task])]
        else:
            mistakes = [loops[number // 100 % 2]]
        code = materials.reference
        for change in [style, *(mistake.code for mistake in mistakes)]:
            code = with_code(code, change)
        code = LOCALS.sub(rf"\1_{number}", without_marks(code)) + f"\nSTUDENT = {number}\n"
        wrong = {mistake.task for mistake in mistakes}
        lost = wrong.union(*(mistake.also_loses for mistake in mistakes))
        score, best = (
            sum(task.points for task in materials.assignment.tasks if task.name not in unearned)
            for unearned in (lost, wrong if len(mistakes) > 1 else lost)
        )
        students.append(Student(f"s{number:05}", code, score, best, place == 99))
    chance.shuffle(students)
    return students


def write_class(folder: Path, students: list[Student]) -> None:
    write_tree(folder, {f"{s.id}/perceptron.py": s.code.encode() for s in students})
