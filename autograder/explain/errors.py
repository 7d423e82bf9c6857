"""Puts an error that Python raised into a beginner's words, from the values that were involved."""

import ast
import builtins
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from difflib import get_close_matches
from types import ModuleType
from typing import NamedTuple

import numpy as np

from autograder.explain.frame import Frame
from autograder.explain.outline import called_name, names_assigned, quoted, unused_parameters
from autograder.explain.words import brief, is_number, kind
from autograder.model.code import mention
from autograder.model.text import counted, listed
from autograder.runner.messages import message_of


class Cause(NamedTuple):
    """Why an expression raised."""

    words: str
    suspects: Sequence[ast.expr] = ()
    """The operands that may hold the wrong thing. By default, all of them."""
    line: int | None = None
    """The line at fault, if the error alone shows which line that is."""


# Each key is a pattern in Python's message. The advice follows a sentence on what the operands are.
_ADVICE = {
    "truth value of an (empty )?array": (
        "Python needs a single yes or no here, but an array gives one for each of its items. "
        "To decide item by item, you need a loop."
    ),
    "(function|method)' object is not subscriptable": "A function is called with round brackets.",
    "not subscriptable|invalid index to scalar": "So it has no positions for square brackets.",
    "too many indices": "That is more indices than the array has dimensions.",
    "cannot be interpreted as an integer|only integer scalar": "A whole number is needed here.",
    "arrays can be converted|must be real number": (
        "This function takes one number. NumPy's functions work on every item of an array."
    ),
    r"has no len\(\)|len\(\) of unsized": "So it has no length.",
    "values to unpack|cannot unpack": "Each name on the left needs exactly one value.",
    "is not (a container or )?iterable|over a 0-d": "So there are no items to go through.",
    "empty sequence|argument is empty|from (an )?empty": "So there is no item to take.",
    "Cannot cast": "An array of integers cannot take in fractions.",
    "between instances of '(list|tuple)'": "To compare each item with a number, you need a loop.",
    "concatenate (list|tuple)": "On a list or tuple, + only joins on another one.",
    "concatenate str|operand type.*'str'": "Text is not a number, and + joins it only to text.",
    "can't multiply sequence|operand type.*'(list|tuple)'": (
        "That cannot be done to a whole list or tuple. It needs a loop, or a NumPy array."
    ),
    "operand type|not supported between": "This operation cannot be done with such values.",
    "could not be broadcast|non-broadcastable": (
        "This arithmetic goes item by item, so the shapes have to agree, counting from the right."
    ),
    "matmul.*enough dimensions": "@ needs an array on each side.",
    "matmul|not aligned": (
        "A matrix product needs the last size of the first to equal the first size of the second."
    ),
}
# For these messages, the line that raised is at fault, whatever its operands are.
_ALWAYS_ON_THE_LINE = {
    "'(str|tuple|range)' object does not support item assignment": (
        "The items of a text, a tuple or a range cannot be changed. Those of a list can."
    ),
    "array element with a sequence$": "This puts several numbers where there is room for one.",
    r"for \^|bitwise_xor": "In Python, ^ does not mean 'to the power of'. Powers use **.",
    "^EOFError": "Nobody is at the keyboard during a check: use the arguments, not input().",
    "Cannot interpret '.*' as a data type": (
        "NumPy took the second argument for a type. A shape is one argument, in its own brackets."
    ),
}
# A name from another language or from a textbook, and Python's name for the same thing.
_PYTHON_NAMES = {"null": "None", "numpy": "np", "this": "self", "ln": "log", "push": "append"}

Rule = Callable[[Frame, str], Cause | None]
"""A rule explains one kind of error, from the frame and the last quoted name in the message."""


def explain_error(error: Exception, frame: Frame) -> Cause:
    """Explain an error by the rule that fits it, or else in Python's own words."""
    headline = f"{frame.name} raised {type(error).__name__} on {mention(frame.line)}"
    said = message_of(error).rstrip(".")
    # The student's own objects can raise anything when they are looked at.
    with suppress(Exception):
        if cause := _cause(f"{type(error).__name__}: {said}", frame):
            return cause._replace(words=f"{headline}. {cause.words}")
    return Cause(f"{headline}: {said}." if said else f"{headline}.")


