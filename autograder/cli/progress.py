"""A progress bar that appears only on a terminal, and only once there is something to mark."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

_REDRAW_SECONDS = 0.1


@contextmanager
def progress_bar() -> Iterator[Callable[[int, int], None]]:
    """Yield a function to call with the number done and the total."""
    draw: Callable[[int], None] | None = None
    drawn_at = 0.0

    def advance(done: int, total: int) -> None:
        nonlocal draw, drawn_at
        if sys.stderr.isatty() and time.monotonic() - drawn_at >= _REDRAW_SECONDS:
            draw = draw or stack.enter_context(_bar(total))
            draw(done)
            drawn_at = time.monotonic()

    with ExitStack() as stack:
        yield advance


@contextmanager
def _bar(total: int) -> Iterator[Callable[[int], None]]:
    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.TextColumn("Marking"),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task("", total=total)
        yield lambda done: bar.update(task, completed=done, refresh=True)
