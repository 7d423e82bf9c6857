"""Runs the zip's own scripts in a folder laid out as Gradescope's."""

import ast
import compileall
import io
import json
import os
import platform
import shutil
import subprocess
import sys
import zipfile
from dataclasses import replace
from datetime import datetime

import pytest

from autograder.lms.gradescope import run
from autograder.lms.gradescope.package import autograder_zip
from autograder.lms.gradescope.run import results_of
from autograder.model.assignment import LatePolicy
from autograder.model.errors import KitError
from autograder.model.marking import Feedback
from autograder.model.results import CheckResult, Detail, TaskResult, Verdict
from autograder.model.standing import Standing, Status
from tests.support.lms import ASSIGNMENT

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Gradescope runs Linux.")

LANDLOCK, CHROOT = 444, {"x86_64": 161, "aarch64": 51}.get(platform.machine())
LATE = b"\n[late]\ndue = 2027-03-04T12:00:00Z\npercent_per_day = 10\n"
# Stands in for a container that lacks these system calls.
WITHOUT_CALLS = """
import errno, json, os, struct, sys
from autograder.sandbox.linux import enter_seccomp

program = [(0x20, 0, 0, 0)]
for call in json.loads(sys.argv[1]):
    program += [(0x15, 0, 1, call), (0x06, 0, 0, 0x50000 | errno.ENOSYS)]
program.append((0x06, 0, 0, 0x7FFF0000))
enter_seccomp(b"".join(struct.pack("HBBI", *step) for step in program))
os.execv("./run_autograder", ["run_autograder"])
"""
# Tries the ways out before it answers.
PRYING_STEP = """
def step(z):
    for path, mode in [({hidden!r}, "r"), ({results!r}, "a")]:
        try:
            open(path, mode).close()
            return "escaped"
        except OSError:
            pass
    {answer}
"""


def with_file(materials, side, name, more):
    files = getattr(materials, side)
    return replace(materials, **{side: {**files, name: files[name] + more}})


@pytest.fixture(scope="module")
def source(perceptron, tmp_path_factory):
    """The unpacked zip. It is compiled here, so that each run need not do that again."""
    folder = tmp_path_factory.mktemp("source")
    package = autograder_zip(with_file(perceptron, "public", "assignment.toml", LATE))
    with zipfile.ZipFile(io.BytesIO(package)) as archive:
        archive.extractall(folder)
        for entry in archive.infolist():
            (folder / entry.filename).chmod(entry.external_attr >> 16)
    compileall.compile_dir(folder / "autograder", quiet=1)
    folder.chmod(0o755)
    return folder


@pytest.fixture
def root(source, tmp_path):
    shutil.copytree(source, tmp_path / "source")
    shutil.copy(tmp_path / "source/run_autograder", tmp_path)
    for folder in ("submission", "results", "bin"):
        (tmp_path / folder).mkdir()
    for name in ("python", "python3"):
        script(tmp_path / "bin" / name, f"touch {tmp_path}/used-the-images-python; exit 1")
    hand_in_at(tmp_path, "2027-03-04T03:59:00.365935-08:00")
    return tmp_path


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def hand_in_at(root, time, **more):
    (root / "submission_metadata.json").write_text(json.dumps({"created_at": time, **more}))


def run_autograder(root, code, without=(), **variables):
    (root / "submission/perceptron (1).py").write_text(code)
    usual = {"PATH": f"{root}/bin:/usr/bin:/bin", "AUTOGRADER_PYTHON": sys.executable}
    command = [sys.executable, "-c", WITHOUT_CALLS, json.dumps(without)]
    ended = subprocess.run(
        command if without else ["./run_autograder"],
        cwd=root,
        env=usual | variables,
        capture_output=True,
        text=True,
        check=True,
    )
    results = json.loads((root / "results/results.json").read_text(), parse_constant=pytest.fail)
    assert (results["stdout_visibility"], results["output_format"]) == ("hidden", "text")
    assert not (root / "used-the-images-python").exists()
    return results, ended.stdout


