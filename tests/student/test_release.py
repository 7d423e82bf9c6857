"""A release in the hands of a student who has NumPy and pytest, and no kit."""

import importlib.metadata
import os
import pty
import shutil
import subprocess
import sys
import venv

import pytest

from autograder.authoring.release import release_files
from autograder.course import Course
from autograder.files import write_tree
from tests.support.authoring import SCALER

INSTALLED = ("numpy", "pytest", "pluggy", "iniconfig", "packaging", "pygments")
MY_WORK = [
    "return int(z > 0)",
    "return sum(a * c for a, c in zip(x, w)) + b",
    "change = lr * (t - step(weighted_sum(x, w, b)))\n    return w + change * x, b + change",
    """counts = []
    while len(counts) < max_epochs and 0 not in counts:
        counts.append(0)
        for i in range(len(t)):
            counts[-1] += int(predict(X[i], w, b) != t[i])
            w, b = update(X[i], t[i], w, b, lr)
    return w, b, counts""",
]


def bare_python(folder):
    """Make an environment that holds only INSTALLED, and return its folder of commands."""
    venv.create(folder, symlinks=True)
    (packages,) = folder.glob("lib/python*/site-packages")
    for package in map(importlib.metadata.distribution, INSTALLED):
        for top in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
            (packages / top).symlink_to(package.locate_file(top))
    return folder / "bin"


@pytest.mark.skipif(not shutil.which("make"), reason="make is not installed")
def test_a_student_solves_the_release(release, tmp_path):
    environment = {"PATH": f"{bare_python(tmp_path / 'env')}{os.pathsep}{os.environ['PATH']}"}
    folder = tmp_path / "CS101 [Fall]/My Homework (1)"
    write_tree(folder, release)
    file = folder / "perceptron.py"

    def run(command, cwd=folder):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        done = subprocess.run(command.split(), cwd=cwd, env=environment, **options)
        return done.returncode == 0, done.stdout

    assert "No module named autograder" in run("python -m autograder", tmp_path)[1]
    passed, said = run("make grade")
    assert not passed
    assert "step is not written yet" in said
    assert "Score: 0/20 on the visible checks only" in said

    for code in MY_WORK:
        file.write_text(file.read_text().replace("raise NotImplementedError", code, 1))
    passed, said = run("python -m pytest")
    assert not passed
    assert "called    step(0.0)" in said
    assert "zero" in said
    assert "waiting on step" in said

    file.write_text(file.read_text().replace("z > 0", "z >= 0"))
    passed, said = run("make grade")
    assert passed
    assert "Score: 20/20" in said
    assert "matplotlib is not installed" in run("make plot")[1]
    assert "make watch" in run("make")[1]

    next(tmp_path.glob("env/lib/*/site-packages/numpy")).unlink()
    assert run("python grade.py")[1].startswith("numpy is not installed. Run: ")


def test_a_breakpoint_opens_the_debugger_and_leaving_it_gives_no_score(release, tmp_path):
    write_tree(tmp_path, release | {"perceptron.py": b"def step(z):\n    breakpoint()\n    pass\n"})
    keyboard, terminal = pty.openpty()
    with os.fdopen(keyboard, "r+b", buffering=0) as student, os.fdopen(terminal, "wb") as screen:
        student.write(b"p z * 21\nq\n")
        command = [sys.executable, "grade.py"]
        subprocess.run(command, cwd=tmp_path, stdin=screen, stdout=screen, timeout=60)
        screen.write(b"The end.")
        screen.flush()
        said = b""
        while b"The end." not in said:
            said += student.read(4096)
    assert b"42.0" in said
    assert b"there is no score" in said
    assert b"Score" not in said


def pytest_says(folder, *options, typed=""):
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, "-m", "pytest", *options]
    streams = {"input": typed, "capture_output": True, "text": True}
    return subprocess.run(command, cwd=folder, env=environment, **streams).stdout


def test_a_students_own_tests_are_left_to_pytest(release, tmp_path):
    write_tree(tmp_path, release | {"test_mine.py": b"def test_it():\n    assert 1 + 1 == 3\n"})
    assert ">       assert 1 + 1 == 3" in pytest_says(tmp_path, "test_mine.py")
    assert "own tests were not run" in pytest_says(tmp_path, "test_mine.py", "test_visible.py")


def test_a_run_that_stops_at_the_first_failure_has_advice_but_no_score(release, tmp_path):
    write_tree(tmp_path, release)
    said = pytest_says(tmp_path, "-x")
    assert "step is not written yet" in said
    assert "there is no score" in said
    assert " 0/" not in said


def test_pdb_opens_the_debugger_where_a_check_failed(release, tmp_path):
    write_tree(tmp_path, release | {"perceptron.py": b"def step(z):\n    return 21\n"})
    said = pytest_says(tmp_path, "--pdb", typed="p actual * 2000\nq\n")
    assert "42000" in said
    assert "there is no score" in said


def test_one_passing_check_is_not_taken_for_finished_work(release, tmp_path):
    write_tree(tmp_path, release | {"perceptron.py": b"def step(z):\n    return 1\n"})
    said = pytest_says(tmp_path, "-pno:capture", "test_visible.py::test_zero")
    assert "1 passed" in said
    assert "all their checks are hidden" not in said
    assert "hand it in" not in said


@pytest.mark.parametrize(
    ("pretence", "said"),
    [
        ("import pytest; pytest.__version__ = '7.4.4'", "need pytest 8.4 or later, not 7.4.4"),
        ("import numpy; numpy.__version__ = '1.26.4'", "need numpy 2.0 or later, not 1.26.4"),
        ("sys.version_info = (3, 9, 1)", "needs Python 3.11 or later"),
    ],
)
def test_what_is_too_old_is_named_in_one_sentence(release, tmp_path, pretence, said):
    write_tree(tmp_path, release)
    code = f"import runpy, sys; {pretence}; runpy.run_path('grade.py', run_name='__main__')"
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True)
    (sentence,) = done.stderr.decode().splitlines()
    assert said in sentence


def test_a_release_without_hidden_checks_speaks_of_none(tmp_path):
    write_tree(tmp_path / "course", {name: text.encode() for name, text in SCALER.items()})
    course = Course(tmp_path / "course")
    (course.private_folder("scaler") / "test_hidden.py").unlink()
    spec = course.public_folder("scaler") / "assignment.toml"
    spec.write_text(f"hidden_checks = false\n{spec.read_text()}")
    with (course.public_folder("scaler") / "README.md").open("a") as handout:
        handout.write("\n<!-- shared: handing in -->\n<!-- /shared -->\n")
    files = release_files(course.materials("scaler"))
    write_tree(tmp_path / "home", files)
    said = subprocess.run(
        [sys.executable, "grade.py"], cwd=tmp_path / "home", capture_output=True, text=True
    ).stdout
    assert " for scaler.py.\n" in said
    assert "every check that marking uses" in files["README.md"].decode()
    assert "hidden" not in said + files["README.md"].decode()
