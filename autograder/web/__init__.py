"""The whole exercise as one HTML file: the handout, an editor, and the release under Pyodide.

Each build first runs the reference in the page's Python, under Deno, to confirm that it passes.
The modules that this run imports are compiled in advance, so that the page starts quickly.
"""

import base64
import gzip
import hashlib
import importlib.metadata
import io
import json
import re
import sys
import sysconfig
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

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
from autograder.files import unzipped, write_tree
from autograder.layout import source_files
from autograder.model.assignment import ANY_PACKAGE, Assignment
from autograder.model.errors import KitError
from autograder.reports.rendering import asset
from autograder.sandbox.wasm import downloads
from autograder.source.notebook import Cell, as_script, read_cells

MAX_BYTES = 25_000_000
_HERE = Path(__file__).parent
_BROWSER = _HERE / "browser"
# Finds the handout's ids and its links to them. They get a prefix, so that a heading such as "Stop"
# does not share its id with the page's Stop button.
_ANCHOR = re.compile(r'<[^<>]*\s(id="|href="#)')
_PLAYGROUND = f"{WEB_FOLDER}playground"
# The page leaves out these files of its packages.
_UNUSED_FILES = re.compile(
    r".*/tests/|.*\.(pyi|pxd|h|c|a)$|.*\.dist-info/|numpy/(f2py|_pyinstaller)/"
    r"|pygments/lexers/(?!__init__|_mapping|python|diff)"
)
_STDLIB = "python_stdlib.zip"
_TRIAL_SECONDS = 600
# The page renders its report with the feedback page's own templates, and so needs Jinja.
_REPORTS = ("__init__.py", "rendering.py", "wording.py")
_TEMPLATES = ("templates/advice.html", "templates/web_report.html")


def missing_packages(materials: Materials) -> list[str]:
    """Return the packages that the assignment names and a web page cannot supply."""
    return [name for name in materials.assignment.packages if name not in ("numpy", ANY_PACKAGE)]


def web_page(materials: Materials, course: str = "") -> bytes:
    """Build the page. Raises `KitError` if it would leak private files or fail the reference.

    `course` is any name for the course. It keeps two courses' work apart in a student's browser.
    """
    assignment = materials.assignment
    if missing := missing_packages(materials):
        raise KitError(
            f"{assignment.name} allows {', '.join(missing)}, and a web page has only NumPy. "
            "Give students its zip: autograder release."
        )
    handout = _handout(materials)
    public = materials.public
    playground = {name: public[name] for name in public if name.startswith(_PLAYGROUND)}
    refuse_leaks(materials, playground | {"The handout.html": handout.encode()}, "page")

    editor, release = downloads.fetch("editor"), release_zip(materials)
    modules = {pin.name: pin.path.read_bytes() for pin in editor}
    modules |= {path.stem: path.read_bytes() for path in sorted(_BROWSER.glob("*.js"))}
    if script := playground.get(f"{_PLAYGROUND}.js"):
        modules["playground"] = script
    files = {"release.zip": release, "playground.py": playground.get(f"{_PLAYGROUND}.py", b"")}
    files |= _runtime_files(assignment, files, _editor_files(materials, Form.ANSWERED))

    stubs = _editor_files(materials, Form.STUB)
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
        imports={name: _module_address(code) for name, code in modules.items()},
        files={
            name: _base64(gzip.compress(content, 6, mtime=0)) for name, content in files.items()
        },
        licences=_licences(),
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


def _editor_files(materials: Materials, form: Form) -> dict[str, str]:
    """Return the editor's files, as stubs or answered. A notebook becomes one script."""
    assignment, folder = materials.assignment, work_files(materials, form, in_course=True)
    files = {path: folder[path].decode() for path in assignment.student_files}
    if assignment.notebook:
        cells = read_cells(folder[assignment.notebook].decode())
        # The last cell may be a test or text, in which a student's own lines would not run.
        cells.append(Cell(len(cells) + 1, True, "# Try things out here, and press Run file."))
        files[assignment.filename] = as_script(cells)
    return files


def _module_address(code: bytes) -> str:
    """Return a data: address, from which a page can import this module with no server."""
    return f"data:text/javascript;base64,{_base64(code)}"


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()


