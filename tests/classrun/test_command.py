"""The real command, on classes small enough to be quick."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest
from typer.testing import CliRunner

from autograder.cli.commands import app
from autograder.model.errors import KitError
from tests.support.classrun import scores

COMMAND = [sys.executable, "-m", "autograder"]
# Lets these tests run on machines with no guards. It changes nothing where one holds.
CLASS = ["grade", "perceptron", "--unconfined"]


@pytest.fixture
def right(perceptron):
    return perceptron.reference


@pytest.fixture
def strict(right):
    return right.replace("z >= 0", "z > 0")


def autograder(course, *arguments, python=()):
    command = [sys.executable, *python, "-m", "autograder", *arguments]
    return subprocess.run(command, cwd=course.root, capture_output=True, text=True, timeout=300)


@pytest.fixture
def in_process(course, monkeypatch):
    """Runs the command without starting another Python."""
    monkeypatch.chdir(course.root)
    return lambda *arguments: CliRunner().invoke(app, arguments, catch_exceptions=False)


def hand_in(folder, files):
    folder.mkdir(exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text)
    return str(folder)


def wait_for(condition):
    for _ in range(6000):
        if condition():
            return
        time.sleep(0.02)
    pytest.fail("It never happened.")


def test_a_class_from_first_run_to_staff_decision(course, tmp_path, right, strict):
    work = hand_in(tmp_path / "class", {"ada.py": right, "bo.py": strict, "cy.ipynb": '{"cells'})
    out = course.root / "grades/perceptron"
    first = autograder(course, *CLASS, work, "--jobs", "2")
    assert (first.returncode, first.stderr) == (1, "")
    assert scores(out) == {"ada": 20, "bo": 18, "cy": None}
    assert "2 graded (mean 19/20), 1 needs attention" in first.stdout
    assert "\n  cy: " in first.stdout
    assert (out / "feedback/bo.html").is_file()

    (out / "adjustments.csv").write_text("student;override;override reason\ncy;12,5;Read by eye\n")
    second = autograder(course, *CLASS, work, python=["-X", "importtime"])
    assert second.returncode == 0
    assert "cy: needs attention -> 12.5" in second.stdout
    imported = {line.rpartition("|")[2].strip() for line in second.stderr.splitlines()}
    assert "autograder.classrun" in imported
    assert not imported & {"numpy", "pytest", "rich", "nbgrader", "autograder.grading.pool"}

    mixed = autograder(course, "grade", "perceptron", "--out", str(out))
    assert (mixed.returncode, "kept apart" in mixed.stderr) == (2, True)


def test_results_inside_the_class_folder_are_not_a_student(in_process, tmp_path, marked):
    work, out = hand_in(tmp_path / "class", {"ada.py": "20"}), tmp_path / "class/marks/week 1"
    out.parent.mkdir()
    for _ in range(2):
        in_process(*CLASS, work, "--out", str(out))
        assert list(scores(out)) == ["ada"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["perceptrn"], "no assignment called perceptrn"),
        (["perceptron", "nowhere"], "no file or folder nowhere"),
        (["perceptron", "--roster", "export.csv"], "are for a class"),
    ],
)
def test_a_command_that_cannot_start_says_why(course, in_process, arguments, message):
    with pytest.raises(KitError, match=message):
        in_process("grade", *arguments)
    assert not (course.root / "grades").exists()


def test_ones_own_notebook_is_graded_beside_the_untouched_stub(course, right):
    stub = re.sub(r"(?s)    ### BEGIN.*?END SOLUTION", "    raise NotImplementedError", right)
    cell = {"cell_type": "code", "metadata": {}, "source": right, "outputs": []}
    notebook = json.dumps({"cells": [cell], "metadata": {}, "nbformat": 4, "nbformat_minor": 4})
    files = {"perceptron.py": stub, "perceptron.ipynb": notebook}
    hand_in(course.public_folder("perceptron"), files)
    result = autograder(course, "grade", "perceptron")
    assert result.returncode == 0
    assert "Score: 20/20 for perceptron.ipynb" in result.stdout
    assert scores(course.build / "graded/perceptron") == {"you": 20}
    assert not (course.root / "grades").exists()


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_watch_grades_again_at_each_save(course, tmp_path, right, strict):
    folder, log = course.public_folder("perceptron"), tmp_path / "log"
    hand_in(folder, {"perceptron.py": strict})
    command = [*COMMAND, "watch", "perceptron"]
    with log.open("w") as file, subprocess.Popen(command, cwd=course.root, stdout=file) as watcher:
        try:
            wait_for(lambda: "Watching" in log.read_text())
            assert "Score: 18/20" in log.read_text()
            hand_in(folder, {"perceptron.py": right})
            wait_for(lambda: "Score: 20/20" in log.read_text())
        finally:
            watcher.terminate()


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="needs a terminal and signals")
def test_a_killed_run_leaves_no_process_and_resumes(course, tmp_path, right):
    endless = right.replace("mistakes = []", "while True:\n        pass")
    files = {"a.py": right, "b.py": right, "c.py": endless}
    arguments = [*CLASS, hand_in(tmp_path / "class", files), "--jobs", "1"]
    out = course.root / "grades/perceptron"
    terminal, screen = os.openpty()
    environment = os.environ | {"TERM": "xterm"}
    command = [*COMMAND, *arguments]
    with subprocess.Popen(command, cwd=course.root, env=environment, stderr=screen) as run:
        os.close(screen)
        shown = b""
        while b"1/3" not in shown and b"2/3" not in shown:
            shown += os.read(terminal, 4096)
        run.send_signal(signal.SIGSTOP)
        started = psutil.Process(run.pid).children(recursive=True)
        second = autograder(course, *arguments)
        run.kill()
    os.close(terminal)
    assert (second.returncode, "Another run is using" in second.stderr) == (2, True)
    assert started
    wait_for(lambda: not any(map(_is_alive, started)))
    assert not (out / "results.json").exists()

    resumed = autograder(course, *arguments)
    assert resumed.returncode == 0
    assert " unchanged." in resumed.stdout
    assert scores(out) == {"a": 20, "b": 20, "c": 10}


def _is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
