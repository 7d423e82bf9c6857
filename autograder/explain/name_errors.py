"""Puts errors in names, attributes and calls into a beginner's words, with a rule for each kind."""

import ast
import builtins
import re
import sys
from collections.abc import Iterable
from difflib import get_close_matches
from types import CodeType, ModuleType

import numpy as np

from autograder.explain.crash_frame import (
    Cause,
    CrashFrame,
    Rule,
    all_about,
    float_story,
    rules_in,
)
from autograder.explain.inspection import quoted, text_of, unused_parameters
from autograder.explain.words import counted, is_number, is_sequence, kind, listed

RULES: list[Rule] = []
rule = rules_in(RULES)
_IN_PLACE = ("append", "extend", "insert", "remove", "reverse", "sort")
# What other languages, and textbooks, call things.
_ELSEWHERE = {
    **{"null": "None", "nil": "None", "numpy": "np", "this": "self", "ln": "log"},
    **{"push": "append", "add": "append", "toLowerCase": "lower", "toUpperCase": "upper"},
}
_LENGTHS = ("length", "len", "size")


def _nearest(name: str, known: Iterable[str]) -> str:
    """Suggest the known name of which `name` may be a misspelling. Returns "" if none is near."""
    names = sorted(other for other in known if other.isidentifier() and other[0] != "_")
    if same := [other for other in names if other.lower() == name.lower()]:
        return f" Capitals matter. Did you mean `{same[0]}`?"
    if _ELSEWHERE.get(name) in names:
        return f" Here it is called `{_ELSEWHERE[name]}`."
    # Python has so many short names of its own that one is near almost anything.
    own = [other for other in names if other not in vars(builtins)]
    near = get_close_matches(name, own, 1, 0.75) or get_close_matches(name, names, 1, 0.9)
    return f" Did you mean `{near[0]}`?" if near else ""


@rule(r"^NameError: name '(\w+)'")
def _undefined(frame: CrashFrame, match: re.Match[str]) -> Cause:
    name = match[1]
    is_module = name == "np" or (name in sys.stdlib_module_names and f"{name}." in frame.text)
    if is_module:
        return Cause(f"`{name}` is used, but has not been imported.")
    advice = _name_that_was_meant(frame, name)
    return Cause(f"Nothing called `{name}` exists at this point.{advice}", line=frame.line)


def _name_that_was_meant(frame: CrashFrame, name: str) -> str:
    """Say what an undefined name may stand for, trying the surest evidence first."""
    outline, own_object = frame.watcher.outline, frame.locals.get("self")
    function = outline.function_of(frame.statement)
    if name in getattr(own_object, "__dict__", ()) or hasattr(type(own_object), name):
        return " What belongs to the object is reached through `self.`"
    is_called = f"{name}(" in frame.text
    known = vars(builtins) | frame.globals | frame.locals
    # A name that is called stands for a function, and one that is not stands for a value.
    nearest = _nearest(name, [other for other in known if callable(known[other]) == is_called])
    if function is None or (nearest and not nearest.startswith(" Did you mean")):
        return nearest
    in_numpy = _ELSEWHERE.get(name, name)
    if in_numpy in np.__all__ and (is_called or name in ("e", "pi")):
        return nearest or f" NumPy has `np.{in_numpy}`."
    docstring = ast.get_docstring(function) or ""
    texts = [node.value for node in ast.walk(outline.tree) if isinstance(node, ast.Constant)]
    # Text is not compared with a number, so in `x1 == 1` quotes cannot be what is missing.
    is_number = re.search(rf"\b{name} *[=!<>]=? *-?\d", frame.text)
    if not is_number and (name in texts or f'"{name}"' in docstring):
        return f' Without quotes, Python takes it for a variable. The text is `"{name}"`.'
    if len(name) == 1 and f"[{name}]" in frame.text:
        return " If it stands for each position in turn, it needs a loop that gives it values."
    parameters = [argument.arg for argument in function.args.args]
    unused = [] if is_called else unused_parameters(function)
    if short := [other for other in unused if _abbreviates(name, other)]:
        return f" Did you mean the parameter `{short[0]}`?"
    owners = [
        node.name
        for node in outline.statements
        if isinstance(node, ast.FunctionDef) and node is not function and _has_variable(node, name)
    ]
    has = f"Its parameters are {listed(parameters)}." if parameters else "It has no parameters."
    if nearest and not owners:
        return nearest
    if len(unused) == 1 and not owners:
        return f" Did you mean `{unused[0]}`? {function.name} never uses that parameter."
    if owners:
        return f" {owners[0]} has one, but {function.name} cannot see it. {has}"
    if short := [other for other in parameters if _abbreviates(name, other) and not is_called]:
        return f" Did you mean the parameter `{short[0]}`?"
    return f" No line of {function.name} gives it a value. {has}"


