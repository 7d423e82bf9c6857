"""Fills the `.venv` that make sets up, with only what the commands used so far need.

pyproject.toml lists the dependencies. This chooses among them by name, and uses only the standard
library, because `python -m autograder.install` runs before any of them is there.
"""

import re
import subprocess
import sys
import time
from collections.abc import Collection, Sequence
from functools import cache
from pathlib import Path

from autograder.model.errors import KitError

OWN_WORK = {
    *("chardet", "filelock", "jinja2", "markupsafe", "numpy", "psutil", "pydantic"),
    *("pytest", "typer", "tzdata"),
}
"""The packages that it takes to grade the work in assignments/."""
_BULKY = {"nbgrader", "matplotlib", "sqlalchemy"}
"""These bring most of the download, JupyterLab included. Grading a class uses none of them."""
_KIT = "perceptron-kit"
_MADE_BY_MAKE = Path(sys.prefix, ".kit")
_PIP = (sys.executable, "-m", "pip", "install", "--disable-pip-version-check", "--no-input")
_ERROR_LINES = 8


def declared(extra: str = "") -> dict[str, str]:
    """Return the kit's requirements by package name, or else those that one extra adds."""
    found = {}
    for line in _requirements():
        # For example: deno>=2.9.4; extra == 'wasm'
        requirement, _, marker = line.partition(";")
        in_extra = re.search(r"extra == .([\w-]+)", marker)
        if (in_extra[1] if in_extra else "") == extra:
            found[re.split(r"[^\w.-]", requirement)[0]] = requirement.strip()
    return found


@cache
def _requirements() -> list[str]:
    from importlib.metadata import requires

    return requires(_KIT) or []


def provide(arguments: Sequence[str]) -> None:
    """Add what this command line needs. An environment that make did not set up is left alone."""
    if _MADE_BY_MAKE.exists() and (wanted := needed_by(arguments)):
        requirements = declared() | declared("wasm")
        if missing := [requirements[name] for name in sorted(wanted) if not _is_installed(name)]:
            _pip(f"Adding what `{arguments[0]}` needs to .venv. This happens once.", missing)


def needed_by(arguments: Sequence[str]) -> Collection[str]:
    """Return the packages that a command line needs, or none if OWN_WORK is enough."""
    words = [argument for argument in arguments if not argument.startswith("-")]
    if not words or "--help" in arguments or words[0] == "watch":
        return ()
    if words[0] in ("plot", "explore"):
        return {"matplotlib"}
    if words[0] == "grade" and len(words) == 2 and "=" not in "".join(arguments):
        return ()
    wanted = set(declared())
    if words[0] == "grade" and not any(word.startswith("--nbgrader") for word in arguments):
        wanted -= _BULKY
    if words[0] == "web" or {"--web", "wasm", "--confinement=wasm"} & set(arguments):
        wanted |= set(declared("wasm"))
    return wanted


def _is_installed(name: str) -> bool:
    from importlib.metadata import distributions

    return any(True for _ in distributions(name=name))


def _pip(heading: str, arguments: Sequence[str]) -> None:
    """Run pip, showing each package's name as it is fetched and a dot for each second."""
    import importlib
    import tempfile

    print(heading, end="", file=sys.stderr, flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        log, shown, started = Path(scratch, "log"), 0, time.monotonic()
        with log.open("wb") as output:
            pip = subprocess.Popen([*_PIP, *arguments], stdout=output, stderr=output)
        while pip.returncode is None:
            try:
                pip.wait(1)
            except subprocess.TimeoutExpired:
                names = re.findall(r"^Collecting ([\w.-]+)", log.read_text(errors="replace"), re.M)
                news = "".join(f" {name}" for name in names[shown:]) or "."
                print(news, end="", file=sys.stderr, flush=True)
                shown = len(names)
        lines = log.read_text(errors="replace").splitlines()
    if pip.returncode:
        advice = "pip could not finish. Check your connection, and run the same command again."
        raise KitError("\n".join(["", *lines[-_ERROR_LINES:], advice]))
    print(f" done in {time.monotonic() - started:.0f} s.", file=sys.stderr)
    importlib.invalidate_caches()


def _set_up(extra: str) -> None:
    """Install the kit from this folder: whole with one `extra`, or else with only OWN_WORK."""
    if extra:
        _pip("Adding the development tools to .venv. This happens once.", ["-e", f".[{extra}]"])
        return
    _pip("Installing the kit in .venv. This happens once.", ["--no-deps", "-e", "."])
    # What earlier commands added has to keep up with pyproject.toml too.
    requirements = (declared() | declared("wasm")).items()
    wanted = [line for name, line in requirements if name in OWN_WORK or _is_installed(name)]
    _pip("Adding what grading needs.", wanted)


if __name__ == "__main__":
    try:
        _set_up("".join(sys.argv[1:]))
    except KitError as error:
        sys.exit(str(error))
