"""Reads a query's result from SQLite or PostgreSQL, where the database forbids it to write."""

import os
import pickle
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from fitserve.databases import connect_postgres, is_url
from fitserve.errors import BadTable, shortened
from fitserve.tables.locations import QUERY_RESULT, Location, without_sqlite_scheme
from fitserve.tables.source import CHUNK_CHARACTERS, CHUNK_ROWS, Chunk, Source, spooled

_FIRST_ROWS = 64


def open_query(database: Location, sql: str, folder: Path) -> Source:
    """The query runs once, into a copy in `folder`. Run again, it might give other rows."""
    database = os.fspath(without_sqlite_scheme(database))
    run = _postgres if is_url(database) else _sqlite
    with run(database, sql) as cursor:
        if not cursor.description:
            raise _failure("it gives no columns")
        headings = [column[0].strip() for column in cursor.description]
        ends = [0]
        chunks = spooled(_fetched(cursor, ends), folder / "result")
    return Source(QUERY_RESULT, headings, chunks, "row", has_types=True, estimated_rows=ends[-1])


def _fetched(cursor: Any, ends: list[int]) -> Iterator[Chunk]:
    """Adds the number of each chunk's last row to `ends`."""
    count = _FIRST_ROWS
    while rows := cursor.fetchmany(count):
        ends.append(ends[-1] + len(rows))
        yield (chunk := Chunk.of(range(ends[-2] + 1, ends[-1] + 1), zip(*rows, strict=True)))
        count = min(CHUNK_ROWS, 1 + count * CHUNK_CHARACTERS // len(pickle.dumps(chunk)))


@contextmanager
def _sqlite(path: str, sql: str) -> Iterator[Any]:
    try:
        with closing(
            sqlite3.connect(f"{Path(path).resolve().as_uri()}?mode=ro", uri=True)
        ) as connection:
            # ATTACH and VACUUM INTO would write another file.
            connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
            yield connection.execute(sql)
    except sqlite3.Error as error:
        raise _failure(str(error)) from None


@contextmanager
def _postgres(url: str, sql: str) -> Iterator[Any]:
    # The transaction is never committed. A cursor on the server gives the rows in batches, and
    # takes one statement only, so the query cannot end that transaction and begin another.
    with closing(connect_postgres(url, client_encoding="utf8")) as connection:
        import psycopg

        connection.read_only = True
        try:
            # psycopg reads these styles only. The query's own dates are read as before.
            connection.execute("SET LOCAL DateStyle = ISO; SET LOCAL IntervalStyle = postgres")
            with connection.cursor("fitserve") as cursor:
                yield cursor.execute(sql.encode(errors="replace"))
        except psycopg.Error as error:
            if isinstance(error, psycopg.DataError) and not error.sqlstate:
                raise BadTable(
                    f"The query gives a value that cannot be read: {shortened(str(error), 200)}. "
                    "Replace it in the query, as with NULLIF(COLUMN, 'infinity')."
                ) from None
            raise _failure(str(error).partition("\n")[0]) from None


def _failure(cause: str) -> BadTable:
    cause = shortened(cause, 300).rstrip(".")
    return BadTable(f"The query failed: {cause}. Give --sql one SELECT, which only reads.")
