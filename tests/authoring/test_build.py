import os
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from typer.testing import CliRunner

from autograder.authoring.release import build_release, release_files
from autograder.cli.author import app
from autograder.files import write_tree
from autograder.model.errors import KitError
from tests.support.authoring import solved_file, stub, with_public

pytestmark = pytest.mark.usefixtures("no_hints")


@pytest.fixture
def command(course, monkeypatch):
    monkeypatch.chdir(course.root)
    # Marking the reference takes a worker, and has its own test in scaffold/test_findings.py.
    monkeypatch.setattr("autograder.authoring.verify.require_full_marks", lambda materials: None)
    return lambda *words: CliRunner().invoke(app, words, catch_exceptions=False).output


def tree(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def test_a_release_holds_only_what_is_allowed(course, command):
    strays = {"notes.txt": b"", "answers.py": b"", "scaler.ipynb": b"mine", "figures/a.xcf": b""}
    write_tree(course.public_folder("scaler"), strays)
    write_tree(course.build / "release/scaler", {"stale.py": b"", ".old/stale.py": b""})
    assert "Built build/release/scaler/ and build/release/scaler.zip" in command("release")
    files = tree(course.build / "release/scaler")
    assert {name for name in files if not name.startswith("autograder/")} == {
        *("README.md", "handout.html", "scaler.py", "scaler.ipynb", "data/heights.txt"),
        *("assignment.toml", "test_visible.py", "hints.json", "conftest.py", "pytest.ini"),
        *("grade.py", "Makefile", "requirements.txt"),
    }
    shipped = {name.split("/")[1] for name in files if name.startswith("autograder/")}
    assert shipped == {"__init__.py", "model", "source", "runner", "explain", "search", "student"}
    assert files["requirements.txt"] == b"numpy>=2\npytest<10,>=8.4\n"
    with zipfile.ZipFile(course.build / "release/scaler.zip") as archive:
        zipped = {name: archive.read(name) for name in archive.namelist()}
    assert zipped == {f"scaler/{name}": content for name, content in files.items()}


def test_a_rebuild_is_the_same_byte_for_byte(course, command, monkeypatch):
    command("release")
    first = tree(course.build)
    monkeypatch.chdir(course.build / "release/scaler")
    command("release", "scaler")
    assert tree(course.build) == first


def test_builds_at_the_same_time_take_turns(course, scaler):
    with ThreadPoolExecutor(4) as threads:
        builds = list(threads.map(build_release, [course] * 4, [scaler] * 4))
    assert tree(builds[0].folder) == builds[0].files


def test_a_worked_stub_is_neither_overwritten_nor_shipped(course, scaler, command):
    path = course.public_folder("scaler") / "scaler.py"
    path.write_text(solved_file(scaler))
    assert "assignments/scaler/scaler.py holds work" in command("release")
    command("solution")
    assert path.read_text() == solved_file(scaler)
    assert (course.build / "release/scaler/scaler.py").read_text() == stub(scaler)


def test_work_inside_the_previous_build_is_kept(course, scaler, command):
    command("release")
    (course.build / "release/scaler/scaler.py").write_text("my work")
    kept = command("release").partition("It is kept as ")[2].split()[0]
    assert (course.root / kept).read_text() == "my work"
    assert (course.build / "release/scaler/scaler.py").read_text() == stub(scaler)


def test_a_leak_stops_the_build_and_spares_the_previous_one(course, command):
    command("release")
    before = tree(course.build)
    (course.public_folder("scaler") / "README.md").write_text("return max(values) - min(values)")
    with pytest.raises(KitError, match=r"README\.md gives away the answer at .*scaler\.py:17"):
        command("release")
    assert tree(course.build) == before


def test_the_solution_is_the_same_folder_answered(course, scaler, command):
    command("solution")
    solved, released = tree(course.build / "solution/scaler"), release_files(scaler)
    assert solved.keys() == released.keys()
    assert {name for name in solved if solved[name] != released[name]} == {
        "scaler.py",
        "scaler.ipynb",
    }
    assert solved["scaler.py"].decode() == solved_file(scaler)
    assert not any(
        b"BEGIN SOLUTION" in content
        for name, content in solved.items()
        if not name.startswith("autograder/")
    )


@pytest.mark.parametrize("name", ["release", "solution", "plot", "explore"])
def test_an_unknown_assignment_lists_the_known(command, name):
    with pytest.raises(KitError, match=r"no assignment called scalar\. It has: scaler"):
        command(name, "scalar")


def test_a_data_file_cannot_replace_a_part_of_the_release(scaler):
    with pytest.raises(KitError, match=r"Grade\.py has the name of a file that the release needs"):
        release_files(with_public(scaler, "Grade.py", ""))


def test_requirements_use_the_names_that_pip_knows(course):
    spec = course.public_folder("scaler") / "assignment.toml"
    spec.write_text(f'packages = ["yaml"]\n{spec.read_text()}')
    assert (
        "PyYAML" in release_files(course.materials("scaler"))["requirements.txt"].decode().split()
    )


def test_pytest_and_plot_work_on_the_course_itself(kit, course, scaler):
    folder = course.public_folder("scaler")
    for name in ("conftest.py", "pytest.ini"):
        (folder.parent / name).write_bytes((kit.root / "assignments" / name).read_bytes())
    (folder / "scaler.py").write_text(solved_file(scaler))
    (folder / "plots.py").write_text(
        "from matplotlib.figure import Figure\n"
        "def figures(student):\n"
        "    return {f'centre_{student.centre([1, 5])}': Figure()}\n"
    )

    def run(*words):
        options = {"cwd": folder, "env": os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}}
        return subprocess.check_output([sys.executable, "-m", *words], text=True, **options)

    assert "Score: 4.5/4.5" in run("pytest")
    run("autograder", "plot", "scaler")
    assert (course.build / "plots/scaler/centre_3.0.png").read_bytes().startswith(b"\x89PNG")
