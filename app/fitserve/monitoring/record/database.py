"""Opens the prediction log, in SQLite or PostgreSQL, and brings its schema up to date."""

import os
import re
import sqlite3
import threading
import time
import weakref
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import orjson
import sqlalchemy
from sqlalchemy import Connection, QueuePool, Select, create_engine, func, inspect, select
from sqlalchemy.exc import SQLAlchemyError

from fitserve.databases import connect_postgres, is_url, without_password
from fitserve.errors import Unavailable, UsageError, missing_extra, shortened
from fitserve.monitoring.record.schema import READABLE, REVISION, REVISION_TABLE

ROWS_A_STATEMENT = 500

_PATIENCE = 5
"""Seconds to wait for a lock or a connection."""
_STALLED = 3
"""After so many times as long with nothing written, a database is no longer slow, but away."""
_LOCK = 0x66697473
_BUSY = ("SQLITE_BUSY", "55P03", "40P01")
"""With PostgreSQL's codes for a lock that was not got in time, and for a deadlock."""
_OLDEST_SQLITE, _OLDEST_SQLALCHEMY = (3, 33), (2, 0, 21)
"""The first with `UPDATE … FROM`, and with `aggregate_strings`."""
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


class BusyError(RecordError):
    """Another connection holds a lock."""


class Database:
    """A path is opened at once. A server may be away for now, so it is left until it is used."""

    def __init__(self, location: str, *, create: bool = False) -> None:
        self.is_shared = is_url(location)
        self._revision: str | None = None
        self._migrating, self._written = threading.Lock(), 0.0
        self._file: tuple[Path, int] | None = None
        _require("SQLAlchemy", sqlalchemy.__version__, _OLDEST_SQLALCHEMY)
        if self.is_shared:
            self.name, dialect = without_password(location), "postgresql+psycopg://"
            limits = {"connect_timeout": _PATIENCE, "tcp_user_timeout": 30_000}
            connect: Any = partial(connect_postgres, location, keepalives_idle=10, **limits)
        else:
            _require("SQLite", sqlite3.sqlite_version, _OLDEST_SQLITE)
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
                isolation_level="READ COMMITTED" if self.is_shared else None,
            )
        except ImportError:
            raise missing_extra("PostgreSQL", "postgres") from None
        # From Python 3.13, sqlite3 warns of a connection that is collected while it is open.
        weakref.finalize(self, self._engine.dispose).atexit = False
        if not self.is_shared:
            with self.reading([REVISION] if create else READABLE):
                pass
            self.close()

    @contextmanager
    def reading(self, revisions: Sequence[str] = READABLE) -> Iterator[Connection]:
        """A log of none of these revisions is migrated first."""
        named = f"The prediction log {self.name}"
        if self._file and _is_gone(*self._file):
            raise RecordError(f"{named} was moved, replaced or deleted. Put it back, or restart.")
        try:
            with self._engine.connect() as connection:
                if self._revision not in revisions:
                    self._migrate(connection, revisions)
                yield connection
        except SQLAlchemyError as error:
            self._revision = None  # It may come back empty, or restored from a backup.
            own = getattr(error, "orig", error)
            code = getattr(own, "sqlstate" if self.is_shared else "sqlite_errorname", None) or ""
            kind = BusyError if code.startswith(_BUSY) else RecordError
            cause = shortened(str(own).partition("\n")[0], 200)
            raise kind(f"{named} cannot be used: {cause}.") from None

    @contextmanager
    def writing(self, *, alone: bool = True) -> Iterator[Connection]:
        """One transaction. In PostgreSQL, those that are not `alone` may run beside each other."""
        with self.reading([REVISION]) as connection:
            self._begin(connection, alone)
            yield connection
            connection.commit()

    def has_stalled(self, since: float) -> bool:
        """Whether nothing has been written for long. In SQLite, other processes' writing counts."""
        if self._file:
            with suppress(OSError):
                since = max(since, _wal(self._file[0]).stat().st_mtime)
        return time.time() - max(since, self._written) > _STALLED * _PATIENCE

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
            self._written = time.time()

    def checkpoint(self) -> None:
        """Copy SQLite's log into its file, as far as no reader stands in the way."""
        if not self.is_shared:
            with self.reading() as connection:
                connection.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)")

    def erase_deleted(self) -> None:
        """Leave nothing of deleted rows in SQLite's files, or to a query in PostgreSQL."""
        if not self._file:
            return self._replace_statistics()
        # That holds the lock for long, so it shows servers that the log is slow, and not away.
        with ThreadPoolExecutor(1) as pool:
            replacing = pool.submit(self._replace_file)
            while wait([replacing], _PATIENCE / 5).not_done:
                with suppress(OSError):
                    os.utime(_wal(self._file[0]))
        return replacing.result()

    def close(self) -> None:
        self._engine.dispose()

    def _replace_file(self) -> None:
        with self.reading() as connection:
            # Pages keep stale copies of rows that were moved, which only a new file is without.
            # That is built on disk, since it is as large as the log. ANALYZE may have kept keys.
            for step in ("DROP TABLE IF EXISTS sqlite_stat4", "PRAGMA temp_store=FILE", "VACUUM"):
                connection.exec_driver_sql(step)
            deadline = time.monotonic() + _STALLED * _PATIENCE
            # It waits for readers, but not for a server's own checkpoint.
            while connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
                if time.monotonic() > deadline:
                    raise RecordError(f"Another program is reading {self.name}. Close that.")
                time.sleep(0.1)

    def _replace_statistics(self) -> None:
        """ANALYZE leaves an empty table's as they were, so it is shown a row that is not kept."""
        with self.writing(alone=False) as connection:
            run = connection.exec_driver_sql
            owner = "SELECT pg_has_role(relowner, 'USAGE') FROM pg_class WHERE oid = %s::regclass"
            if not run(owner, ("fitserve_predictions",)).scalar():  # ANALYZE would only warn.
                raise RecordError("Only the tables' owner can renew pg_stats. Connect as that.")
            run("INSERT INTO fitserve_predictions VALUES ('', '', 0, 0, 0, '', '{}', '{}')")
            run("ANALYZE fitserve_predictions, fitserve_notices")
            run("DELETE FROM fitserve_predictions WHERE model = ''")

    def _begin(self, connection: Connection, alone: bool = True) -> None:
        # A transaction that has read cannot wait for the lock to write, so it is taken first.
        connection.exec_driver_sql(
            # A replica that freezes must not keep the lock.
            "SET LOCAL idle_in_transaction_session_timeout = '30s'; "
            f"SET LOCAL lock_timeout = '{_PATIENCE}s'; "
            f"SELECT pg_advisory_xact_lock{'' if alone else '_shared'}({_LOCK})"
            if self.is_shared
            else "BEGIN IMMEDIATE"
        )

    def _migrate(self, connection: Connection, revisions: Sequence[str]) -> None:
        with self._migrating:
            if (revision := _revision(connection)) not in revisions:
                self._begin(connection)  # Replicas start together, and take turns.
                self._upgrade(connection)
                revision = REVISION
            connection.commit()
            self._revision = revision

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
                f"The prediction log {self.name} was made by a later fitserve. Upgrade this one."
            ) from None


