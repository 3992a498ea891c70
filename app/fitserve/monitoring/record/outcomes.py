"""Joins true outcomes to the recorded rows that they are of."""

import zlib
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection, case, func, select

from fitserve.monitoring.record.database import ROWS_A_STATEMENT, Database
from fitserve.monitoring.record.rows import Outcome, to_json
from fitserve.monitoring.record.schema import predictions

_UPDATE = (
    "UPDATE fitserve_predictions SET actual = column3, draw = column4 "
    "FROM {rows} WHERE model = column1 AND id = column2"
)
_A_TRANSACTION = 5000


class Joined(NamedTuple):
    unmatched: list[Outcome]
    """Those that no row took."""
    doubtful: int
    """How many keys have another outcome on a row that is not their last."""


def add_outcomes(database: Database, model: str, outcomes: Sequence[Outcome]) -> Joined:
    """Of two for one row, the later stands."""
    unmatched, doubtful = [], 0
    for start in range(0, len(outcomes), _A_TRANSACTION):
        part = outcomes[start : start + _A_TRANSACTION]
        texts = {name: to_json(actual) for name, actual in part}
        names = list(texts)
        found: dict[str, dict[str, str]] = {}
        with database.reading() as connection:
            for at in range(0, len(names), ROWS_A_STATEMENT):
                found |= _rows(connection, model, names[at : at + ROWS_A_STATEMENT])
        taking = {
            name: [row for row, settled in rows.items() if settled in ("", texts[name])]
            for name, rows in found.items()
        }
        doubtful += sum(len(taking[name]) < len(found[name]) for name in found)
        actuals = {row: texts[name] for name, _ in part for row in taking.get(name, ())}
        rows = [(model, i, actuals[i], zlib.crc32(i.encode())) for i in sorted(actuals)]
        with database.writing() as connection:
            database.in_bulk(connection, _UPDATE, "text text text bigint", rows)
        unmatched += [outcome for outcome in part if not taking.get(outcome[0])]
    return Joined(unmatched, doubtful)


def _rows(connection: Connection, model: str, names: list[str]) -> dict[str, dict[str, str]]:
    """The ids of each name's rows, each with the outcome that the name may not change, or "".

    A key has one outcome for each version: on the row that has one, or else on its last. It can
    correct that only on the last row that it has in any version.
    """
    table = predictions.c
    own = select(func.aggregate_strings(table.id, " ")).where(table.model == model)
    found = {
        row: {row: ""} for row in (connection.scalar(own.where(table.id.in_(names))) or "").split()
    }
    if not (keys := [name for name in names if name not in found]):
        return found
    labelled = func.max(case((table.actual.is_not(None), table.id + "\t" + table.actual)))
    last = func.max(table.id)
    line = table.key + "\t" + last + "\t" + func.coalesce(labelled, last + "\t")
    chosen = (
        select(line.label("line"))
        .where(table.model == model, table.key.in_(keys))
        .group_by(table.key, table.digest)
        .subquery()
    )
    text = connection.scalar(select(func.aggregate_strings(chosen.c.line, "\n")))
    versions = sorted(line.split("\t") for line in (text or "").split("\n") if line)
    lasts = {key: last for key, last, _, _ in versions}
    for key, _, row, actual in versions:
        found.setdefault(key, {})[row] = "" if row == lasts[key] else actual
    return found
