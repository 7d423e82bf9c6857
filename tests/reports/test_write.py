import csv
import json
import subprocess
import sys
import weakref
from dataclasses import replace

import pytest
from lxml import html

from autograder.model.assignment import Question
from autograder.model.marking import Marking
from autograder.model.standing import Answer, Status
from autograder.reports.write import write_reports
from tests.support.reports import (
    ADDED,
    ASSIGNMENT,
    DOUBTFUL,
    HINT,
    MISSING,
    RIGHT,
    SECRET,
    failing,
    marking,
    standing,
)

MARKINGS = {"1": RIGHT, "2": ADDED}
CLASS = [standing("1", RIGHT), standing("2", ADDED), MISSING, DOUBTFUL]


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def grades(folder):
    with (folder / "grades.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def test_results_json(write, tmp_path):
    write(CLASS, MARKINGS)
    # Floats come back as text, so that 8.0 cannot pass for 8.
    results = json.loads((tmp_path / "results.json").read_text("ascii"), parse_float=str)
    assert (results["assignment"], results["max_score"]) == ("shapes", 10)
    entries = results["submissions"]
    assert [(e["student"], e["status"], e["score"], e["feedback"]) for e in entries] == [
        ("1", "graded", 10, "feedback/1.html"),
        ("2", "graded", 8, "feedback/2.html"),
        ("absent", "missing", None, None),
        ("doubt", "needs_attention", None, "feedback/doubt.html"),
    ]
    assert [tuple(task.values()) for task in entries[1]["tasks"]] == [
        ("area", 0, 2, "sides_added", 3, None, HINT, [], [], None),
        ("volume", "5.5", "5.5", None, None, None, None, ["area"], [], None),
        ("cubes", "2.5", "2.5", None, None, None, None, [], [], None),
    ]
    assert list(entries[1]["tasks"][0])[:4] == ["task", "score", "max_score", "mistake"]
    assert entries[1]["answers"][0]["text"] == "No side is."
    assert entries[3]["reason"] == DOUBTFUL.reason


def test_grades_csv(write, tmp_path):
    changes = {"score": 7.2, "late_penalty": 0.3, "adjustment": -0.5, "comment": "-ish"}
    changes["days_late"] = 2
    write([replace(CLASS[1], name="=Zoë", **changes), MISSING], MARKINGS)
    assert [",".join(row) for row in grades(tmp_path)] == [
        "student,name,status,score,area,volume,cubes,late_penalty,mistakes,file,confinement,note,"
        "counted_as,adjust,comment,days_late",
        "2,'=Zoë,graded,7.2,0,5.5,2.5,0.3,sides_added,shapes.py,landlock,,graded,-0.5,'-ish,2",
        "absent,Student Absent,missing,,,,,,,,,,missing,,,",
    ]
    entry = json.loads((tmp_path / "results.json").read_text("ascii"))["submissions"][0]
    assert (entry["adjust"], entry["comment"]) == (-0.5, "-ish")


def test_a_comment_gives_even_a_missing_student_a_page(write, tmp_path):
    write([replace(MISSING, comment="Are you well?")], {})
    assert "Are you well?" in (tmp_path / "feedback/absent.html").read_text("utf-8")


def test_the_fix_is_for_staff_alone(write, tmp_path):
    marked = replace(marking(failing("area")), mends={"area": "line 3: plus to times"})
    write([standing("1", marked)], {"1": marked})
    holders = {p for p in tmp_path.rglob("*.*") if "plus to times" in p.read_text("utf-8")}
    assert holders == {tmp_path / name for name in ("staff/1.html", "index.html", "results.json")}


def test_staff_see_competing_files_and_where_they_differ(write, tmp_path):
    files = {"a.py": "same\nfirst", "b.py": "same\nsecond"}
    write([DOUBTFUL], {"doubt": Marking(problem="They differ.", candidates=files)})
    page = html.parse(tmp_path / "staff/doubt.html")
    assert page.xpath("//*[@id='candidates']//h3/code/text()") == list(files)
    assert page.xpath("//li[@class='marked']/text()") == ["first", "second"]
    assert "second" not in (tmp_path / "feedback/doubt.html").read_text("utf-8")


def test_a_question_with_points_has_a_column_and_shows_its_mark(write, tmp_path):
    assignment = replace(ASSIGNMENT, questions=(Question("why", "Why?", 3),))
    write([replace(CLASS[0], answers=(Answer("why", "So.", 3, 1.5),))], MARKINGS, assignment)
    assert dict(zip(*grades(tmp_path), strict=True))["why"] == "1.5"
    for page in ("feedback/1.html", "staff/1.html"):
        assert "1.5 / 3" in (tmp_path / page).read_text("utf-8")


def test_every_view_spells_a_score_the_same_way(write, tmp_path):
    write([replace(CLASS[0], score=20 / 3)], MARKINGS)
    for view in ("results.json", "grades.csv", "index.html", "feedback/1.html", "staff/1.html"):
        text = (tmp_path / view).read_text("utf-8")
        assert "6.67" in text
        assert "6.66" not in text


def test_hidden_detail_is_only_on_the_staff_page(write, tmp_path):
    write(CLASS, MARKINGS)
    holders = [path for path in tmp_path.rglob("*.*") if SECRET in path.read_text("utf-8")]
    assert holders == [tmp_path / "staff/2.html"]


def test_an_empty_class_has_reports_too(write, tmp_path):
    write([], {}, replace(ASSIGNMENT, questions=()))
    assert json.loads((tmp_path / "results.json").read_bytes())["submissions"] == []
    assert names_in(tmp_path) == ["feedback", "grades.csv", "index.html", "results.json", "staff"]


def test_an_unchanged_class_fetches_no_marking_and_keeps_its_pages(write, tmp_path):
    write(CLASS, MARKINGS)
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.html")}
    assert write(CLASS, MARKINGS) == []
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.html")} == before


@pytest.mark.slow
def test_an_unchanged_class_imports_nothing_heavy(write, tmp_path, kit):
    write(CLASS[2:], {})
    script = f"""
import pathlib, sys
from autograder.reports.write import write_reports
assert 'pytest' not in sys.modules
from tests.support.reports import ASSIGNMENT, DOUBTFUL, MISSING
write_reports(pathlib.Path({str(tmp_path)!r}), ASSIGNMENT, [MISSING, DOUBTFUL], None)
print(*sys.modules)
"""
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=kit.root, text=True)
    assert "autograder.reports.student" in loaded.split()
    assert not {"jinja2", "numpy"} & set(loaded.split())


