"""Syntax that is newer than the grader's Python is never the student's error."""

import sys

import pytest

from autograder.intake.choose import choose_source
from autograder.model.errors import NeedsAttention
from autograder.source import newer_syntax
from autograder.student import work

NEWER = [
    'print(f"{d["a"]}")',
    'print(f"{", ".join(d)}")',
    "print(f\"{'\\n'.join(d)}\")",
    'print(f"{d\n}")',
    "print(f\"{f'{d['a']}'}\")",
    "def same[T](x: T): pass",
    "type Row = list[float]",
]
OLDER = ['print(f"{d[\'a\']}\\n{d:#>{3}} {{\\"}}")', 'print(f"""{d["a"]\n}""", "\\n")  # Why?']


def read(perceptron, line):
    code = f"{perceptron.reference}\ndef step(z):\n    {line}\n    return z >= 0\n"
    return choose_source({"perceptron.py": code.encode()}, perceptron)


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="this Python reads them")
@pytest.mark.parametrize("line", NEWER)
def test_the_grader_holds_it(perceptron, line):
    with pytest.raises(NeedsAttention, match=r"written for Python 3\.12, and this is Python 3\.11"):
        read(perceptron, line)


@pytest.mark.parametrize("line", ['print(f"{z")', 'print(f"{d["a"]}"', "if z > 0 print(z)"])
def test_what_no_python_reads_is_still_a_syntax_error(perceptron, line):
    assert "raise SyntaxError" in read(perceptron, line).code


@pytest.mark.skipif(sys.version_info < (3, 12), reason="this Python cannot read them itself")
def test_home_says_that_marking_cannot_read_it():
    assert [line for line in NEWER + OLDER if newer_syntax.too_new(line, "3.11")] == NEWER
    assert not any(newer_syntax.too_new(line, "3.12") for line in NEWER)


def test_no_check_runs_at_home_until_it_is_rewritten(perceptron, tmp_path, monkeypatch):
    monkeypatch.setattr(work, "marking_python", lambda: "3.9")
    (tmp_path / "perceptron.py").write_text("x = 1\nmatch x:\n    case 1: pass\n")
    with pytest.raises(work.Unreadable) as refusal:
        work.read_work(perceptron.assignment, tmp_path)
    assert "marked with Python 3.9, which cannot read" in repr(vars(refusal.value))
