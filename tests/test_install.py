"""A learner's first `make grade` installs little, and each later command adds what it needs."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
import venv
from importlib.metadata import distribution

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from autograder import install


def with_their_dependencies(names):
    found, waiting = set(), list(names)
    while waiting:
        if (name := canonicalize_name(waiting.pop())) not in found:
            found.add(name)
            needs = map(Requirement, distribution(name).requires or ())
            waiting += [n.name for n in needs if not n.marker or n.marker.evaluate({"extra": ""})]
    return found


def test_the_light_set_is_declared_and_small(kit):
    project = tomllib.loads((kit.root / "pyproject.toml").read_text())["project"]
    assert {Requirement(line).name for line in project["dependencies"]} >= install.OWN_WORK
    # The kit itself, pip and setuptools make three more.
    assert len(with_their_dependencies(install.OWN_WORK)) + 3 <= 35


def test_own_work_is_graded_with_the_light_set_alone(kit, perceptron, tmp_path):
    """If this fails, import the new library only where it is used, or add it to OWN_WORK."""
    venv.create(tmp_path / "env", symlinks=True)
    (packages,) = tmp_path.glob("env/lib/python*/site-packages")
    for package in map(distribution, with_their_dependencies(install.OWN_WORK)):
        for top in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
            (packages / top).symlink_to(package.locate_file(top))
    (packages / "autograder").symlink_to(kit.root / "autograder")
    for side in ("assignments", "solutions"):
        shutil.copytree(kit.root / side / "perceptron", tmp_path / side / "perceptron")
    # A notebook with a slip takes the longest way: through intake, hints and the picture.
    (tmp_path / "assignments/perceptron/perceptron.py").unlink()
    cell = {"cell_type": "code", "source": perceptron.reference.replace("z >= 0", "z > 0")}
    notebook = json.dumps({"nbformat": 4, "cells": [cell]})
    (tmp_path / "assignments/perceptron/perceptron.ipynb").write_text(notebook)
    command = [tmp_path / "env/bin/python", "-m", "autograder", "grade", "perceptron"]
    settings = {"PATH": os.defpath}
    done = subprocess.run(command, cwd=tmp_path, env=settings, capture_output=True, text=True)
    assert "Score: 18/20" in done.stdout, done.stderr
    assert done.returncode == 0, done.stderr


@pytest.fixture
def added(monkeypatch, tmp_path):
    """Runs a command line in a new, light .venv, and returns the requirements given to pip."""
    given = []
    monkeypatch.setattr(install, "_MADE_BY_MAKE", tmp_path)
    monkeypatch.setattr(install, "_is_installed", install.OWN_WORK.__contains__)
    monkeypatch.setattr(install, "_pip", lambda heading, arguments: given.extend(arguments))

    def run(line):
        given.clear()
        install.install_what_is_needed(line.split())
        return {Requirement(requirement).name for requirement in given}

    return run


def test_each_command_adds_what_it_needs(added):
    for line in ("grade mlp", "grade mlp --regrade", "watch mlp", "release --help", ""):
        assert added(line) == set()
    assert added("plot mlp") == {"matplotlib"}
    assert added("release") == set(install.declared()) - install.OWN_WORK
    assert "pyyaml" in added("grade mlp class.zip")
    assert not {"nbgrader", "matplotlib", "deno"} & added("grade mlp class.zip")
    assert "nbgrader" in added("grade mlp class.zip --nbgrader course")
    assert "deno" in added("web") & added("grade mlp --confinement=wasm")


def test_an_environment_of_ones_own_is_left_alone(added, monkeypatch, tmp_path):
    monkeypatch.setattr(install, "_MADE_BY_MAKE", tmp_path / "absent")
    assert added("release") == set()


def test_a_failed_install_shows_pips_reason(monkeypatch):
    monkeypatch.setattr(install, "_PIP", [sys.executable, "-c", "exit('No route to host')"])
    with pytest.raises(install.KitError, match="No route to host\npip could not finish"):
        install._pip("Adding.", [])


@pytest.mark.parametrize(
    ("prefix", "advice"),
    [("sys.base_prefix", "Install a newer one"), ("'.venv'", "make .venv again")],
)
def test_a_student_with_an_old_python_is_told_to_replace_the_environment_too(prefix, advice):
    code = (
        f"import sys; sys.version_info = (3, 9); sys.prefix = {prefix}; import autograder.student"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert advice in done.stderr
