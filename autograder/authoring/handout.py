"""Builds the handout as Markdown and as a web page, with instructions and the late policy added.

A *shared part* of a handout opens with `<!-- shared: start -->` or `<!-- shared: handing in -->`,
and closes with `<!-- /shared -->`. In a release, a notebook or a web page, the text between those
comments is replaced by the kit's own instructions, from templates/instructions.md.
"""

import base64
import html
import posixpath
import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from enum import StrEnum
from itertools import pairwise
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import pygments
from jinja2 import Environment, FileSystemLoader
from latex2mathml.converter import convert
from markdown_it import MarkdownIt
from markdown_it.token import Token
from mdit_py_plugins.anchors.index import anchors_plugin
from mdit_py_plugins.dollarmath.index import dollarmath_plugin
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from autograder.authoring import TEMPLATES
from autograder.course import Materials
from autograder.course.folder import HANDOUT_FILE, PICTURE_FILE, WEB_FOLDER
from autograder.model.assignment import Assignment, LatePolicy, Question, Task
from autograder.model.errors import KitError
from autograder.model.results import points
from autograder.model.text import counted, listed

NOT_A_FILE = re.compile("https?:|data:|//")
"""Matches the start of a web address or a data URI, as opposed to a file's path."""
# This matches an <img> tag. Its groups are the text up to `src=`, the quote mark and the address.
_IMAGE = re.compile(r"""(<img\b[^>]*?\ssrc=)(["'])(.*?)\2""", re.IGNORECASE)
_IMAGE_TYPES = {".svg": "svg+xml", ".png": "png", ".jpg": "jpeg", ".jpeg": "jpeg"}
_SHARED_OPENING = re.compile(r"^<!-- *shared:", re.MULTILINE)
# This matches one whole shared part, unless a second one opens before it has closed.
_SHARED_PART = re.compile(
    r"^<!-- *shared: *(start|handing in) *-->$(?:(?!^<!-- *shared:).)*?^<!-- */shared *-->",
    re.MULTILINE | re.DOTALL,
)
_DRAWING_MARKER = re.compile(r"^<!-- *(plot|explore)s? *-->", re.MULTILINE)
_TEMPLATES = Environment(loader=FileSystemLoader(TEMPLATES), trim_blocks=True)
# For each file that draws: the student's command that runs it, and what that command does.
_DRAWINGS = {
    "plots.py": ("plot", "draw your code at work"),
    "explore.py": ("explore", "run the optional experiments"),
}


class Medium(StrEnum):
    """Where a handout is being read."""

    COURSE = "course"
    RELEASE = "release"
    NOTEBOOK = "notebook"
    WEB = "web"


def handout_place(materials: Materials) -> str:
    """Return the handout's path, as messages give it."""
    return f"assignments/{materials.assignment.name}/{HANDOUT_FILE}"


def handout_text(materials: Materials, medium: Medium = Medium.RELEASE) -> str:
    """Return the Markdown that students read: the handout, instructions and late policy."""
    text = with_instructions(handout_as_written(materials), materials, medium)
    late = late_section(materials.assignment)
    return f"{text.rstrip()}\n\n{late}" if late else text


