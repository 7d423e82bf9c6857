"""The Python that a page carries: trimmed, tried on the reference, and compiled ahead.

The trial starts the page's own Python under Deno. It shows that a right answer passes there, and
which modules a run imports. Compiling those in the browser would take most of its start-up.
"""

import io
import os
import re
import subprocess
import zipfile
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from autograder.authoring.stub import solved_file
from autograder.course import Materials
from autograder.files import unzipped, write_tree
from autograder.model.errors import KitError
from autograder.sandbox.wasm import downloads

_HERE = Path(__file__).parent
_UNUSED = re.compile(
    r".*/tests/|.*\.(pyi|pxd|h|c|a)$|.*\.dist-info/|numpy/(f2py|_pyinstaller)/"
    r"|pygments/lexers/(?!__init__|_mapping|python|diff)"
)
_STDLIB = "python_stdlib.zip"
_TRIAL_SECONDS = 600


def runtime_files(materials: Materials, own: Mapping[str, bytes]) -> dict[str, bytes]:
    """What `python.js` needs besides `own`, which are the assignment's files."""
    (pyodide,) = downloads.fetch("pyodide")
    files = {name: (pyodide.folder / name).read_bytes() for name in pyodide.files}
    files["in_browser.py"] = (_HERE / "in_browser.py").read_bytes()
    packages = {
        name: content
        for pin in (*downloads.fetch("numpy"), *downloads.fetch("pytest"))
        for name, content in unzipped(pin.path.read_bytes()).items()
        if not _UNUSED.match(name)
    }
    bytecode = _try_reference(materials, {**files, **own, "packages.zip": _stored(packages)})
    # Python looks for bytecode in __pycache__ within a folder, and beside the source within a zip.
    packages |= {name: code for name, code in bytecode.items() if "__pycache__" in name}
    stdlib = unzipped(files[_STDLIB])
    stdlib |= {name: code for name, code in bytecode.items() if name[:-1] in stdlib}
    return files | {_STDLIB: _stored(stdlib), "packages.zip": _stored(packages)}


def _try_reference(materials: Materials, files: Mapping[str, bytes]) -> dict[str, bytes]:
    with TemporaryDirectory() as scratch:
        scripts = [_HERE / "trial.js", _HERE / "browser" / "python.js"]
        own = {path.name: path.read_bytes() for path in scripts}
        write_tree(Path(scratch), {**files, **own, "answer.py": solved_file(materials).encode()})
        command = [str(downloads.find_deno()), "run", "--no-prompt", "--no-remote", "--no-config"]
        command += ["--allow-read=.", "--allow-write=.", "--v8-flags=--liftoff-only", "trial.js"]
        settings = {"DENO_DIR": str(Path(scratch, "deno")), "DENO_NO_UPDATE_CHECK": "1"}
        try:
            done = subprocess.run(
                command,
                cwd=scratch,
                env=os.environ | settings | {"NO_COLOR": "1"},
                capture_output=True,
                timeout=_TRIAL_SECONDS,
            )
            if done.returncode == 0:
                return unzipped(Path(scratch, "bytecode.zip").read_bytes())
            said = (done.stdout + done.stderr).decode(errors="replace")
        except subprocess.TimeoutExpired:
            said = f"It had not finished after {_TRIAL_SECONDS} s."
    raise KitError(
        f"{said.strip()}\n\nThe page of {materials.assignment.name} was not built, because its "
        "reference does not pass the visible checks in WebAssembly, as shown above. There, checks "
        "can import only NumPy, pytest and the standard library, and NumPy's integers have 32 bits."
    )


def _stored(files: Mapping[str, bytes]) -> bytes:
    """Not compressed: the page gzips each file whole, which is smaller and faster to undo."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in sorted(files.items()):
            archive.writestr(zipfile.ZipInfo(name), content)
    return buffer.getvalue()