def json_values(connection: Connection, texts: Select[Any]) -> list[Any]:
    """A column of JSON. It comes as one text, since a driver gives up the GIL for every row."""
    joined = func.aggregate_strings(texts.subquery().c[0], ",")
    return list(orjson.loads(f"[{connection.scalar(select(joined)) or ''}]"))


def _require(name: str, version: str, oldest: tuple[int, ...]) -> None:
    if tuple(map(int, re.findall(r"\d+", version))) < oldest:
        raise RecordError(
            f"The prediction log needs {name} {'.'.join(map(str, oldest))} or later, and this "
            f"Python has {version}. Upgrade it."
        )


def _revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table(REVISION_TABLE):
        return None
    return connection.exec_driver_sql(f"SELECT version_num FROM {REVISION_TABLE}").scalar()


def _sqlite_file(location: str, create: bool) -> Path:
    if "password" in location.lower() and "=" in location:
        raise UsageError("--record takes a path, or a URL that begins with postgresql://.")
    path = Path(location).expanduser().absolute()
    if not (create or path.is_file()):
        raise UsageError(f"There is no prediction log {location}. Give what `serve --record` has.")
    try:
        # It will hold people's data, so it is its owner's alone. An existing file is not opened,
        # since closing it would release the locks of this process's connections.
        if not path.is_file() or (create and not _is_writable(path)):
            os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
    except OSError as error:
        advice = "Give --record a file in a folder that exists and can be written to."
        raise UsageError(
            f"Cannot keep a prediction log in {location}: {error.strerror}. {advice}"
        ) from None
    return path


def _is_gone(path: Path, inode: int) -> bool:
    """An open connection would go on writing to a file that nobody can find."""
    try:
        return path.stat().st_ino != inode
    except OSError:
        return True


def _wal(path: Path) -> Path:
    return Path(f"{path.resolve()}-wal")


def _is_writable(path: Path) -> bool:
    return os.access(path, os.W_OK) and os.access(path.resolve().parent, os.W_OK)


def _connect_sqlite(path: Path) -> sqlite3.Connection:
    # Even to read, SQLite makes two files beside this one. Where it cannot, it reads those of a
    # running server, or a copy's write-ahead log with an index in memory, or the file alone.
    settings: Sequence[str] = ()
    if _is_writable(path := path.resolve()):
        mode, settings = "mode=rw", _SQLITE_SETTINGS
    elif not _wal(path).exists():
        mode = "immutable=1"
    elif Path(f"{path}-shm").exists():
        mode = "mode=ro"
    else:
        mode, settings = "mode=ro&vfs=unix-none", ["locking_mode=EXCLUSIVE"]
    connection = sqlite3.connect(
        f"{path.as_uri()}?{mode}",
        timeout=_PATIENCE,
        uri=True,
        isolation_level=None,
        check_same_thread=False,
        cached_statements=8,  # Those with many rows are large.
    )
    try:
        for setting in settings:
            connection.execute(f"PRAGMA {setting}")
    except BaseException:
        connection.close()
        raise
    return connection