def _cause(message: str, frame: Frame) -> Cause | None:
    """Find the rule or the advice that fits a message, such as "KeyError: 'a'"."""
    rules: dict[str, Rule] = {
        "^NameError": _undefined,
        "^UnboundLocalError": _unbound,
        "^AttributeError": _no_attribute,
        "^KeyError": _no_key,
        "object is not callable": _not_callable,
        "only integers, slices|indices must be|used as indices|out of (range|bounds)": _bad_index,
        r"\(\) (missing \d+ req|takes .* given|got an unexp|got multiple)": _wrong_arguments,
        "unhashable type": _set_for_dict,
    }
    for pattern, rule in rules.items():
        if re.search(pattern, message):
            names = re.findall(r"'(\w+)'", message)
            return rule(frame, names[-1] if names else "")
    for pattern, advice in _ALWAYS_ON_THE_LINE.items():
        if re.search(pattern, message):
            return Cause(advice, line=frame.line)
    suspects = [node for node in frame.operands if not isinstance(node, ast.Constant)]
    # In `sum(words)` or `sorted(mixed)` it is the items that clash, and Python names their types.
    items_clash = isinstance(frame.failed, ast.Call) and "' and '" in message
    if not suspects or items_clash:
        return None
    if isinstance(frame.failed, ast.Subscript):
        suspects = frame.operands[:1]
    for pattern, advice in _ADVICE.items():
        if re.search(pattern, message):
            advice = _specific_advice(message, frame) or advice
            return Cause(f"{frame.describe(*suspects)}. {advice}", suspects)
    return None


def _specific_advice(message: str, frame: Frame) -> str:
    """Return better advice than `_ADVICE` has, as for `for a, b in xs, ys`. May be empty."""
    match frame.parts[0]:
        case ast.For(iter=ast.Tuple(elts=[first, *_])) if "unpack" in message:
            return f"This loop takes all of {quoted(first)} first, and not an item from each."
        case ast.For(iter=looped) if "not iterable" in message and frame.is_a(looped, int):
            return "To repeat that often, a loop needs a range."
    if not re.search("broadcast|mismatch|not aligned", message):
        return ""
    first, second = (np.shape(frame.value(node)) for node in frame.operands)
    # In a matrix product, only a `.T` on the right suggests that a column was wanted.
    may_be_columns = frame.operands if "broadcast" in message else frame.operands[1:]
    for node in may_be_columns:
        if isinstance(node, ast.Attribute) and node.attr == "T" and np.ndim(frame.value(node)) == 1:
            flat = f"{quoted(node.value)} is flat, so `.T` does not make it a column."
            return f"{flat} For a table of every pair, see np.outer."
    if len(first) == len(second) == 1:
        return "Their lengths must be equal."
    is_multiplication = isinstance(getattr(frame.failed, "op", None), ast.Mult)
    fits_a_matrix_product = first[-1:] == second[:1]
    if is_multiplication and fits_a_matrix_product:
        return "* multiplies item by item. It is not the matrix product."
    return ""


def _suggestion(name: str, known: Iterable[str]) -> str:
    """Suggest the known name that `name` may stand for. Returns "" if none is near."""
    names = sorted(other for other in known if other.isidentifier() and other[0] != "_")
    if same := [other for other in names if other.lower() == name.lower()]:
        return f"Capitals matter. Did you mean `{same[0]}`?"
    if _PYTHON_NAMES.get(name) in names:
        return f"Here it is called `{_PYTHON_NAMES[name]}`."
    # Almost any name resembles some built-in, so a built-in has to be a closer match.
    own = [other for other in names if other not in vars(builtins)]
    near = get_close_matches(name, own, cutoff=0.75) or get_close_matches(name, names, cutoff=0.9)
    return f"Did you mean `{near[0]}`?" if near else ""


def _undefined(frame: Frame, name: str) -> Cause:
    """Explain a NameError, as from a misspelt `totl`, or from `math.pi` with no import."""
    text = frame.outline.text(frame.line)
    if name == "np" or (name in sys.stdlib_module_names and f"{name}." in text):
        return Cause(f"`{name}` is used, but has not been imported.")
    advice = _name_that_was_meant(frame, name, text)
    return Cause(f"Nothing called `{name}` exists at this point. {advice}".strip(), line=frame.line)


