"""The folder that sandboxes start from: Pyodide, and a snapshot of its memory with NumPy loaded.

Starting Python and importing NumPy takes seconds in WebAssembly, so it is done once and cached.
The snapshot is taken before any assignment or submission is seen.
"""

import os
import shutil
import subprocess
import time
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from filelock import FileLock

from autograder import layout
from autograder.files import write_whole
from autograder.model.errors import KitError
from autograder.sandbox.wasm import downloads

_CODE = (*layout.SHIPPED, "sandbox")
_KEPT_SECONDS = 24 * 3600
_CLOSED = ("--no-prompt", "--no-remote", "--no-npm", "--no-config", "--no-lock", "--deny-import")
# The optimising compiler works in the background, which would count as the student's time.
_ENGINE = ("--liftoff-only", "--stack-size=3500")
_SCRIPT = Path(__file__).with_name("sandbox.mjs")
# localStorage and caches need no permission, and outlive a sandbox. They are kept in DENO_DIR,
# which cannot be made below a plain file.
_NOWHERE = _SCRIPT / "none"


def start_deno(
    image: Path, arguments: Sequence[str], engine: Sequence[str] = (), **options: Any
) -> "subprocess.Popen[bytes]":
    """Run `sandbox.mjs`, which may read `image` until it gives that up, and do nothing else."""
    flags = [*_CLOSED, "--allow-read=.", f"--v8-flags={','.join([*_ENGINE, *engine])}"]
    variables = {name: os.environ[name] for name in ["SYSTEMROOT"] if name in os.environ}
    variables |= {"DENO_DIR": str(_NOWHERE), "DENO_NO_UPDATE_CHECK": "1", "NO_COLOR": "1"}
    command = [str(downloads.find_deno()), "run", *flags, str(_SCRIPT), *arguments]
    return subprocess.Popen(command, cwd=image, env=variables, stderr=subprocess.PIPE, **options)


def find_image() -> Path:
    """The image for this version of the kit, which is built if need be."""
    [pyodide], [numpy] = downloads.fetch("pyodide"), downloads.fetch("numpy")
    images = pyodide.folder.with_name("images").resolve()
    image = images / layout.source_digest(_CODE).hex()[:16]
    try:
        images.mkdir(exist_ok=True)
        with FileLock(images / "lock"):
            if not (image / "snapshot").exists():
                _build(image, pyodide, numpy)
            os.utime(image)
            for other in images.glob("*/"):
                if other.is_dir() and other.stat().st_mtime < time.time() - _KEPT_SECONDS:
                    shutil.rmtree(other, ignore_errors=True)
    except OSError as error:
        raise KitError(
            f"Cannot prepare WebAssembly in {images} ({error.strerror}). "
            "Set AUTOGRADER_CACHE to a folder that you can write to."
        ) from error
    return image


def _build(image: Path, pyodide: downloads.Pin, numpy: downloads.Pin) -> None:
    shutil.copytree(pyodide.folder, image, dirs_exist_ok=True)
    with zipfile.ZipFile(numpy.path) as wheel, zipfile.ZipFile(image / "code.zip", "w") as code:
        names = [name for name in wheel.namelist() if "tests" not in name]
        libraries = [name for name in names if name.endswith(".so")]
        wheel.extractall(image, libraries)
        files = {name: wheel.read(name) for name in names if name.endswith(".py")}
        for name, content in (files | layout.source_files(_CODE)).items():
            code.writestr(name, content)
    (image / "libraries").write_bytes("\n".join(libraries).encode())
    with start_deno(image, ["build"], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as process:
        snapshot, errors = process.communicate()
    if process.returncode:
        cause = errors.decode(errors="replace").strip()[-600:]
        raise KitError(f"Python could not be started in WebAssembly. Deno said:\n{cause}")
    (image / "code.zip").unlink()
    write_whole(image / "snapshot", snapshot)
