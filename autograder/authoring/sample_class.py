"""The invented class that `autograder demo` grades: who is in it, and what each hands in."""

import ast
import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, cycle, islice, repeat, zip_longest
from random import Random
from typing import NamedTuple

from autograder.authoring.notebook import notebook_file
from autograder.authoring.stub import Form, without_marks
from autograder.course import Materials
from autograder.course.regions import answer_strings
from autograder.course.variants import Wrong, with_code
from autograder.files import zipped
from autograder.source.statements import DEFINITIONS

# Two students share a name, as in a real class: only their ids tell them apart.
_NAMES = """
    Ada Apricot, Bo Blueberry, Chidi Cherry, Dara Damson, Emeka Elderberry, Farah Fig, Gus Guava,
    Hana Honeydew, Inés Icaco, Jun Jackfruit, Kofi Kumquat, Lena Lychee, Mei Mango, Nils Nectarine,
    Omar Olive, Priya Papaya, Quinn Quince, Rosa Rambutan, Sam Satsuma, Sam Satsuma, Tariq Tamarind,
    Uma Ume, Viktor Vanilla, Wen Watermelon, Ximena Xigua, Yusuf Yuzu, Zoë Zucchini, Arlo Avocado,
    Bea Banana, Cato Coconut, Dev Durian, Esme Eggplant
"""
_FIRST_ID = 4801
# Four students make the first named mistake, three the second, and so on.
_STUDENTS_PER_NAMED, _STUDENTS_PER_UNNAMED = (4, 3, 2, 1), (2, 1)
# Only a few students answer a question that has points, since staff must mark each answer.
_STUDENTS_WHO_ANSWER = 3


class SampleWork(NamedTuple):
    """What one invented student hands in."""

    story: str
    """What this work is an example of, such as `a syntax error`."""
    files: Mapping[str, bytes]


class SampleStudent(NamedTuple):
    id: str
    name: str
    work: SampleWork


def sample_class(materials: Materials, release: Mapping[str, bytes]) -> list[SampleStudent]:
    """Invent a class, the same each time. Students who are given no mistake hand in right work."""
    is_one_file = not (materials.assignment.files or materials.assignment.notebook)
    invent = _one_file_samples if is_one_file else _project_samples
    names = [name.strip() for name in _NAMES.split(",")]
    works = list(islice(invent(materials, release), len(names)))
    Random(0).shuffle(works)
    return [SampleStudent(str(_FIRST_ID + i), name, works[i]) for i, name in enumerate(names)]


def _project_samples(materials: Materials, release: Mapping[str, bytes]) -> Iterator[SampleWork]:
    """Yield a few kinds of work on a project or an imported notebook, then right work for ever."""
    right = materials.reference_submission
    yield SampleWork("the untouched stub", {path: release[path] for path in right})
    yield SampleWork("nothing handed in", {})
    yield SampleWork("right, in a zip", {f"{materials.assignment.name}.zip": zipped(right)})
    for path in list(right)[1:]:
        yield SampleWork(f"{path} not written", right | {path: release[path]})
    yield from repeat(SampleWork("right", right))


