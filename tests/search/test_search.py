"""The edits that the search tries, and the search on a student's own machine."""

import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from autograder.authoring.release import release_files
from autograder.files import write_tree
from autograder.search.edits import Code
from autograder.search.ranking import Evidence, ranked_edits
from autograder.search.tokens import repairs
from tests.search.faulty_files import right_answer

EVERY_LINE = Evidence(range(1, 99), None, ())


@pytest.mark.parametrize(
    ("slip", "meant"),
    [
        ("return 'é' + xs[0]", "return 'é' + xs[-1]"),
        ("return xs * n - 1", "return xs * (n - 1)"),
        ("return xs ^ 2", "return xs ** 2"),
        ("return xs.sort()", "xs.sort(); return xs"),
        ("xs = xs.append(n)\n    return xs", "xs.append(n)\n    return xs"),
        ("out.append(n)", "out = []\n    out.append(n)"),
        ("if n:\n        y = 1\n    return y", "y = 0\n    if n:\n        y = 1\n    return y"),
        ("return 1 - abs(n)", "return abs(1 - n)"),
        ("for n in n:\n        print(n)", "for n_value in n:\n        print(n_value)"),
        ("print(n)", "return (n)"),
        ("print(xs, n)", "return (xs, n)"),
        ("return n==-1", "return n!=-1"),
        ("n+=-1", "n-=-1"),
        ("n /= 2", "n = n / 2"),
        ("return abs(xs) / n", "return abs(xs / n)"),
        ("return -abs(xs) + -abs(n)", "return abs(xs) + abs(n)"),
        ("return xs * 2 + 1", "return ((xs * 2) / n) + 1"),
        ("if n: return 1", "if n == 1: return 1"),
        ("for x in xs: pass", "for x in zip(*xs): pass"),
        ("w = xs[:]\n    b = n\n    return xs, n", "w = xs[:]\n    b = n\n    return w, b"),
        ("while xs > n: n += 1; print(xs)", "while xs > n: n += 1; print(xs[n])"),
        (
            "if n:\n        if xs: pass\n        else: return 1",
            "if n:\n        if xs: pass\n    else: return 1",
        ),
        (
            "for x in xs:\n        if x: pass\n    else: return 1",
            "for x in xs:\n        if x: pass\n        else: return 1",
        ),
        ("sum = sum(xs)\n    return sum", "sum_value = sum(xs)\n    return sum_value"),
        ("return round(xs, 4), round(n, 4)", "return xs, n"),
        (
            "for x in xs:\n        n =+ x\n    return n",
            "for x in xs:\n        n += x\n    return n",
        ),
        (
            "for x in xs:\n        n += x\n        return n",
            "for x in xs:\n        n += x\n    return n",
        ),
        ("if n:\n        return 1", "if n:\n        return 1\n    return 0"),
    ],
)
def test_what_was_meant_is_among_the_edits(slip, meant):
    code = Code(f"def f(xs, n):\n    {slip}\n")
    edited = {code.spliced(edit.splices) for edit in ranked_edits(code, EVERY_LINE)}
    assert f"def f(xs, n):\n    {meant}\n" in edited


def test_a_line_that_the_example_did_not_run_is_left_alone():
    code = Code("def f(n):\n    if n > 0:\n        return n + 1\n    return n - 1\n")
    edited = [code.spliced(e.splices) for e in ranked_edits(code, Evidence({2, 4}, None, ()))]
    assert any("n - 2" in text for text in edited)
    assert not any("n + 2" in text and "n - 1" in text for text in edited)


@pytest.mark.parametrize(
    ("slip", "meant"),
    [
        ("if n => 0:\n    n++\n", None),
        ("if n = 0:\n    pass\n", "if n == 0:\n    pass\n"),
        ("if n\n    pass\nelse\n    pass\n", "if n:\n    pass\nelse:\n    pass\n"),
        ("n = max(1, 2\nm = 3\n", "n = max(1, 2)\nm = 3\n"),
        ("d = {1 = 2, 3 = 4}\n", "d = {1 : 2, 3 : 4}\n"),
        ("if n:\nm = 1\n", "if n:\n    m = 1\n"),
    ],
)
def test_a_syntax_error_is_repaired_by_one_token_or_not_at_all(slip, meant):
    edit = next(repairs(slip), None)
    assert (edit and Code(slip).spliced(edit.splices)) == meant


RIGHT = right_answer("perceptron")
CODE = Code(RIGHT)


@pytest.fixture(scope="module")
def edits():
    return ranked_edits(CODE, EVERY_LINE)


@given(st.data())
def test_a_sandbox_is_sent_just_what_the_edited_file_holds(edits, data):
    splices, lines = edits[data.draw(st.integers(0, len(edits) - 1))].splices, list(CODE.lines)
    for first, last, text in reversed(CODE.patches(splices)):
        lines[first - 1 : last] = text.splitlines()
    assert "\n".join(lines).strip() == CODE.spliced(splices).strip()


@pytest.mark.slow
def test_a_release_gives_the_graders_line_and_its_edits_touch_nothing(perceptron, tmp_path):
    release, precious = tmp_path / "release", tmp_path / "precious"
    precious.write_text("kept")
    # Only an edit of the comparison, which is tried early, reaches these lines.
    risky = f"    if lr < 0:\n        open({str(precious)!r}, 'w').close()\n    mistakes = []"
    ending = "    return w, b, mistakes"
    work = RIGHT.replace("    mistakes = []", risky).replace(ending, f"    {ending}")
    write_tree(release, release_files(perceptron) | {"perceptron.py": work.encode()})
    run = subprocess.run([sys.executable, "grade.py"], cwd=release, capture_output=True, text=True)
    report, _, found = run.stdout.partition("\n\n")
    assert "Score: 10/20" in report
    assert f"line {len(work.splitlines())}:" in found
    assert "never a second pass" in " ".join(found.split())
    assert precious.read_text() == "kept"
