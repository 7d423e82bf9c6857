import pytest

from autograder.model.assignment import Assignment, Question, Task
from autograder.model.code import CellStart, Source
from autograder.model.results import (
    ChainLink,
    CheckResult,
    Detail,
    Note,
    Table,
    TaskResult,
    Verdict,
)
from autograder.student.advice import advice_for
from autograder.student.checks import difference
from autograder.student.report import Terminal, left_to_do, report_of, task_report

ASSIGNMENT = Assignment("sums", "Sums", (Task("f", 1),), (Question("why", "Why is that?"),))


def reported(detail, **options):
    check = CheckResult("It adds.", Verdict.ERROR, detail=detail)
    task = TaskResult("f", "f", 0, 1, (check,), line=detail.line)
    return task_report(task, code="a = 1\nb = 2\nc = 3\n", **options)


CRASH = Detail(
    f"{'word ' * 15}on {{line 3}}.", printed="line 3", line=3, chain=(ChainLink("f", 3, "c = 3"),)
)


def test_a_notebook_names_the_cell_except_in_what_the_student_printed():
    graded = reported(CRASH, cells=[CellStart(2, 1), CellStart(5, 3)])
    at_home = reported(CRASH, cells=[CellStart(5, 3, in_kernel=True)])
    assert " ".join(graded.split()).count("line 1 of cell 5") == 2
    assert " ".join(at_home.split()).count("line 1 of cell [5]") == 2
    assert "printed   line 3" in graded
    assert "printed   line 3" in at_home


def test_a_wide_table_goes_on_beneath_and_stays_text():
    row = ("1", *["\x1b" + "x" * 40] * 3)
    text = reported(Detail(tables=(Table("Run.", ("pass", "a", "b", "c"), (row,)),)))
    assert text.count("pass") == 3
    assert "\x1b" not in text


@pytest.mark.parametrize("argument", [list(range(99)), "so, so " * 30])
def test_a_long_call_can_be_pasted(argument):
    call = reported(Detail(called=f"list({argument!r})")).partition("called")[2]
    assert eval(call.strip()) == list(argument)


def test_a_table_of_one_column_is_shown():
    text = reported(Detail(tables=(Table("Left over.", ("word",), (("spam",),)),)))
    assert text.split()[-2:] == ["word", "spam"]


@pytest.mark.parametrize(
    ("code", "asked"),
    [
        ("", True),
        ('WHY = """\nYOUR ANSWER HERE\n"""\n# Because.\nNOTE = "x"', True),
        ('WHY = """\nYOUR ANSWER HERE\nBecause.\n"""', False),
        ("WHY: str = ('Because.')", False),
    ],
)
def test_full_marks_say_what_is_left(code, asked):
    left = " ".join(left_to_do(ASSIGNMENT, Source("sums.py", code, code)))
    assert ("in WHY, between its triple quotes: Why is that?" in left) == asked


def test_eight_tasks_fit_in_thirty_lines_however_much_there_is_to_say():
    long = "word " * 200
    traps = tuple(Note(line, long) for line in (1, 2, 3))
    detail = Detail(long, called=f"f({long})", returned=long, expected=long, line=1, traps=traps)
    check = CheckResult(long, Verdict.FAILED, detail=detail)
    tasks = [TaskResult(f"t{n}", "", 0, 1, (check,), hint=long, line=1) for n in range(8)]
    report = report_of(Source("sums.py", "a\nb\nc", ""), tasks, [Note(None, long)] * 9)
    assert len(Terminal().next_part(report).splitlines()) <= 28


@pytest.mark.parametrize(
    ("verdict", "detail", "general"),
    [
        (Verdict.FAILED, Detail("b is wrong."), "Add them up."),
        (Verdict.FAILED, Detail("b should be one number.", wrong_form=True), ""),
        (Verdict.ERROR, Detail("f raised."), ""),
    ],
)
def test_a_stock_hint_is_only_for_wrong_values(verdict, detail, general):
    task = TaskResult(
        "f", "f", 0, 1, (CheckResult("", verdict, detail=detail),), hint="Add them up."
    )
    assert advice_for(task, "").general == general


def test_a_hidden_check_shows_nothing_of_its_detail():
    detail = Detail("secret", "secret", parts=(("b", "secret"),), traps=(Note(1, "secret"),))
    check = CheckResult("It adds.", Verdict.FAILED, hidden=True, detail=detail)
    assert "secret" not in repr(advice_for(TaskResult("f", "f", 0, 1, (check,)), "a"))


def advised(detail, verdict, **fields):
    task = TaskResult("f", "f", 0, 1, (CheckResult("It adds.", verdict, detail=detail),), **fields)
    return advice_for(task, "a = 1\nb = 2\nc = 3\n")


@pytest.mark.parametrize(
    ("crashing", "pointer", "causes"),
    [
        ("c = b", "", ["It crashed.", "A trap."]),
        ("c = b", "Look here.", ["A trap."]),
        ("c = a", "", ["A trap."]),
    ],
)
def test_a_trap_leads_a_crash_only_if_an_edit_or_a_variable_ties_them(crashing, pointer, causes):
    detail = Detail(
        "It crashed.", chain=(ChainLink("f", 3, crashing),), traps=(Note(1, "A trap."),)
    )
    advice = advised(detail, Verdict.ERROR, line=1, pointer=pointer)
    assert [finding.cause for finding in advice.findings] == causes


def test_a_named_mistake_has_its_line_and_one_piece_of_evidence():
    detail = Detail("b is wrong.", called="f()", parts=(("b", "is 1, but should be 2"),))
    named = {"mistake": "backwards", "hint": "b moves the wrong way."}
    advice = advised(detail, Verdict.FAILED, line=2, pointer="Look at the arithmetic.", **named)
    [finding] = advice.findings
    assert (finding.cause, finding.line.number, finding.pointer) == (named["hint"], 2, "")
    assert advice.evidence == (("called", "f()"), ("b", "is 1, but should be 2"))
    assert ("problem", "b is wrong.") in advice.details


def test_the_difference_of_a_wrong_number_is_never_an_empty_text():
    assert difference(0, 6) == "The result should be 6."
