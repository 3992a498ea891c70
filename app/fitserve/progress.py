"""How long work tells its caller what it is doing."""

import sys
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Progress = Callable[[str], None]
Item = TypeVar("Item")


def silent(message: str) -> None:
    """The progress of a caller who wants none, and no bar either."""


def with_bar(items: Iterable[Item], total: int) -> Iterator[Item]:
    """The items, counted by a bar while they come, if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield from items
        return
    from rich import progress
    from rich.console import Console

    columns = progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeElapsedColumn()
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        yield from bar.track(items, total)
