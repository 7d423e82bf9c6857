"""The handout as one HTML page that needs no network and no script."""

import base64
import html
import posixpath
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import pygments
from latex2mathml.converter import convert
from markdown_it import MarkdownIt
from markdown_it.token import Token
from mdit_py_plugins.anchors.index import anchors_plugin
from mdit_py_plugins.dollarmath.index import dollarmath_plugin
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from autograder.authoring import TEMPLATES
from autograder.authoring.instructions import Medium, late_section, with_instructions
from autograder.course import Materials
from autograder.course.folder import HANDOUT_FILE
from autograder.model.assignment import Assignment, Question, Task
from autograder.model.errors import KitError
from autograder.model.results import points

NOT_A_FILE = re.compile("https?:|data:|//")
_IMAGE = re.compile(r"""(<img\b[^>]*?\ssrc=)(["'])(.*?)\2""", re.IGNORECASE)
_IMAGE_TYPES = {".svg": "svg+xml", ".png": "png", ".jpg": "jpeg", ".jpeg": "jpeg"}
_PAGE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>
{style}</style>
</head>
<body>
<main>
{body}</main>
</body>
</html>
"""


def handout_place(materials: Materials) -> str:
    """Return the handout's path, as messages give it."""
    return f"assignments/{materials.assignment.name}/{HANDOUT_FILE}"


def handout_text(materials: Materials, place: Medium = Medium.RELEASE) -> str:
    """Return the Markdown that students read: the handout, our instructions and the late policy."""
    text = with_instructions(handout_as_written(materials), materials, place)
    late = late_section(materials.assignment)
    return f"{text.rstrip()}\n\n{late}" if late else text


def handout_as_written(materials: Materials) -> str:
    try:
        return re.sub("\r\n?", "\n", materials.public[HANDOUT_FILE].decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise KitError(f"{handout_place(materials)} is not UTF-8 text. Save it as UTF-8.") from None


def markdown(materials: Materials) -> MarkdownIt:
    """Return a parser for handouts, with tables, formulas and coloured code."""

    def mathml(latex: str, options: dict[str, Any]) -> str:
        try:
            return convert(latex, display="block" if options["display_mode"] else "inline")
        except Exception as error:  # The converter's errors share no base class.
            cause = f"the formula {latex} cannot be read ({type(error).__name__})"
            raise KitError(f"{handout_place(materials)}: {cause}. Correct its LaTeX.") from None

    parser = MarkdownIt("commonmark", {"highlight": _highlight}).enable("table")
    # A formula may have no space or digit beside its dollars, so "$5 or $6" stays prose.
    parser.use(dollarmath_plugin, allow_space=False, allow_digits=False, renderer=mathml)
    return parser.use(anchors_plugin, max_level=3)


def handout_html(materials: Materials) -> str:
    return _PAGE.format(
        title=html.escape(materials.assignment.title),
        style=(TEMPLATES / "handout.css").read_text("utf-8"),
        body=handout_body(materials, Medium.RELEASE),
    )


def handout_body(materials: Materials, place: Medium) -> str:
    parser = markdown(materials)
    tokens = parser.parse(handout_text(materials, place))
    body = parser.renderer.render(tokens, parser.options, {})
    contents = f'<nav aria-label="Contents"><ul>\n{"".join(_contents(tokens))}</ul></nav>\n'
    body = body.replace("<h2 ", f"{_points(materials.assignment)}{contents}<h2 ", 1)

    def inline_image(image: re.Match[str]) -> str:
        name = figure_name(materials, html.unescape(image[3]))
        return f'{image[1]}"{data_uri(name, materials.public[name])}"' if name else image[0]

    return _IMAGE.sub(inline_image, body)


def figure_name(materials: Materials, address: str) -> str | None:
    """Return the name of the public file at an image's address, or None for a web or data URL."""
    if NOT_A_FILE.match(address):
        return None
    name = posixpath.normpath(unquote(urlsplit(address).path))
    if name not in materials.public or Path(name).suffix.lower() not in _IMAGE_TYPES:
        raise KitError(
            f"{handout_place(materials)} shows {address}, which students would not get. "
            "Put it in figures/ as SVG, PNG or JPEG, and spell its name exactly."
        )
    return name


def data_uri(name: str, content: bytes) -> str:
    kind = _IMAGE_TYPES[Path(name).suffix.lower()]
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _points(assignment: Assignment) -> str:
    """List the points from assignment.toml, so that a handout need not repeat them."""
    parts: list[Task | Question] = [*assignment.tasks, *assignment.questions]
    each = ", ".join(f"{part.name}&nbsp;{points(part.points)}" for part in parts if part.points)
    unit = "point" if assignment.max_score == 1 else "points"
    return f'<p class="points">{points(assignment.max_score)} {unit}: {each}.</p>\n'


def _contents(tokens: Sequence[Token]) -> Iterator[str]:
    for opening, inline in pairwise(tokens):
        if opening.type == "heading_open" and opening.tag == "h2":
            title = html.escape("".join(part.content for part in inline.children or ()))
            yield f'<li><a href="#{opening.attrs["id"]}">{title}</a></li>\n'


def _highlight(code: str, language: str, attributes: str) -> str:
    if language not in ("python", "py"):
        return ""
    return pygments.highlight(code, PythonLexer(), HtmlFormatter(nowrap=True))
