"""A course's own starter file is graded, however little of it is filled in."""

import pytest

from autograder.model.assignment import Assignment, Task
from autograder.model.errors import OtherAssignment
from tests.support.intake import materials_of, source_of


def test_a_courses_own_bare_starter_is_known_by_its_name():
    assignment = Assignment(
        "oven", "Oven", (Task("bake", 1), Task("cool", 1)), tests=("test_a.py",)
    )
    materials = materials_of(assignment, "def bake(a, b, c): ...\ndef cool(a, b, c): ...\n")
    starter = "def bake():\n    pass\n"
    assert source_of({"oven.py": starter}, materials).filename == "oven.py"
    with pytest.raises(OtherAssignment):
        source_of({"other.py": starter}, materials)
