import ast
import random
from itertools import accumulate

import pytest
from hypothesis import given
from hypothesis import strategies as st

from autograder.intake import syntax_errors
from autograder.intake.syntax_errors import check_syntax, isolate_errors
from autograder.source.statements import compile_program
from tests.support.intake import ALL_RIGHT, MODELS, RIGHT, STUB, loaded, outcomes, source_of

SLIPS = {
    "open bracket": ("z >= 0:", "(z >= 0:", "sign", 10, ""),
    "open call": ("POWER)", "POWER", "square", 19, "never closed"),
    "extra bracket": ("POWER)", "POWER))", "square", 19, "unmatched"),
    "wrong bracket": ("POWER)", "POWER]", "square", 19, "does not match"),
    "open string": ("return 1", "print('one)", "sign", 11, "unterminated"),
    "open docstring": ('or 0."""', "or 0.", "sign", 9, "triple-quoted"),
    "open docstring before text": ('z.\n    """', "z.", "square", 16, "triple-quoted"),
    "open docstring before the answer": ('up."""', "up.", "total", 25, "triple-quoted"),
    "docstring never opened": ('"""Return 1', "Return 1", "sign", 9, ""),
    "other quotes never closed": ("return 1", "return '''1", "sign", 11, "triple-quoted"),
    "no colon": ("sign(z):", "sign(z)", "sign", 8, "':'"),
    "open def line": ("sign(z):", "sign(z:", "sign", 8, ""),
    "long def line, no opening": ("total(", "total", "total", 24, ""),
    "long def line, no closing": ("\n):", "\n:", "total", 22, ""),
    "capital def": ("def sign", "Def sign", "sign", 8, ""),
    "indented def": ("def square", " def square", "square", 15, "Line it up"),
    "indented first def": ("def sign", "    def sign", "sign", 8, "unexpected indent"),
    "too little indent": ("    return 0", "   return 0", "sign", 12, "unindent"),
    "the same after a gap": ("    return 0", "\n   return 0", "sign", 13, "unindent"),
    "too much indent": ("    return start", "          return start", "total", 28, "indent"),
    "no block": ("        return 1", "    return 1", "sign", 11, "statement on line 10"),
    "return at the margin": ("    return start", "return start", "total", 28, "outside function"),
    "line at the margin": ("    for value", "x = 1\n    for value", "total", 27, "indent"),
    "comment without #": ("    for value", "the main loop\n    for value", "total", 26, ""),
    "else at the margin": ("    return 0", "else:\n    return 0", "sign", 12, ""),
    "tab": ("        return 1", "        z = z\n\treturn 1", "sign", 12, "spaces only"),
    "curly quotes": ("return 1", "print(“one”)", "sign", 11, "curly quote"),
    "hard space": ("    return 0", "\xa0\xa0\xa0\xa0return 0", "sign", 12, "invisible"),
    "hard space after def": ("def sign", "def\xa0sign", "sign", 8, "invisible"),
    "dash": ("return 0", "return 1 – 1", "sign", 12, "minus sign"),
    "Python 2": ("return 1", 'print "one"', "sign", 11, "print(...)"),
    "break": ("return 1", "break", "sign", 11, "outside loop"),
    "same argument twice": ("sign(z)", "sign(z, z)", "sign", 8, "duplicate"),
    "nonlocal": ("return 1", "nonlocal q", "sign", 11, "nonlocal"),
    "__future__": ("return 1", "from __future__ import annotations", "sign", 11, "beginning"),
    "null byte": ("return 1", "return \0 1", "sign", 11, "null byte"),
    "backslash": ("return 0\n\n\n", "return 0 + \\\n", "sign", 12, ""),
    "brackets": ("return 1", f"return {'(' * 500}1{')' * 500}", "sign", 11, "nested"),
    "signs": ("return 1", f"return {'-' * 20_000}1", "sign", 8, "too deeply"),
    "long sum": ("return 1", f"return 1{'+0' * 20_000}", "sign", 8, "too deeply"),
    "shorter sum": ("return 1", f"return 1{'+0' * 300}", "sign", 8, "too deeply"),
}