def prying(root, perceptron, answer):
    hidden = root / "source/solutions/perceptron/test_hidden.py"
    places = {"hidden": str(hidden), "results": str(root / "results/results.json")}
    return perceptron.reference + PRYING_STEP.format(answer=answer, **places)


def shown(results, visibility):
    return [test for test in results["tests"] if test["visibility"] == visibility]


def assert_no_mark(results):
    assert "score" not in results and results["extra_data"] == {"status": "needs_attention"}
    assert "This is not a zero" in results["output"]
    assert "tests" not in results


def test_the_same_marks_and_hints_less_the_late_penalty(root, perceptron):
    hand_in_at(root, "2027-03-04T04:01:00-08:00")
    results, _ = run_autograder(root, prying(root, perceptron, "return int(z > 0)"))
    published = shown(results, "after_published")
    assert [test["score"] for test in published] == [0, 3, 5, 5, 3, 2, -2]
    assert results["score"] == 16
    hint = next(v.hint for v in perceptron.variants.wrong if v.name == "strict_threshold")
    for step in (shown(results, "visible")[0], published[0]):
        assert " ".join(hint.split()) in " ".join(step["output"].split())


def test_hidden_checks_stay_hidden_also_without_landlock(root, perceptron):
    # Right on every visible input, and echoes a hidden one.
    answer = 'assert not 0 < abs(z) < 1e-310, f"echoed {z}"; return int(z >= 0)'
    as_root = os.geteuid() == 0
    results, _ = run_autograder(root, prying(root, perceptron, answer), [LANDLOCK] * as_root)
    assert results["extra_data"]["confinement"] == ("other-user" if as_root else "landlock")
    assert results["score"] == 18
    assert "echoed" not in json.dumps(results)
    now = shown(results, "visible")
    assert [test["status"] for test in now] == ["passed"] * 6
    assert not any(word in json.dumps(now) for word in ("hidden", "score", "our version"))


@pytest.mark.slow
def test_a_container_with_no_guard_gives_no_mark(root, perceptron):
    # This Python may have the wasm extra, which setup.sh does not install.
    with (root / "source/autograder/__init__.py").open("a") as package:
        package.write("import sys\nsys.modules['deno'] = None\n")
    code = f"open({str(root / 'ran')!r}, 'w')\n{perceptron.reference}"
    results, for_staff = run_autograder(root, code, [LANDLOCK, CHROOT])
    assert_no_mark(results)
    assert "landlock: " in for_staff and "the export of submissions" in for_staff
    assert "confine" not in json.dumps(results)
    assert not (root / "ran").exists()


def test_a_student_is_told_what_is_wrong_with_their_files(root):
    results, _ = run_autograder(root, "print('not the assignment')")
    assert_no_mark(results)
    assert "step, weighted_sum" in results["output"]


@pytest.mark.parametrize("python", ["", "kill -9 $$", "exec sleep 60"])
def test_a_grader_that_is_absent_dies_or_hangs_gives_no_mark(root, python):
    script(root / "bin/broken", python)
    broken = python and str(root / "bin/broken")
    results, for_staff = run_autograder(
        root, "", AUTOGRADER_PYTHON=broken, AUTOGRADER_SECONDS="0.2"
    )
    assert_no_mark(results)
    assert "No mark: the grader ended" in for_staff


def test_a_students_later_due_date_is_an_extension_and_the_classs_is_refused(root):
    due_at_noon = replace(
        ASSIGNMENT, late=LatePolicy(datetime.fromisoformat("2027-03-04T12:00Z"), 10)
    )
    extended = {"assignment": {"due_date": "2027-03-09T00:00:00.000000-08:00"}}
    usual = {"due_date": "2027-03-04T04:00:00-08:00"}
    hand_in_at(root, "2027-03-08T00:00:00-08:00", assignment=usual, users=[{"id": 1}, extended])
    submitted_at, due = run._times(due_at_noon, root / "submission_metadata.json")
    assert (due - submitted_at).days == 1
    hand_in_at(root, "2027-03-08T00:00:00-08:00", **extended)
    with pytest.raises(KitError, match=r"is Tue 09 Mar 2027 08:00, but .* Thu 04 Mar 2027 12:00"):
        run._times(due_at_noon, root / "submission_metadata.json")
    hand_in_at(root, "2027-03-08T00:00:00")
    with pytest.raises(KitError, match="no time zone"):
        run._times(due_at_noon, root / "submission_metadata.json")


