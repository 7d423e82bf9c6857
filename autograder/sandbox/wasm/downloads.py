"""Downloads Pyodide, NumPy, pytest and the web page's editor, checks their hashes, and caches them.

The web page and WebAssembly confinement share them. `pins.toml` says exactly which files they are.
"""

import hashlib
import importlib.util
import json
import os
import subprocess
import sys
import threading
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from autograder.files import command_line, write_whole
from autograder.model.errors import KitError

INSTALL = f'{command_line(sys.executable)} -m pip install "perceptron-kit[wasm]"'
"""The command that adds the `wasm` extra. The kit is installed, so pip adds only Deno."""
QUIET_DENO = {"DENO_NO_UPDATE_CHECK": "1", "NO_COLOR": "1"}
_FOR_PYODIDE = ("--platform=pyemscripten_2026_0_wasm32", "--python-version=3.14")
_HERE = Path(__file__).parent
# Web pages are built in several threads, and each would fetch the same files.
_ONE_AT_A_TIME = threading.Lock()


@dataclass(frozen=True)
class Pin:
    """The files that we use of one published package, and the hash that they must have."""

    name: str
    version: str
    files: Sequence[str]
    sha256: str
    """The hash of the files' contents, joined in order."""

    @property
    def is_wheel(self) -> bool:
        return self.files[0].endswith(".whl")

    @property
    def folder(self) -> Path:
        """Where the files are cached."""
        from platformdirs import user_cache_path

        cache = os.getenv("AUTOGRADER_CACHE") or user_cache_path("autograder", appauthor=False)
        return Path(cache).absolute() / f"{self.name.replace('/', '+')}-{self.version}"

    @property
    def path(self) -> Path:
        """The path of the first cached file, which is the wheel or the package's main script."""
        return self.folder / self.files[0]

    def is_in(self, folder: Path) -> bool:
        """Whether `folder` holds exactly the pinned files."""
        try:
            content = b"".join((folder / name).read_bytes() for name in self.files)
        except OSError:
            return False
        return hashlib.sha256(content).hexdigest() == self.sha256


def is_installed() -> bool:
    """Whether the `wasm` extra is there."""
    return importlib.util.find_spec("deno") is not None


def find_deno() -> str:
    """Return the path of Deno's program, or raise `KitError` with how to install it."""
    if not is_installed():
        raise KitError(f"WebAssembly needs the kit's wasm extra. Install it with: {INSTALL}")
    from deno import find_deno_bin

    return str(find_deno_bin())


def fetch(group: str) -> list[Pin]:
    """Return the pins of one group in pins.toml, such as `numpy`, downloading any missing files."""
    find_deno()
    pins = [Pin(**pin) for pin in tomllib.loads((_HERE / "pins.toml").read_text())[group]]
    with _ONE_AT_A_TIME:
        if missing := [pin for pin in pins if not pin.is_in(pin.folder)]:
            with TemporaryDirectory() as scratch:
                _download(missing, Path(scratch))
                for pin in missing:
                    subfolder = "" if pin.is_wheel else f"node_modules/{pin.name}"
                    _store(pin, Path(scratch, subfolder))
    return pins


def run_in(folder: Path, command: Sequence[str], seconds: float | None = None) -> str:
    """Run pip or Deno, keeping its files in `folder`. Return its output only if it fails."""
    env = os.environ | QUIET_DENO | {"DENO_DIR": str(folder / "deno")}
    try:
        done = subprocess.run(command, cwd=folder, env=env, capture_output=True, timeout=seconds)
    except subprocess.TimeoutExpired:
        return f"It had not finished after {seconds} s."
    output = (done.stdout + done.stderr).decode(errors="replace").strip()
    return (output or "It gave no reason.") if done.returncode else ""


def _download(pins: Sequence[Pin], scratch: Path) -> None:
    names = ", ".join(pin.name for pin in pins)
    print(f"Fetching {names}. This happens once.", file=sys.stderr)
    if pins[0].is_wheel:
        command = [sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary=:all:"]
        command += [*_FOR_PYODIDE, *(f"{pin.name}=={pin.version}" for pin in pins)]
    else:
        wanted = {"dependencies": {pin.name: pin.version for pin in pins}}
        (scratch / "package.json").write_text(json.dumps(wanted))
        command = [find_deno(), "install", "--no-lock", "--quiet"]
    if output := run_in(scratch, command):
        cause = "\n".join(output.splitlines()[-4:])
        raise KitError(f"Could not fetch {names}. Check the connection, and try again.\n{cause}")


def _store(pin: Pin, downloaded: Path) -> None:
    if not pin.is_in(downloaded):
        raise KitError(
            f"The download of {pin.name} {pin.version} is not the one that the kit pins, so it "
            "was not used. If a mirror or a proxy serves your packages, try without it."
        )
    try:
        for name in pin.files:
            write_whole(pin.folder / name, (downloaded / name).read_bytes())
    except OSError as error:
        raise KitError(
            f"Cannot write to {pin.folder} ({error.strerror}). "
            "Set AUTOGRADER_CACHE to a folder that you can write to."
        ) from error
