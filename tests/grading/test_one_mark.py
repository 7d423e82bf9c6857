"""One file gets one mark, and handing in less never earns more."""

import ast
from contextlib import closing
from dataclasses import replace

import pytest

from autograder.course.variants import with_code
from autograder.grading.pool import Job, mark_all
from autograder.grading.workers import Worker
from autograder.model.marking import ConfinementPolicy
from tests.support.grading import lost, with_limit

SHARED_GENERATOR = """
import numpy as np
rng = np.random.default_rng(4)

@pytest.mark.task("step")
def test_first_draw(student):
    z = rng.normal()
    assert student.step(z) == (z >= 0)

@pytest.mark.task("step")
def test_second_draw(student):
    z = rng.normal()
    assert student.step(z) == (z >= 0)
"""
WRONG_ON_THE_SECOND_DRAW = """
def step(z):
    return int(z >= 0 or -0.17472 < z < -0.17471)
"""
NEEDS_UPDATE_IN_PLACE = """
def train(X, t, w, b, lr, max_epochs):
    mistakes = []
    while len(mistakes) < max_epochs and 0 not in mistakes:
        mistakes.append(0)
        for x, target in zip(X, t):
            mistakes[-1] += predict(x, w, b) != target
            b = update(x, target, w, b, lr)[1]
    return w, b, mistakes
"""


def without(code, name):
    kept = [node for node in ast.parse(code).body if getattr(node, "name", "") != name]
    return ast.unparse(ast.Module(kept, []))


@pytest.mark.parametrize(("copies", "workers"), [(1, 1), (12, 1), (4, 2)])
def test_a_mark_depends_on_neither_the_class_nor_the_workers(perceptron, written, copies, workers):
    hidden = perceptron.private["test_hidden.py"] + SHARED_GENERATOR.encode()
    materials = replace(perceptron, private={**perceptron.private, "test_hidden.py": hidden})
    code = written(WRONG_ON_THE_SECOND_DRAW)
    jobs = [Job(str(n), {"perceptron.py": f"{code}# {n}".encode()}) for n in range(copies)]
    marked = mark_all(materials, jobs, workers=workers, confinement=ConfinementPolicy.OPTIONAL)
    found = [[check.title for check in marking.staff_checks] for _, marking in marked]
    assert found == [["Second draw"]] * copies


@pytest.mark.parametrize("body", [None, "pass", "raise NotImplementedError", "return 0"])
def test_a_blank_function_gets_no_stand_in_of_another_style(worker, written, body):
    code = without(written(NEEDS_UPDATE_IN_PLACE), "update")
    if body:
        code += f"\ndef update(x, t, w, b, lr):\n    {body}\n"
    marking = worker.mark_unproven({"perceptron.py": code.encode()})
    assert {"update", "train"} <= set(lost(marking))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["perceptron", "mcculloch_pitts", "mlp"])
def test_deleting_a_right_function_raises_no_mark(kit, name):
    materials = kit.materials(name)
    assignment = materials.assignment

    with closing(Worker(with_limit(materials, 0.5), ConfinementPolicy.OPTIONAL)) as worker:

        def marks(code):
            marking = worker.mark_unproven({assignment.filename: code.encode()}, accept=True)
            return marking.feedback

        for wrong in materials.variants.wrong:
            # Only a task that builds on the deleted function gets another version of it.
            foundations = assignment.foundations(assignment.task(wrong.task))
            code = with_code(materials.reference, wrong.code)
            whole = marks(code) if foundations else None
            for earlier in foundations:
                if whole.tasks[assignment.tasks.index(earlier)].passed:
                    less = marks(without(code, earlier.functions[0]))
                    assert less.score <= whole.score, (wrong.name, earlier.name)
