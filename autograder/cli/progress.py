"""A progress bar that appears only on a terminal, and only once there is something to do."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

Progress = Callable[[str, int, int], None]
"""Takes the name of the stage, the number done and the total."""

_REDRAW_SECONDS = 0.1


@contextmanager
def progress_bar() -> Iterator[Progress]:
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
