"""Joins outcomes to the logged rows that they are of, whichever of the two is written first.

A row may still be in a worker's memory when its outcome comes, or when its person is forgotten. So
both leave a notice, and a row that is written later than a notice, but was answered earlier, gets
what it missed. A notice holds a hash of the key or id, and never the key.
"""

import hashlib
import logging
import time
import zlib
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby, islice
from typing import NamedTuple

from sqlalchemy import Connection, Text, case, cast, func, select

from fitserve.monitoring.record.database import ROWS_A_STATEMENT, Database, json_values
from fitserve.monitoring.record.entries import (
    WHAT_IF,
    Outcome,
    Row,
    first_id,
    is_new_id,
    now,
    to_json,
)
from fitserve.monitoring.record.schema import notices, predictions

_A_TRANSACTION = 5000
_IN_FLIGHT, _LATEST = 0.8, 5
"""The seconds in which another process writes a row that it has answered: as a rule, and at worst.

An id tells its own age, so it is waited for longer than a key."""

_INSERT = (
    "INSERT INTO fitserve_predictions (model, id, time, version, digest, key, inputs, answer) "
    "SELECT * FROM {rows} WHERE true ON CONFLICT DO NOTHING"
)
_UPDATE = (
    "UPDATE fitserve_predictions SET actual = column3, draw = column4 "
    "FROM {rows} WHERE model = column1 AND id = column2"
)
_NOTIFY = (
    "INSERT INTO fitserve_notices (time, name, model, outcome) SELECT * FROM {rows} WHERE true "
    "ON CONFLICT (time, name) DO UPDATE SET outcome = excluded.outcome"
)
_WITHDRAW = (
    "DELETE FROM fitserve_notices WHERE outcome <> 'null' AND name IN (SELECT column1 FROM {rows})"
)

log = logging.getLogger("fitserve")

_Actuals = dict[str, str | None]
"""Outcomes as JSON, by the ids of their rows."""
_Notice = tuple[int, str, tuple[str, _Actuals] | None]
"""The time, the hash, and an outcome with those that it replaced, or None for forgetting."""


class Joined(NamedTuple):
    unmatched: int
    ambiguous: int
    """How many keys did not tell which of their rows was meant."""


class _Case(NamedTuple):
    """The rows that a key or id has in one version."""

    row: str
    """The last that has an outcome, or else the last."""
    actual: str | None
    last: str
    rows: int = 1
    inputs_differ: bool = False


def add_outcomes(
    database: Database, model: str, outcomes: Iterable[Outcome], *, waits: bool
) -> Joined:
    """It `waits` for other processes' rows where one could change what the sender is told."""
    unmatched = ambiguous = 0
    texts, began = ((name, to_json(actual)) for name, actual in outcomes), time.monotonic()
    while part := list(islice(texts, _A_TRANSACTION)):
        while True:
            is_soon = time.monotonic() < began + _IN_FLIGHT
            with database.writing() as connection:
                found = _cases(connection, model, [*dict(part)])
                open_ = (name for name, actual in part if _is_open(name, actual, found.get(name)))
                if not (waits and any(is_soon or is_new_id(name, _LATEST) for name in open_)):
                    joined = _join(database, connection, model, part, found, now())
                    break
            time.sleep(_IN_FLIGHT)
        unmatched, ambiguous = unmatched + joined.unmatched, ambiguous + joined.ambiguous
    return Joined(unmatched, ambiguous)


def add_rows(database: Database, rows: Sequence[Row]) -> None:
    """Write all but the forgotten ones, with the outcomes that they missed. It can be repeated."""
    since, kept, missed = min([row[2] for row in rows]), rows, set[tuple[str, str]]()
    with database.writing(alone=False) as connection:
        if left := _notices(connection, since):
            kept, missed = _noticed(rows, left)
        database.in_bulk(
            connection, _INSERT, "text text bigint integer bigint text text text", kept
        )
    for model, names in groupby(sorted(missed), lambda each: each[0]):
        with database.writing() as connection:
            _join_again(database, connection, model, [name for _, name in names], since)


def note_forgotten(
    database: Database, connection: Connection, model: str, name: str, others: Iterable[str]
) -> None:
    """`others` are the keys and ids of the rows that were deleted, whose outcomes go too."""
    hashes = [[_hash(model, each)] for each in {name, *others}]
    database.in_bulk(connection, _WITHDRAW, "text", hashes)
    notice = (now(), _hash(model, name), model, "null")
    database.in_bulk(connection, _NOTIFY, "bigint text text text", [notice])


def _is_open(name: str, actual: str, cases: list[_Case] | None) -> bool:
    """Whether it has no row yet, or is a key that would correct its row, unless it has another."""
    if cases is None:
        return True
    return _is_sole(cases) and cases[0].row != name and cases[0].actual not in (None, actual)


def _is_sole(cases: Sequence[_Case]) -> bool:
    return sum(each.rows for each in cases) == 1


