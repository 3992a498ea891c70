"""Joins outcomes to the logged rows that they are of, whichever of the two is written first.

A row may still be in a worker's memory when its outcome comes, or when its person is forgotten. So
both leave a notice, and a row that is written later than a notice, but was answered earlier, gets
what it missed. A notice holds a hash of the key or id, and never the key.
"""

import hashlib
import time
import zlib
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from itertools import groupby, islice
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, Subquery, Text, case, cast, func, select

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
_EVERYONE = ""
"""The name in a notice that all rows up to its time are forgotten. No key is empty."""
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

_Actuals = dict[str, str | None]
"""Outcomes as JSON, by the ids of their rows."""
_Notice = tuple[int, str, tuple[list[str], _Actuals] | None]
"""The time, the hash, and a call's outcomes with those that it replaced, or None for forgetting."""


class Joined(NamedTuple):
    unmatched: int
    ambiguous: int
    """How many keys did not tell which of their rows was meant."""


class _Case(NamedTuple):
    """The rows that a key or id has in one version."""

    row: str
    """The last that has an outcome, or else the last."""
    actual: str | None
    rows: int
    inputs_differ: bool

    def agrees(self, sent: Sequence[str]) -> bool:
        return {*sent} == {self.actual or sent[0]}


def add_outcomes(
    database: Database, model: str, outcomes: Iterable[Outcome], *, waits: bool
) -> Joined:
    """It `waits` for other processes' rows where one could change what the sender is told."""
    unmatched = ambiguous = 0
    rest, began = iter(outcomes), time.monotonic()
    while part := list(islice(rest, _A_TRANSACTION)):
        sent: dict[str, list[str]] = {}
        for name, actual in part:  # In the order of each name's last, as two may be of one row.
            sent[name] = [*sent.pop(name, ()), to_json(actual)]
        while True:
            is_soon = time.monotonic() < began + _IN_FLIGHT
            with database.writing() as connection:
                found = _cases(connection, model, [*sent])
                open_ = (name for name in sent if _is_open(name, sent[name], found.get(name)))
                if not (waits and any(is_soon or is_new_id(name, _LATEST) for name in open_)):
                    joined = _join(database, connection, model, sent, found)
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
    database: Database,
    connection: Connection,
    model: str,
    names: set[str],
    others: set[str],
    before: int,
) -> None:
    """`others` are the keys and ids of the rows that were deleted, whose outcomes go too."""
    hashes = [[_hash(model, name)] for name in names | others]
    database.in_bulk(connection, _WITHDRAW, "text", hashes)
    times = dict.fromkeys(names, now()) | ({_EVERYONE: before} if before > 0 else {})
    _store(database, connection, model, {}, [(times[n], _hash(model, n), None) for n in times])


def _is_open(name: str, sent: Sequence[str], cases: list[_Case] | None) -> bool:
    """Whether it has no row yet, or is a key that would correct its row, unless it has another."""
    if cases is None:
        return True
    return _is_sole(cases) and cases[0].row != name and not cases[0].agrees(sent)


def _is_sole(cases: Sequence[_Case]) -> bool:
    return sum(each.rows for each in cases) == 1


def _join(
    database: Database,
    connection: Connection,
    model: str,
    outcomes: Mapping[str, list[str]],
    found: Mapping[str, list[_Case]],
) -> Joined:
    """A name with one row gives it the last outcome sent. A key with more changes no outcome."""
    actuals: _Actuals = {}
    left: list[_Notice] = []
    unmatched, ambiguous, at = 0, 0, now()
    for name, sent in outcomes.items():
        cases = found.get(name, [])
        replaced = {each.row: each.actual for each in cases if _is_sole(cases) or each.agrees(sent)}
        ambiguous += len(replaced) < len(cases) or any(each.inputs_differ for each in cases)
        unmatched += 0 if replaced else len(sent)
        actuals |= dict.fromkeys(replaced, sent[-1])
        if replaced or name not in found:
            left.append((at, _hash(model, name), (sent, replaced)))
    _store(database, connection, model, actuals, left)
    return Joined(unmatched, ambiguous)


def _join_again(
    database: Database, connection: Connection, model: str, names: list[str], since: int
) -> None:
    """Take back the outcomes that these names' rows got since then, and give them out in order."""
    table, stored = predictions.c, _Actuals()
    named: dict[str, dict[str, str]] = {}  # By the hash of a key or id, its rows' versions.
    columns = select(table.id, table.key, table.digest, table.actual)
    for column in (table.id, table.key):
        for part in _parts(names):
            own = columns.where(table.model == model, column.in_(part), table.digest != WHAT_IF)
            for row, key, digest, actual in sorted(_texts(connection, own.subquery())):
                stored[row] = actual or None
                for name in filter(None, (row, key)):
                    named.setdefault(_hash(model, name), {})[row] = digest
    since_then = _notices(connection, since)
    told = [(at, name, *said) for at, name, said in since_then if said and name in named]
    actuals = stored | {row: was for *_, replaced in told[::-1] for row, was in replaced.items()}
    hashes, left = {name for _, name, _, _ in told}, list[_Notice]()
    by_id = {row for row in stored if _hash(model, row) in hashes}
    for at, name, sent, reached in told:
        end = first_id(at)
        rows = {row: digest for row, digest in named[name].items() if row < end or row in reached}
        replaced: _Actuals = {}
        for actual in sent:
            changes = _placed(actual, rows, actuals, by_id)
            replaced = {row: actuals[row] for row in changes} | replaced
            actuals |= changes
        left.append((at, name, (sent, replaced)))
    _store(database, connection, model, dict(actuals.items() - stored.items()), left)


