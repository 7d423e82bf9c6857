"""The folder that sandboxes start from: Pyodide, and a snapshot of its memory with packages loaded.

Starting Python and importing NumPy and pytest takes seconds in WebAssembly, so it is done once and
cached. The snapshot is taken before any assignment or submission is seen.
"""

import os
import shutil
import subprocess
import time
import zipfile
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock

from autograder import layout
from autograder.files import replacing
from autograder.model.errors import KitError
from autograder.sandbox.wasm import downloads

_KIT_PARTS = (*layout.SHIPPED, "sandbox")
_UNUSED_IMAGE_SECONDS = 24 * 3600
"""An image of another version of the kit is deleted when it has not been used for this long."""
# These flags close every way by which Deno could load code from elsewhere, or ask for more rights.
_DENO_FLAGS = (
    "--no-prompt",
    "--no-remote",
    "--no-npm",
    "--no-config",
    "--no-lock",
    "--deny-import",
)
# V8's flags. More compiling threads, or more room for new objects, would only take more memory.
_V8_FLAGS = ("--stack-size=3500", "--wasm-num-compilation-tasks=1", "--max-semi-space-size=1")
_SCRIPT = Path(__file__).with_name("sandbox.mjs")
# Deno lets any script use localStorage and caches, which it keeps in DENO_DIR for later sandboxes
# to read. To prevent that, DENO_DIR is a folder that cannot exist: one below a plain file.
_NOWHERE = _SCRIPT / "none"
# WebAssembly's numbers for the kinds of section, and for the kinds of export.
_IMPORTS, _TABLES, _VARIABLES, _EXPORTS = 2, 4, 6, 7
_A_TABLE, _A_VARIABLE = 1, 3


def deno_command(
    arguments: Sequence[object], v8_flags: Sequence[str] = ()
) -> tuple[list[str], dict[str, str]]:
    """Return the command and environment for `sandbox.mjs`, which may only read the image."""
    flags = [*_DENO_FLAGS, "--allow-read=.", f"--v8-flags={','.join([*_V8_FLAGS, *v8_flags])}"]
    variables = {name: os.environ[name] for name in ["SYSTEMROOT"] if name in os.environ}
    variables |= downloads.QUIET_DENO | {"DENO_DIR": str(_NOWHERE)}
    command = [downloads.find_deno(), "run", *flags, str(_SCRIPT), *map(str, arguments)]
    return command, variables


def find_image() -> Path:
    """Return the image for this version of the kit, building it if need be."""
    [pyodide] = downloads.fetch("pyodide")
    wheels = [*downloads.fetch("numpy"), *downloads.fetch("pytest")]
    images = pyodide.folder.with_name("images").resolve()
    image = images / layout.source_digest(_KIT_PARTS).hex()[:16]
    try:
        images.mkdir(exist_ok=True)
        with FileLock(images / "lock"):
            if not (image / "snapshot").exists():
                _build(image, pyodide, wheels)
            os.utime(image)
            for other in images.glob("*/"):
                if other.is_dir() and time.time() - other.stat().st_mtime > _UNUSED_IMAGE_SECONDS:
                    shutil.rmtree(other, ignore_errors=True)
    except OSError as error:
        raise KitError(
            f"Cannot prepare WebAssembly in {images} ({error.strerror}). "
            "Set AUTOGRADER_CACHE to a folder that you can write to."
        ) from error
    return image


def _build(image: Path, pyodide: downloads.Pin, wheels: Sequence[downloads.Pin]) -> None:
    shutil.copytree(pyodide.folder, image, dirs_exist_ok=True)
    module = image / "pyodide.asm.wasm"
    module.write_bytes(_with_state_exported(module.read_bytes()))
    files, libraries = layout.source_files(_KIT_PARTS), []
    for pin in wheels:
        with zipfile.ZipFile(pin.path) as wheel:
            for name in wheel.namelist():
                if name.endswith(".so") and "tests" not in name:
                    libraries.append(name)
                    wheel.extract(name, image)
                elif name.endswith(".py") and "/tests/" not in name:
                    files[name] = wheel.read(name)
    with zipfile.ZipFile(image / "code.zip", "w") as code:
        for name, content in files.items():
            code.writestr(name, content)
    (image / "libraries").write_bytes("\n".join(libraries).encode())
    # The snapshot is written last and in one step, so an image that has one is complete.
    with replacing(image / "snapshot") as snapshot:
        command, env = deno_command(["build"])
        done = subprocess.run(command, cwd=image, env=env, stdout=snapshot, stderr=subprocess.PIPE)
        if done.returncode:
            cause = done.stderr.decode(errors="replace").strip()[-1500:]
            raise KitError(f"Python could not be started in WebAssembly. Deno said:\n{cause}")
        (image / "code.zip").unlink()


def _with_state_exported(module: bytes) -> bytes:
    """Return the module with all its variables and tables exported, for rewind.mjs to restore.

    A module is an eight-byte header followed by sections. Each section has a byte for its kind,
    its size, the number of its entries, and the entries.
    """
    sections, position = {}, 8
    while position < len(module):
        size, start = _read_leb128(module, position + 1)
        sections[module[position]] = position, start, start + size
        position = start + size

    def entries(kind: int) -> tuple[int, bytes]:
        _, start, end = sections[kind]
        count, first = _read_leb128(module, start)
        return count, module[first:end]

    # Imported variables are numbered first. All of Pyodide's come from its "GOT.func" module.
    variables = entries(_IMPORTS)[1].count(b"GOT.func") + entries(_VARIABLES)[0]
    added = [(_A_VARIABLE, index) for index in range(variables)]
    added += [(_A_TABLE, index) for index in range(entries(_TABLES)[0])]
    count, exports = entries(_EXPORTS)
    body = bytearray(_leb128(count + len(added)) + exports)
    for kind, index in added:
        name = f"state {kind} {index}".encode()
        body += _leb128(len(name)) + name + bytes([kind]) + _leb128(index)
    position, _, end = sections[_EXPORTS]
    return module[: position + 1] + _leb128(len(body)) + body + module[end:]


def _read_leb128(module: bytes, position: int) -> tuple[int, int]:
    """Read a number in LEB128, WebAssembly's format. Return it, and the position after it."""
    value = shift = 0
    while True:
        byte = module[position]
        value |= (byte & 0x7F) << shift
        position, shift = position + 1, shift + 7
        if byte < 0x80:
            return value, position


def _leb128(value: int) -> bytes:
    """Write a number as `_read_leb128` reads it."""
    if value < 0x80:
        return bytes([value])
    return bytes([value & 0x7F | 0x80]) + _leb128(value >> 7)
