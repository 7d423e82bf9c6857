"""Fills the templates. Every value is escaped and made printable unless it is `Markup`.

The web page runs this module too, under Pyodide, so that its report has the same markup.
"""

import base64
import hashlib
import re
from datetime import datetime
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from markupsafe import Markup, escape

from autograder.model.code import line_in_words, with_places
from autograder.model.results import VERDICTS, points
from autograder.model.text import clipped, printable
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
    # Imported only here, so that a run which changes no page does not pay for it.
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
        counted=wording.counted,
        earned=wording.earned,
        moment=_moment,
        href=quote,
        sha256=_sha256,
        with_code=_with_code,
    )
    environment.tests["assisted"] = wording.assistance
    return environment


def _printable(value: object) -> object:
    if isinstance(value, Markup) or not isinstance(value, str) or value.isprintable():
        return value
    return printable(value)


@lru_cache(maxsize=512)  # The titles and hints are the same for the whole class.
def _with_code(text: str) -> Markup:
    """Escape the text, and set what stands between backticks as code."""
    return Markup(_BACKTICKED.sub(r"<code>\1</code>", str(escape(printable(text)))))


def _sha256(script: str) -> str:
    """Return the hash by which a page's security policy names the one script that may run."""
    return base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()


def _moment(moment: datetime) -> str:
    return f"{moment.day} {moment:%b %Y, %H:%M %Z}"