def _runtime_files(
    assignment: Assignment, assignment_files: Mapping[str, bytes], reference: Mapping[str, str]
) -> dict[str, bytes]:
    """Return the files that `python.js` needs besides `assignment_files`.

    `reference` is run once, in place of the student's files. It is not among the returned files.
    """
    (pyodide,) = downloads.fetch("pyodide")
    files = {name: (pyodide.folder / name).read_bytes() for name in pyodide.files}
    files["in_browser.py"] = (_HERE / "in_browser.py").read_bytes()
    reports = source_files(f"reports/{name}" for name in (*_REPORTS, *_TEMPLATES))
    files["reports.zip"] = _uncompressed_zip(reports)
    packages = {name: code for name, code in _packages().items() if not _UNUSED_FILES.match(name)}
    trial = {
        "packages.zip": _uncompressed_zip(packages),
        "answer.json": json.dumps(reference).encode(),
    }
    bytecode = _try_reference(assignment, {**files, **assignment_files, **trial})

    # Python looks for bytecode in __pycache__ within a folder, and beside the source within a zip.
    packages |= {name: code for name, code in bytecode.items() if "__pycache__" in name}
    stdlib = unzipped(files[_STDLIB])
    stdlib |= {name: code for name, code in bytecode.items() if name.removesuffix("c") in stdlib}
    return files | {_STDLIB: _uncompressed_zip(stdlib), "packages.zip": _uncompressed_zip(packages)}


def _licences() -> str:
    """Return the notices of all the software that a page carries."""
    # Pyodide's package holds no licence file. CPython's comes with the Python that runs this.
    notices = {"pyodide": (_HERE / "pyodide.txt").read_bytes()}
    for folder in (sys.base_prefix, sysconfig.get_path("stdlib")):
        if (terms := Path(folder, "LICENSE.txt")).exists():
            notices["Python"] = terms.read_bytes()
    for name, content in _packages().items():
        if ".dist-info/" in name and ("/licenses/" in name or "LICENSE" in name):
            notices[name.replace(".dist-info/licenses", "")] = content
    for pin in downloads.fetch("editor"):
        notices[f"{pin.name} {pin.version}"] = (pin.folder / "LICENSE").read_bytes()
    return "\n\n".join(
        f"==== {name} ====\n\n{text.decode(errors='replace')}" for name, text in notices.items()
    )


def _packages() -> dict[str, bytes]:
    """Return the files of NumPy, pytest and Jinja. Jinja is copied from this installation."""
    files: dict[str, bytes] = {}
    for pin in (*downloads.fetch("numpy"), *downloads.fetch("pytest")):
        files |= unzipped(pin.path.read_bytes())
    for package in ("jinja2", "markupsafe"):
        for path in importlib.metadata.files(package) or ():
            if path.suffix == ".py" or "LICENSE" in path.name:
                files[str(path)] = path.read_binary()
    return files


def _try_reference(assignment: Assignment, files: Mapping[str, bytes]) -> dict[str, bytes]:
    """Run the visible checks under Deno, and return the bytecode of the modules that they used."""
    scripts = [_HERE / "trial.js", _BROWSER / "python.js"]
    command = [downloads.find_deno(), "run", "--no-prompt", "--no-remote", "--no-config"]
    command += ["--allow-read=.", "--allow-write=.", "--v8-flags=--liftoff-only", "trial.js"]
    with TemporaryDirectory() as scratch:
        write_tree(Path(scratch), {**files, **{path.name: path.read_bytes() for path in scripts}})
        if output := downloads.run_in(Path(scratch), command, _TRIAL_SECONDS):
            raise KitError(
                f"{output}\n\nThe page of {assignment.name} was not built, because its reference "
                "does not pass the visible checks in WebAssembly, as shown above. There, checks "
                "can import only NumPy, pytest and the standard library, and NumPy's integers "
                "have 32 bits."
            )
        return unzipped(Path(scratch, "bytecode.zip").read_bytes())


def _uncompressed_zip(files: Mapping[str, bytes]) -> bytes:
    """Zip without compressing. The page gzips each zip whole, which is smaller and faster."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in sorted(files.items()):
            archive.writestr(zipfile.ZipInfo(name), content)
    return buffer.getvalue()
