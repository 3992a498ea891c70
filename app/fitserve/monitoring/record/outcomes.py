"""Joins true outcomes to the recorded rows that they are of."""

import zlib
from collections.abc import Sequence

from sqlalchemy import Connection, case, func, select

from fitserve.monitoring.record.database import ROWS_A_STATEMENT, Database
from fitserve.monitoring.record.rows import Outcome, to_json
from fitserve.monitoring.record.schema import predictions

_UPDATE = (
    "UPDATE fitserve_predictions SET actual = column3, draw = column4 "
    "FROM {rows} WHERE model = column1 AND id = column2"
)
_A_TRANSACTION = 5000


def add_outcomes(database: Database, model: str, outcomes: Sequence[Outcome]) -> list[Outcome]:
    """Returns those that match no row. Of two for one row, the later stands."""
    unmatched = []
    for start in range(0, len(outcomes), _A_TRANSACTION):
        part = outcomes[start : start + _A_TRANSACTION]
        names = list(dict(part))
        found: dict[str, list[str]] = {}
        with database.reading() as connection:
            for at in range(0, len(names), ROWS_A_STATEMENT):
                found |= _ids(connection, model, names[at : at + ROWS_A_STATEMENT])
        actuals = {row: actual for name, actual in part for row in found.get(name, ())}
        rows = [(model, i, to_json(actuals[i]), zlib.crc32(i.encode())) for i in sorted(actuals)]
        with database.writing() as connection:
            database.in_bulk(connection, _UPDATE, "text text text bigint", rows)
        unmatched += [outcome for outcome in part if outcome[0] not in found]
    return unmatched


def _ids(connection: Connection, model: str, names: list[str]) -> dict[str, list[str]]:
    """A key has one outcome for each version: on the row that has one, or else on its last."""
    table = predictions.c
    own = select(func.aggregate_strings(table.id, " ")).where(table.model == model)
    found = {
        row: [row] for row in (connection.scalar(own.where(table.id.in_(names))) or "").split()
    }
    if not (keys := [name for name in names if name not in found]):
        return found
    labelled = func.max(case((table.actual.is_not(None), table.id)))
    chosen = (
        select((func.coalesce(labelled, func.max(table.id)) + " " + table.key).label("line"))
        .where(table.model == model, table.key.in_(keys))
        .group_by(table.key, table.digest)
        .subquery()
    )
    lines = connection.scalar(select(func.aggregate_strings(chosen.c.line, "\n")))
    for line in (lines or "").splitlines():
        row, _, key = line.partition(" ")
        found.setdefault(key, []).append(row)
    return found