def _name_that_was_meant(frame: Frame, name: str, text: str) -> str:
    """Say what an undefined name on the line `text` may stand for, the surest evidence first."""
    function, own_object = frame.function, frame.locals.get("self")
    if name in getattr(own_object, "__dict__", ()) or hasattr(type(own_object), name):
        return "What belongs to the object is reached through `self.`"
    is_called = f"{name}(" in text
    known = vars(builtins) | frame.globals | frame.locals
    # A name that is called stands for a function, and one that is not stands for a value.
    candidates = [other for other, value in known.items() if callable(value) == is_called]
    nearest = _suggestion(name, candidates)
    is_more_than_a_guess = nearest and not nearest.startswith("Did you mean")
    if isinstance(function, ast.Module) or is_more_than_a_guess:
        return nearest
    in_numpy = _PYTHON_NAMES.get(name, name)
    if in_numpy in np.__all__ and (is_called or name in ("e", "pi")):
        return nearest or f"NumPy has `np.{in_numpy}`."
    # Text is not compared with a number, so in `x1 == 1` quotes cannot be what is missing.
    is_a_number = re.search(rf"\b{name} *[=!<>]=? *-?\d", text)
    is_quoted_elsewhere = re.search(f"[\"']{name}[\"']", ast.unparse(function))
    if is_quoted_elsewhere and not is_a_number:
        return f'Without quotes, Python takes it for a variable. The text is `"{name}"`.'
    if len(name) == 1 and f"[{name}]" in text:
        return "If it stands for each position in turn, it needs a loop that gives it values."
    unused = [] if is_called else unused_parameters(function)
    if alike := [other for other in unused if other[0].lower() == name[0].lower()]:
        return f"Did you mean the parameter `{alike[0]}`?"
    parameters = [argument.arg for argument in function.args.args]
    has = f"Its parameters are {listed(parameters)}." if parameters else "It has no parameters."
    functions = [each for each in frame.outline.statements if isinstance(each, ast.FunctionDef)]
    for other in functions:
        its_parameters = [argument.arg for argument in other.args.args]
        if name in names_assigned(other) or name in its_parameters:
            return f"{other.name} has one, but {function.name} cannot see it. {has}"
    if len(unused) == 1 and not nearest:
        return f"Did you mean `{unused[0]}`? {function.name} never uses that parameter."
    return nearest or f"No line of {function.name} gives it a value. {has}"


def _unbound(frame: Frame, name: str) -> Cause:
    """Explain an UnboundLocalError, as from `count += 1` before `count` has a value."""
    words = f"`{name}` has no value yet: no line that gives it one has run."
    if frame.is_a_function_outside(name) and name in map(called_name, frame.parts):
        words = (
            f"{frame.name} has a variable called `{name}`, which hides the function `{name}` "
            "on every line of it. One name cannot be both."
        )
    elif name in frame.globals:
        words += f" {frame.name} assigns to it, so it is not the `{name}` that is outside."
    return Cause(words, line=frame.line if frame.assigns(frame.line, name) else None)


def _no_attribute(frame: Frame, name: str) -> Cause | None:
    """Explain an AttributeError, as from `items.length`, or from a misspelt `_init_`."""
    attributes = [node for node in frame.parts if isinstance(node, ast.Attribute)]
    owner = next(node.value for node in attributes if node.attr == name)
    value = frame.value(owner)
    words = f"{frame.describe(owner)}, which has no `.{name}`."
    methods = vars(type(value))
    near = [] if "__init__" in methods else get_close_matches("__init__", methods, n=1, cutoff=0.8)
    if near:
        words += f" Its `{near[0]}` never ran: `__init__` has two underscores on each side."
        return Cause(words, [owner], methods[near[0]].__code__.co_firstlineno)
    if name in ("length", "len", "size") and hasattr(value, "__len__"):
        return Cause(f"{words} Its length is `len({ast.unparse(owner)})`.", [owner], frame.line)
    if isinstance(value, np.ndarray | list | tuple) and name in (*dir(list), *dir(np.ndarray)):
        holder = "a list" if hasattr(list, name) else "an array"
        return Cause(f"{words} Only {holder} has that.", [owner])
    nearest = "" if value is None else _suggestion(name, dir(value))
    is_certain = nearest or isinstance(value, ModuleType)
    return Cause(f"{words} {nearest}".strip(), [owner], frame.line if is_certain else None)


def _not_callable(frame: Frame, _: str) -> Cause:
    """Explain a call of something that is no function, as in `items(0)` or `2(a + b)`."""
    called = frame.failed.func
    value = frame.value(called)
    names_a_function = frame.is_a_function_outside(ast.unparse(called))
    if names_a_function and (origin := frame.last_assignment(called)):
        words = f"{frame.describe(called)} here, and so hides the function of the same name."
        return Cause(words, [called], origin.lineno)
    advice = "Items are picked with square brackets."
    if is_number(value) or isinstance(called, ast.BinOp):
        advice = "Unlike in maths, multiplying always needs its sign."
    elif isinstance(called, ast.List | ast.Tuple | ast.Constant):
        advice = "Is a comma missing before them?"
    words = f"Round brackets straight after {quoted(called)} call it, but it is {kind(value)}."
    return Cause(f"{words} {advice}", [called], frame.line)


