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
from pathlib import PurePosixPath

from autograder.course import Materials
from autograder.course.folder import SHOWN_FILE, STUB_DIGEST_FILE
from autograder.course.regions import last_line, regions
from autograder.course.variants import VARIANTS_FILE, Right, Wrong
from autograder.files import unzipped
from autograder.layout import SHIPPED, source_files
from autograder.model.assignment import HIDDEN_FILES
from autograder.model.errors import KitError
from autograder.model.text import clipped

# Runs of fewer words and signs than these could match by chance.
_SHORTEST_LINE = 10
_SHORTEST_BODY = 4
_SHORTEST_RETURN = 8
_QUOTED_CHARACTERS = 80
# These two match a line as `_words` spells it, such as ` a , b = f ( x ) ` and ` ' Hello ' , `.
_PLAIN_CALL = re.compile(r" (\w+ (, \w+ )*= )?\w+ \( (\w+ (, \w+ )*)?\) ")
_QUOTED_TEXT = re.compile(r""" (["']) .* \1 ([,)\]] )*""")
_PRIVATE_NAMES = (HIDDEN_FILES, VARIANTS_FILE, STUB_DIGEST_FILE)


def leak_findings(materials: Materials, files: Mapping[str, bytes]) -> list[str]:
    """Name each place where `files`, or a zip among them, gives away something private."""
    secrets = _secrets(materials)
    kit = set(source_files(SHIPPED).values())
    allowed = f"solutions/{materials.assignment.name}/{SHOWN_FILE}"
    findings = []
    for name, content in _unpacked(files):
        if any(map(PurePosixPath(name).match, _PRIVATE_NAMES)):
            findings.append(f"{name} is private. Take it out of what students get.")
        elif content not in kit:
            words = _words(_text(name, content))
            found: dict[str, str] = {}
            for secret, what in secrets.items():
                # A line that the reference shares with its variants is one finding.
                if secret in words:
                    found.setdefault(what, clipped(secret.strip(), _QUOTED_CHARACTERS))
                    words = words.replace(secret, " ")
            findings += [
                f"{name} gives away {what}: `{quote}`. "
                f"Reword or remove that part or, to allow it, put it in {allowed}."
                for what, quote in found.items()
            ]
    return findings


def refuse_leaks(materials: Materials, files: Mapping[str, bytes], product: str) -> None:
    """Raise `KitError` if `files` hold something private. The message names the `product`."""
    if findings := leak_findings(materials, files):
        heading = f"The {product} of {materials.assignment.name} was not built"
        raise KitError("\n  ".join([f"{heading}, because it holds something private:", *findings]))


def already_shown(materials: Materials) -> list[str]:
    """List the private lines that the handout, the visible checks or given files hold anyway.

    A given module that is a copy of the answer does not count. It is a leak.
    """
    checks = materials.visible_checks
    public = " ".join(
        _words(_text(name, content))
        for name, content in materials.public.items()
        if name in checks or not (name.endswith(".py") and holds_reference(materials, content))
    )
    _the_mark, *secrets = _secrets(materials)
    return [secret.strip() for secret in secrets if secret in public]


def holds_reference(materials: Materials, module: bytes) -> bool:
    """Whether a module holds all of the answers, or holds one and defines a task's function."""
    lines, code = materials.reference.split("\n"), module.decode("utf-8-sig", "replace")
    bodies = (lines[region.begin : region.end - 1] for region in regions(materials.reference))
    answers = [words for body in bodies for words in _as_one_run(body)]
    words = _words(code)
    found = [answer for answer in answers if answer in words]
    defined = {name for name, _, _ in _functions(code)}.union(re.findall(r"class (\w+)", code))
    defines_a_task = not defined.isdisjoint(materials.assignment.functions)
    return bool(found) and (defines_a_task or found == answers)


def _secrets(materials: Materials) -> dict[str, str]:
    """Map each run of words that no release may hold to a description of where it comes from."""
    source = materials.reference_code
    marked = {n for region in regions(source) for n in range(region.begin, region.end + 1)}
    given = [line for n, line in enumerate(source.split("\n"), 1) if n not in marked]
    allowed = _words("\n".join(given)) + _words_in(materials.private.get(SHOWN_FILE, b""))
    secrets: dict[str, str] = {}
    for what, runs in _private_parts(materials):
        for words in runs:
            if words not in allowed:
                secrets.setdefault(words, what)
    return secrets


