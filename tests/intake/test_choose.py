import pytest

from autograder.intake import limits
from tests.support.intake import (
    ALL_RIGHT,
    MODEL_ASSIGNMENT,
    RIGHT,
    STUB,
    WRONG,
    cells_of,
    markdown,
    materials_of,
    notebook,
    outcomes,
    refusal,
    source_of,
    zip_of,
)

RIGHT_NOTEBOOK = notebook("!pip install numpy", *cells_of(RIGHT), "import plots\nz = sign(2)")
STUB_NOTEBOOK = notebook(*cells_of(STUB))
DOCX = zip_of({"[Content_Types].xml": "<a/>", "word/document.xml": RIGHT})
RELEASE = {
    "sums.py": STUB,
    "sums.ipynb": STUB_NOTEBOOK,
    "README.md": f"```python\n{WRONG}```",
    "handout.html": f"<!doctype html><pre>\n{WRONG}</pre>",
    "figures/plot.png": b"\x89PNG\0\0",
    "hints.json": '{"sign": []}',
    "requirements.txt": "numpy\n",
    "autograder/__init__.py": "",
    **dict.fromkeys(("grade.py", "conftest.py", "test_visible.py", "examples.py"), WRONG),
    **dict.fromkeys(("probes.py", "plots.py", "explore.py", "autograder/student/cli.py"), WRONG),
    **dict.fromkeys((".venv/lib/a.py", "env/lib/site-packages/a.py", "__MACOSX/sums.py"), WRONG),
    ".ipynb_checkpoints/sums-checkpoint.ipynb": notebook(WRONG),
    "__pycache__/sums.cpython-311.pyc": b"\xa7\r\r\n\0\0",
    "._sums.py": b"\0\x05\x16\x07",
}


@pytest.mark.parametrize(
    "name",
    [
        *("sums (1).py", "Sums.PY", "sums.py.txt", "homework", "a/b/my work.py", "sums.py~"),
        *("grade.py", "sums.md", "sums.pdf", "作业.py"),
    ],
)
def test_the_only_candidate_is_graded_whatever_its_name(name):
    source = source_of({name: RIGHT})
    assert (source.filename, source.text, source.code, source.notes) == (name, RIGHT, RIGHT, ())


@pytest.mark.parametrize(
    ("name", "work"), [("sums.py", RIGHT), ("sums.ipynb", RIGHT_NOTEBOOK), ("mine.py", RIGHT)]
)
def test_a_zip_of_the_whole_release(name, work):
    folder = {f"sums/{path}": content for path, content in (RELEASE | {name: work}).items()}
    source = source_of({"work.zip": zip_of(folder)})
    assert (source.filename, outcomes(source)) == (f"work.zip/sums/{name}", ALL_RIGHT)


def test_an_untouched_release_is_graded():
    source = source_of({"work.zip": zip_of(RELEASE)})
    assert source.filename == "work.zip/sums.py"
    assert set(outcomes(source).values()) == {"unwritten"}


def test_a_release_without_the_work_is_not_graded_on_its_other_files():
    rest = {name: content for name, content in RELEASE.items() if not name.startswith("sums.")}
    assert "No file defines any of sign, square, total" in refusal(rest)


@pytest.mark.parametrize(
    "stub",
    [
        STUB,
        STUB.replace("\n", "  \r\n").encode("utf-16"),
        STUB.replace("    raise", "    # later\n    raise") + "print('hello')\n",
        STUB.replace("    ", "\t"),
        STUB.replace("raise NotImplementedError", "pass"),
        STUB.replace("YOUR ANSWER HERE", "Signs cancel."),
    ],
    ids=["same", "saved again", "comments", "tabs", "pass", "answered"],
)
def test_a_stub_loses_to_edited_work(stub):
    assert source_of({"sums.py": stub, "sums.ipynb": RIGHT_NOTEBOOK}).filename == "sums.ipynb"


def test_work_with_a_syntax_error_beats_a_stub():
    broken = STUB.replace("raise NotImplementedError", "return (", 1)
    assert source_of({"sums.py": STUB, "mine.py": broken}).filename == "mine.py"