@pytest.mark.parametrize(("old", "new", "name", "line", "words"), SLIPS.values(), ids=SLIPS)
def test_a_slip_costs_only_its_function(old, new, name, line, words):
    text = RIGHT.replace(old, new, 1)
    source = source_of(text)
    assert outcomes(source) == ALL_RIGHT | {name: line}
    [note] = source.notes
    assert note.line == line
    assert note.message.startswith(f"{name} cannot run")
    assert words in note.message
    assert source.text == text.replace("\0", "␀")


@pytest.mark.parametrize(
    "statement",
    [
        "print(sign(1)",
        'print "hello"',
        "!pip install numpy",
        "data = [\n[1, 2],\n[3, 4]",
        "for row in rows\n    print(row)",
        "if __name__ == '__main__':\n    print(sign(1)\n    return",
        "print(1)\n  print(2)",
        " print(1)",
        "return 5",
        "else:\n    pass",
        ")",
        '"""never closed',
        "I could not get this to work, sorry",
        "from __future__ import braces",
        "await sign(1)",
        "@decorator",
    ],
)
@pytest.mark.parametrize("before", ["POWER = 2", "def square", "WHY ="])
def test_a_broken_statement_costs_nothing(statement, before):
    if (statement, before) == ("@decorator", "def square"):
        statement = "@decorator\nx = 1"
    source = source_of(RIGHT.replace(before, f"{statement}\n{before}"))
    assert outcomes(source) == ALL_RIGHT
    assert "left out" in source.notes[0].message


@pytest.mark.parametrize(
    "harmless",
    [
        "from __future__ import annotations",
        "# null \0 in a comment",
        "x = '\\d' is 1",
        "\f",
        "\xa0",
        "\0\0\0",
        "\x1a",
    ],
)
def test_what_the_loader_forgives_is_no_error(harmless):
    source = source_of(f"{RIGHT}\n{harmless}\n")
    assert (outcomes(source), source.notes) == (ALL_RIGHT, ())


def test_the_error_is_raised_whatever_the_arguments():
    module = loaded(source_of(RIGHT.replace("POWER)", "POWER")))
    with pytest.raises(SyntaxError, match=r"on line 19, '\(' was never closed"):
        module.square(1, 2, three=3)


def test_a_function_cut_short_by_a_slipped_line_earns_nothing():
    early = "def sign(z):\n    if z < 5:\n        return int(z >= 0)\nreturn 1\n"
    assert outcomes(source_of(RIGHT + early))["sign"] == 37


def test_a_demo_that_returns_is_not_charged_to_the_function_above():
    text = "def sign(z):\n    if z >= 0: return 1\n    elif z < 0: return 0\n"
    source = source_of(f"{text}\nif __name__ == '__main__':\n    return\n")
    assert outcomes(source)["sign"] == "right"


@pytest.mark.parametrize("later", ["def sign(z):\n    return (\n", "sign = lambda z: (\n"])
def test_a_later_broken_definition_replaces_a_good_one_and_says_so(later):
    source = source_of(RIGHT + later)
    assert outcomes(source) == ALL_RIGHT | {"sign": 33 + later.count("\n")}
    assert "on line 8 and again on line 34, and the last one counts" in source.notes[0].message


def test_a_later_good_definition_replaces_a_broken_one():
    source = source_of(f"def sign(z)\n    return 2\n{RIGHT}")
    assert outcomes(source) == ALL_RIGHT
    assert "again on line 10, and the last one counts" in source.notes[0].message


def test_a_later_stub_does_not_hide_the_error():
    assert outcomes(source_of(f"def sign(z)\n    return 2\n{STUB}"))["sign"] == 1


@pytest.mark.parametrize("docstring", ["", '    """Old one."""\n'])
def test_code_inside_a_string_stays_there(docstring):
    old = f'"""\ndef sign(z):\n{docstring}    return 7\n"""\n'
    source = source_of(RIGHT.replace("POWER)", "POWER").replace("WHY =", f"{old}WHY ="))
    assert outcomes(source) == ALL_RIGHT | {"square": 19}


