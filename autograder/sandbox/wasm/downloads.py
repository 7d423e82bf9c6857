"""Fetches Python, NumPy, pytest and an editor for WebAssembly once, and checks and caches them.

The web page and WebAssembly confinement share them. `pins.toml` says exactly which files they are.
"""

import hashlib
import importlib.util
import json
import os
import subprocess
import sys
import sysconfig
import threading
import tomllib
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from autograder.files import command_line, write_whole
from autograder.model.errors import KitError

INSTALL = f'{command_line(sys.executable)} -m pip install "perceptron-kit[wasm]"'
"""The command that adds the `wasm` extra. This Python has the kit, so pip fetches only that."""
PYTHON_VERSION = "3.14"
_WHEEL_PLATFORM = "pyemscripten_2026_0_wasm32"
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

        cache = os.environ.get("AUTOGRADER_CACHE") or user_cache_path("autograder", False)
        return Path(cache).absolute() / f"{self.name.replace('/', '+')}-{self.version}"

    @property
    def path(self) -> Path:
        """The cached wheel, or main script."""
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


def find_deno() -> Path:
    if not is_installed():
        raise KitError(f"WebAssembly needs the kit's wasm extra. Install it with: {INSTALL}")
    from deno import find_deno_bin

    return Path(find_deno_bin())


def fetch(group: str) -> list[Pin]:
    """Return a group of pins.toml, such as `numpy`, once its files are cached and checked."""
    deno = find_deno()
    pins = [Pin(**pin) for pin in tomllib.loads((_HERE / "pins.toml").read_text())[group]]
    with _ONE_AT_A_TIME:
        if missing := [pin for pin in pins if not pin.is_in(pin.folder)]:
            with TemporaryDirectory() as scratch:
                _download(missing, Path(scratch), deno)
                for pin in missing:
                    subfolder = "" if pin.is_wheel else f"node_modules/{pin.name}"
                    _store(pin, Path(scratch, subfolder))
    return pins


def licences(pins: Sequence[Pin]) -> str:
    """Return the notices that have to go wherever these packages go."""
    notices = []
    for pin in pins:
        if pin.is_wheel:
            with zipfile.ZipFile(pin.path) as wheel:
                names = [name for name in wheel.namelist() if ".dist-info/licenses/" in name]
                texts = [wheel.read(name) for name in names]
        elif pin.name == "pyodide":
            # Its package holds no licence file. CPython's comes with the Python that runs this.
            folders = (sysconfig.get_path("stdlib"), sys.base_prefix)
            terms = [path for folder in folders for path in Path(folder).glob("LICENSE.txt")]
            texts = [path.read_bytes() for path in [_HERE / "pyodide.txt", *terms[:1]]]
        else:
            texts = [(pin.folder / "LICENSE").read_bytes()]
        text = b"\n".join(texts).decode(errors="replace")
        notices.append(f"==== {pin.name} {pin.version} ====\n\n{text}")
    return "\n\n".join(notices)


def _download(pins: Sequence[Pin], scratch: Path, deno: Path) -> None:
    names = ", ".join(pin.name for pin in pins)
    print(f"Fetching {names}. This happens once.", file=sys.stderr)
    if pins[0].is_wheel:
        command = [sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary=:all:"]
        command += ["--platform", _WHEEL_PLATFORM, "--python-version", PYTHON_VERSION]
        command += [f"{pin.name}=={pin.version}" for pin in pins]
    else:
        wanted = {"dependencies": {pin.name: pin.version for pin in pins}}
        (scratch / "package.json").write_text(json.dumps(wanted))
        command = [str(deno), "install", "--no-lock", "--quiet"]
    settings = {"DENO_DIR": str(scratch / "deno"), "DENO_NO_UPDATE_CHECK": "1", "NO_COLOR": "1"}
    done = subprocess.run(
        command, cwd=scratch, env=os.environ | settings, capture_output=True, errors="replace"
    )
    if done.returncode:
        cause = "\n".join(done.stderr.strip().splitlines()[-4:])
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
