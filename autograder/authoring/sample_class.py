"""The invented class that `autograder demo` grades: who is in it, and what each hands in."""

import ast
import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, cycle, islice, repeat, zip_longest
from random import Random

from autograder.authoring.notebook import solution_notebook
from autograder.authoring.stub import solved_file
from autograder.course import Materials
from autograder.course.regions import answer_strings
from autograder.course.variants import Wrong, with_code
from autograder.files import zipped
from autograder.model.assignment import Assignment
from autograder.source.statements import DEFINITIONS, FUNCTIONS

_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
# Two share a name, as in a real class: only their ids tell them apart.
_NAMES = """
    Ada Apricot, Bo Blueberry, Chidi Cherry, Dara Damson, Emeka Elderberry, Farah Fig, Gus Guava,
    Hana Honeydew, Inés Icaco, Jun Jackfruit, Kofi Kumquat, Lena Lychee, Mei Mango, Nils Nectarine,
    Omar Olive, Priya Papaya, Quinn Quince, Rosa Rambutan, Sam Satsuma, Sam Satsuma, Tariq Tamarind,
    Uma Ume, Viktor Vanilla, Wen Watermelon, Ximena Xigua, Yusuf Yuzu, Zoë Zucchini, Arlo Avocado,
    Bea Banana, Cato Coconut, Dev Durian, Esme Eggplant
"""
_FIRST_ID = 4801
# How many students make each of the first few mistakes that have a name, and that have none.
_STUDENTS_PER_NAMED, _STUDENTS_PER_UNNAMED = (4, 3, 2, 1), (2, 1)
_ANSWER_FOR_POINTS = 3
"""How many students answer a question that has points. Their marks wait until staff read it."""


@dataclass(frozen=True)
class SampleWork:
    """What one invented student hands in."""

    story: str
    """What it is an example of, such as `a syntax error`."""
    files: Mapping[str, bytes]


@dataclass(frozen=True)
class SampleStudent:
    """An invented student of the demo."""

    id: str
    name: str
    work: SampleWork


def sample_class(materials: Materials, release: Mapping[str, bytes]) -> list[SampleStudent]:
    """Return the same class each time. With fewer wrong variants, more students get it right."""
    assignment, reference = materials.assignment, solved_file(materials)
    if assignment.files or assignment.notebook:
        return _class_of(_project_works(materials, release))
    right_ways = [
        (f"right: {r.name}", with_code(reference, r.code)) for r in materials.variants.right
    ]
    scripts = chain(
        _wrong_variants(materials, reference), cycle([("right", reference), *right_ways])
    )
    plain = (
        SampleWork(story, {assignment.filename: _with_answers(assignment, code, turn).encode()})
        for turn, (story, code) in enumerate(scripts)
    )
    source = _with_answers(assignment, reference, _ANSWER_FOR_POINTS)
    works = chain(
        _in_unusual_forms(materials, source, release),
        _with_small_errors(materials, source, release[assignment.filename].decode()),
        plain,
    )
    return _class_of(works)


def _project_works(materials: Materials, release: Mapping[str, bytes]) -> Iterator[SampleWork]:
    """Yield work on a project or an imported notebook: blank, blank in one file, and right."""
    right = materials.reference_submission
    yield SampleWork("the untouched stub", {path: release[path] for path in right})
    yield SampleWork("nothing handed in", {})
    yield SampleWork("right, in a zip", {f"{materials.assignment.name}.zip": zipped(right)})
    for path in list(right)[1:]:
        yield SampleWork(f"{path} not written", right | {path: release[path]})
    yield from repeat(SampleWork("right", right))


def _class_of(works: Iterable[SampleWork]) -> list[SampleStudent]:
    names = [name.strip() for name in _NAMES.split(",")]
    dealt = list(islice(works, len(names)))
    Random(0).shuffle(dealt)
    pairs = enumerate(zip(names, dealt, strict=True), _FIRST_ID)
    return [SampleStudent(str(number), name, work) for number, (name, work) in pairs]


def _wrong_variants(materials: Materials, reference: str) -> Iterator[tuple[str, str]]:
    """Yield the story and the code of each student who writes one of the wrong variants."""
    named = _task_by_task(wrong for wrong in materials.variants.wrong if wrong.hint)
    unnamed = _task_by_task(wrong for wrong in materials.variants.wrong if not wrong.mistake)
    for wrong, count in zip(named, _STUDENTS_PER_NAMED, strict=False):
        yield from [(f"named mistake: {wrong.name}", with_code(reference, wrong.code))] * count
    for wrong, count in zip(unnamed, _STUDENTS_PER_UNNAMED, strict=False):
        yield from [(f"unnamed mistake: {wrong.name}", with_code(reference, wrong.code))] * count
    others = [wrong for wrong in named if wrong.task != named[0].task and not wrong.also_loses]
    if others:
        other = others[-1]
        both = with_code(with_code(reference, named[0].code), other.code)
        yield f"two mistakes: {named[0].name} and {other.name}", both


def _task_by_task(variants: Iterable[Wrong]) -> list[Wrong]:
    """Reorder the variants: each task's first, then each task's second, and so on."""
    by_task: dict[str, list[Wrong]] = {}
    for wrong in variants:
        by_task.setdefault(wrong.task, []).append(wrong)
    return [wrong for turn in zip_longest(*by_task.values()) for wrong in turn if wrong]


