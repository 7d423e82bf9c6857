"""`python grade.py`: check the work, watch it, or draw it. None of this needs make."""

import argparse
import contextlib
import gc
import importlib
import io
import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from autograder.model.assignment import read_assignment
from autograder.student import NotYet, require

if TYPE_CHECKING:
    from autograder.student.home import FrontEnd

# Other pytest plugins would slow the checks down or change them, so none is loaded. Nor is an
# instructor's conftest.py, which is only for the pytest that runs inside the sandbox.
_PYTEST_OPTIONS = (
    "--disable-plugin-autoload",
    "--noconftest",
    "--override-ini=addopts=",
    "-pno:terminal",
    "-pno:cacheprovider",
)
_POLL_SECONDS = 0.25
_SCREENLESS_BACKENDS = ("agg", "pdf", "ps", "svg", "cairo", "template")


def main(folder: Path, arguments: list[str]) -> int:
    """Run the command in `arguments` on the release in `folder`, and return the exit status."""
    parser = argparse.ArgumentParser(prog="python grade.py", description=__doc__)
    parser.add_argument(
        "command", nargs="?", default="grade", choices=["grade", "watch", "plot", "explore"]
    )
    parser.add_argument("--task", help="check only this task, and those that it builds on")
    parser.add_argument("--file", type=Path, help="use this file in place of the usual one")
    parser.add_argument(
        "--details", action="store_true", help="also show the whole call, and your variables"
    )
    options = parser.parse_args(arguments)
    folder = folder.resolve()
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A Windows console cannot show every character that student code may print.
        sys.stdout.reconfigure(errors="backslashreplace")
    pytest_options = [f"--task={options.task}"] if options.task else []
    if options.file:
        options.file = options.file.absolute()
        pytest_options.append(f"--file={options.file}")
    if options.details:
        pytest_options.append("--details")
    try:
        if options.command == "grade":
            # For speed, hide NumPy's and pytest's long-lived objects from the garbage collector.
            gc.disable()
            require("numpy", "pytest")
            gc.freeze()
            gc.enable()
            return check(folder, options=pytest_options)
        if options.command == "watch":
            from autograder.student.work import usual_files

            usual = [folder / name for name in usual_files(read_assignment(folder))]
            command = [sys.executable, str(folder / "grade.py"), "grade", *pytest_options]
            watch([options.file] if options.file else usual, lambda: subprocess.run(command))
            return 0
        module = "plots" if options.command == "plot" else "explore"
        return draw(folder, module, folder / "plots", options.file)
    except ModuleNotFoundError as error:
        # `require` exits with advice on installing the package, so no traceback is shown.
        require(error.name or "")
        raise
    except KeyboardInterrupt:
        print("\nStopped.")
        return 2


def check(folder: Path, front_end: "FrontEnd | None" = None, options: Sequence[str] = ()) -> int:
    """Run the visible checks, with these options for pytest. A `front_end` gets the reports."""
    import pytest

    from autograder.student import plugin
    from autograder.student.home import FRONT_END, CheckFiles

    FRONT_END.set(front_end)
    status: int = pytest.ExitCode.NO_TESTS_COLLECTED
    if paths := CheckFiles(folder).paths:
        # The paths are relative, since pytest would misread a folder's name that has [ or ::.
        with contextlib.chdir(folder):
            status = pytest.main([*paths, *_PYTEST_OPTIONS, *options], [plugin])
    if status == pytest.ExitCode.NO_TESTS_COLLECTED:
        print("All the checks of this assignment are hidden, so there are none to run here.")
        return 0
    return int(status)


def watch(paths: Sequence[Path], run: Callable[[], object]) -> None:
    """Call `run` now and after each save of any of `paths`, until Ctrl-C."""
    checked, previous = None, None
    with contextlib.suppress(KeyboardInterrupt):
        while True:
            current = [_saved_at(path) for path in paths]
            # Editors save in several steps, so wait until the file has settled.
            if current == previous and current != checked:
                checked = current
                print(f"\n--- {time.strftime('%H:%M:%S')} {'-' * 50}\n", flush=True)
                run()
                print(f"\nWatching {paths[0].name}. Save to check again; Ctrl-C stops.", flush=True)
            previous = current
            time.sleep(_POLL_SECONDS)
    print()


def _saved_at(path: Path) -> int | None:
    try:
        return path.stat().st_mtime_ns
    except FileNotFoundError:
        return None


def draw(folder: Path, module_name: str, out_folder: Path, file: Path | None = None) -> int:
    """Call `figures(student)` in plots.py or explore.py, and save and show the figures."""
    if not (folder / f"{module_name}.py").exists():
        print(f"This assignment has no {module_name}.py, so there is nothing to draw.")
        return 2
    try:
        figures = figures_of(folder, module_name, file)
    except NotYet as problem:
        print(problem)
        return 1
    from matplotlib import pyplot

    out_folder.mkdir(parents=True, exist_ok=True)
    for name, figure in figures.items():
        figure.savefig(path := out_folder / f"{name}.png", dpi=130)
        print(f"Saved {path}")
    if sys.stdout.isatty() and pyplot.get_backend().lower() not in _SCREENLESS_BACKENDS:
        pyplot.show()
    return 0


def figures_of(folder: Path, module_name: str, file: Path | None) -> dict[str, Any]:
    """Return the figures that plots.py or explore.py draws of the work, or raise `NotYet`.

    Experiments on faulty code would teach wrong lessons, so `explore` warns if a check fails.
    """
    require("numpy", "matplotlib")
    from autograder.runner.failures import Failure
    from autograder.runner.local import Unloadable, load
    from autograder.student.work import Unreadable, read_work

    # Switch breakpoint() off, since a drawing would stop at it hundreds of times.
    os.environ["PYTHONBREAKPOINT"] = "0"
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
    try:
        student = load(folder, read_work(read_assignment(folder), folder, file))
        figures: dict[str, Any] = importlib.import_module(module_name).figures(student)
    except (Unreadable, Unloadable, Failure) as error:
        raise NotYet(f"Nothing was drawn. {error}\nRun the checks to find out more.") from None
    if module_name == "explore" and not _passes(folder, file):
        print("Your code does not pass its checks yet, so these results may be wrong.")
    return figures


def _passes(folder: Path, file: Path | None) -> bool:
    """Whether the visible checks pass. We run pytest, since `assignments/` has no grade.py."""
    command = [sys.executable, "-m", "pytest", "--disable-plugin-autoload"]
    if file:
        command.append(f"--file={file}")
    return subprocess.run(command, cwd=folder, capture_output=True, check=False).returncode == 0
