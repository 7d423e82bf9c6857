from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from autograder.intake.text import decoded, guessed_text
from autograder.model.errors import NeedsAttention
from tests.support.intake import ALL_RIGHT, RIGHT, notebook, outcomes, refusal, source_of

UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"]


@pytest.mark.parametrize(
    ("encoding", "ending"),
    [*product(UNICODE, ["\n", "\r\n", "\r", "\r\r\n"]), ("cp1252", "\n"), ("cp1252", "\r\n")],
)
def test_any_saving_gives_the_same_source(encoding, ending):
    text = RIGHT.replace("YOUR ANSWER HERE", "Zoë’s “café” €" + "🙂" * (encoding != "cp1252"))
    assert source_of(text.replace("\n", ending).encode(encoding)) == source_of(text)


@pytest.mark.parametrize(
    ("encoding", "word"), [("shift_jis", "学習結果の表"), ("gbk", "权重"), ("cp1251", "сумма")]
)
def test_a_coding_line_is_read_as_python_reads_it(encoding, word):
    code = RIGHT.replace("start", word).replace("    for ", f'    print("{word}")\n    for ')
    text = f"# -*- coding: {encoding} -*-\n{code}"
    source = source_of(text.encode(encoding))
    assert (source.text, outcomes(source), source.notes) == (text, ALL_RIGHT, ())


@pytest.mark.parametrize("line", ["ascii", "no-such-thing", "rot13"])
def test_a_coding_line_that_python_refuses_costs_nothing(line):
    text = f"# coding: {line}\n{RIGHT}# café\n"
    assert source_of(text.encode()).text == text


def test_an_error_that_may_be_our_guess_is_held():
    broken = RIGHT.replace("start += value", "start += value ± 1")
    assert "not UTF-8" in refusal(broken.encode("cp1252"))
    assert outcomes(source_of(broken))["total"] == 27


@pytest.mark.parametrize("encoding", ["cp1251", "gbk", "shift_jis"])
def test_a_comment_in_another_code_page_costs_nothing(encoding):
    assert outcomes(source_of(f"# Сумма\n{RIGHT}".encode(encoding))) == ALL_RIGHT


@pytest.mark.parametrize("encoding", UNICODE)
def test_notebooks_too(encoding):
    assert outcomes(source_of({"a.ipynb": notebook(RIGHT).encode(encoding)})) == ALL_RIGHT


@given(st.text(st.characters(codec="utf-8", min_codepoint=32)), st.sampled_from(UNICODE))
def test_unicode_comes_back_as_it_was(comment, encoding):
    text = f"{RIGHT}# {comment}\n"
    assert decoded(text.encode(encoding)) == text


@given(
    st.sampled_from([b"", b"\xff\xfe", b"\xef\xbb\xbf", b"+/v8", b"\x84\x31\x95\x33"]), st.binary()
)
def test_any_bytes_give_some_text(mark, content):
    assert not guessed_text(mark + content).startswith("\ufeff")


def test_a_table_with_null_bytes_is_not_text():
    with pytest.raises(NeedsAttention, match="not a text file"):
        decoded(b"id,name\n1,Sam\0\0\0\n")
