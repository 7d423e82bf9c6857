"""The helpers with which every command prints."""

import sys
import textwrap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from autograder.model.text import printable

_WIDTH = 100
_BAR_WIDTH, _PROGRESS_LINE_WIDTH = 30, 70


def say(*lines: str) -> None:
    """Print lines with control characters spelt out, since the text may come from a student."""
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
    """On Ctrl-C, say that the same command will carry on, and exit without a traceback."""
    try:
        yield
    except KeyboardInterrupt:
        print("\nStopped. The same command carries on from here.", file=sys.stderr)
        sys.exit(130)


@contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int], None]]:
    """Yield a function `advance(stage, done, total)`, which draws a progress bar."""
    is_terminal = sys.stderr.isatty()

    def redraw(line: str) -> None:
        if is_terminal:
            print(f"\r{line:<{_PROGRESS_LINE_WIDTH}}\r", end="", file=sys.stderr, flush=True)

    def advance(stage: str, done: int, total: int) -> None:
        bar = "#" * (_BAR_WIDTH * done // max(total, 1))
        redraw(f"{stage} [{bar:<{_BAR_WIDTH}}] {done:,}/{total:,}")

    try:
        yield advance
    finally:
        redraw("")
