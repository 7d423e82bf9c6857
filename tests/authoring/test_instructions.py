"""A handout's instructions are true in each place where it is read."""

import json
import re
from dataclasses import replace
from datetime import datetime

import pytest

from autograder.authoring.handout import Medium, handout_as_written, handout_text, with_instructions
from autograder.authoring.scaffold import create_assignment
from autograder.model.assignment import LatePolicy
from autograder.model.errors import KitError
from tests.support.authoring import with_public


def test_what_stands_in_each_handout_is_the_shared_text(kit, course):
    create_assignment(course, "stats")
    for materials in [*map(kit.materials, kit.names), course.materials("stats")]:
        written = handout_as_written(materials)
        assert written.count("<!-- shared:") == 2
        unmarked = re.sub(r"<!-- /?shared.*\n", "", written)
        assert handout_text(materials, Medium.COURSE).split() == unmarked.split()
        assert f"make grade A={materials.assignment.name}" in written
        assert not re.search("(?i)unzip|grade.py", written)


def test_a_release_speaks_of_its_own_files(release):
    for name in ("README.md", "handout.html"):
        text = release[name].decode()
        assert "python grade.py explore" in text and "plots/" in text
        assert not re.search("A=|assignments/|build/|shared", text)


def test_the_notebook_and_the_web_page_speak_of_themselves(release, perceptron):
    cells = json.loads(release["perceptron.ipynb"])["cells"]
    notebook = "".join("".join(cell["source"]) for cell in cells)
    page = handout_text(perceptron, Medium.WEB)
    assert "Hand in **this notebook**" in notebook
    assert "Press **Save**" in page
    assert not re.search("`make |venv", notebook + page)


def test_a_handout_with_instructions_of_its_own_is_left_alone(scaler):
    text = "Run `make plot`.\n\n<!-- plots -->\n"
    assert handout_text(with_public(scaler, "README.md", text)) == text
    in_page = handout_text(with_public(scaler, "README.md", text), Medium.WEB)
    assert in_page.startswith("> Here you install nothing") and in_page.endswith(text)


@pytest.mark.parametrize(
    "text",
    [
        "<!-- shared: begin -->\n<!-- /shared -->",
        "<!-- shared: start -->\nThe lesson\n<!-- shared: handing in -->\n<!-- /shared -->",
    ],
)
def test_a_faulty_marker_swallows_nothing(scaler, text):
    with pytest.raises(KitError, match="a shared part opens with"):
        handout_text(with_public(scaler, "README.md", text))


@pytest.mark.parametrize("place", [Medium.RELEASE, Medium.WEB])
def test_the_handout_ends_with_the_late_policy(perceptron, place):
    due, last = datetime(2027, 3, 4, 23, 59), datetime(2027, 3, 15, 12)
    policy = LatePolicy(due, 12.5, 15, "America/New_York", 30, last, "best")
    materials = replace(perceptron, assignment=replace(perceptron.assignment, late=policy))
    assert "## Due date" not in handout_text(perceptron, place)
    assert handout_text(materials, place).endswith(
        "## Due date\n\nThis is due on Thursday 4 March 2027 at 23:59 (America/New York time). "
        "Work up to 15 minutes late counts as on time. After that, each day or part of a day costs "
        "12.5% of the full mark (2.5 of 20 points), up to 30% in all. Work handed in after Monday "
        "15 March 2027 at 12:00 (America/New York time) earns 0. If you hand in more than once, "
        "your best mark, after any penalty, counts.\n"
    )


@pytest.mark.parametrize(
    ("files", "notebook", "asked_for"),
    [
        (("src/deck.py",), "", "one file: your `src/deck.py`."),
        (("a.py", "b/c.py"), "", "a zip of your folder, with your `a.py` and `b/c.py` in it."),
        ((), "ps1.ipynb", "one file: your `ps1.ipynb`."),
        (("a.py",), "ps1.ipynb", "a zip of your folder, with your `ps1.ipynb` and `a.py` in it."),
    ],
)
def test_a_project_or_notebook_asks_for_its_own_files(perceptron, files, notebook, asked_for):
    assignment = replace(perceptron.assignment, files=files, notebook=notebook, packages=("*",))
    parts = "".join(f"<!-- shared: {p} -->\n<!-- /shared -->\n" for p in ("start", "handing in"))
    text = with_instructions(parts, replace(perceptron, assignment=assignment), Medium.RELEASE)
    assert f"Hand in {asked_for}" in text and "python grade.py --details" in text
    assert not re.search(r"perceptron\.(py|ipynb)|import anything but", text)
