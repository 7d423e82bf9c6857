"""The whole exercise as one HTML file: the handout, an editor, and the release under Pyodide."""

import base64
import gzip
import hashlib
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from jinja2 import Environment
from markupsafe import Markup

from autograder.authoring import TEMPLATES
from autograder.authoring.handout import Medium, handout_body
from autograder.authoring.leaks import refuse_leaks
from autograder.authoring.notebook import notebook_prose
from autograder.authoring.release import release_zip, work_files
from autograder.authoring.stub import Form
from autograder.course import Materials
from autograder.course.folder import HANDOUT_FILE, PICTURE_FILE, WEB_FOLDER
from autograder.model.assignment import ANY_PACKAGE
from autograder.model.errors import KitError
from autograder.reports.rendering import asset
from autograder.sandbox.wasm import downloads
from autograder.source.notebook import Cell, as_script, read_cells
from autograder.web.runtime import licences, runtime_files

MAX_BYTES = 25_000_000
_BROWSER = Path(__file__).parent / "browser"
# Finds the handout's ids and its links to them. They get a prefix, so that a heading such as "Stop"
# does not share its id with the page's Stop button.
_ANCHOR = re.compile(r'<[^<>]*\s(id="|href="#)')
_PLAYGROUND = f"{WEB_FOLDER}playground"


def missing_packages(materials: Materials) -> list[str]:
    """Return the packages that the assignment names and a web page cannot supply."""
    return [name for name in materials.assignment.packages if name not in ("numpy", ANY_PACKAGE)]


def web_page(materials: Materials, course: str = "") -> bytes:
    """Build the page. Refuses if it would hold anything private, or fail a right answer.

    `course` is any name for the course. It keeps two courses' work apart in a student's browser.
    """
    assignment = materials.assignment
    if missing := missing_packages(materials):
        raise KitError(
            f"{assignment.name} allows {', '.join(missing)}, and a web page has only NumPy. "
            "Give students its zip: autograder release."
        )
    handout = _handout(materials)
    playground = {n: code for n, code in materials.public.items() if n.startswith(_PLAYGROUND)}
    refuse_leaks(materials, playground | {"The handout.html": handout.encode()}, "page")

    editor, release = downloads.fetch("editor"), release_zip(materials)
    modules = {pin.name: pin.path.read_bytes() for pin in editor}
    modules |= {path.stem: path.read_bytes() for path in sorted(_BROWSER.glob("*.js"))}
    if script := playground.get(f"{_PLAYGROUND}.js"):
        modules["playground"] = script
    files = {"release.zip": release, "playground.py": playground.get(f"{_PLAYGROUND}.py", b"")}
    files |= runtime_files(assignment, files, _edited_files(materials, Form.ANSWERED))
    stubs = _edited_files(materials, Form.STUB)
    settings = {
        "name": assignment.name,
        "title": assignment.title,
        "course": hashlib.sha256(f"{course}/{assignment.title}".encode()).hexdigest()[:12],
        "stubs": list(stubs.items()),
        "notebook": assignment.filename if assignment.notebook else None,
        "savesZip": len(stubs) > 1,
        "hasPlayground": bool(script),
    }
    styles = [
        (TEMPLATES / "handout.css").read_bytes(),
        asset("advice.css").encode(),
        (_BROWSER / "page.css").read_bytes(),
        playground.get(f"{_PLAYGROUND}.css", b""),
    ]
    template = Environment(autoescape=True).from_string((_BROWSER / "page.html").read_text("utf-8"))
    page = template.render(
        assignment=assignment,
        handout=Markup(_ANCHOR.sub(r"\g<0>on-", handout)),
        style=Markup(b"".join(styles).decode()),
        settings=settings,
        has_picture=PICTURE_FILE in materials.public,
        # With a data: address each, the modules can import each other with no server.
        imports={n: f"data:text/javascript;base64,{_base64(code)}" for n, code in modules.items()},
        files={
            name: _base64(gzip.compress(content, 6, mtime=0)) for name, content in files.items()
        },
        licences=licences(),
    ).encode()
    if len(page) > MAX_BYTES:
        raise KitError(
            f"The page of {assignment.name} would take {len(page) / 1e6:.0f} MB, and the limit is "
            f"{MAX_BYTES // 10**6}. Make its data or figures smaller, or give students its zip."
        )
    return page


def _handout(materials: Materials) -> str:
    """Render the handout, followed by the text cells of an imported notebook."""
    if materials.assignment.notebook:
        text = materials.public[HANDOUT_FILE] + f"\n\n{notebook_prose(materials)}".encode()
        with_prose = replace(materials, public={**materials.public, HANDOUT_FILE: text})
        # If a formula cannot be rendered, leave the text cells out: the editor has them too.
        with suppress(KitError):
            return handout_body(with_prose, Medium.WEB)
    return handout_body(materials, Medium.WEB)


def _edited_files(materials: Materials, form: Form) -> dict[str, str]:
    """Return the editor's files, as stubs or answered. A notebook becomes one script."""
    assignment, folder = materials.assignment, work_files(materials, form, in_course=True)
    files = {path: folder[path].decode() for path in assignment.student_files}
    if assignment.notebook:
        cells = read_cells(folder[assignment.notebook].decode())
        # The last cell may be a test or text, in which a student's own lines would not run.
        cells.append(Cell(len(cells) + 1, True, "# Try things out here, and press Run file."))
        files[assignment.filename] = as_script(cells)
    return files


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()