def _private_parts(materials: Materials) -> Iterator[tuple[str, list[str]]]:
    """Yield each answer, hidden check and variant, with the runs of words that give it away."""
    folder, source = f"solutions/{materials.assignment.name}", materials.reference_code
    public = _words_in(b"\n".join(v for k, v in materials.public.items() if k.endswith(".py")))
    yield "a solution mark, and so perhaps an answer", [_words("BEGIN SOLUTION")]
    for region in regions(source):
        body = source.split("\n")[region.begin : region.end - 1]
        # A visible check has to spell out the text that it expects.
        texts = filter(_QUOTED_TEXT.fullmatch, _telltale_lines(body))
        expected = [text for text in texts if text.rstrip(" ,)]") in public]
        parts = [part for part in _telltale_lines(body) if part not in expected]
        yield f"the answer at {materials.reference_line(region.begin)}", _as_one_run(body) + parts
    # Hidden checks and variants share lines with the public checks as a matter of course.
    # An imported notebook is released without its marked lines, so only the marks are sought.
    for file, hidden in ({} if materials.assignment.notebook else materials.hidden_checks).items():
        # The private copy of a test file also holds its visible tests.
        visible_copy = _words_in(materials.public.get(file, b""))
        for function, text, body in _functions(hidden.decode("utf-8-sig", "replace")):
            if _words("\n".join(text)) not in visible_copy:
                whole = _as_one_run(text) if function.startswith("test") else []
                own = [words for words in _telltale_lines(body) if words not in public]
                yield f"{function} of {folder}/{file}", whole + own
    variants: list[Right | Wrong] = [*materials.variants.right, *materials.variants.wrong]
    for variant in variants:
        for _, text, body in _functions(variant.code):
            own = [
                words
                for words in (*_as_one_run(body), *_telltale_lines(body))
                if words not in public
            ]
            yield f"the variant {variant.name} of {folder}/{VARIANTS_FILE}", _as_one_run(text) + own


def _functions(code: str) -> Iterator[tuple[str, list[str], list[str]]]:
    """Yield each function's name, its lines, and the lines of its body below the docstring."""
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


def _as_one_run(lines: Sequence[str]) -> list[str]:
    """Give all these lines as one run of words, unless that is too short to prove anything."""
    words = _words("\n".join(lines))
    return [words] if _count(words) >= _SHORTEST_BODY else []


def _telltale_lines(lines: Sequence[str]) -> Iterator[str]:
    """Yield the lines, and pairs of lines, that are long enough not to match by chance."""
    spelt = [_words(line) for line in lines if line.strip()]
    for line, following in zip(spelt, [*spelt[1:], " "], strict=False):
        # A handout has to show how a function is called: `a, b = f(x, y)`.
        if _PLAIN_CALL.fullmatch(line):
            continue
        if line.startswith(" return ") and _count(line) >= _SHORTEST_RETURN:
            yield line.removeprefix(" return")
        # Anyone who loops over the same data writes the same `for`.
        elif _count(line) >= _SHORTEST_LINE and not line.startswith(" for "):
            yield line
        elif following.strip() and _count(pair := line + following[1:]) >= _SHORTEST_LINE:
            yield pair


def _words(text: str) -> str:
    """Put one space around each word and sign, so that `a+=1` becomes ` a += 1 `."""
    return " ".join(["", *re.findall(r"\w+|[<>=!*/+-]=|\S", text), ""])


def _words_in(content: bytes) -> str:
    return _words(content.decode(errors="replace"))


def _count(words: str) -> int:
    return len(words.split())


def _unpacked(files: Mapping[str, bytes]) -> Iterator[tuple[str, bytes]]:
    """Yield each file with its name. A zip gives the files inside it."""
    for name, content in sorted(files.items()):
        if name.endswith(".zip") and zipfile.is_zipfile(io.BytesIO(content)):
            yield from _unpacked({f"{name}/{n}": inner for n, inner in unzipped(content).items()})
        else:
            yield name, content


def _text(name: str, content: bytes) -> str:
    """Return the text to search: for a page or a notebook, also what a reader would see of it."""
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
    """Yield every string in a JSON value."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