def handout_as_written(materials: Materials) -> str:
    """Return the author's own README.md, with `\\n` line endings."""
    try:
        return re.sub("\r\n?", "\n", materials.public[HANDOUT_FILE].decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise KitError(f"{handout_place(materials)} is not UTF-8 text. Save it as UTF-8.") from None


def with_instructions(text: str, materials: Materials, medium: Medium) -> str:
    """Return `text`, a handout or a section of one, with its shared parts filled in."""
    if len(_SHARED_OPENING.findall(text)) != len(_SHARED_PART.findall(text)):
        raise KitError(
            f"{handout_place(materials)}: a shared part opens with <!-- shared: start --> or "
            "<!-- shared: handing in -->, and closes with <!-- /shared --> before the next "
            "heading. Correct the one that does not."
        )
    template = _TEMPLATES.get_template("instructions.md")
    macros: Any = template.make_module(_template_variables(materials, medium))
    if not _SHARED_PART.search(text):
        return f"{macros.web_note()}\n{text}" if medium is Medium.WEB else text
    # Each shared part is a macro of the template: `start` or `handing_in`.
    text = _SHARED_PART.sub(
        lambda found: getattr(macros, found[1].replace(" ", "_"))().strip(), text
    )
    return _DRAWING_MARKER.sub(lambda found: f"{macros.drawing(found[1])}\n{found[0]}", text)


def _template_variables(materials: Materials, medium: Medium) -> dict[str, object]:
    assignment = materials.assignment
    has_much_data = len(assignment.data) > 5
    return {
        "assignment": assignment,
        "place": medium,
        "name": assignment.name,
        "data": "those that came with it" if has_much_data else _quoted(assignment.data),
        "work": _quoted(_files_to_hand_in(assignment)),
        "hand_in": hand_in_sentence(assignment, "`"),
        "visible": "" if assignment.notebook else _quoted(sorted(materials.visible_checks)),
        "has_hidden": bool(materials.hidden_checks),
        "has_tabs": any(name.startswith((PICTURE_FILE, WEB_FOLDER)) for name in materials.public),
        "drawings": dict(row for file, row in _DRAWINGS.items() if file in materials.public),
    }


def hand_in_sentence(assignment: Assignment, quote: str = "") -> str:
    """Say in one sentence what students hand in, with `quote` around each file's name."""
    files = _files_to_hand_in(assignment)
    if len(files) > 1:
        return f"Hand in a zip of your folder, with your {_quoted(files, quote)} in it."
    sentence = f"Hand in one file: your {_quoted(files, quote)}"
    if assignment.files or assignment.notebook:
        return f"{sentence}."
    return f"{sentence}, or {quote}{assignment.name}.ipynb{quote} if you used the notebook."


def _files_to_hand_in(assignment: Assignment) -> list[str]:
    return [file for file in (assignment.notebook, *assignment.student_files) if file]


def _quoted(files: Sequence[str], quote: str = "`") -> str:
    return listed([f"{quote}{file}{quote}" for file in files])


def late_section(assignment: Assignment) -> str:
    """Return the late policy as a section of Markdown, or "" if there is none."""
    return f"## Due date\n\n{late_policy(assignment)}\n" if assignment.late else ""


def late_policy(assignment: Assignment) -> str:
    """State the late policy for students, as one paragraph of plain text."""
    if (policy := assignment.late) is None:
        return ""
    sentences = [f"This is due on {_time_in_words(policy.due, policy)}."]
    if policy.grace_minutes:
        sentences.append(f"Work up to {policy.grace_minutes:g} minutes late counts as on time.")
    if policy.percent_per_day and policy.max_percent:
        lost = points(round(assignment.max_score * policy.percent_per_day / 100, 2))
        cap = f", up to {policy.max_percent:g}% in all" if policy.max_percent < 100 else ""
        sentences.append(
            f"After that, each day or part of a day costs {policy.percent_per_day:g}% of the full "
            f"mark ({lost} of {points(assignment.max_score)} points){cap}."
        )
    else:
        sentences.append("No points are taken off for lateness.")
    if policy.closes_at:
        sentences.append(
            f"Work handed in after {_time_in_words(policy.closes_at, policy)} earns 0."
        )
    attempt = "best mark, after any penalty," if policy.count == "best" else "latest attempt"
    return " ".join([*sentences, f"If you hand in more than once, your {attempt} counts."])


def _time_in_words(moment: datetime, policy: LatePolicy) -> str:
    """Write a time as in `Thursday 4 March 2027 at 23:59 (America/New York time)`."""
    moment = moment.astimezone(policy.due.tzinfo)
    zone = policy.zone.replace("_", " ") or moment.tzname()
    return f"{moment:%A} {moment.day} {moment:%B %Y at %H:%M} ({zone} time)"


def markdown_parser(materials: Materials) -> MarkdownIt:
    """Return a parser for handouts, with tables, formulas and coloured code."""

    def mathml(latex: str, options: dict[str, Any]) -> str:
        try:
            return convert(latex, display="block" if options["display_mode"] else "inline")
        except Exception as error:  # The converter's errors share no base class.
            cause = f"the formula {latex} cannot be read ({type(error).__name__})"
            raise KitError(f"{handout_place(materials)}: {cause}. Correct its LaTeX.") from None

    parser = MarkdownIt("commonmark", {"highlight": _highlight}).enable("table")
    # "$5 or $6" stays prose: a formula has no space just inside its dollars, or digit just outside.
    parser.use(dollarmath_plugin, allow_space=False, allow_digits=False, renderer=mathml)
    return parser.use(anchors_plugin, max_level=3)


def handout_html(materials: Materials) -> str:
    """Return the release's handout.html, which needs no other file."""
    body = handout_body(materials, Medium.RELEASE)
    return _TEMPLATES.get_template("handout.html").render(materials=materials, body=body)


def handout_body(materials: Materials, medium: Medium) -> str:
    """Render the handout as HTML, with the points, a list of contents and embedded figures."""
    parser = markdown_parser(materials)
    tokens = parser.parse(handout_text(materials, medium))
    body = parser.renderer.render(tokens, parser.options, {})
    contents = f'<nav aria-label="Contents"><ul>\n{"".join(_section_links(tokens))}</ul></nav>\n'
    # The points and the contents go above the first section.
    body = body.replace("<h2 ", f"{_points_paragraph(materials.assignment)}{contents}<h2 ", 1)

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


def _points_paragraph(assignment: Assignment) -> str:
    """List the points from assignment.toml, so that a handout need not repeat them."""
    parts: list[Task | Question] = [*assignment.tasks, *assignment.questions]
    each = ", ".join(f"{part.name}&nbsp;{points(part.points)}" for part in parts if part.points)
    return f'<p class="points">{counted(assignment.max_score, "point")}: {each}.</p>\n'


def _section_links(tokens: Sequence[Token]) -> Iterator[str]:
    for opening, inline in pairwise(tokens):
        if opening.type == "heading_open" and opening.tag == "h2":
            title = html.escape("".join(part.content for part in inline.children or ()))
            yield f'<li><a href="#{opening.attrs["id"]}">{title}</a></li>\n'


def _highlight(code: str, language: str, attributes: str) -> str:
    if language not in ("python", "py"):
        return ""
    return pygments.highlight(code, PythonLexer(), HtmlFormatter(nowrap=True))
