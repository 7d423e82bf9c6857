"""What holds for every LMS: each mark goes to its own student, however the files were saved."""

import csv
import html
import io
import re
from dataclasses import replace

import openpyxl
import pytest

from autograder.model.errors import KitError
from autograder.model.standing import Standing, Status
from tests.support.lms import AUTHORS, CANVAS_ROSTER, CLASSES, authors, problems, standings_of

every_lms = pytest.mark.parametrize("lms", CLASSES)
ID_AND_GRADE = {
    "canvas": (1, 3),
    "moodle": (0, 1),
    "blackboard": (2, 3),
    "brightspace": (1, 2),
    "gradescope": (2, 3),
}


def through_excel(roster, delimiter=";", encoding="cp1252"):
    """Decimal commas, numbers without their leading zeros, a title and blank rows."""
    rows = list(csv.reader(io.StringIO(roster)))
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter)
    writer.writerows([["Spring term, all sections"], []])
    for row in rows:
        cells = [re.sub(r"^0+(?=\d+$)", "", re.sub(r"^(\d+)\.(\d+)$", r"\1,\2", c)) for c in row]
        writer.writerows([cells, [""] * len(row)])
    return text.getvalue().encode(encoding)


@every_lms
@pytest.mark.parametrize("name", ["download.zip", "download"])
@pytest.mark.parametrize("wrapper", ["", "Week 3/", "Downloads/Week 3/"])
def test_each_file_reaches_its_author(read, lms, name, wrapper):
    files, roster, students = CLASSES[lms]
    files = {wrapper + file: author for file, author in files.items()} | {"__MACOSX/._a": b"x"}
    download = read(files, roster, name=name)
    assert download.lms == lms
    assert authors(download) == dict(zip(students, AUTHORS, strict=True))
    assert problems(download) == {}


@every_lms
def test_without_a_roster(read, lms):
    files, _, students = CLASSES[lms]
    students = ("51234", "51235", "51236") if lms == "brightspace" else students
    download = read(files)
    assert authors(download) == dict(zip(students, AUTHORS, strict=True))
    assert download.roster is None


@every_lms
def test_upload_is_scaled_and_has_only_students_with_a_mark(read, upload, lms):
    files, roster, _ = CLASSES[lms]
    sent = upload(read(files, roster))
    ids = {
        "moodle": ["Participant 4", "Participant 5", "Participant 2"],
        "brightspace": ["#sokafor", "#sokafor2", "#znunez"],
        "gradescope": ["sam1@example.com", "sam2@example.com", "zoe@example.com"],
    }.get(lms, CLASSES[lms][2])
    key, grade = ID_AND_GRADE[lms]
    assert [(row[key], row[grade]) for row in sent.rows] == list(
        zip(ids, ["50", "17.5", "0"], strict=True)
    )
    assert "scaled from 20" in sent.steps
    assert str(sent.grades) in sent.steps


@every_lms
@pytest.mark.parametrize(
    ("delimiter", "encoding"), [(";", "cp1252"), (";", "utf-8-sig"), ("\t", "utf-16")]
)
def test_a_roster_through_excel_gives_the_same_upload(read, upload, lms, delimiter, encoding):
    files, roster, _ = CLASSES[lms]
    clean, resaved = read(files, roster), read(files, through_excel(roster, delimiter, encoding))
    assert authors(resaved) == authors(clean)
    assert upload(resaved).rows == upload(clean).rows


@every_lms
def test_a_mark_with_no_row_is_told(read, upload, lms):
    download = read(*CLASSES[lms][:2])
    leavers = [Standing(f"9{n:02}", "Ex Ample", Status.GRADED, 12, attempts=1) for n in range(30)]
    sent = upload(download, standings_of(download) + leavers)
    assert len(sent.rows) == 3
    assert "no row for Ex Ample (id 900, mark 12), Ex Ample (id 901," in sent.steps
    assert "Ex Ample (id 929, mark 12)" in (sent.folder / "not-uploaded.txt").read_text()


@every_lms
def test_excused_by_staff_has_no_row(read, upload, lms):
    download = read(*CLASSES[lms][:2])
    student = CLASSES[lms][2][0]
    sent = upload(
        download, [replace(s, excused=s.student == student) for s in standings_of(download)]
    )
    assert len(sent.rows) == 2
    assert f"(id {student}, mark 20). They are excused" in sent.steps


@every_lms
def test_stray_work_needs_attention(read, lms):
    files, roster, _ = CLASSES[lms]
    files = files | {"emailed.py": "late", "notes.pdf": b"%PDF-"}
    download = read(files, roster)
    (stray,) = [s for s in download.submissions if s.problem]
    assert stray.student == "emailed.py"
    assert any("notes.pdf" in note for note in download.notes)


@pytest.mark.parametrize("lms", ["moodle", "blackboard", "brightspace"])
def test_another_lms_roster_is_refused(read, lms):
    with pytest.raises(KitError, match="but the roster is Canvas's"):
        read(CLASSES[lms][0], CANVAS_ROSTER)


