"""Looks for private material in what students are about to get.

Text is compared word by word and sign by sign, so layout, HTML and JSON hide nothing. A short line
such as `total = 0` proves nothing alone: it counts only together with its neighbours.
"""

import ast
import html
import io
import json
import re
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from autograder.course import Materials
from autograder.course.folder import SHOWN_FILE, STUB_DIGEST_FILE
from autograder.course.regions import last_line, regions
from autograder.course.variants import VARIANTS_FILE
from autograder.files import unzipped
from autograder.layout import SHIPPED, source_files
from autograder.model.assignment import HIDDEN_FILES
from autograder.model.code import joined_files
from autograder.model.errors import KitError
from autograder.model.text import clipped

# Runs of fewer words and signs than these could match by chance.
_TELLING_PART = 10
_TELLING_WHOLE = 4
_TELLING_EXPRESSION = 7
_QUOTED_CHARACTERS = 80
_PLAIN_CALL = re.compile(r" (\w+ (, \w+ )*= )?\w+ \( (\w+ (, \w+ )*)?\) ")
_TEXT = re.compile(r""" (["']) .* \1 ([,)\]] )*""")
_PRIVATE_NAMES = (HIDDEN_FILES, VARIANTS_FILE, STUB_DIGEST_FILE)


@dataclass(frozen=True)
class Secret:
    """A run of words that nothing in a release may hold."""

    what: str
    words: str
    """The text as `_words` returns it."""


def leak_findings(materials: Materials, files: Mapping[str, bytes]) -> list[str]:
    """Each place where `files`, or a zip among them, gives away something private."""
    secrets = _secrets(materials)
    kit = set(source_files(SHIPPED).values())
    allowed = f"solutions/{materials.assignment.name}/{SHOWN_FILE}"
    findings = []
    for name, content in _unpacked(files):
        if any(map(PurePosixPath(name).match, _PRIVATE_NAMES)):
            findings.append(f"{name} is private. Take it out of what students get.")
        elif content not in kit:
            words = _words(_text(name, content))
            found: dict[str, Secret] = {}
            for secret in secrets:
                # A line that the reference shares with its variants is one finding.
                if secret.words in words:
                    found.setdefault(secret.what, secret)
                    words = words.replace(secret.words, " ")
            findings += [
                f"{name} gives away {what}: `{clipped(secret.words.strip(), _QUOTED_CHARACTERS)}`. "
                f"Reword or remove that part or, to allow it, put it in {allowed}."
                for what, secret in found.items()
            ]
    return findings


def refuse_leaks(materials: Materials, files: Mapping[str, bytes], product: str) -> None:
    if findings := leak_findings(materials, files):
        heading = f"The {product} of {materials.assignment.name} was not built"
        raise KitError("\n  ".join([f"{heading}, because it holds something private:", *findings]))


def already_shown(materials: Materials) -> list[str]:
    """The private lines that the instructor's handout, visible checks or given files hold anyway.

    A given module that is a copy of the answer does not count. It is a leak.
    """
    checks = materials.visible_checks
    public = " ".join(
        _words(_text(name, content))
        for name, content in materials.public.items()
        if name in checks or not (name.endswith(".py") and holds_reference(materials, content))
    )
    _, *secrets = _secrets(materials)
    return [secret.words.strip() for secret in secrets if secret.words in public]


def holds_reference(materials: Materials, module: bytes) -> bool:
    """Whether a module has the reference's own code, for some task's function or for everything."""
    lines, code = materials.reference.split("\n"), module.decode("utf-8-sig", "replace")
    bodies = (lines[region.begin : region.end - 1] for region in regions(materials.reference))
    answers = [words for body in bodies for words in _whole(body)]
    words = _words(code)
    found = [answer for answer in answers if answer in words]
    defined = {name for name, _, _ in _functions(code)}.union(re.findall(r"class (\w+)", code))
    defines_a_task = not defined.isdisjoint(materials.assignment.functions)
    return bool(found) and (defines_a_task or found == answers)