def _abbreviates(one: str, other: str) -> bool:
    """Whether one name is short for the other, as `w` is for `weights`, or `sd` for `std_dev`."""
    short, long = sorted((one.lower(), other.lower()), key=len)
    return long.startswith(short) or short == "".join(word[:1] for word in long.split("_"))


def _has_variable(function: ast.FunctionDef, name: str) -> bool:
    return any(
        getattr(node, "arg", "") == name
        or (isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Store))
        for node in ast.walk(function)
    )


@rule(r"^UnboundLocalError: .*?'(\w+)'")
def _unbound(frame: CrashFrame, match: re.Match[str]) -> Cause:
    name = match[1]
    here = frame.line if frame.watcher.outline.assigns(frame.line, name) else None
    if frame.hidden_function(name) and f"{name}(" in frame.text:
        return Cause(
            f"{frame.function} has a variable called `{name}`, which hides the function `{name}` "
            "on every line of it. One name cannot be both.",
            line=here,
        )
    if name in frame.globals:
        return Cause(
            f"{frame.function} assigns to `{name}`, so it has a `{name}` of its own, apart from "
            "the one outside. Its own has no value yet.",
            line=here,
        )
    return Cause(f"`{name}` has no value yet: no line that gives it one has run.", line=here)


@rule(r"^AttributeError: .* has no attribute '(\w+)'")
def _no_attribute(frame: CrashFrame, match: re.Match[str]) -> Cause | None:
    name = match[1]
    owners = [n.value for n in frame.parts if isinstance(n, ast.Attribute) and n.attr == name]
    if not owners:
        return None
    value = frame.value(owner := owners[0])
    advice = near = "" if value is None else _nearest(name, dir(value))
    if name in _LENGTHS and hasattr(value, "__len__"):
        advice = near = f" Its length is `len({text_of(owner)})`."
    elif misspelt := _misspelt_init(value):
        words = f"{frame.about(owner)}, which has no `.{name}`. Its `{misspelt.co_name}` never ran"
        why = "Python calls only `__init__`, with two underscores on each side."
        return Cause(f"{words}: {why}", [owner], misspelt.co_firstlineno)
    elif isinstance(value, np.ndarray | tuple) and hasattr(list, name):
        advice, near = " Only a list has that.", ""
    elif isinstance(value, list | tuple) and hasattr(np.ndarray, name):
        advice, near = " NumPy arrays have one, but lists and tuples do not.", ""
    certain = near or isinstance(value, ModuleType)
    words = f"{frame.about(owner)}, which has no `.{name}`.{advice}"
    return Cause(words, [owner], frame.line if certain else None)


def _misspelt_init(value: object) -> CodeType | None:
    methods = vars(type(value))
    near = [] if "__init__" in methods else get_close_matches("__init__", methods, 1, 0.8)
    return getattr(methods[near[0]], "__code__", None) if near else None


@rule("^EOFError")
def _no_keyboard(frame: CrashFrame, match: re.Match[str]) -> Cause:
    words = "Nobody is at the keyboard during a check: use the arguments, not input()."
    return Cause(words, line=frame.line)


