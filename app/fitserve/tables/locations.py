"""What may stand where a table is asked for, and what to call it."""

import os
import re
from pathlib import Path
from typing import Any, TypeAlias

from fitserve.databases import SQLITE, is_url
from fitserve.errors import UsageError
from fitserve.frames import is_frame

Location: TypeAlias = str | Path | Any
"""A file, a folder of Parquet parts, a database's URL, standard input, or a data frame."""

STANDARD_INPUT = "-"
HANDED_OVER = "the input"
QUERY_RESULT = "the query's result"

_SIGN_IN = re.compile(":.*@|password=")


def check_location(location: Location, sql: str | None) -> None:
    """Refuse what is not there. What may be a misspelt URL, with a password, is not quoted."""
    if not (isinstance(location, str | os.PathLike) or is_frame(location)):
        kind = type(location).__name__
        raise UsageError(
            f"Give a pandas or Polars DataFrame, an Arrow table or a path, not a {kind}."
        )
    if sql and not is_database(without_sqlite_scheme(location)):
        raise UsageError(
            "--sql needs a SQLite file or a URL that starts with postgresql://, and what was given "
            "is neither. Check the path."
        )
    if not sql and is_database(location):
        raise UsageError(
            "A database needs a query: give --sql 'SELECT * FROM TABLE'. A table at any other URL "
            "must be downloaded first."
        )
    if not sql and is_named(location) and not Path(location).exists():
        shown = "of that name" if _SIGN_IN.search(str(location)) else location
        raise UsageError(f"There is no file {shown}. Check the path.")


def without_sqlite_scheme(location: Location) -> Location:
    return location.removeprefix(SQLITE) if isinstance(location, str) else location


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
    if not is_named(location) or _SIGN_IN.search(str(location)):
        return HANDED_OVER
    return Path(os.path.abspath(location)).name  # noqa: PTH100


def stem_of(location: Location) -> str | None:
    """A file's name without its endings. A URL, a pipe or a frame has none."""
    if is_url(location) or not is_named(location):
        return None
    return Path(re.sub(r"(?i)\.(gz|zip)$", "", title_of(location))).stem
