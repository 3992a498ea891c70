"""Reads the prediction log: counts and labelled rows for the monitor, and rows for `history`."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, func, inspect, literal, select, union

from fitserve.monitoring.counts import Counts, window_start
from fitserve.monitoring.record.database import Database, json_values
from fitserve.monitoring.record.entries import first_id, from_json, key_text
from fitserve.monitoring.record.schema import counts, predictions, versions
from fitserve.monitoring.scores import Labelled
from fitserve.monitoring.state import Lineup, State, state_of
from fitserve.monitoring.subject import Answer, Subject

_PAGE = 1000


def recorded_state(database: Database, lineup: Lineup, hours: float) -> State:
    with database.reading() as connection:
        return state_of(lineup, _LogSource(connection, hours), "on")


def counted_digests(database: Database, model: str) -> set[int]:
    """Those of the versions that have answered rows."""
    with database.reading() as connection:
        return {*connection.scalars(select(counts.c.digest).where(counts.c.model == model))}


class _LogSource:
    """Every replica's counts, and the outcomes."""

    def __init__(self, connection: Connection, hours: float) -> None:
        self._connection, self.hours = connection, hours

    def total(self, model: str, digest: int) -> Counts:
        """Of the window."""
        return self._counts(model, digest, window_start(self.hours), counts.c.bins)

    def lifetime(self, model: str, digest: int) -> Counts:
        """Of all that has not expired, without bins."""
        return self._counts(model, digest, 0, literal("null"))

    def labelled(self, model: str, digest: int, most: int, shadow: int | None = None) -> Labelled:
        """A version's rows that have an outcome; with `shadow`, those which that one scored too."""
        table = predictions.c
        wanted = [table.model == model, table.digest == digest, table.actual.is_not(None)]
        if shadow is not None:
            wanted.append(table.shadow_digest == shadow)
        parts = [table.actual, table.answer, *([] if shadow is None else [table.shadow_answer])]
        line = '["' + table.id + '"'
        for part in parts:
            line = line + "," + part
        sample = select(line + "]").where(*wanted).order_by(table.draw).limit(most)
        rows = json_values(self._connection, sample)
        if (count := len(rows)) == most:
            count = self._connection.scalar(select(func.count()).where(*wanted)) or 0
        return Labelled(count, rows)

    def _counts(self, model: str, digest: int, start: int, bins: ColumnElement[str]) -> Counts:
        wanted = (counts.c.model == model, counts.c.digest == digest, counts.c.start >= start)
        lines = select("[" + counts.c.summary + "," + bins + "]").where(*wanted)
        return Counts.total(Counts.read(*part) for part in json_values(self._connection, lines))


class Paired(NamedTuple):
    """A row with an outcome, and the answers of the live version and of the one on trial."""

    id: str
    key: str | None
    inputs: dict[str, Any]
    actual: Any
    answers: tuple[Answer, Answer]


def paired_rows(
    database: Database, live: Subject, tried: Subject, *, is_canary: bool
) -> Iterator[list[Paired]]:
    """In the order of time, a page at once. The live version is a canary's shadow."""
    table, (answering, shadow) = predictions.c, (tried, live) if is_canary else (live, tried)
    answers = [table.answer, table.shadow_answer][:: -1 if is_canary else 1]
    rows = select(table.id, table.key, table.inputs, table.actual, *answers).where(
        table.model == live.name,
        table.digest == answering.digest,
        table.shadow_digest == shadow.digest,
        table.actual.is_not(None),
    )
    with database.reading() as connection:
        found = connection.execution_options(yield_per=_PAGE).execute(rows.order_by(table.id))
        for page in found.partitions():
            yield [
                Paired(
                    row,
                    key,
                    from_json(inputs),
                    from_json(actual),
                    (from_json(theirs), from_json(ours)),
                )
                for row, key, inputs, actual, theirs, ours in page
            ]


class Recorded(NamedTuple):
    id: str
    time: int
    version: int
    digest: str | None
    inputs: dict[str, Any]
    answer: dict[str, Any]
    actual: Any


def recorded_rows(
    database: Database, model: str, key: str | None, start: float, end: float
) -> Iterator[list[Recorded]]:
    """In the order of time, a page at once, between two times in milliseconds since 1970."""
    table, last = predictions.c, first_id(start)
    texts = table.inputs, table.answer, table.actual
    rows = select(table.id, table.time, table.version, table.digest, *texts)
    rows = rows.where(table.model == model, table.id < first_id(end))
    if key is not None:
        own, text = select(table.id).where(table.model == model), key_text(key) or ""
        rows = rows.where(
            table.id.in_(union(own.where(table.key == text), own.where(table.id == text)))
        )
    while True:
        with database.reading() as connection:
            page = connection.execute(
                rows.where(table.id > last).order_by(table.id).limit(_PAGE)
            ).all()
            contents = _contents(connection, model)
        if not page:
            return
        ids, times, numbers, digests, *as_json = zip(*page, strict=True)
        parsed = (from_json(f"[{','.join(text or 'null' for text in own)}]") for own in as_json)
        yield [*map(Recorded, ids, times, numbers, map(contents.get, digests), *parsed)]
        last = page[-1].id


def _contents(connection: Connection, model: str) -> dict[int, str]:
    if not inspect(connection).has_table(versions.name):  # Revision 1 is read as it is.
        return {}
    own = select(versions.c.digest, versions.c.content).where(versions.c.model == model)
    return {row.digest: row.content for row in connection.execute(own)}