def test_the_class_pages_follow_a_change_and_a_departure(write, tmp_path):
    write(CLASS, MARKINGS)
    for standings, present in [
        ([replace(CLASS[0], name="New"), CLASS[1]], True),
        (CLASS[1:2], False),
    ]:
        write(standings, MARKINGS)
        for page in ("index.html", "answers.html"):
            assert (">New<" in (tmp_path / page).read_text("utf-8")) is present


@pytest.mark.parametrize("change", [{"revision": "2"}, {"score": 3}, {"name": "New Name"}])
def test_only_the_student_who_changed_is_redone(write, change):
    write(CLASS, MARKINGS)
    assert write([replace(CLASS[0], **change), *CLASS[1:]], MARKINGS) == ["1"]


def test_a_changed_assignment_redoes_everyone(write):
    write(CLASS, MARKINGS)
    assert len(write(CLASS, MARKINGS, replace(ASSIGNMENT, title="Solids"))) == len(CLASS)


def test_a_deleted_or_damaged_page_comes_back(write, tmp_path):
    write(CLASS, MARKINGS)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    (tmp_path / "feedback/1.html").unlink()
    (tmp_path / "staff/2.html").write_bytes(b"<!DOC")
    assert write(CLASS, MARKINGS) == ["1", "2"]
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == before


def test_no_old_mark_is_left_behind_and_nobody_elses_file_is_deleted(write, tmp_path):
    write(CLASS, MARKINGS)
    (tmp_path / "feedback/notes.html").write_text("The instructor's own.")
    write([replace(MISSING, student="1"), replace(DOUBTFUL, student="2")], MARKINGS)
    assert names_in(tmp_path / "feedback") == ["2.html", "notes.html"]
    assert names_in(tmp_path / "staff") == ["1.html", "2.html"]
    assert "This is not a zero" in (tmp_path / "feedback/2.html").read_text("utf-8")


def test_an_interrupted_run_leaves_no_old_mark_and_resumes(write, tmp_path):
    write(CLASS[:2], MARKINGS)
    regraded = [replace(entry, score=1) for entry in CLASS[:2]]

    def interrupt_at_the_second(standing):
        if standing.student == "2":
            raise KeyboardInterrupt
        return RIGHT

    with pytest.raises(KeyboardInterrupt):
        write_reports(tmp_path, ASSIGNMENT, regraded, interrupt_at_the_second)
    assert names_in(tmp_path / "feedback") == ["1.html"]
    assert write(regraded, MARKINGS) == ["2"]


def test_markings_are_not_held(tmp_path):
    alive, most = weakref.WeakValueDictionary(), []

    def marking_of(standing):
        alive[standing.student] = fresh = replace(RIGHT)
        most.append(len(alive))
        return fresh

    write_reports(tmp_path, ASSIGNMENT, [standing(str(n), RIGHT) for n in range(9)], marking_of)
    assert max(most) <= 2


def test_an_override_needs_no_marking(write, tmp_path):
    write([replace(MISSING, status=Status.GRADED, score=7, override_reason="On paper")], {})
    assert "<strong>7</strong> / 10" in (tmp_path / "feedback/absent.html").read_text("utf-8")
    assert "On paper" in (tmp_path / "staff/absent.html").read_text("utf-8")
