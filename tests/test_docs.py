"""The tutorials work when followed to the letter, and the manual's links lead somewhere."""

import csv
import json
import re
import shlex
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
STEP = re.compile(
    r"^(?P<verb>Add to|Save as) `(?P<path>\S+)`:\n\n```\w+\n(?P<content>(?s:.*?))^```"
    r"|^```(?P<language>sh|text)\n(?P<lines>(?s:.*?))^```"
    r"|^\| (?P<student>\d+) \(.*\) \| `(?P<column>\w+)` \| `(?P<value>.*)` \|",
    re.MULTILINE,
)


def follow(tutorial, folder):
    """Do each step of a tutorial but the installing. Returns the folder in which it ends."""
    printed, folder = "", folder / "kit"
    folder.mkdir()
    for step in STEP.finditer((ROOT / "docs/tutorials" / tutorial).read_text("utf-8")):
        if step["path"]:
            with (folder / step["path"]).open("a", encoding="utf-8") as file:
                file.write(f"\n{step['content']}" if step["verb"] == "Add to" else step["content"])
        elif step["student"]:
            fill_in(folder / "grades/perceptron/adjustments.csv", step)
        elif step["language"] == "text":
            assert " ".join(step["lines"].split()) in " ".join(printed.split())
        elif "pip install" not in step["lines"]:
            for program, *arguments in map(shlex.split, step["lines"].splitlines()):
                if program == "cd":
                    folder = (folder / arguments[0]).resolve()
                    continue
                command = [sys.executable, "-m", program, *arguments]
                done = subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8")
                printed = done.stdout
                needs_attention = arguments[0] == "grade" and "1 needs attention," in printed
                assert done.returncode == int(needs_attention), printed + done.stderr
    return folder


def fill_in(sheet, step):
    rows = list(csv.DictReader(sheet.read_text("utf-8-sig").splitlines()))
    [row] = [row for row in rows if row["student"] == step["student"]]
    assert row[step["column"]] == ""
    row[step["column"]] = step["value"]
    with sheet.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, row)
        writer.writeheader()
        writer.writerows(rows)


def results_in(folder):
    submissions = json.loads((folder / "results.json").read_text("utf-8"))["submissions"]
    return {each["student"]: each for each in submissions}


@pytest.mark.slow
def test_grade_your_first_class(tmp_path):
    grades = follow("first-class.md", tmp_path) / "grades/perceptron"
    results = results_in(grades)
    assert (results["4809"]["score"], results["4802"]["score"]) == (18, 5)
    assert results["4806"]["status"] == "graded"
    assert "For the working that you showed me." in (grades / "feedback/4802.html").read_text(
        "utf-8"
    )
    assert {"grades.csv", "feedback.zip"} <= {path.name for path in (grades / "upload").iterdir()}


def test_write_your_first_assignment(tmp_path):
    course = follow("first-assignment.md", tmp_path)
    ada = results_in(course / "trial")["ada"]
    assert (ada["score"], ada["tasks"][0]["mistake"], ada["tasks"][0]["line"]) == (
        6,
        "one_too_few",
        5,
    )
    assert "Count again" in (course / "trial/feedback/ada.html").read_text("utf-8")
    assert "stats/grade.py" in zipfile.ZipFile(course / "build/release/stats.zip").namelist()


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text("utf-8")):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(link)
    assert broken == []