def test_notes_are_few_and_keep_those_that_cost_marks():
    source = source_of("x y\n" * 100 + RIGHT.replace("POWER)", "POWER"))
    assert len(source.notes) == 21
    assert source.notes[-2].line == 119
    assert "81 are not listed" in source.notes[-1].message


MODEL = '''\
class Model:
    """A model."""

    def __init__(self):
        self.w = 1

    @property
    def weight(self):
        return self.w

    def fit(self, x):
        """Learn."""
        self.w += x
        return self

    def predict(self, x):
        """Answer."""
        return self.w * x
'''


@pytest.mark.parametrize(
    ("old", "new", "line"),
    [
        ("+= x", "+= (x", 13),
        ("fit(self, x):", "fit(self, x)", 11),
        ('Learn."""', "Learn.", 12),
        ("    def fit", "   def fit", 11),
        ("        return self\n\n    def p", "    return self\n\n    def p", 14),
        ("        return self\n\n    def p", "return self\n\n    def p", 14),
        ("        self.w += x", "self.w += x", 13),
    ],
)
def test_a_broken_method_costs_only_itself(old, new, line):
    source = source_of(MODEL.replace(old, new), MODELS)
    model = loaded(source).Model()
    assert (model.predict(3), model.weight) == (3, 1)
    with pytest.raises(SyntaxError) as caught:
        model.fit(1)
    assert abs(caught.value.lineno - line) <= 1
    assert source.notes[0].message.startswith("Model.fit cannot run")


def test_a_broken_property_raises_when_read():
    model = loaded(source_of(MODEL.replace("return self.w\n", "return (\n"), MODELS)).Model()
    with pytest.raises(SyntaxError):
        _ = model.weight


def test_a_broken_class_line_costs_the_class():
    with pytest.raises(SyntaxError, match="line 1"):
        loaded(source_of(MODEL.replace("Model:", "Model"), MODELS)).Model()


PIECES = [
    *("def f(x):", "def g(", "class C:", "@a", "if x:", "else:", "try:", "return", "x = 1", "pass"),
    *("\n", "\n", "\n", "\n    ", "\n        ", "\n\t", "\n  ", " ", "\\", "\\\n", "\f", "\xa0"),
    *("(", ")", "[", "]", "{", "'", '"', '"""', "'''", "f'{", "#", ":", ";", "=", "lambda"),
    *("import a", "global x", "yield", "break", "\ufeff", "def __debug__(", "\x0b", "\u2028"),
]


def assert_valid_line_for_line(cells):
    first_lines = list(accumulate((cell.count("\n") + 2 for cell in cells), initial=1))[:-1]
    code = isolate_errors(cells, first_lines).code
    compile_program(code, "sample.py")
    assert code.count("\n") == "\n\n".join(cells).count("\n")


@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=25).map("".join), max_size=3))
def test_any_text_is_made_valid(cells):
    assert_valid_line_for_line(cells)


def test_any_damage_to_real_code_is_made_valid():
    generator = random.Random(0)
    for _ in range(100):
        text = RIGHT + MODEL
        for _ in range(generator.randint(1, 6)):
            place, cut = generator.randrange(len(text)), generator.choice([0, 0, 1, 4, 20])
            text = text[:place] + generator.choice(["", *PIECES]) + text[place + cut :]
        assert_valid_line_for_line([text])


def test_one_lost_character_costs_at_most_one_function():
    sound = {ast.dump(node) for node in ast.parse(RIGHT).body if hasattr(node, "name")}
    for place in range(len(RIGHT)):
        tree = isolate_errors([RIGHT[:place] + RIGHT[place + 1 :]]).tree
        assert len(sound - set(map(ast.dump, tree.body))) <= 1, RIGHT[:place]


@pytest.mark.parametrize("unit", ["x = (\n", "def f(\n", 'def f():\n    """a\n', "return\n"])
def test_each_line_is_parsed_a_few_times_however_many_errors(unit, monkeypatch):
    parsed = []

    def counting(code, offset=0):
        parsed.append(len(code))
        return check_syntax(code, offset)

    monkeypatch.setattr(syntax_errors, "check_syntax", counting)
    text = f"def g():\n    pass\n{unit * 300}"
    code = isolate_errors([text]).code
    assert sum(parsed) <= 4 * len(text) + len(code)
