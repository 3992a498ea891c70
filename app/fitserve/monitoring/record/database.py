"""Opens the record, in SQLite or PostgreSQL, and brings its schema up to date."""

import os
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, Literal

from sqlalchemy import Connection, QueuePool, create_engine, inspect
from sqlalchemy.exc import SQLAlchemyError

from fitserve.databases import connect_postgres, is_url, without_password
from fitserve.errors import Unavailable, UsageError, missing_extra, shortened
from fitserve.monitoring.record.schema import REVISION, REVISION_TABLE

ROWS_A_STATEMENT = 500

_PATIENCE = 5
"""Seconds to wait for a lock or a connection."""
_MIGRATION_LOCK = 0x66697473
_SQLITE_SETTINGS = (
    "page_size=8192",
    "journal_mode=WAL",  # Readers and the writer do not wait for each other.
    "journal_size_limit=64000000",
    "wal_autocheckpoint=5000",
    "cache_size=-8000",
    "temp_store=MEMORY",  # Or a statement of many rows keeps its own journal in a file.
    "synchronous=NORMAL",
    "secure_delete=ON",
)


class RecordError(Unavailable):
    """The database failed. The message is for its operator, and holds no row and no password."""


class Database:
    """A path is opened at once. A server may be away for now, so it is left until it is used."""

    def __init__(self, location: str, *, create: bool = False) -> None:
        self.is_shared = is_url(location)
        self._is_current, self._migrating = False, threading.Lock()
        self._file: tuple[Path, int] | None = None
        if self.is_shared:
            self.name, dialect = without_password(location), "postgresql+psycopg://"
            limits = {"connect_timeout": _PATIENCE, "tcp_user_timeout": 30_000}
            connect: Any = partial(connect_postgres, location, keepalives_idle=10, **limits)
        else:
            self.name, dialect = location, "sqlite://"
            path = _sqlite_file(location, create)
            self._file, connect = (path, path.stat().st_ino), partial(_connect_sqlite, path)
        try:
            self._engine = create_engine(
                dialect,
                creator=connect,
                poolclass=QueuePool,
                pool_pre_ping=self.is_shared,
                hide_parameters=True,
            )
        except ImportError:
            raise missing_extra("PostgreSQL", "postgres") from None
        if not self.is_shared:
            with self.reading():
                pass
            self.close()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        if self._file and _is_gone(*self._file):
            raise RecordError(
                f"The record {self.name} was moved, replaced or deleted. Put it back, or restart."
            )
        try:
            with self._engine.connect() as connection:
                if not self._is_current:
                    self._migrate(connection)
                yield connection
        except SQLAlchemyError as error:
            self._is_current = False  # It may come back empty, or restored from a backup.
            cause = shortened(str(getattr(error, "orig", error)).partition("\n")[0], 200)
            raise RecordError(f"The record in {self.name} cannot be used: {cause}.") from None

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """One transaction."""
        with self.reading() as connection:
            self._begin(connection)
            yield connection
            connection.commit()

    def in_bulk(
        self, connection: Connection, statement: str, types: str, rows: Sequence[Sequence[Any]]
    ) -> None:
        """Run a statement in which `{rows}` is a table of `column1` and so on, of these types.

        `executemany` would give up the GIL for each row, and wait for a busy server to return it.
        """
        kinds = types.split()
        for start in range(0, len(rows), ROWS_A_STATEMENT):
            part = rows[start : start + ROWS_A_STATEMENT]
            if self.is_shared:
                arrays = ", ".join(f"%b::{kind}[]" for kind in kinds)
                names = ", ".join(f"column{n + 1}" for n in range(len(kinds)))
                table = f"unnest({arrays}) AS given ({names})"
                values = tuple(map(list, zip(*part, strict=True)))
            else:
                marks = f"({','.join('?' * len(kinds))})"
                table = f"(VALUES {','.join([marks] * len(part))}) AS given"
                values = tuple(chain.from_iterable(part))
            connection.exec_driver_sql(statement.format(rows=table), [values])

    def checkpoint(self, mode: Literal["PASSIVE", "TRUNCATE"]) -> bool:
        """Copy SQLite's log into its file, and say whether no reader stood in the way.

        Until then the file lacks the new rows and holds the deleted ones. So does the log, until
        it is truncated, which waits for readers.
        """
        if self.is_shared:
            return True
        with self.reading() as connection:
            return not connection.exec_driver_sql(f"PRAGMA wal_checkpoint({mode})").scalar()

    def close(self) -> None:
        self._engine.dispose()

    def _begin(self, connection: Connection) -> None:
        if not self.is_shared:
            # A transaction that has read cannot wait for the lock to write, so it is taken first.
            connection.exec_driver_sql("BEGIN IMMEDIATE")

    def _migrate(self, connection: Connection) -> None:
        with self._migrating:
            if _revision(connection) != REVISION:
                self._begin(connection)
                if self.is_shared:  # Replicas start together, and take turns.
                    connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})")
                self._upgrade(connection)
            connection.commit()
            self._is_current = True

    def _upgrade(self, connection: Connection) -> None:
        # Alembic takes memory that most starts have no use for.
        from alembic.command import upgrade
        from alembic.config import Config
        from alembic.util import CommandError

        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", f"{__package__}:migrations")
        try:
            upgrade(config, REVISION)
        except CommandError:
            raise RecordError(
                f"The record in {self.name} was made by a later fitserve. Upgrade this one."
            ) from None


def _revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table(REVISION_TABLE):
        return None
    return connection.exec_driver_sql(f"SELECT version_num FROM {REVISION_TABLE}").scalar()


def _sqlite_file(location: str, create: bool) -> Path:
    if "password" in location.lower() and "=" in location:
        raise UsageError("--record takes a path, or a URL that begins with postgresql://.")
    path = Path(location).expanduser().absolute()
    if not (create or path.is_file()):
        raise UsageError(f"There is no record {location}. Give what `serve --record` was given.")
    try:
        # It will hold people's data, so it is its owner's alone. An existing file is not opened,
        # since closing it would release the locks of this process's connections.
        if not path.is_file():
            os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
    except OSError as error:
        advice = "Give --record a file in a folder that exists and can be written to."
        raise UsageError(
            f"Cannot keep a record in {location}: {error.strerror}. {advice}"
        ) from None
    return path


def _is_gone(path: Path, inode: int) -> bool:
    """An open connection would go on writing to a file that nobody can find."""
    try:
        return path.stat().st_ino != inode
    except OSError:
        return True


def _connect_sqlite(path: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(
        f"{path.as_uri()}?mode=rw",
        _PATIENCE,
        uri=True,
        isolation_level=None,
        check_same_thread=False,
        cached_statements=8,  # Those with many rows are large.
    )
    try:
        for setting in _SQLITE_SETTINGS:
            connection.execute(f"PRAGMA {setting}")
    except BaseException:
        connection.close()
        raise
    return connection
