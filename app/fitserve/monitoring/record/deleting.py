"""Deletes rows: those that have expired, and those of one person."""

import logging
from collections.abc import Callable, Iterable, Sequence
from itertools import product
from typing import Any

from sqlalchemy import Connection, delete, func, select, union

from fitserve.errors import NotFound, quoted, suggestion
from fitserve.monitoring.counts import moment
from fitserve.monitoring.record.database import Database, RecordError
from fitserve.monitoring.record.entries import first_id, key_text, now
from fitserve.monitoring.record.outcomes import note_forgotten
from fitserve.monitoring.record.schema import counts, notices, predictions, retention

_ROWS_AT_ONCE = 20_000
_DAY, _INTERVAL, _LEASE = 86_400_000, 60_000, 180_000
"""Milliseconds. A running server renews its claims at each interval, for a lease."""

_CLAIM = (
    "INSERT INTO fitserve_retention (model, days, is_default, last) SELECT * FROM {rows} "
    "WHERE true ON CONFLICT (model, days, is_default) DO UPDATE SET last = excluded.last"
)
_OUTLASTED = (
    "Rows of %r up to %s are kept for %g days, as another server keeps them. To delete them "
    "sooner, run `fitserve forget` with --before."
)

log = logging.getLogger("fitserve")


class Retention:
    """A server claims its models' rows, for its days. A row is kept for its longest claim.

    A claim outlives its server, unless the days were only the default and another has followed.
    """

    def __init__(self, served: Callable[[], Iterable[str]], days: float, is_default: bool) -> None:
        self._served, self._days, self._is_default = served, days, is_default
        self._next = 0.0
        self.models: set[str] = set()
        """Those that it has served, or written rows of."""

    def expire(self, database: Database, *, at_once: bool, is_last: bool) -> None:
        """If it is time to, renew the claims and delete some of the rows that none keeps."""
        if (time := now()) < self._next and not (at_once or is_last):
            return
        self.models.update(self._served())
        claimed, deleted = dict[str, int](), []
        with database.writing() as connection:
            for model, days, last in self._claims(database, connection, time, is_last):
                start, expired = claimed.get(model, 0), int(max(0, time - days * _DAY))
                claimed[model] = max(start, last + 1)
                if rows := _delete(connection, model, start, min(last + 1, expired)):
                    deleted.append((rows, model, days))
                if not self._next and model in self.models and days > self._days and last > expired:
                    log.warning(_OUTLASTED, model, moment(last // 1000), days)
        database.checkpoint()
        for each in deleted:
            log.info("Deleted %d rows of %r, which were over %g days old.", *each)
        if all(rows < _ROWS_AT_ONCE for rows, _, _ in deleted):
            self._next = time + min(_INTERVAL, self._days * _DAY / 10)

    def _claims(
        self, database: Database, connection: Connection, time: int, is_last: bool
    ) -> Sequence[Any]:
        """Renew its own, and give those that stand, with the longest first."""
        table, last = retention.c, time if is_last else time + _LEASE
        own = [(model, self._days, int(self._is_default), last) for model in self.models]
        database.in_bulk(connection, _CLAIM, "text float8 integer bigint", own)
        lapsed = (table.is_default == 1, table.last < time, table.model.in_(self.models))
        connection.execute(delete(retention).where(*lapsed))
        claims = select(table.model, table.days, table.last).order_by(table.days.desc())
        return connection.execute(claims).all()


def check_model(database: Database, model: str, others: Iterable[str]) -> None:
    """Refuse a name that is neither in the log nor among these."""
    names = union(
        select(counts.c.model),
        select(retention.c.model),
        select(func.min(predictions.c.model)).where(predictions.c.model >= model),
    )
    with database.writing(alone=False) as connection:
        known = sorted({*others, *filter(None, connection.scalars(names))})
    if model not in known:
        advice = suggestion(model, known) if known else "It is empty."
        raise NotFound(f"The prediction log has no model named {quoted(model)}. {advice}")


def forget(database: Database, model: str, keys: Iterable[str], before: int) -> int:
    """Delete the rows with these keys or ids, and those from before then. Returns how many."""
    table, deleted, rows = predictions.c, 0, _ROWS_AT_ONCE
    names, others, before = {*filter(None, map(key_text, keys))}, set[str](), min(before, now())
    with database.writing() as connection:
        for name, column in product(names, (table.key, table.id)):
            own = (table.model == model, column == name)
            for row in connection.execute(select(table.id, table.key).where(*own)):
                others.update(filter(None, row))
            deleted += connection.execute(delete(predictions).where(*own)).rowcount
        note_forgotten(database, connection, model, names, others, before)
    while rows == _ROWS_AT_ONCE:
        with database.writing() as connection:
            deleted += (rows := _delete(connection, model, 0, before))
    try:
        database.erase_deleted()
    except RecordError as error:
        message = f"The rows are deleted, but not yet overwritten. {error} Then run this again."
        raise RecordError(message) from None
    return deleted


def _delete(connection: Connection, model: str, start: int, end: int) -> int:
    """What lies between two times, or its first rows. Returns how many those were."""
    for table, time in [(counts, counts.c.start), (notices, notices.c.time)]:
        connection.execute(delete(table).where(table.c.model == model, time >= start, time < end))
    row = predictions.c.id
    old = [predictions.c.model == model, row >= first_id(start), row < first_id(end)]
    beyond = select(row).where(*old).order_by(row).offset(_ROWS_AT_ONCE).limit(1)
    if stop := connection.scalar(beyond):
        old[-1] = row < stop
    return connection.execute(delete(predictions).where(*old)).rowcount
