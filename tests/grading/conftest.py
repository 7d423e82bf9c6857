import textwrap
from contextlib import closing
from functools import partial

import pytest

from autograder.course.variants import with_code
from autograder.grading.workers import Worker
from autograder.model.marking import ConfinementPolicy
from tests.support.grading import with_limit


@pytest.fixture(scope="session")
def worker(perceptron):
    with closing(
        Worker(with_limit(perceptron, 0.2), confinement=ConfinementPolicy.OPTIONAL)
    ) as started:
        yield started


@pytest.fixture(scope="session")
def written(perceptron):
    """The reference, with these definitions or these variants in it, and a tail of demos."""
    variants = {v.name: v.code for v in (*perceptron.variants.right, *perceptron.variants.wrong)}

    def write(*changes, tail=""):
        code = perceptron.reference
        for change in changes:
            code = with_code(code, variants.get(change) or textwrap.dedent(change))
        return code + textwrap.dedent(tail)

    return write


@pytest.fixture(scope="session")
def mark(worker, written):
    def marked(*changes, tail="", search=True):
        files = {"perceptron.py": written(*changes, tail=tail).encode()}
        return worker.mark_unproven(files, search=search)

    return marked


@pytest.fixture(scope="session")
def mark_quickly(mark):
    """Leaves out the search for slips, which takes most of the time."""
    return partial(mark, search=False)