def _wrong_arguments(frame: Frame, _: str) -> Cause:
    """Explain a call that does not fit its `def`, such as `area(3)` for `def area(a, b)`."""
    call = frame.failed
    function = frame.value(call.func)
    code, name = function.__code__, function.__name__
    taken = list(code.co_varnames[: code.co_argcount])
    if hasattr(function, "__self__") and taken[:1] != ["self"]:
        words = f"{name} is a method, so Python passes it the object first. Where is `self`?"
        return Cause(words, line=code.co_firstlineno)
    given = ", ".join(ast.unparse(argument) for argument in [*call.args, *call.keywords])
    wanted = ", ".join(parameter for parameter in taken if parameter != "self")
    return Cause(f"{name} takes ({wanted}), but this call gives it ({given}).", line=frame.line)


def _subscript(frame: Frame) -> ast.Subscript | None:
    """Return the `x[i]` that raised."""
    node = frame.failed.target if isinstance(frame.failed, ast.AugAssign) else frame.failed
    return node if isinstance(node, ast.Subscript) else None


def _bad_index(frame: Frame, _: str) -> Cause | None:
    """Explain an index that is too large, is a float as in `x[n / 2]`, or is a pair on a list."""
    if not (item := _subscript(frame)):
        return None
    if isinstance(item.value, ast.List | ast.Tuple):
        words = f"Square brackets straight after {quoted(item.value)} pick one of its items."
        return Cause(f"{words} Is a comma missing before them?", line=frame.line)
    whole = frame.value(item.value)
    indices = item.slice.elts if isinstance(item.slice, ast.Tuple) else [item.slice]
    sizes = whole.shape if isinstance(whole, np.ndarray) else (len(whole),)
    if len(indices) > 1 and not isinstance(whole, np.ndarray):
        return Cause(
            f"{frame.describe(item.value)}, which takes one index at a time.", [item.value]
        )
    for axis, (index, size) in enumerate(zip(indices, sizes, strict=False)):
        position = None if isinstance(index, ast.Slice) else frame.value(index)
        # With slices, lists or many axes, Python's own words say it better.
        if not is_number(position) or len(sizes) > 2:
            return None
        if not isinstance(position, int | np.integer):
            words = "A position has to be a whole number, "
            words += f"but {quoted(index)} is the float {brief(position)}."
            formula = frame.expression_behind(index)
            if any(isinstance(part, ast.Div) for part in ast.walk(formula)):
                words += " Dividing with / always gives a float."
        elif not -size <= position < size:
            noun = ("row", "column")[axis] if len(sizes) == 2 else "item"
            has = f"has {counted(size, noun)}, so its last position is {size - 1}"
            words = f"{quoted(item)} asks for position {position}, but {quoted(item.value)} "
            words += f"{has if size else 'is empty'}."
            if isinstance(whole, list) and isinstance(item.ctx, ast.Store):
                words += " Assigning to a position does not make a list longer."
                return Cause(words, line=None if whole else frame.line)
        else:
            continue
        return _with_its_loop(frame, index, Cause(words, [index, item.value]))
    return None


def _with_its_loop(frame: Frame, index: ast.expr, cause: Cause) -> Cause:
    """If a bad position is a loop's variable, say what that loop goes through."""
    # These are the `for` clauses of any comprehensions on the line.
    clauses = [clause for part in frame.parts for clause in getattr(part, "generators", ())]
    for_loops = [loop for loop in frame.loops if isinstance(loop, ast.For)]
    for loop in [*clauses, *for_loops]:
        if ast.unparse(loop.target) != ast.unparse(index):
            continue
        items, line = quoted(loop.iter), loop.iter.lineno
        if called_name(loop.iter) == "range":
            more = f"{quoted(index)} counts through {items}, on {mention(line)}."
            return cause._replace(words=f"{cause.words} {more}")
        more = f"The loop on {mention(line)} hands out the items of {items}, not their positions."
        return Cause(f"{cause.words} {more}", cause.suspects, line)
    return cause


def _no_key(frame: Frame, _: str) -> Cause | None:
    """Explain a KeyError, as from `counts[word] += 1` when the dict has no such word yet."""
    item = _subscript(frame)
    if item is None or not frame.is_a(item.value, dict):
        return None
    keys = list(frame.value(item.value))
    words = f"{quoted(item.value)} has no key {brief(frame.value(item.slice))}. "
    words += f"Its keys are {brief(keys)}." if keys else "It is empty."
    if isinstance(frame.statement, ast.AugAssign) and frame.statement.target is item:
        return Cause(f"{words} A key needs a first value before it can grow.", line=frame.line)
    return Cause(words)


def _set_for_dict(frame: Frame, _: str) -> Cause | None:
    """Explain `{"a", [1]}`, where `{"a": [1]}` was meant."""
    sets = [part for part in frame.parts if isinstance(part, ast.Set)]
    if not sets:
        return None
    words = "Braces without colons make a set, which cannot hold lists. A dict has `key: value`."
    return Cause(words, line=sets[0].elts[0].lineno)
