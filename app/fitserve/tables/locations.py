"""What may stand where a table is asked for, and what to call it."""

import os
from pathlib import Path
from typing import Any, TypeAlias

from fitserve.databases import is_url

Location: TypeAlias = str | Path | Any
"""A file, a folder of Parquet parts, a database's URL, standard input, or a data frame."""

STANDARD_INPUT = "-"
SQLITE_URL = "sqlite:///"
HANDED_OVER = "the input"
QUERY_RESULT = "the query's result"


def is_named(location: Location) -> bool:
    """Whether it is a path or a URL, and so can be read again another day."""
    return isinstance(location, str | os.PathLike) and not is_standard_input(location)


def is_standard_input(location: Location) -> bool:
    return isinstance(location, str | os.PathLike) and os.fspath(location) == STANDARD_INPUT


def is_file(location: Location) -> bool:
    return is_named(location) and os.path.isfile(location)  # noqa: PTH113 (no error if too long)


def is_database(location: Location) -> bool:
    return is_url(location) or (
        is_file(location) and first_bytes(location, 15) == b"SQLite format 3"
    )


def first_bytes(path: str | Path, count: int) -> bytes:
    with Path(path).open("rb") as file:
        return file.read(count)


def title_of(location: Location, sql: str | None = None) -> str:
    """What messages call the table. It holds no part of a URL."""
    if sql or is_url(location):
        return QUERY_RESULT
    return Path(os.path.abspath(location)).name if is_named(location) else HANDED_OVER  # noqa: PTH100