def _with_small_errors(materials: Materials, source: str, stub: str) -> Iterator[SampleWork]:
    """Return work with errors that fit any assignment, such as a missing colon."""
    filename, scripts = materials.assignment.filename, {}
    if names := _written_definitions(materials):
        first, middle, last = names[0], names[len(names) // 2], names[-1]
        scripts = {
            "only the first function written": only_written(stub, source, first),
            "a syntax error": colon_left_out(source, last),
            "a misspelt name": name_misspelt(source, middle),
            "an endless loop": endless_loop(source, last),
        }
    scripts["right, with a prompt at the top level"] = with_prompt(source)
    return (SampleWork(story, {filename: code.encode()}) for story, code in scripts.items())


def _written_definitions(materials: Materials) -> list[str]:
    return [name for name in materials.assignment.functions if name in materials.definitions]


def _in_unusual_forms(
    materials: Materials, source: str, release: Mapping[str, bytes]
) -> Iterator[SampleWork]:
    assignment = materials.assignment
    name, filename = assignment.name, assignment.filename
    right, notebook = source.encode(), f"{name}.ipynb"
    folder = {f"{name}/{path}": content for path, content in {**release, filename: right}.items()}
    folder[f"__MACOSX/{name}/._{filename}"] = b"\0\5\26\7"
    from_notepad = source.replace("\n", "\r\n").encode("utf-16")
    yield SampleWork("the untouched stub", {filename: release[filename]})
    yield SampleWork("right, renamed by a browser", {f"{name} (1).py": right})
    yield SampleWork("right, saved as UTF-16 text", {f"{filename}.txt": from_notepad})
    yield SampleWork("right, as a notebook", {notebook: solution_notebook(materials)})
    yield SampleWork("right, in a zip of the whole folder", {f"{name}.zip": zipped(folder)})
    if definitions := _written_definitions(materials):
        draft = endless_loop(source, definitions[0]).encode()
        yield SampleWork("two different versions", {"final.py": draft, "really final.py": right})
    yield SampleWork("nothing handed in", {})


def _with_answers(assignment: Assignment, source: str, turn: int) -> str:
    """Replace the reference's written answers. `turn` chooses how good the new ones are."""
    lines, questions = source.split("\n"), {q.name: q for q in assignment.questions}
    places = answer_strings(ast.parse(source), assignment)
    # From the bottom up, so that a replacement moves no line that is still to be replaced.
    for name, node in sorted(places.items(), key=lambda place: -place[1].lineno):
        model = next(str(n.value) for n in ast.walk(node) if isinstance(n, ast.Constant))
        question = questions[name]
        text = "" if question.points and turn >= _ANSWER_FOR_POINTS else _answer(model, turn)
        escaped = text.replace("\\", "\\\\").replace('"', '\\"')
        lines[node.lineno - 1 : node.end_lineno] = [f'{question.variable} = """', escaped, '"""']
    return "\n".join(lines)


def _answer(model: str, turn: int) -> str:
    sentences = re.split(r"(?<=[.!?]) ", " ".join(model.split()))
    unsure = ["I am not sure. Could we go over this in class?"]
    choices = [sentences, sentences[:1], unsure, sentences[:2], sentences[-1:], []]
    return textwrap.fill(" ".join(choices[turn % len(choices)]), 90)


def colon_left_out(source: str, name: str) -> str:
    """Break the syntax of the definition `name` at its last colon."""
    lines, definition = source.split("\n"), _function(source, name)
    for index in reversed(range(definition.lineno - 1, definition.end_lineno or 0)):
        head, colon, tail = lines[index].rpartition(":")
        broken = "\n".join([*lines[:index], head + tail, *lines[index + 1 :]])
        if colon and not _parses(broken):
            return broken
    return source


def name_misspelt(source: str, name: str) -> str:
    """Misspell the last variable that the definition `name` reads, as `errorr` for `error`."""
    body = (node for statement in _function(source, name).body for node in ast.walk(statement))
    reads = [node for node in body if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)]
    if not reads:
        return source
    last = max(reads, key=lambda node: (node.lineno, node.col_offset))
    lines = source.split("\n")
    # The parser counts columns in bytes.
    line, end = lines[last.lineno - 1].encode(), last.end_col_offset
    lines[last.lineno - 1] = line[:end].decode() + last.id[-1] + line[end:].decode()
    return "\n".join(lines)


def endless_loop(source: str, name: str) -> str:
    lines, last = source.split("\n"), _function(source, name).body[-1]
    loop = ["done = False", "while not done:", "    finished = True"]
    lines[last.lineno - 1 : last.lineno - 1] = [" " * last.col_offset + line for line in loop]
    return "\n".join(lines)


def only_written(stub: str, source: str, name: str) -> str:
    """Return the stub, with the one definition `name` taken from `source`."""
    return with_code(stub, ast.get_source_segment(source, _definition(source, name)) or "")


def with_prompt(source: str) -> str:
    return f'{source}\n\nprint("It works!")\ninput("Press Enter to close.")\n'


def _definition(source: str, name: str) -> _Definition:
    body = ast.parse(source).body
    return {n.name: n for n in body if isinstance(n, DEFINITIONS)}[name]


def _function(source: str, name: str) -> _Definition:
    """Return the function `name`, or the largest method of the class `name`."""
    definition = _definition(source, name)
    if isinstance(definition, FUNCTIONS):
        return definition
    methods = [node for node in definition.body if isinstance(node, FUNCTIONS)]
    return max(methods, key=lambda method: len(list(ast.walk(method))), default=definition)


def _parses(source: str) -> bool:
    try:
        ast.parse(source)
    except SyntaxError:
        return False
    return True