@rule("object is not callable")
def _not_callable(frame: CrashFrame, match: re.Match[str]) -> Cause | None:
    if not isinstance(frame.node, ast.Call):
        return None
    called = frame.node.func
    name, value = ast.unparse(called), frame.value(called)
    if frame.hidden_function(name) and name in frame.locals:
        origin = frame.origin(name)
        words = (
            f"{frame.about(called)} here, and that variable hides the function of the same name."
        )
        return Cause(words, [called], origin.lineno if origin else None)
    words = f"Round brackets straight after {quoted(called)} call it, but it is {kind(value)}."
    if is_number(value) or isinstance(called, ast.BinOp):
        words += " Unlike in maths, multiplying always needs its sign."
    elif isinstance(called, ast.List | ast.Tuple | ast.Constant):
        words += " Is a comma missing before them?"
    elif is_sequence(value) or isinstance(value, dict | str):
        words += " Items are picked with square brackets."
    return Cause(words, [called], frame.line)


@rule(r"^TypeError: ([\w.<>]+)\(\) (missing \d+ req|takes .* given|got an unexp|got multiple)")
def _arguments(frame: CrashFrame, match: re.Match[str]) -> Cause | None:
    if not isinstance(call := frame.node, ast.Call):
        return None
    function = frame.value(call.func)
    if not (code := getattr(function, "__code__", None)):
        return Cause(match.string.partition(": ")[2] + ".", line=frame.line)
    names = list(code.co_varnames[: code.co_argcount])
    if hasattr(function, "__self__") and names[:1] != ["self"]:
        words = f"{match[1]} is a method, so Python passes it the object first. Where is `self`?"
        return Cause(words, line=code.co_firstlineno)
    taken = ", ".join(names[1:] if hasattr(function, "__self__") else names)
    given = ", ".join(ast.unparse(argument) for argument in [*call.args, *call.keywords])
    return Cause(f"{match[1]} takes ({taken}), but this call gives it ({given}).", line=frame.line)


@rule("cannot be interpreted as an integer|only integer scalar arrays can be converted")
def _not_a_count(frame: CrashFrame, match: re.Match[str]) -> Cause | None:
    wrong = [node for node in frame.operands if not frame.is_a(node, int | np.integer)]
    if not (isinstance(frame.node, ast.Call) and wrong):
        return None
    words, value = f"{quoted(frame.node.func)} needs a whole number", frame.value(wrong[-1])
    if is_number(value):
        return Cause(f"{words}, but {float_story(frame, wrong[-1])}", wrong[-1:])
    words += f", but {frame.about(wrong[-1])}."
    if ast.unparse(frame.node.func) == "range" and is_sequence(value):
        words += " Do you mean how many items it has?"
    return Cause(words, wrong[-1:], frame.line)


@rule(r"only (length-1|size-1|0-dimensional) arrays can be conv|must be real number, not list")
def _not_one_number(frame: CrashFrame, match: re.Match[str]) -> Cause | None:
    many = [node for node in frame.operands if is_sequence(frame.value(node))]
    if not (isinstance(frame.node, ast.Call) and many):
        return None
    words = f"{quoted(frame.node.func)} takes one number, but {frame.about(many[0])}."
    if getattr(frame.value(frame.node.func), "__module__", "") == "math":
        words += " NumPy's functions work on every item of an array, and those of math do not."
    return Cause(words, many)


@rule(r"has no len\(\)|len\(\) of unsized")
def _no_length(frame: CrashFrame, match: re.Match[str]) -> Cause:
    return Cause(f"{all_about(frame, frame.operands)}, so it has no length.")


@rule("Cannot interpret '.*' as a data type")
def _shape_in_pieces(frame: CrashFrame, match: re.Match[str]) -> Cause:
    words = (
        "NumPy took the second argument for a type. A shape is one argument, in its own brackets."
    )
    return Cause(words, line=frame.line)


@rule(r"axis (-?\d+) is out of bounds for array of dimension (\d+)")
def _no_axis(frame: CrashFrame, match: re.Match[str]) -> Cause:
    has = counted(int(match[2]), "dimension")
    return Cause(f"The array has {has}, and axes count from 0, so it has no axis {match[1]}.")


@rule("'NoneType'")
def _changes_in_place(frame: CrashFrame, match: re.Match[str]) -> Cause | None:
    for node in frame.operands:
        if isinstance(node, ast.Call) and (name := getattr(node.func, "attr", "")) in _IN_PLACE:
            words = f"{name} changes the list itself, and gives back None, which this line uses."
            return Cause(words, line=frame.line)
    return None
