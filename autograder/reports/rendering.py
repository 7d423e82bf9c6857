"""Fills the templates. Every value is escaped and made printable unless it is `Markup`.

The web page runs this module too, under Pyodide, so that its report has the same markup.
"""

import base64
import hashlib
import re
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from markupsafe import Markup, escape

from autograder.model.code import line_in_words, with_places
from autograder.model.results import VERDICTS, points
from autograder.model.text import clipped, counted, listed, printable
from autograder.reports import wording

if TYPE_CHECKING:
    from jinja2 import Environment

TEMPLATES = Path(__file__).parent / "templates"
_BACKTICKED = re.compile("`([^`\n]+)`")


def render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(values)


@cache
def asset(name: str) -> Markup:
    """Return one of our style sheets or scripts, to be put inside a page."""
    return Markup((TEMPLATES / name).read_text("utf-8"))


@cache
def _environment() -> "Environment":
    # Jinja is imported only here, so that a run which changes no page does not wait for it.
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    environment = Environment(
        loader=FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_printable,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals.update(
        asset=asset, wording=wording, line_in_words=line_in_words, VERDICTS=VERDICTS
    )
    environment.filters.update(
        points=points,
        clipped=clipped,
        with_places=with_places,
        counted=counted,
        listed=listed,
        date_and_time=_date_and_time,
        href=quote,
        sha256=_sha256,
        with_code=_with_code,
    )
    return environment


def _printable(value: object) -> object:
    is_plain_text = isinstance(value, str) and not isinstance(value, Markup)
    return printable(str(value)) if is_plain_text else value


def _with_code(text: str) -> Markup:
    """Escape the text, and put `<code>` around whatever is between backticks."""
    return Markup(_BACKTICKED.sub(r"<code>\1</code>", str(escape(printable(text)))))


def _sha256(script: str) -> str:
    """Return the hash by which a page's security policy names the one script that may run."""
    return base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()


def _date_and_time(moment: datetime) -> str:
    return f"{moment.day} {moment:%b %Y, %H:%M %Z}"
