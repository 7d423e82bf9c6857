import json
import os
from dataclasses import replace

import pytest

from autograder.lms.nbgrader import package
from autograder.lms.nbgrader.package import course_directory, with_settings
from autograder.model.errors import KitError
from tests.support.nbgrader_course import OWN_CONFIG, files_in


@pytest.fixture
def publish(perceptron, generated, monkeypatch):
    """Publishing, without the seconds that hints and figures take."""
    source = generated / "source/perceptron"
    hints = (source / "hints.json").read_bytes()
    monkeypatch.setattr("autograder.authoring.release.hints_file", lambda materials: hints)
    monkeypatch.setattr("autograder.authoring.notebook._svg_as_png", lambda materials, name: b"")
    return lambda folder, materials=perceptron: "\n".join(package.publish(materials, folder))


def test_the_courses_own_settings_stay(generated):
    assert (generated / "nbgrader_config.py").read_text().startswith(OWN_CONFIG)
    directory = course_directory(generated)
    assert directory.course_id == "neurons101"
    kept = directory.config.Autograde.exclude_overwriting
    assert kept == {"ps1": ["notes.py"], "perceptron": ["perceptron.py"]}


@pytest.mark.parametrize("own", [b"", b"a = 1", b"a = 1\n", b"\xef\xbb\xbfa = '\xc3\xa9'\r\n"])
def test_the_setting_is_added_once_and_last(perceptron, own):
    once = with_settings(own, perceptron.assignment)
    assert once.startswith(own)
    assert with_settings(once, perceptron.assignment) == once
    assert once.count(b"\r\n") in (0, once.count(b"\n"))
    both = with_settings(once, replace(perceptron.assignment, name="perceptron2"))
    moved = with_settings(both + b"b = 2\n", perceptron.assignment)
    assert moved.count(b"exclude_overwriting") == 2
    assert moved.index(b'"perceptron2"') < moved.index(b"b = 2") < moved.index(b'"perceptron"')
    compile(moved, "nbgrader_config.py", "exec")


def test_a_new_course_and_publishing_twice(publish, tmp_path):
    from nbgrader.converters import Autograde

    root = tmp_path / "new/course"
    assert "nbgrader generate_assignment perceptron\n" in publish(root)
    first = files_in(root)
    config = root / "nbgrader_config.py"
    os.utime(config, (0, 0))
    assert "generate_assignment perceptron --force" in publish(root)
    assert files_in(root) == first and config.stat().st_mtime == 0
    directory = course_directory(root)
    kept = Autograde(directory, config=directory.config).exclude_overwriting
    assert kept == {"perceptron": ["perceptron.py"]}


def test_the_courses_own_layout_is_followed(publish, tmp_path):
    (tmp_path / "nbgrader_config.py").write_text("c.CourseDirectory.source_directory = 'master'")
    publish(tmp_path)
    assert (tmp_path / "master/perceptron/perceptron.ipynb").is_file()


def test_publishing_again_loses_nothing_of_staffs(publish, root, perceptron):
    source = root / "source/perceptron"
    (source / "README.md").write_text("Our own words.")
    (source / "slides.pdf").write_text("Ours too.")
    public = {name: text for name, text in perceptron.public.items() if name != "explore.py"}
    public["README.md"] = public["README.md"].replace(b"<!-- explore -->", b"")
    fewer = replace(perceptron.assignment, questions=())
    public["README.md"] = public["README.md"].replace(b"<!-- question: why_xor -->", b"")
    private = {**perceptron.private}
    private["perceptron.py"] = private["perceptron.py"].partition(b"WHY_XOR =")[0]
    said = publish(root, replace(perceptron, assignment=fewer, public=public, private=private))
    assert list(files_in(root / "autograder-private/kept-edits").values()) == [b"Our own words."]
    assert "README.md was edited in the course" in said
    assert "The notebook's cells have changed" in said
    assert (source / "slides.pdf").exists() and not (source / "explore.py").exists()


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("source/perceptron/mine.ipynb", json.dumps({}), "files that the kit did not put there"),
        ("nbgrader_config.py", "c.Oops(", r"nbgrader_config.py cannot be read \(SyntaxError"),
        ("nbgrader_config.py", "c.CourseDirectory.root = 'other'", "says that the course is in"),
    ],
)
def test_nothing_is_written_where_something_is_amiss(publish, tmp_path, name, content, said):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text(content)
    with pytest.raises(KitError, match=said):
        publish(tmp_path)
    assert list(files_in(tmp_path)) == [name]


def test_a_project_is_refused_since_work_in_a_notebook_would_earn_0(publish, perceptron, tmp_path):
    project = replace(perceptron.assignment, files=("perceptron.py", "more.py"))
    with pytest.raises(KitError, match=r"a project without one.*autograder release perceptron"):
        publish(tmp_path, replace(perceptron, assignment=project))
    assert files_in(tmp_path) == {}


def test_a_leak_stops_it(publish, perceptron, tmp_path):
    public = {**perceptron.public, "examples.py": perceptron.private["test_hidden.py"]}
    with pytest.raises(KitError, match=r"examples\.py gives away"):
        publish(tmp_path, replace(perceptron, public=public))
    assert files_in(tmp_path) == {}
