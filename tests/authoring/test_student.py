"""A release in the hands of a student who has NumPy and pytest, and no kit."""

import importlib.metadata
import os
import shutil
import subprocess
import venv

import pytest

from autograder.files import write_tree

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
    folder = tmp_path / "My Homework (1)"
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
    assert "treats zero itself" in said
    assert "waiting on step" in said

    file.write_text(file.read_text().replace("z > 0", "z >= 0"))
    passed, said = run("make grade")
    assert passed
    assert "Score: 20/20" in said
    assert "matplotlib is not installed" in run("make plot")[1]
    assert "make watch" in run("make")[1]

    next(tmp_path.glob("env/lib/*/site-packages/numpy")).unlink()
    assert run("python grade.py")[1].startswith("numpy is not installed. Run: ")
