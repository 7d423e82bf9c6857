"""Installs packages into the `.venv` that make sets up, as each command first needs them.

pyproject.toml lists the dependencies. This module chooses among them, and uses only the standard
library, because `python -m autograder.install` runs before any of them is there.
"""

import importlib
import re
import subprocess
import sys
from collections.abc import Collection, Sequence
from pathlib import Path

from autograder.model.errors import KitError

OWN_WORK = {
    *("chardet", "filelock", "jinja2", "markupsafe", "numpy", "psutil", "pydantic"),
    *("pytest", "typer", "tzdata"),
}
"""The packages that are needed to grade one's own work in assignments/."""
_BULKY = {"nbgrader", "matplotlib", "sqlalchemy"}
"""The largest packages to install (nbgrader brings JupyterLab). Grading a class needs none."""
_MADE_BY_MAKE = Path(sys.prefix, ".kit")  # The Makefile puts this file in the `.venv` it creates.
_PIP = (sys.executable, "-m", "pip", "install", "--disable-pip-version-check", "--no-input")
_ERROR_LINES = 8


def declared(extra: str = "") -> dict[str, str]:
    """Return the kit's requirements by package name. With `extra`, return only that extra's."""
    from importlib.metadata import requires  # This is slow, and most runs do without it.

    found = {}
    for line in requires("perceptron-kit") or ():
        # For example: deno>=2.9.4; extra == 'wasm'
        requirement, _, marker = line.partition(";")
        in_extra = re.search(r"extra == .([\w-]+)", marker)
        if (in_extra[1] if in_extra else "") == extra:
            found[re.split(r"[^\w.-]", requirement)[0]] = requirement.strip()
    return found


def install_what_is_needed(arguments: Sequence[str]) -> None:
    """Install the packages that this command needs, but only into a `.venv` that make set up."""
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
        return ()  # This is `grade NAME`, with no class and no option that takes a value.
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
    """Run pip, and show only the name of each package as it is fetched."""
    print(heading, end="", file=sys.stderr, flush=True)
    lines = []
    command = [*_PIP, *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as pip:
        for line in pip.stdout or ():
            lines.append(line.decode(errors="replace").rstrip())
            if step := re.match(r"Collecting ([\w.-]+)|Installing collected", lines[-1]):
                print("", step[1] or "... installing", end="", file=sys.stderr, flush=True)
    print(file=sys.stderr)
    if pip.returncode:
        advice = "pip could not finish. Check your connection, and run the same command again."
        raise KitError("\n".join([*lines[-_ERROR_LINES:], advice]))
    importlib.invalidate_caches()


def _set_up(extra: str) -> None:
    """Install the kit. With an `extra`, add every dependency. Without one, add only OWN_WORK."""
    if extra:
        _pip("Adding the development tools to .venv. This happens once.", ["-e", f".[{extra}]"])
        return
    _pip("Installing the kit in .venv. This happens once.", ["--no-deps", "-e", "."])
    # Packages that earlier commands added are updated too, in case pyproject.toml has changed.
    requirements = (declared() | declared("wasm")).items()
    wanted = [line for name, line in requirements if name in OWN_WORK or _is_installed(name)]
    _pip("Adding what grading needs.", wanted)


if __name__ == "__main__":
    try:
        _set_up("".join(sys.argv[1:]))
    except KitError as error:
        sys.exit(str(error))