def _join(
    database: Database,
    connection: Connection,
    model: str,
    outcomes: Sequence[tuple[str, str]],
    found: Mapping[str, list[_Case]],
    sent: int,
    *,
    is_late: bool = False,
) -> Joined:
    """A name with one row gives it the last outcome sent. A key with more changes no outcome.

    The sender of an outcome that `is_late` can no longer be told that, so a new row takes it.
    """
    last = dict(outcomes)
    disputed = {name for name, actual in outcomes if actual != last[name]}
    actuals: _Actuals = {}
    replaced: dict[str, _Actuals] = {}
    unmatched, ambiguous = 0, set()
    for name, actual in outcomes:
        cases = takers = found.get(name, [])
        if not _is_sole(cases):
            takers = [c for c in cases if c.actual in (None, actual) and name not in disputed]
        if len(takers) < len(cases) or any(each.inputs_differ for each in cases):
            ambiguous.add(name)
        rows = {each.row: each.actual for each in takers}
        if is_late and not rows:
            rows = {each.last: None for each in cases if each.last != each.row}
        if rows or name not in found:
            replaced[name] = rows
        actuals |= dict.fromkeys(rows, actual)
        unmatched += not rows
    _update(database, connection, model, actuals)
    left = [(sent, _hash(model, n), model, to_json([last[n], replaced[n]])) for n in replaced]
    database.in_bulk(connection, _NOTIFY, "bigint text text text", left)
    return Joined(unmatched, len(ambiguous))


def _join_again(
    database: Database, connection: Connection, model: str, names: list[str], since: int
) -> None:
    """Take back the outcomes that these names' rows got since then, and give them out in order."""
    table, hashed = predictions.c, {_hash(model, name): name for name in names}
    for part in _parts(names):
        ids = select('"' + table.id + '"').where(table.model == model, table.key.in_(part))
        hashed |= {_hash(model, row): row for row in json_values(connection, ids)}
    since_then = _notices(connection, since)
    told = [(at, hashed[name], *said) for at, name, said in since_then if said and name in hashed]
    before = {row: actual for *_, replaced in told[::-1] for row, actual in replaced.items()}
    _update(database, connection, model, before)
    for sent, group in groupby(told, lambda notice: notice[0]):
        outcomes = [(name, actual) for _, name, actual, _ in group]
        found = _cases(connection, model, [*dict(outcomes)], first_id(sent))
        outcomes = [outcome for outcome in outcomes if outcome[0] in found]
        joined = _join(database, connection, model, outcomes, found, sent, is_late=True)
        if joined.unmatched:
            log.warning("Left out %d outcomes of %r, for ambiguous keys.", joined.unmatched, model)


def _cases(
    connection: Connection, model: str, names: list[str], before: str = "g"
) -> dict[str, list[_Case]]:
    """Of the rows whose ids sort `before` this. A what-if's id has no case."""
    table, found = predictions.c, dict[str, list[_Case]]()
    own, last = table.model == model, func.max(table.id)
    labelled = func.max(case((table.actual.is_not(None), table.id + "\t" + table.actual)))
    differ = case((func.min(table.inputs) != func.max(table.inputs), "differ"), else_="")
    line = func.coalesce(labelled, last + "\t") + "\t" + last + "\t" + cast(func.count(), Text)
    for column in (table.id, table.key):
        for part in _parts([name for name in names if name not in found]):
            fields = column + "\t" + cast(table.digest, Text) + "\t" + line + "\t" + differ
            wanted = [own, column.in_(part)]
            if column is table.key:  # The sum keeps the planner from taking this for the index.
                wanted += [table.digest != WHAT_IF, table.id + "" < before]
            lines = select(fields).where(*wanted).group_by(column, table.digest).subquery()
            text = connection.scalar(select(func.aggregate_strings(lines.c[0], "\n")))
            for each in text.split("\n") if text else ():
                name, digest, row, actual, newest, rows, differs = each.split("\t")
                cases = found.setdefault(name, [])
                if int(digest) != WHAT_IF:
                    cases.append(_Case(row, actual or None, newest, int(rows), bool(differs)))
    return found


def _update(database: Database, connection: Connection, model: str, actuals: _Actuals) -> None:
    rows = [(model, row, actuals[row], zlib.crc32(row.encode())) for row in sorted(actuals)]
    database.in_bulk(connection, _UPDATE, "text text text bigint", rows)


def _notices(connection: Connection, since: int) -> list[_Notice]:
    table = notices.c
    line = "[" + cast(table.time, Text) + ',"' + table.name + '",' + table.outcome + "]"
    return sorted(json_values(connection, select(line).where(table.time >= since)))


def _noticed(
    rows: Sequence[Row], left: Sequence[_Notice]
) -> tuple[list[Row], set[tuple[str, str]]]:
    """The rows that were not forgotten, and the models and names whose outcomes they missed.

    A row of a notice's own millisecond is forgotten, but takes no outcome from an earlier row.
    """
    told = {name: at for at, name, outcome in left if outcome}
    forgotten = {name: at for at, name, outcome in left if not outcome}
    kept, missed = [], set()
    for row in rows:
        model, answered = row[0], row[2]
        names = {name: _hash(model, name) for name in (row[1], row[5]) if name}
        if all(forgotten.get(hashed, 0) < answered for hashed in names.values()):
            kept.append(row)
            missed |= {(model, name) for name in names if told.get(names[name], 0) > answered}
    return kept, missed


def _hash(model: str, name: str) -> str:
    return hashlib.blake2b(f"{model} {name}".encode(), digest_size=8).hexdigest()


def _parts(names: list[str]) -> list[list[str]]:
    return [names[at : at + ROWS_A_STATEMENT] for at in range(0, len(names), ROWS_A_STATEMENT)]
