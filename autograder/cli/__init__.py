"""The `autograder` command: arguments and printing only."""

import gc
import io
import sys
import traceback
from contextlib import nullcontext

from autograder.grading.workers import head_start
from autograder.install import provide
from autograder.model.errors import KitError
from autograder.model.text import printable

_NEED_A_WORKER = ("grade", "demo", "verify", "release")
# Most of a run's objects live to its end, so collecting garbage after every 700 wastes time.
_OBJECTS_BETWEEN_COLLECTIONS = 50_000


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A Windows console cannot show every student's name.
        sys.stdout.reconfigure(errors="backslashreplace")
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    arguments = sys.argv[1:]
    try:
        provide(arguments)
        command = arguments[0] if arguments else ""
        needs_worker = command in _NEED_A_WORKER and "--help" not in arguments
        with head_start() if needs_worker else nullcontext():
            _run(arguments)
    except (KitError, OSError) as error:
        # This is imported late, because nothing may delay the first worker.
        from autograder.files import error_message

        print(printable(error_message(error)), file=sys.stderr)
        sys.exit(2)
    except Exception:
        # Python's own status for this is 1, which here would mean that the class was graded.
        traceback.print_exc()
        sys.exit(2)


def _run(arguments: list[str]) -> None:
    match arguments:
        # A learner runs this after every edit, so it goes without loading the argument parser.
        case ["grade", name] if not name.startswith("-"):
            from autograder.cli.own_work import grade_own_work
            from autograder.cli.terminal import resumable

            with resumable():
                sys.exit(0 if grade_own_work(name) else 1)
    from autograder.cli.commands import app

    app()
