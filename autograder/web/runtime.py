"""Gathers the Python that a page carries, tries it on the reference, and precompiles it.

The trial starts the page's own Python under Deno. It shows that a right answer passes there, and
which modules a run imports. Compiling those in the browser would take most of its start-up time.
"""

import importlib.metadata
import io
import json
import re
import sys
import sysconfig
import zipfile
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from autograder.files import unzipped, write_tree
from autograder.layout import source_files
from autograder.model.assignment import Assignment
from autograder.model.errors import KitError
from autograder.sandbox.wasm import downloads

_HERE = Path(__file__).parent
_UNUSED = re.compile(
    r".*/tests/|.*\.(pyi|pxd|h|c|a)$|.*\.dist-info/|numpy/(f2py|_pyinstaller)/"
    r"|pygments/lexers/(?!__init__|_mapping|python|diff)"
)
_STDLIB = "python_stdlib.zip"
_TRIAL_SECONDS = 600
# The page renders its report with the feedback page's own templates, and so needs Jinja.
_REPORTS = ("__init__.py", "rendering.py", "wording.py")
_TEMPLATES = ("templates/advice.html", "templates/web_report.html")


def runtime_files(
    assignment: Assignment, assignment_files: Mapping[str, bytes], reference: Mapping[str, str]
) -> dict[str, bytes]:
    """Return the files that `python.js` needs besides `assignment_files`.

    `reference` is tried in place of the student's files. Nothing of it is returned.
    """
    (pyodide,) = downloads.fetch("pyodide")
    files = {name: (pyodide.folder / name).read_bytes() for name in pyodide.files}
    files["in_browser.py"] = (_HERE / "in_browser.py").read_bytes()
    reports = source_files(f"reports/{name}" for name in (*_REPORTS, *_TEMPLATES))
    files["reports.zip"] = _uncompressed_zip(reports)
    packages = {name: code for name, code in _packages().items() if not _UNUSED.match(name)}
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


def licences() -> str:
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
    """Return the files of NumPy, pytest and Jinja. Jinja's are those that are installed here."""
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
    scripts = [_HERE / "trial.js", _HERE / "browser" / "python.js"]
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