def test_a_stub_that_comes_with_code_loses_too():
    stub = "class Model:\n    def __init__(self):\n        self.w = 0\n    def fit(self):\n"
    stub += "        raise NotImplementedError\n"
    done = stub.replace("raise NotImplementedError", "self.w = 1")
    marked = "### BEGIN SOLUTION\n        self.w = 1\n        ### END SOLUTION"
    models = materials_of(MODEL_ASSIGNMENT, stub.replace("raise NotImplementedError", marked))
    assert source_of({"model.py": stub, "b.ipynb": notebook(done)}, models).filename == "b.ipynb"
    assert "different" in refusal({"a.py": done.replace("1", "2"), "b.py": done}, models)


@pytest.mark.parametrize(
    "copy",
    [
        RIGHT,
        RIGHT_NOTEBOOK,
        notebook(*reversed(cells_of(RIGHT)), *cells_of(RIGHT), *cells_of(STUB)),
        RIGHT.replace("Add them up.", "Mine.").replace("z >= 0:", "(z>=0):  # zero too"),
        f"{RIGHT}\nimport os\ndef demo(): pass\nz = math.pi\nprint(sign(z)\n",
    ],
    ids=["identical", "notebook", "shuffled", "reworded", "with demos"],
)
def test_equivalent_copies_are_no_conflict(copy):
    assert source_of({"a copy": copy, "sums.py": RIGHT}).filename == "sums.py"


def test_copies_with_the_same_syntax_error_are_no_conflict():
    broken = RIGHT.replace("POWER)", "POWER")
    files = {"sums.py": broken, "sums.ipynb": notebook(*cells_of(broken))}
    assert source_of(files).filename == "sums.py"


@pytest.mark.parametrize(
    "other",
    [
        WRONG,
        notebook(WRONG),
        RIGHT.replace("POWER = 2", "POWER = 3"),
        RIGHT.replace("import math", "import cmath as math"),
        RIGHT.replace("POWER)", "POWER"),
        STUB.replace("raise NotImplementedError", "return 1", 1),
    ],
    ids=["wrong", "notebook", "constant", "import", "broken", "begun"],
)
def test_two_different_edited_files_need_attention(other):
    message = refusal({"sums.py": RIGHT, "sums (1).py": other, "stub.py": STUB})
    assert message.startswith("These files hold different work: sums.py, sums (1).py. Ask")


def test_one_name_twice_in_a_zip_hides_neither():
    assert "different work" in refusal({"a.zip": zip_of([("s.py", RIGHT), ("s.py", WRONG)])})


@pytest.mark.parametrize("name", ["sums.py~", "sums.py.bak", "sums-checkpoint.ipynb"])
def test_a_backup_counts_only_when_nothing_else_is_edited(name):
    assert source_of({name: WRONG, "mine.py": RIGHT}).filename == "mine.py"
    assert source_of({name: RIGHT, "sums.py": STUB}).filename == name


UNGRADABLE = {
    "pdf": ("sums.pdf", b"%PDF-1.7\n\0", "sums.pdf is a PDF"),
    "docx": ("sums.docx", DOCX, "word processor"),
    "docx renamed": ("mine.py", DOCX, "not text"),
    "rich text": ("mine.py", "{\\rtf1 def sign(z):\\par}", "word processor"),
    "web page": ("mine.ipynb", "<!DOCTYPE html>\n<p>Sign in", "a web page"),
    "pyc": ("sums.pyc", b"\xa7\r\r\n\0", "compiled program"),
    "rar": ("sums.rar", b"Rar!\x1a\x07", "a RAR, 7z or tar archive"),
    "empty": ("mine.ipynb", "", "mine.ipynb is empty"),
    "zip of junk": ("a.zip", zip_of({".DS_Store": "x"}), "empty, damaged"),
    "zip without a start": ("a.zip", b"\0" * 9 + zip_of({"a": "b"})[9:], "damaged"),
    "cut zip": ("a.zip", zip_of({"sums.py": RIGHT})[:-30], "damaged zip"),
    "cut notebook": ("a.ipynb", RIGHT_NOTEBOOK[:-40], "cut short"),
}


@pytest.mark.parametrize(("name", "content", "cause"), UNGRADABLE.values(), ids=UNGRADABLE)
@pytest.mark.parametrize("beside", [{}, {"sums.py": STUB}], ids=["alone", "beside the stub"])
def test_work_that_cannot_be_read_is_never_a_zero(name, content, cause, beside):
    message = refusal({name: content} | beside)
    assert cause in message
    assert "Ask for" in message or "Get it again" in message


