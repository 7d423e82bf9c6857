import json
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from autograder.intake import limits
from autograder.model.code import line_in_words
from autograder.model.errors import NeedsAttention
from autograder.source.notebook import cell_as_python
from tests.support.intake import (
    ALL_RIGHT,
    PROMPT,
    RIGHT,
    STUB,
    cells_of,
    code_cell,
    loaded,
    markdown,
    notebook,
    outcomes,
    refusal,
    source_of,
)

CELLS = cells_of(RIGHT)


def read(*cells):
    return source_of({"sums.ipynb": notebook(*cells)})


def test_the_text_is_the_code_cells_in_order():
    source = read(markdown("def sign(z): return 5"), *CELLS, "", "%matplotlib inline\n")
    assert source.text == "\n\n".join([*CELLS, "%matplotlib inline"])
    assert (outcomes(source), source.notes) == (ALL_RIGHT, ())


@given(st.permutations([*CELLS, *CELLS[1:3], *cells_of(STUB)]))
def test_order_and_duplicates_do_not_matter(cells):
    assert outcomes(read(*cells)) == ALL_RIGHT


@pytest.mark.parametrize("name", ["sums.py", "sums.txt", "sums.ipynb.json", "Untitled3", "A.IPYNB"])
def test_a_notebook_is_known_by_its_content(name):
    assert outcomes(source_of({name: notebook(*CELLS)})) == ALL_RIGHT


def test_plain_code_named_as_a_notebook():
    assert outcomes(source_of({"sums.ipynb": RIGHT})) == ALL_RIGHT


@pytest.mark.parametrize("keep_endings", [True, False])
def test_older_formats(keep_endings):
    cells = [{"cell_type": "code", "input": cell.splitlines(keep_endings)} for cell in CELLS]
    old = {"metadata": {}, "nbformat": 2 + keep_endings, "worksheets": [{"cells": cells}]}
    assert outcomes(source_of({"sums.ipynb": json.dumps(old)})) == ALL_RIGHT


def test_cells_with_windows_endings_and_half_an_emoji():
    source = read(*(cell.replace("\n", " # \ud83d\r\n") for cell in CELLS))
    assert outcomes(source) == ALL_RIGHT
    assert "\ufffd" in source.text


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("!pip install numpy\nx = 1", 1),
        ("!echo it's (\nx = 1", 1),
        ("!pip install a \\\n    b\nx = 1", 1),
        ("pip install numpy\nx = 1", 1),
        ("%load_ext autoreload\n%autoreload 2\nx = 1", 1),
        ("sign?\n??sign\nnp.*load*?\nx = 1", 1),
        ("files = !ls\nx = 1", 1),
        ("if True:\n    !ls\nx = 1", 1),
        ("%time x = 1", 1),
        ("x = %time 1", 1),
        ("%%time\nx = 1", 1),
        ("#@title Mine\n\n%%capture out\nx = 1", 1),
        ("%%writefile -a sums.py\nx = 1", 1),
        ("%%writefile notes.txt\nx = 1", None),
        ("%%bash\nx=1\necho 'it", None),
        ("%%script false\nx = 1", None),
        ("x = (7\n     % 4)", 3),
        ("x = (7\n!= 4)", True),
        ("x = 7 \\\n% 4", 3),
        ("x = 7\nx %= 4", 3),
        ("x = '''\n!ls\n%time'''", "\n!ls\n%time"),
        ("x = 1  # why?", 1),
        ("  x = 1\n  if x:\n    x = 2", 2),
        ("  # indented\nif True:\n  x = 2", 2),
        (">>> if True:\n...     x = 1", 1),
        ("%pylab inline\nx = dot([1], [2])", 2),
        ("from autograder.student import check\nimport plots\nx = 1", 1),
    ],
)
def test_ipython_syntax(cell, value):
    source = read(cell, *CELLS)
    assert getattr(loaded(source), "x", None) == value
    assert (outcomes(source), source.notes) == (ALL_RIGHT, ())


def test_a_magic_inside_a_function():
    cell = "def sign(z):\n    !echo hello\n    %time y = int(z >= 0)\n    return y"
    assert outcomes(read(*CELLS, cell)) == ALL_RIGHT