@pytest.mark.parametrize("lms", ["canvas", "blackboard", "brightspace"])
def test_choosing_the_grade_column(read, lms):
    files, roster, _ = CLASSES[lms]
    assert read(files, roster.replace("Perceptron", "PERCEPTRON")).roster.maximum == 50
    renamed = roster.replace("Perceptron", "Perceptron lab")
    with pytest.raises(KitError, match=r'no grade column titled "perceptron".*--column: "Percep'):
        read(files, renamed)
    assert read(files, renamed, column="perceptron LAB").roster.maximum == 50


@pytest.mark.parametrize(
    ("roster", "cause"),
    [
        ("", "is empty"),
        ("name,mark\nSam,3\n", "not a gradebook file"),
        ("First name,Last name,Assignment: Perceptron (Real)\nSam,Okafor,-\n", "grading worksheet"),
        (CANVAS_ROSTER.replace("4822", "4821"), "row 5: the id 4821 is also in row 4"),
        (CANVAS_ROSTER.replace("4822", "4.82E+13"), "row 5: a spreadsheet has rounded"),
        (CANVAS_ROSTER.replace("4822", ""), "row 5: the student's id is empty"),
        (CANVAS_ROSTER.replace('"Okafor, Sam"', "Okafor, Sam"), "more cells than headings"),
        (CANVAS_ROSTER.replace("50.00", "1.000"), "two readings"),
        (CANVAS_ROSTER.replace("Quiz", "perceptron"), "several grade columns"),
        (CANVAS_ROSTER.partition('"')[0], "lists no students"),
    ],
)
def test_an_unusable_roster_says_why(read, roster, cause):
    with pytest.raises(KitError, match=cause):
        read(CLASSES["canvas"][0], roster)


def test_a_roster_given_as_the_work_is_refused(read):
    with pytest.raises(KitError, match=r"export\.csv is a table.*--roster"):
        read(CANVAS_ROSTER, name="export.csv")


@every_lms
def test_a_roster_saved_as_a_workbook_gives_the_same_upload(read, upload, lms):
    files, roster, _ = CLASSES[lms]
    book, content = openpyxl.Workbook(), io.BytesIO()
    for row in csv.reader(io.StringIO(roster)):
        book.active.append([float(cell) if re.fullmatch(r"[\d.]+", cell) else cell for cell in row])
    book.save(content)
    assert upload(read(files, content.getvalue())).rows == upload(read(files, roster)).rows


@every_lms
@pytest.mark.parametrize("total", ["Total", "Summe", "Class average"])
def test_a_row_of_totals_is_no_student(read, lms, total):
    files, roster, _ = CLASSES[lms]
    entries = read(files, f"{roster}{total},,,,37.5\n").roster.entries
    assert entries == read(files, roster).roster.entries


@pytest.mark.parametrize("cell", ["Needs Grading(17.00)", "In Progress", "17.00", "B+", "7/20", ""])
@pytest.mark.parametrize(
    ("lms", "student", "row"),
    [
        ("canvas", "4830", '"Vale, Al",4830,,,Section 1,,{},'),
        ("moodle", "9", "Participant 9,Al Vale,,No submission,,{},50.00,Yes,-,-,"),
        ("blackboard", "avale", "Vale,Al,avale,,,Yes,,{}"),
        ("brightspace", "avale", "#00109,#avale,Vale,Al,{},#"),
        ("gradescope", "00109", "Al,Vale,00109,al@example.com,{},50.0,Missing,"),
    ],
)
def test_a_zero_goes_only_into_an_empty_cell(read, upload, lms, student, row, cell):
    files, roster, _ = CLASSES[lms]
    download = read(files, roster + row.format(cell))
    zero = Standing(student, "Al Vale", Status.GRADED, 0)
    assert len(upload(download, [zero]).rows) == (cell == "")


@every_lms
def test_a_staff_comment_is_sent_or_its_student_is_named(read, upload, lms):
    files, roster, students = CLASSES[lms]
    download = read(files, roster)
    first, *others = standings_of(download)
    sent = upload(download, [replace(first, comment="Come <by> on Monday"), *others])
    text = html.unescape(repr([sent.rows, sent.feedback]))
    if lms in ("blackboard", "brightspace"):
        assert f"another way to: Sam Okafor (id {students[0]})." in sent.steps
    else:
        assert "Come <by> on Monday" in text


@pytest.mark.parametrize(
    ("lms", "name", "title"),
    [
        ("blackboard", "class.zip", "Lab_1"),
        ("brightspace", "class.zip", "assignment 80077"),
        ("moodle", "NN101-Homework 3-4417 (1).zip", "assignment 4417"),
        ("moodle", "NN101-Homework 3-Section B-4417", "assignment 4417"),
        ("moodle", "late-work-2026-03-11.zip", ""),
        ("gradescope", "assignment_771_export", "assignment 771"),
        ("canvas", "submissions.zip", ""),
    ],
)
def test_what_a_download_calls_its_assignment(read, lms, name, title):
    assert read(*CLASSES[lms][:2], name=name).title == title