def test_documents_beside_the_work_cost_nothing():
    files = {"report.pdf": b"%PDF-", "report.docx": DOCX, "empty.py": "", "sums.py": RIGHT}
    assert source_of(files).filename == "sums.py"


def test_a_cut_notebook_may_hold_later_work():
    assert "cut short" in refusal({"sums.py": WRONG, "sums.ipynb": RIGHT_NOTEBOOK[:60]})


@pytest.mark.parametrize(
    "text", ["print('hi')", "# def sign(z):", "class A:\n    def sign(z): pass", "sign = 1"]
)
def test_no_candidate(text):
    assert "No file defines any of sign, square, total" in refusal(text)


def test_nothing_at_all():
    assert "Handed in: nothing" in refusal({".DS_Store": "x"})


@pytest.mark.parametrize(
    "text", ["sign = lambda z: int(z >= 0)", "if True:\n    def sign(z): return int(z >= 0)"]
)
def test_other_ways_to_define(text):
    assert outcomes(source_of({"sums.py": STUB, "mine.py": text}))["sign"] == "right"


def test_a_name_stays_text():
    assert source_of({"a\x1b[2J\0.py": RIGHT}).filename == "a\\x1b[2J\\x00.py"


def test_code_past_a_limit():
    assert "200,000 words" in refusal(RIGHT + "x = [" + "1," * limits.CODE_TOKENS + "]")
    halves = {name: f"{RIGHT}{name} = [{'1,' * (limits.CODE_TOKENS // 4)}]" for name in "ab"}
    assert "200,000 words" in refusal(halves)
    assert "4,000,000 characters" in refusal(RIGHT + "#" + "a" * limits.CODE_CHARACTERS)


@pytest.mark.parametrize(
    ("statement", "answer"),
    [
        ('WHY = """\nSigns cancel.\n\nAlways.\n"""', "Signs cancel.\n\nAlways."),
        ('WHY = """\nYOUR ANSWER HERE\nSigns cancel.\n"""', "Signs cancel."),
        ('WHY: str = ("Signs "\n  "cancel.")', "Signs cancel."),
        ('WHY = f"""Signs {cancel}."""', "Signs {cancel}."),
        ('WHY = """See \\theta"""', "See \\theta"),
        ('WHY = """See C:\\Users"""', "See C:\\Users"),
        ('WHY = """\nNever closed.\nz = 0 too.', "Never closed.\nz = 0 too."),
        ('WHY = """It is "even""""', 'It is "even'),
        ("WHY = “Signs cancel.”", "Signs cancel."),
        ("WHY = signs cancel", "signs cancel"),
        ('WHY = """\nYOUR ANSWER HERE\n"""', ""),
        ('WHY = " "', ""),
        ("WHY = None", None),
        ('WHY = "One."\nWHY += "Two."', "One.\n\nTwo."),
    ],
)
def test_written_answers(statement, answer):
    source = source_of(RIGHT.partition("WHY =")[0] + statement)
    assert (source.answers.get("why"), outcomes(source)) == (answer, ALL_RIGHT)


def test_an_answer_in_the_other_file_is_not_lost():
    answered = STUB.replace("YOUR ANSWER HERE", "Signs cancel.")
    source = source_of({"sums.py": answered, "sums.ipynb": RIGHT_NOTEBOOK})
    assert (source.filename, source.answers) == ("sums.ipynb", {"why": "Signs cancel."})


def test_different_answers_are_all_kept_and_equal_ones_once():
    other = notebook(STUB, markdown("Two.", id="answer-why"), markdown("One.", id="answer-why"))
    source = source_of({"sums.py": RIGHT.replace("YOUR ANSWER HERE", "One."), "a.ipynb": other})
    assert source.answers == {"why": "One.\n\nTwo."}


def test_an_answer_with_a_pasted_picture_is_cut_and_says_so():
    cell = markdown("See: " + "A" * limits.ANSWER_CHARACTERS, id="answer-why")
    answer = source_of({"a.ipynb": notebook(RIGHT, cell)}).answers["why"]
    assert answer.startswith("See: ")
    assert answer.endswith("A [The rest is in the handed-in file.]")
