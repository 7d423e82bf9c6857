"""The `autograder` command. This package only reads arguments and prints results."""

import gc
import io
import sys
import traceback
from contextlib import nullcontext

from autograder.grading.workers import head_start
from autograder.install import install_what_is_needed
from autograder.model.errors import KitError
from autograder.model.text import printable

_NEED_A_WORKER = ("grade", "demo", "verify", "release")
# Most of a run's objects live to its end, so Python's frequent garbage collection is wasted.
_OBJECTS_BETWEEN_COLLECTIONS = 50_000


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A Windows console cannot show every student's name.
        sys.stdout.reconfigure(errors="backslashreplace")
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    arguments = sys.argv[1:]
    try:
        install_what_is_needed(arguments)
        command = arguments[0] if arguments else ""
        needs_worker = command in _NEED_A_WORKER and "--help" not in arguments
        # The first worker process starts now, and loads pytest while this one loads the rest.
        with head_start() if needs_worker else nullcontext():
            _run(arguments)
    except (KitError, OSError) as error:
        # An import at the top of this file would delay the start of the first worker.
        from autograder.files import error_message

        print(printable(error_message(error)), file=sys.stderr)
        sys.exit(2)
    except Exception:
        # An uncaught error would exit with 1, which means "graded, but some work needs attention".
        traceback.print_exc()
        sys.exit(2)


def _run(arguments: list[str]) -> None:
    match arguments:
        # A learner runs this after every edit, so it skips the slow import of Typer.
        case ["grade", name] if not name.startswith("-"):
            from autograder.cli.own_work import grade_own_work
            from autograder.cli.terminal import resumable

            with resumable():
                sys.exit(0 if grade_own_work(name) else 1)
    from autograder.cli.commands import app

    app()