def _one_file_samples(materials: Materials, release: Mapping[str, bytes]) -> Iterator[SampleWork]:
    """Yield work in unusual forms, then work with mistakes, and then right work for ever."""
    name, filename = materials.assignment.name, materials.assignment.filename
    reference = without_marks(materials.reference)
    code = _with_answers(materials, reference, _STUDENTS_WHO_ANSWER)
    right, notebook = code.encode(), notebook_file(materials, Form.ANSWERED)
    folder = {f"{name}/{path}": content for path, content in {**release, filename: right}.items()}
    yield SampleWork("the untouched stub", {filename: release[filename]})
    yield SampleWork("right, renamed by a browser", {f"{name} (1).py": right})
    yield SampleWork("right, saved as UTF-16 text", {f"{filename}.txt": code.encode("utf-16")})
    yield SampleWork("right, as a notebook", {f"{name}.ipynb": notebook})
    yield SampleWork("right, in a zip of the whole folder", {f"{name}.zip": zipped(folder)})
    scripts = {}
    names = [each for each in materials.assignment.functions if each in materials.definitions]
    if names:
        first, middle, last = names[0], names[len(names) // 2], names[-1]
        draft = _with_endless_loop(code, first).encode()
        yield SampleWork("two different versions", {"final.py": draft, "really final.py": right})
        first_answer = ast.unparse(materials.definitions[first])
        scripts = {
            "only the first function written": with_code(release[filename].decode(), first_answer),
            # The syntax error is a `def` without its colon. The misspelling doubles a last letter.
            "a syntax error": re.sub(rf"(?ms)^((def|class) {last}\b.*?):$", r"\1", code),
            "a misspelt name": re.sub(rf"(?m)^(def|class) {middle}\b", rf"\g<0>{middle[-1]}", code),
            "an endless loop": _with_endless_loop(code, last),
        }
    yield SampleWork("nothing handed in", {})
    scripts["right, with a prompt at the top level"] = f'{code}\n\ninput("Press Enter to close.")\n'
    for story, script in scripts.items():
        yield SampleWork(story, {filename: script.encode()})
    right_ways = [("right", ""), *((f"right: {r.name}", r.code) for r in materials.variants.right)]
    for turn, (story, change) in enumerate(chain(_mistakes(materials), cycle(right_ways))):
        script = _with_answers(materials, with_code(reference, change), turn)
        yield SampleWork(story, {filename: script.encode()})


def _mistakes(materials: Materials) -> Iterator[tuple[str, str]]:
    """Yield the story and the changed functions of each student who writes a wrong variant."""
    named = _interleave_tasks(wrong for wrong in materials.variants.wrong if wrong.hint)
    unnamed = _interleave_tasks(wrong for wrong in materials.variants.wrong if not wrong.mistake)
    for wrong, count in zip(named, _STUDENTS_PER_NAMED, strict=False):
        yield from repeat((f"named mistake: {wrong.name}", wrong.code), count)
    for wrong, count in zip(unnamed, _STUDENTS_PER_UNNAMED, strict=False):
        yield from repeat((f"unnamed mistake: {wrong.name}", wrong.code), count)
    if others := [each for each in named if each.task != named[0].task and not each.also_loses]:
        one, other = named[0], others[-1]
        yield f"two mistakes: {one.name} and {other.name}", f"{one.code}\n{other.code}"


def _interleave_tasks(variants: Iterable[Wrong]) -> list[Wrong]:
    """Reorder the variants: each task's first, then each task's second, and so on."""
    by_task: dict[str, list[Wrong]] = {}
    for wrong in variants:
        by_task.setdefault(wrong.task, []).append(wrong)
    return [wrong for turn in zip_longest(*by_task.values()) for wrong in turn if wrong]


def _with_answers(materials: Materials, code: str, turn: int) -> str:
    """Replace each model answer with a student's. `turn` picks a whole, partial or blank one."""
    for question in materials.assignment.questions:
        sentences = re.split(r"(?<=[.!?])\s+", materials.model_answers[question.name])
        unsure = ["I am not sure. Could we go over this in class?"]
        choices = [sentences, sentences[:1], unsure, sentences[:2], sentences[-1:], []]
        is_blank = question.points and turn >= _STUDENTS_WHO_ANSWER
        text = "" if is_blank else textwrap.fill(" ".join(choices[turn % len(choices)]), 90)
        node = answer_strings(ast.parse(code), materials.assignment)[question.name]
        lines, escaped = code.split("\n"), text.replace("\\", "\\\\").replace('"', '\\"')
        lines[node.lineno - 1 : node.end_lineno] = [f'{question.variable} = """', escaped, '"""']
        code = "\n".join(lines)
    return code


def _with_endless_loop(code: str, name: str) -> str:
    """Put an endless loop above the last statement of a function, or of a class's last method."""
    last = next(node for node in ast.parse(code).body if getattr(node, "name", "") == name)
    while isinstance(last, DEFINITIONS):
        last = last.body[-1]
    lines, loop = code.split("\n"), ["done = False", "while not done:", "    finished = True"]
    lines[last.lineno - 1 : last.lineno - 1] = [" " * last.col_offset + line for line in loop]
    return "\n".join(lines)
