"""Looks for private material in what students are about to get.

Text is compared as *tokens*: words and symbols with one space around each, as in ` a += 1 `, so
that layout cannot hide a match. A *secret* is a string of tokens that gives away an answer, a
hidden check or a variant. A short line such as `total = 0` is a secret only with its neighbours.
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

# A line, a whole body or a `return` with fewer tokens than this could match by chance.
_SHORTEST_LINE = 10
_SHORTEST_BODY = 4
_SHORTEST_RETURN = 8
_QUOTED_CHARACTERS = 80
# `_PLAIN_CALL` matches a line such as ` a , b = f ( x ) `, and `_QUOTED_TEXT` one like ` 'Hi' , `.
_PLAIN_CALL = re.compile(r" (\w+ (, \w+ )*= )?\w+ \( (\w+ (, \w+ )*)?\) ")
_QUOTED_TEXT = re.compile(r""" (["']) .* \1 ([,)\]] )*""")
_MARK = " BEGIN SOLUTION "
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
            tokens = _tokens(_searchable_text(name, content))
            found: dict[str, str] = {}
            for secret, what in secrets.items():
                # Remove each match, so that a line that a variant shares is reported only once.
                if secret in tokens:
                    found.setdefault(what, clipped(secret.strip(), _QUOTED_CHARACTERS))
                    tokens = tokens.replace(secret, " ")
            findings += [
                f"{name} gives away {what}: `{quote}`. "
                f"Reword or remove that part or, to allow it, put it in {allowed}."
                for what, quote in found.items()
            ]
    return findings


def refuse_leaks(materials: Materials, files: Mapping[str, bytes], product: str) -> None:
    """Raise `KitError` if `files` hold a secret. `product` is a word such as "release"."""
    if findings := leak_findings(materials, files):
        heading = f"The {product} of {materials.assignment.name} was not built"
        raise KitError("\n  ".join([f"{heading}, because it holds something private:", *findings]))


def already_shown(materials: Materials) -> list[str]:
    """List the secrets that are already in the public files, so that `import` can allow them.

    A public module that is a copy of the answer is left out, so that it is still reported.
    """
    checks = materials.visible_checks
    public = " ".join(
        _tokens(_searchable_text(name, content))
        for name, content in materials.public.items()
        if name in checks or not (name.endswith(".py") and holds_reference(materials, content))
    )
    return [each.strip() for each in _secrets(materials) if each in public and each != _MARK]


def holds_reference(materials: Materials, module: bytes) -> bool:
    """Whether a module contains every solution, or contains one and defines a task's function."""
    lines, code = materials.reference.split("\n"), module.decode("utf-8-sig", "replace")
    bodies = (lines[region.begin : region.end - 1] for region in regions(materials.reference))
    answers = [tokens for body in bodies for tokens in _block_secret(body)]
    tokens = _tokens(code)
    found = [answer for answer in answers if answer in tokens]
    defined = {name for name, _, _ in _functions(code)}.union(re.findall(r"class (\w+)", code))
    defines_a_task = not defined.isdisjoint(materials.assignment.functions)
    return bool(found) and (defines_a_task or found == answers)


def _secrets(materials: Materials) -> dict[str, str]:
    """Map each secret to where it is from. Text that is in the stub or shown.txt is no secret."""
    source = materials.reference_code
    marked = {n for region in regions(source) for n in range(region.begin, region.end + 1)}
    given = [line for n, line in enumerate(source.split("\n"), 1) if n not in marked]
    allowed = _tokens("\n".join(given)) + _tokens(materials.private.get(SHOWN_FILE, b""))
    secrets: dict[str, str] = {}
    for what, candidates in (*_answer_secrets(materials), *_other_secrets(materials)):
        for tokens in candidates:
            if tokens not in allowed:
                secrets.setdefault(tokens, what)
    return secrets


def _answer_secrets(materials: Materials) -> Iterator[tuple[str, list[str]]]:
    """Yield a description of each marked answer, and the secrets that would give it away."""
    source, public = materials.reference_code, _public_code(materials)
    yield "a solution mark, and so perhaps an answer", [_MARK]
    for region in regions(source):
        body = source.split("\n")[region.begin : region.end - 1]
        secrets = _block_secret(body)
        for line in _line_secrets(body):
            # A visible check has to spell out the text that it expects, so that is no secret.
            if not (_QUOTED_TEXT.fullmatch(line) and line.rstrip(" ,)]") in public):
                secrets.append(line)
        yield f"the answer at {materials.reference_line(region.begin)}", secrets


def _other_secrets(materials: Materials) -> Iterator[tuple[str, list[str]]]:
    """Yield a description and the secrets of each hidden check and variant, except public lines."""
    folder, public = f"solutions/{materials.assignment.name}", _public_code(materials)
    # Skip an imported notebook's hidden tests, which are cut out when its release is made.
    hidden_checks = {} if materials.assignment.notebook else materials.hidden_checks
    for file, hidden in hidden_checks.items():
        # The private copy of a test file also holds its visible tests.
        visible_copy = _tokens(materials.public.get(file, b""))
        for function, text, body in _functions(hidden.decode("utf-8-sig", "replace")):
            if _tokens("\n".join(text)) not in visible_copy:
                whole = _block_secret(text) if function.startswith("test") else []
                own = [tokens for tokens in _line_secrets(body) if tokens not in public]
                yield f"{function} of {folder}/{file}", whole + own
    variants: list[Right | Wrong] = [*materials.variants.right, *materials.variants.wrong]
    for variant in variants:
        for _, text, body in _functions(variant.code):
            parts = [*_block_secret(body), *_line_secrets(body)]
            own = [tokens for tokens in parts if tokens not in public]
            yield (
                f"the variant {variant.name} of {folder}/{VARIANTS_FILE}",
                _block_secret(text) + own,
            )


def _public_code(materials: Materials) -> str:
    """Return the tokens of all the Python files that students get."""
    modules = [content for name, content in materials.public.items() if name.endswith(".py")]
    return _tokens(b"\n".join(modules))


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


def _block_secret(lines: Sequence[str]) -> list[str]:
    """Return a list of one secret made of all these lines, or no secret if they are too short."""
    tokens = _tokens("\n".join(lines))
    return [tokens] if len(tokens.split()) >= _SHORTEST_BODY else []


def _line_secrets(lines: Sequence[str]) -> Iterator[str]:
    """Yield a secret for each line, or pair of lines, that is too long to match by chance."""
    tokenised = [_tokens(line) for line in lines if line.strip()]
    for line, following in zip(tokenised, [*tokenised[1:], " "], strict=False):
        # A plain call such as `a, b = f(x, y)` is no secret, since a handout has to show it.
        if _PLAIN_CALL.fullmatch(line):
            continue
        pair = line + following.lstrip()
        if line.startswith(" return ") and len(line.split()) >= _SHORTEST_RETURN:
            yield line.removeprefix(" return")
        # A `for` line alone is no secret: anyone who loops over the same data would write it.
        elif len(line.split()) >= _SHORTEST_LINE and not line.startswith(" for "):
            yield line
        elif following.strip() and len(pair.split()) >= _SHORTEST_LINE:
            yield pair


def _tokens(text: str | bytes) -> str:
    """Put one space around each word and symbol, so that `a+=1` becomes ` a += 1 `."""
    if isinstance(text, bytes):
        text = text.decode(errors="replace")
    return " ".join(["", *re.findall(r"\w+|[<>=!*/+-]=|\S", text), ""])


def _unpacked(files: Mapping[str, bytes]) -> Iterator[tuple[str, bytes]]:
    """Yield each file's name and content. A zip is replaced by the files inside it."""
    for name, content in sorted(files.items()):
        if name.endswith(".zip") and zipfile.is_zipfile(io.BytesIO(content)):
            yield from _unpacked({f"{name}/{n}": inner for n, inner in unzipped(content).items()})
        else:
            yield name, content


def _searchable_text(name: str, content: bytes) -> str:
    """Return a file's text: for HTML both with and without tags, and for JSON only its strings."""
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