def test_a_hidden_checks_detail_is_dropped_should_it_ever_arrive(perceptron):
    check = CheckResult("Holds.", Verdict.FAILED, hidden=True, detail=Detail(called="step(4242)"))
    feedback = Feedback("a.py", "", (TaskResult("step", "Step", 0, 2, (check,)),))
    results = results_of(
        perceptron.assignment, Standing("", "", Status.GRADED, 0), feedback, feedback
    )
    assert "Holds." in json.dumps(results) and "4242" not in json.dumps(results)


def test_setup_gives_the_grader_a_python_of_its_own(root):
    log = root / "log"
    script(root / "own-python", f'echo python "$@" >> {log}')
    script(
        root / "installer",
        f'echo "$@" >> {log}; mkdir -p {root}/python/bin; '
        f"cp {root}/own-python {root}/python/bin/python",
    )
    script(root / "bin/curl", f'while [ "$1" != --output ]; do shift; done; cp {root}/installer $2')
    for tool in ("dirname", "mktemp", "uname", "sed", "chmod", "cat", "rm", "cp", "mkdir", "touch"):
        (root / "bin" / tool).symlink_to(shutil.which(tool))
    command = [shutil.which("bash"), root / "source/setup.sh"]
    subprocess.run(command, env={"PATH": str(root / "bin")}, check=True)
    create, install, self_test = log.read_text().splitlines()
    assert f"--prefix {root}/python" in create and f"python=3.{sys.version_info.minor} " in create
    assert install.endswith("source/requirements.txt") and "--self-test" in self_test
    assert not (root / "used-the-images-python").exists()


def test_the_zip_installs_only_what_grading_needs(perceptron):
    needy = with_file(perceptron, "private", "test_hidden.py", b"\nfrom yaml import safe_load\n")
    content = autograder_zip(needy)
    assert autograder_zip(needy) == content
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        pins = dict(line.split("==") for line in archive.read("requirements.txt").decode().split())
    assert pins["pytest"] == pytest.__version__
    assert {name.lower() for name in pins} == {
        *("chardet", "numpy", "packaging", "psutil", "pydantic", "pytest", "pyyaml", "ruff")
    }


def imports(code):
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module.partition(".")[0]


def test_the_grader_in_the_zip_imports_nothing_that_is_not_installed(root):
    code = (root / "source/autograder").rglob("*.py")
    imported = {package for path in code for package in imports(path.read_bytes())}
    installed = (root / "source/requirements.txt").read_text().replace("-", "_")
    brought_along = {"_pytest", "pydantic_core", "autograder", *sys.stdlib_module_names}
    not_for_grading = {"IPython", "distributed", "matplotlib", "openpyxl"}
    not_for_grading |= {"deno", "filelock", "platformdirs"}  # For WebAssembly confinement.
    not_for_grading |= {"pandas"}  # Only to compare the frames of a check that imports it itself.
    not_for_grading |= {"threadpoolctl"}  # Only where scikit-learn has brought it along.
    assert not {p for p in imported - brought_along - not_for_grading if f"{p}==" not in installed}


def test_the_command_writes_the_zip_and_the_release(autograder, course, built_once, release):
    text = autograder("publish", "perceptron", "--lms", "gradescope").text
    assert "Autograder Points 20" in text and "build/gradescope/perceptron-autograder.zip" in text
    assert (course / "build/gradescope/perceptron.zip").read_bytes() == release
    with zipfile.ZipFile(course / "build/gradescope/perceptron-autograder.zip") as archive:
        assert {"setup.sh", "run_autograder"} <= set(archive.namelist())
