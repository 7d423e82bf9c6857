"""Imitates the parts of Jupyter that notebooks use: `display`, inline plots and a few magics."""

import base64
import io
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from autograder.source.notebook import MOST_PICTURES, cell_as_python

_PLOTTING = re.compile(r"\b(?:matplotlib|pylab|seaborn)\b|\.(?:plot|hist|boxplot)\b")
_VARIABLE = re.compile(r"\{(\w+)\}|\$(\w+)")
"""A Python variable in a shell line, as in `!cat {path}` or `!cat $path`."""
_PICTURE_DPI = 80


class Kernel:
    """What `get_ipython()` returns. Its public names follow IPython. Unknown magics do nothing."""

    def __init__(self, names: dict[str, Any], code: Iterable[str]) -> None:
        self.user_ns = names
        self._history = [""]
        self._outputs: dict[int, object] = {}
        self._shown: list[Any] = []
        names.update(get_ipython=lambda: self, display=self._display)
        names.update(In=self._history, Out=self._outputs)
        if any(map(_PLOTTING.search, code)):
            with suppress(ImportError):
                import_module("matplotlib").use("Agg")
                vars(import_module("matplotlib.pyplot"))["show"] = lambda *_, **__: self._show()

    @contextmanager
    def cell(self, code: str) -> Iterator[list[Any]]:
        """Wrap the run of one cell. Yields the list that will hold the figures that it shows."""
        self.user_ns["_i"] = self._history[-1]
        self._history.append(code)
        self._shown = []
        try:
            yield self._shown
        finally:
            self._show()

    def keep_output(self, value: object) -> None:
        """Put the value of the cell that has just run in `Out` and `_`, which tests may read."""
        if value is None:
            return
        previous = next(reversed(self._outputs.values()), None)
        # IPython leaves `_` alone once the notebook has given it a value of its own.
        if self.user_ns.get("_", previous) is previous:
            self.user_ns["_"] = value
        self._outputs[len(self._history) - 1] = value

    def _show(self) -> None:
        """Keep the open figures for `as_pictures`, and close them as Jupyter does."""
        if pyplot := sys.modules.get("matplotlib.pyplot"):
            self._display(*map(pyplot.figure, pyplot.get_fignums()))
            pyplot.close("all")

    def _display(self, *values: object, **options: object) -> None:
        for value in values:
            if not (hasattr(type(value), "savefig") or hasattr(type(value), "_repr_png_")):
                print(value)
            elif len(self._shown) < MOST_PICTURES and not any(value is v for v in self._shown):
                self._shown.append(value)

    def run_line_magic(self, name: str, line: str) -> object:
        if name == "run":
            script, *arguments = (word for word in shlex.split(line) if word != "-i")
            self._run_script(script, arguments, shares_names="-i" in line.split())
        elif name == "cd":
            with suppress(OSError):
                os.chdir(line.strip("\"'"))
        elif name in ("env", "set_env") and (setting := re.match(r"(\w+)[ =](.*)", line)):
            os.environ[setting[1]] = setting[2]
        elif name in ("mkdir", "cp", "mv"):
            self.system(f"{name} {line}")
        return str(Path.cwd()) if name == "pwd" else None

    def _run_script(self, script: str, arguments: list[str], shares_names: bool) -> None:
        script = script if script.endswith(".py") else f"{script}.py"
        before, sys.argv = sys.argv, [script, *arguments]
        try:
            # When a script exits, IPython goes on with the cell.
            with suppress(SystemExit):
                given = self.user_ns if shares_names else None
                made = runpy.run_path(script, given, run_name="__main__")
                self.user_ns.update({k: v for k, v in made.items() if not k.startswith("__")})
        finally:
            sys.argv = before

    def run_cell_magic(self, name: str, line: str, body: str) -> None:
        """Run `%%capture NAME` or `%%writefile FILE`. Other cell magics never get this far."""
        *options, target = shlex.split(line)
        if name != "capture":
            with Path(target).open("a" if "-a" in options else "w", encoding="utf-8") as file:
                file.write(f"{body}\n")
            return
        with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
            exec(cell_as_python(body, keep_magics=True), self.user_ns)
        if target.isidentifier():
            self.user_ns[target] = SimpleNamespace(
                stdout=out.getvalue(), stderr=err.getvalue(), outputs=[], show=lambda: None
            )

    def system(self, line: str) -> None:
        """Run a line such as `!ls`, and print its output."""
        for printed in self.getoutput(line):
            print(printed)

    def _expanded(self, variable: re.Match[str]) -> str:
        return str(self.user_ns.get(variable[1] or variable[2], variable[0]))

    def getoutput(self, line: str) -> list[str]:
        """Imitate a simple shell line, and return its output. As in IPython, it never raises."""
        with suppress(OSError, ValueError, IndexError):
            command, *words = shlex.split(_VARIABLE.sub(self._expanded, line))
            paths = [word for word in words if not word.startswith("-")]
            match command, paths:
                case "mkdir", _:
                    for path in paths:
                        Path(path).mkdir(parents=True, exist_ok=True)
                case "cp", [source, target]:
                    if Path(target).is_dir():
                        target = str(Path(target, Path(source).name))
                    shutil.copyfile(source, target)
                case "mv", [source, target]:
                    shutil.move(source, target)
                case "unzip" | "tar", _:
                    folder = paths[-1] if "-d" in words or "-C" in words else "."
                    shutil.unpack_archive(next(filter(os.path.isfile, paths), ""), folder)
                case "ls", _:
                    return sorted(path.name for path in Path(*paths[:1]).iterdir())
                case "cat", [path]:
                    return Path(path).read_text("utf-8").splitlines()
                case "echo", _:
                    return [" ".join(words)]
                case (("python" | "python3"), [script, *_]) if script.endswith(".py"):
                    run = [sys.executable, *words]
                    done = subprocess.run(run, input="", capture_output=True, text=True)
                    return (done.stdout + done.stderr).splitlines()
        return []


def as_pictures(figures: Iterable[Any]) -> Iterator[str]:
    """Draw figures and images as base64 PNG. One that cannot be drawn is left out."""
    for figure in figures:
        with suppress(Exception):
            if hasattr(figure, "savefig"):
                file = io.BytesIO()
                figure.savefig(file, format="png", dpi=_PICTURE_DPI, bbox_inches="tight")
                yield base64.b64encode(file.getvalue()).decode()
            else:
                yield base64.b64encode(figure._repr_png_()).decode()
