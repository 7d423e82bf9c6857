"""How every command prints."""

import sys
import textwrap
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from autograder.model.text import printable

Progress = Callable[[str, int, int], None]
"""Takes the name of the stage, the number done and the total."""

_WIDTH = 100
_REDRAW_SECONDS = 0.1


def say(*lines: str) -> None:
    """Print text that may come from a student, a file name or an LMS."""
    for line in lines:
        print(printable(line), flush=True)


def wrapped(text: str, first: str, later: str) -> str:
    """Wrap `text`, with `first` before its first line and `later` before the others."""
    # A path has to stay in one piece to be clicked or copied.
    return textwrap.fill(
        printable(text),
        _WIDTH,
        initial_indent=first,
        subsequent_indent=later,
        break_long_words=False,
        break_on_hyphens=False,
    )


def shortened(path: Path) -> Path:
    """Return `path` relative to the working folder, if it lies inside that."""
    here = Path.cwd().resolve()
    return path.relative_to(here) if path.is_relative_to(here) else path


@contextmanager
def resumable() -> Iterator[None]:
    """Turn Ctrl-C into a sentence, for a command that keeps what it has done so far."""
    try:
        yield
    except KeyboardInterrupt:
        print("\nStopped. The same command carries on from here.", file=sys.stderr)
        sys.exit(130)


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """Show a bar, but only on a terminal, and only once there is something to do."""
    draw: Progress | None = None
    drawn_at = 0.0

    def advance(stage: str, done: int, total: int) -> None:
        nonlocal draw, drawn_at
        if time.monotonic() - drawn_at >= _REDRAW_SECONDS and sys.stderr.isatty():
            draw = draw or stack.enter_context(_bar())
            draw(stage, done, total)
            drawn_at = time.monotonic()

    with ExitStack() as stack:
        yield advance


@contextmanager
def _bar() -> Iterator[Progress]:
    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.TextColumn("{task.description}"),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
    ) as bar:

        def draw(stage: str, done: int, total: int) -> None:
            if not bar.tasks or bar.tasks[0].description != stage:
                for finished in bar.task_ids:
                    bar.remove_task(finished)
                bar.add_task(stage, total=total, completed=done)
            bar.update(bar.task_ids[0], completed=done, refresh=True)

        yield draw
