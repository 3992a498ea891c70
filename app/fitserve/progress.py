"""How long work tells its caller what it is doing."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Progress = Callable[[str], None]


def silent(message: str) -> None:
    """The progress of a caller who wants none, and no bar either."""


@contextmanager
def bar(progress: Progress, total: int | None, done: Callable[[], int]) -> Iterator[None]:
    """On a terminal, a bar that asks how much is `done`. With no total it pulses."""
    if progress is silent or not sys.stderr.isatty():
        yield
        return
    from rich import progress as bars
    from rich.console import Console
    from rich.live import Live

    counted = [bars.MofNCompleteColumn()] if total else []
    shown = bars.Progress(bars.BarColumn(), *counted, bars.TimeElapsedColumn())
    task = shown.add_task("", total=total)

    def updated() -> bars.Progress:
        shown.update(task, completed=done() if total else 0)
        return shown

    with Live(get_renderable=updated, console=Console(stderr=True), transient=True):
        yield