def _placed(actual: str, rows: Mapping[str, str], actuals: _Actuals, by_id: set[str]) -> _Actuals:
    """What an outcome changes in a name's rows, which are given in order with their versions.

    It is too late to tell its sender that a key is ambiguous, so none is left out. The key's
    outcomes go to its last rows in the order sent, and one corrects another only if no row is free.
    """
    if not rows:
        return {}
    held = {digest: actuals[row] for row, digest in rows.items() if actuals[row]}
    last = {digest: row for row, digest in rows.items()}
    changes: _Actuals = {row: actual for digest, row in last.items() if digest not in held}
    if changes or actual in held.values():
        return changes
    own = [row for row in rows if rows[row] == rows[max(last.values())]]
    free = max((row for row in own if not actuals[row]), default=own[-1])
    later = [row for row in own if row > free and row not in by_id]
    return dict(zip([free, *later], [*map(actuals.get, later), actual], strict=True))


def _cases(connection: Connection, model: str, names: list[str]) -> dict[str, list[_Case]]:
    """A what-if's id has no case, and a key passes over what-ifs."""
    table, found = predictions.c, dict[str, list[_Case]]()
    labelled = func.max(case((table.actual.is_not(None), table.id + "\t" + table.actual)))
    chosen = func.coalesce(labelled, func.max(table.id) + "\t")
    differ = case((func.min(table.inputs) != func.max(table.inputs), "differ"))
    for column in (table.id, table.key):
        groups = select(column, table.digest, chosen, func.count(), differ)
        groups = groups.where(table.model == model).group_by(column, table.digest)
        if column is table.key:
            groups = groups.where(table.digest != WHAT_IF)
        for part in _parts([name for name in names if name not in found]):
            lines = _texts(connection, groups.where(column.in_(part)).subquery())
            for name, digest, row, actual, rows, differs in lines:
                cases = found.setdefault(name, [])
                if int(digest) != WHAT_IF:
                    cases.append(_Case(row, actual or None, int(rows), bool(differs)))
    return found


def _texts(connection: Connection, rows: Subquery) -> list[list[str]]:
    """Fetched as one text, like `json_values`. No key and no JSON holds a tab or a line break."""
    cells: list[ColumnElement[str]] = [func.coalesce(cast(column, Text), "") for column in rows.c]
    line = reduce(lambda left, right: left + "\t" + right, cells)
    text = connection.scalar(select(func.aggregate_strings(line, "\n")))
    return [each.split("\t") for each in text.split("\n")] if text else []


def _store(
    database: Database, connection: Connection, model: str, actuals: _Actuals, left: list[_Notice]
) -> None:
    rows = [(model, row, actuals[row], zlib.crc32(row.encode())) for row in sorted(actuals)]
    database.in_bulk(connection, _UPDATE, "text text text bigint", rows)
    texts = [(at, name, model, to_json(said)) for at, name, said in left]
    database.in_bulk(connection, _NOTIFY, "bigint text text text", texts)


def _notices(connection: Connection, since: int) -> list[_Notice]:
    table = notices.c
    line = "[" + cast(table.time, Text) + ',"' + table.name + '",' + table.outcome + "]"
    return sorted(json_values(connection, select(line).where(table.time >= since)))


def _noticed(
    rows: Sequence[Row], left: Sequence[_Notice]
) -> tuple[list[Row], set[tuple[str, str]]]:
    """The rows that were not forgotten, and the model and key, or id, of each that missed outcomes.

    A row of a notice's own millisecond is forgotten, but takes no outcome from an earlier row.
    """
    told = {name: at for at, name, outcome in left if outcome}
    forgotten = {name: at for at, name, outcome in left if not outcome}
    until = {model: forgotten.get(_hash(model, _EVERYONE), 0) for model in {r[0] for r in rows}}
    kept, missed = [], set()
    for row in rows:
        model, answered = row[0], row[2]
        hashes = [_hash(model, name) for name in (row[1], row[5]) if name]
        if until[model] < answered and all(forgotten.get(name, 0) < answered for name in hashes):
            kept.append(row)
            if any(told.get(name, 0) > answered for name in hashes):
                missed.add((model, row[5] or row[1]))
    return kept, missed


def _hash(model: str, name: str) -> str:
    return hashlib.blake2b(f"{model} {name}".encode(), digest_size=8).hexdigest()


def _parts(names: list[str]) -> list[list[str]]:
    return [names[at : at + ROWS_A_STATEMENT] for at in range(0, len(names), ROWS_A_STATEMENT)]
