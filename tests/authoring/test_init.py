import os
import re
import shutil
import subprocess
import sys
import zipfile

import pytest
from hatchling.builders.wheel import WheelBuilder

from autograder.authoring.scaffold import create_course
from autograder.course import Course
from autograder.files import write_tree
from autograder.model.errors import KitError
from tests.support.authoring import stub


@pytest.fixture
def bundle(kit, course):
    for name in ("Makefile", "assignments/conftest.py", "assignments/pytest.ini"):
        shutil.copy(kit.root / name, course.root / name)
    return course


def test_a_new_course_has_a_pristine_stub_and_joins_what_is_there(bundle, scaler, tmp_path):
    (bundle.public_folder("scaler") / "scaler.py").write_text("someone's work")
    write_tree(tmp_path / "new", {".git/HEAD": b"mine"})
    made = create_course(tmp_path / "new", bundle)
    assert (made.public_folder("scaler") / "scaler.py").read_text() == stub(scaler)
    assert made.materials("scaler").digest == scaler.digest
    assert "grades/" in (made.root / ".gitignore").read_text().split()
    assert (made.root / ".git/HEAD").read_bytes() == b"mine"


@pytest.mark.parametrize("name", ["new", "new/Makefile", "new/solutions", "new/solutions/scaler"])
def test_nothing_is_written_if_anything_is_in_the_way(bundle, tmp_path, name):
    write_tree(tmp_path, {name: b"mine"})
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(KitError, match=f"would overwrite .*{name}"):
        create_course(tmp_path / "new", bundle)
    assert sorted(tmp_path.rglob("*")) == before
    assert (tmp_path / name).read_bytes() == b"mine"


def test_a_course_has_the_kits_targets_for_instructors(bundle, tmp_path):
    makefile = (create_course(tmp_path / "new", bundle).root / "Makefile").read_text()
    targets = set(re.findall(r"^(\w+):", makefile, re.M))
    assert {"demo", "grade", "release", "solution", "verify", "publish", "help"} <= targets
    assert "test" not in targets
    assert ".venv" not in makefile


@pytest.mark.skipif(not shutil.which("make"), reason="make is not installed")
def test_the_wheel_makes_a_working_course(kit, perceptron, release, tmp_path):
    (wheel,) = WheelBuilder(str(kit.root)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
    (tmp_path / "site/autograder/bundled/assignments/pytest.ini").write_text("# From the wheel")
    # make is found, but no `autograder` is: the course has to remember the one that made it.
    environment = {"PYTHONPATH": str(tmp_path / "site"), "PATH": os.defpath}
    init = [sys.executable, "-m", "autograder", "init", "my course"]
    subprocess.run(init, cwd=tmp_path, env=environment, check=True)
    made = Course(tmp_path / "my course")
    assert (made.root / "assignments/pytest.ini").read_text() == "# From the wheel"
    assert made.names == kit.names
    assert made.materials("perceptron").digest == perceptron.digest

    make = [shutil.which("make"), "release", "A=perceptron"]
    subprocess.run(make, cwd=made.root, env=environment, check=True)
    built = made.build / "release/perceptron"
    assert [name for name in release if (built / name).read_bytes() != release[name]] == []
