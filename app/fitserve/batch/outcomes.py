"""Adds the outcomes in a table to the prediction log."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fitserve.batch.labelled import LabelledFile
from fitserve.errors import BadTable, UsageError, listed, quoted
from fitserve.monitoring.actuals import remarks
from fitserve.monitoring.record.database import Database
from fitserve.monitoring.record.outcomes import add_outcomes
from fitserve.monitoring.record.rows import Outcome, is_id, key_text
from fitserve.monitoring.subject import Subject
from fitserve.schema.names import find_column
from fitserve.tables.opening import open_table
from fitserve.tables.options import ReadOptions
from fitserve.tables.source import Source


@dataclass(frozen=True)
class Added:
    matched: int
    unmatched: int
    notes: list[str]


def add_file(
    database: Database,
    versions: Sequence[Subject],
    location: str,
    reading: ReadOptions,
    target: str | None,
) -> Added:
    """The whole table is checked first, so a bad one changes nothing."""
    manifest = versions[0].manifest
    ids, keys = ("fitserve_id", "id"), [*filter(None, [manifest.key])]
    targets = [target] if target else [*filter(None, [manifest.target]), "actual"]
    source = open_table(location, reading, [*ids, *keys, *targets])
    target = target or _first(source, targets)
    naming = [name for name in (_first(source, ids), _first(source, keys)) if name]
    if not (target and naming):
        lacking = ["id", *keys] if target else targets[:1]
        raise UsageError(
            f"{source.title} has no column {' or '.join(map(quoted, dict.fromkeys(lacking)))}. It "
            f"has {listed(source.names)}. Rename one{'' if target else ', or give --target'}."
        )
    file = LabelledFile(source, versions, target)
    total, empty = sum(1 for _ in _outcomes(file, naming)), file.left_out["unlabelled"]
    outcomes = _outcomes(file, naming)
    unmatched, ambiguous = add_outcomes(database, versions[0].name, outcomes, waits=True)
    notes = [*dict.fromkeys(map(str, source.notes)), *remarks(empty, ambiguous)]
    return Added(total - unmatched, unmatched, notes)


def _first(source: Source, names: Sequence[str]) -> str | None:
    return next(filter(None, (find_column(name, source.names) for name in names)), None)


def _outcomes(file: LabelledFile, naming: Sequence[str]) -> Iterator[Outcome]:
    """Where a table has both, its `id` may be a number of its own, and then the key counts."""
    for chunk in file.source.chunks():
        truth = file.truth(chunk, np.arange(len(chunk.lines)))
        ids, keys = (file.cells(chunk, name) for name in (naming[0], naming[-1]))
        for row, fault in chunk.faults.items():
            file.leave_out(chunk, row, "refused", fault)
        for row in np.flatnonzero(~np.isnan(truth)).tolist():
            if name := ids[row] if is_id(ids[row]) else key_text(keys[row]):
                yield name, file.task.label(truth[row])
            else:
                file.leave_out(chunk, row, "refused", f"{quoted(naming[-1])} is empty.")
        if cause := file.first.get("refused") or file.first.get("unknown_label"):
            raise BadTable(f"{file.source.title}, {cause} No outcome was added.")