@given(st.lists(st.sampled_from(["%", "%%", "time ", "!", "x", "=", "?", "\n", "\\", " ", "("])))
def test_magics_keep_every_line_in_place(pieces):
    cell = "".join(pieces)
    assert cell_as_python(cell).count("\n") == cell.count("\n")


@pytest.mark.parametrize("broken", ['x = """', "x = (", "x = 1 + \\", "if True:", "@wraps"])
def test_an_error_never_reaches_the_next_cell(broken):
    source = read(CELLS[0], broken, *CELLS[1:])
    assert outcomes(source) == ALL_RIGHT
    assert [note.line for note in source.notes] == [7]


def test_an_error_has_its_line_in_the_joined_text():
    source = read(*cells_of(RIGHT.replace("POWER)", "POWER")))
    line = outcomes(source)["square"]
    assert source.text.split("\n")[line - 1] == "    return math.pow(z, POWER"


def test_a_function_in_a_markdown_cell_is_pointed_out():
    source = read(CELLS[0], markdown(CELLS[1]), *CELLS[2:])
    assert outcomes(source) == ALL_RIGHT | {"sign": "unwritten"}
    assert "`sign` is in cell 2, which is a Markdown cell" in source.notes[0].message


def test_a_notebook_full_of_plots():
    plot = {"output_type": "display_data", "data": {"image/png": "iVBORw0K" * 12_000}}
    assert outcomes(read(*CELLS, *[code_cell("draw()", outputs=[plot])] * 100)) == ALL_RIGHT


def test_a_notebook_cut_anywhere_has_no_mark():
    whole = notebook(*CELLS)
    for length in range(1, len(whole), 7):
        assert "cut short" in refusal({"sums.ipynb": whole[:length]})


@pytest.mark.parametrize(
    "text", ['{"cells": 3}', '{"cells": [3]}', '{"nbformat": 4}', '{"cells":' + "[" * 100_000]
)
def test_a_malformed_notebook_has_no_mark(text):
    assert "damaged" in refusal({"sums.ipynb": text})


JSON = st.recursive(
    st.sampled_from([None, 1, "code", "why", RIGHT]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["source", "cell_type", "metadata", "id"]), inner)
    ),
    max_leaves=8,
)


@given(JSON)
def test_any_cell_is_read_or_refused(cell):
    try:
        assert outcomes(read(*CELLS, cell)) == ALL_RIGHT
    except NeedsAttention as error:
        assert "damaged" in str(error)


def test_limits():
    assert "5,000 cells" in refusal({"a.ipynb": notebook(*[{}] * (limits.NOTEBOOK_CELLS + 1))})
    many = '{"cells": [], "x": [' + "0," * limits.NOTEBOOK_VALUES + "0]}"
    assert "Clear its outputs" in refusal({"a.ipynb": many})


@pytest.mark.parametrize(
    "fields",
    [
        {"id": "answer-why"},
        {"metadata": {"id": "answer-why"}},
        {"id": "a1b2", "metadata": {"nbgrader": {"grade_id": "why"}}},
    ],
)
def test_the_answer_cell_is_found_by_its_label(fields):
    assert read(markdown("Signs cancel.", **fields), *CELLS).answers == {"why": "Signs cancel."}
    assert read(markdown("YOUR ANSWER HERE", **fields), *CELLS).answers == {"why": ""}


def test_without_labels_the_answer_is_below_the_question():
    question = markdown(f"### Question\n\n**{PROMPT}**")
    assert read(*CELLS, question, markdown("Signs cancel.")).answers == {"why": "Signs cancel."}
    assert read(*CELLS, question, markdown("## Further on")).answers == {}


def test_reading_imports_nothing_slow():
    code = "import sys, autograder.intake.choose; print(*sys.modules)"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert not {"nbformat", "IPython", "nbgrader", "numpy"} & set(run.stdout.split())


def test_a_line_is_traced_to_its_cell():
    source = read(markdown("Hello"), "import math\nPOWER = 2", "", *CELLS)
    line = source.text.split("\n").index("    if z >= 0:") + 1
    assert line_in_words(source.cells, line) == "line 3 of cell 5"
    assert line_in_words(source_of(RIGHT).cells, 10) == "line 10"