def _secrets(materials: Materials) -> list[Secret]:
    # An imported notebook is released without its marked lines, so only the marks are sought.
    name, source = materials.assignment.name, joined_files(materials.reference_files)[0]
    hidden_checks = {} if materials.assignment.notebook else materials.hidden_checks
    lines, marked = source.split("\n"), regions(source)
    answers = {n for region in marked for n in range(region.begin - 1, region.end)}
    given = _words("\n".join(line for n, line in enumerate(lines) if n not in answers))
    given += _words(materials.private.get(SHOWN_FILE, b"").decode(errors="replace"))
    code = [text for file, text in materials.public.items() if file.endswith(".py")]
    public = _words(b"\n".join(code).decode(errors="replace"))

    secrets = [Secret("a solution mark, and so perhaps an answer", _words("BEGIN SOLUTION"))]
    for region in marked:
        what = f"the answer at {materials.reference_line(region.begin)}"
        body = lines[region.begin : region.end - 1]
        # A check has to spell out the text that it expects.
        parts = (p for p in _parts(body) if not (_TEXT.fullmatch(p) and p.rstrip(" ,)]") in public))
        secrets += [Secret(what, words) for words in (*_whole(body), *parts)]
    # Hidden checks and variants share lines with the public checks as a matter of course.
    for file, hidden in hidden_checks.items():
        visible_copy = _words(materials.public.get(file, b"").decode(errors="replace"))
        for function, text, body in _functions(hidden.decode("utf-8-sig", "replace")):
            # The private copy of a test file also holds its visible tests.
            if _words("\n".join(text)) in visible_copy:
                continue
            whole = _whole(text) if function.startswith("test") else []
            own = [words for words in _parts(body) if words not in public]
            what = f"{function} of solutions/{name}/{file}"
            secrets += [Secret(what, words) for words in (*whole, *own)]
    for variants in (materials.variants.right, materials.variants.wrong):
        for variant in variants:
            what = f"the variant {variant.name} of solutions/{name}/{VARIANTS_FILE}"
            for _, text, body in _functions(variant.code):
                own = [words for words in (*_whole(body), *_parts(body)) if words not in public]
                secrets += [Secret(what, words) for words in (*_whole(text), *own)]
    # Variants repeat the reference and each other, and one leak should give one finding.
    firsts: dict[str, Secret] = {}
    for secret in secrets:
        if secret.words not in given:
            firsts.setdefault(secret.words, secret)
    return list(firsts.values())


def _functions(code: str) -> Iterator[tuple[str, list[str], list[str]]]:
    """Each function's name, its lines, and the lines of its body below the docstring."""
    try:
        tree = ast.parse(code)
    except SyntaxError:
        yield "a part", [], code.split("\n")
        return
    lines = code.split("\n")
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef):
            body = node.body[1:] if ast.get_docstring(node) else node.body
            below = lines[body[0].lineno - 1 : last_line(node)] if body else []
            yield node.name, lines[node.lineno - 1 : last_line(node)], below


def _whole(lines: Sequence[str]) -> list[str]:
    """All these lines as one run of words, unless that is too short to prove anything."""
    words = _words("\n".join(lines))
    return [words] if _count(words) >= _TELLING_WHOLE else []


def _parts(lines: Sequence[str]) -> Iterator[str]:
    """The lines, and pairs of lines, that are long enough not to match by chance."""
    spelt = [_words(line) for line in lines if line.strip()]
    for line, following in zip(spelt, [*spelt[1:], " "], strict=False):
        # A handout has to show how a function is called: `a, b = f(x, y)`.
        if _PLAIN_CALL.fullmatch(line):
            continue
        if line.startswith(" return ") and _count(line) > _TELLING_EXPRESSION:
            yield line.removeprefix(" return")
        # Anyone who loops over the same data writes the same `for`.
        elif _count(line) >= _TELLING_PART and not line.startswith(" for "):
            yield line
        elif following.strip() and _count(pair := line + following[1:]) >= _TELLING_PART:
            yield pair


def _words(text: str) -> str:
    """Put one space around each word and sign, so that `a+=1` becomes ` a += 1 `."""
    return " ".join(["", *re.findall(r"\w+|[<>=!*/+-]=|\S", text), ""])


def _count(words: str) -> int:
    return len(words.split())


def _unpacked(files: Mapping[str, bytes]) -> Iterator[tuple[str, bytes]]:
    for name, content in sorted(files.items()):
        if name.endswith(".zip") and zipfile.is_zipfile(io.BytesIO(content)):
            yield from _unpacked({f"{name}/{n}": inner for n, inner in unzipped(content).items()})
        else:
            yield name, content


def _text(name: str, content: bytes) -> str:
    """The text to search: for a page or a notebook, also what a reader would see of it."""
    text = re.sub(r"base64,[\w+/=]+", "", content.decode(errors="replace"))
    if name.endswith((".html", ".svg", ".xml")):
        return f"{html.unescape(text)}\n{html.unescape(re.sub('<[^<>]*>', '', text))}"
    if name.endswith((".json", ".ipynb")):
        try:
            return "\n".join(_strings(json.loads(text)))
        except ValueError:
            return text
    return text


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
