"""The prediction log as tables: its rows to read and to train on, and outcomes to add to them."""

import os
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from fitserve.batch.labelled import LabelledFile
from fitserve.errors import BadTable, UsageError, listed, quoted
from fitserve.monitoring.actuals import remarks
from fitserve.monitoring.record.database import Database
from fitserve.monitoring.record.entries import Outcome, is_id, key_text
from fitserve.monitoring.record.outcomes import add_outcomes
from fitserve.monitoring.record.reading import Recorded, counted_digests, recorded_rows
from fitserve.monitoring.state import Lineup
from fitserve.monitoring.subject import Answer, Subject
from fitserve.schema.cells import Coded
from fitserve.schema.spellings import find_column, joined_labels
from fitserve.tables.arrays import values_of
from fitserve.tables.delimited import AFTER_INPUTS, BEFORE_INPUTS
from fitserve.tables.opening import open_table
from fitserve.tables.options import ReadOptions
from fitserve.tables.source import Chunk, Source, spooled
from fitserve.tables.writing import check_destination, writer

_CLOCK_SKEW = 3600


def write_history(
    database: Database, lineup: Lineup, key: str | None, since: float, out: Path | None
) -> tuple[int, int]:
    """Returns how many rows there were, and how many with an outcome. Inputs are as they came."""
    check_destination(database.name, out)
    live, end = lineup.live, time.time() + _CLOCK_SKEW
    target, suffix = live.manifest.target or "actual", out.suffix.lower() if out else ".csv"
    answered = counted_digests(database, live.name)
    versions = [live, *(v for v in (*lineup.serving, *lineup.others) if v.digest in answered)]
    fields = [*dict.fromkeys(name for each in versions for name in each.recorded)]
    before, after = (
        [f"fitserve_{name}" if name in (*fields, target) else name for name in names]
        for names in ((*BEFORE_INPUTS, "digest"), AFTER_INPUTS)
    )

    def pages() -> Iterator[Chunk]:
        for page in recorded_rows(database, live.name, key, since * 1000, end * 1000):
            yield Chunk.of(range(len(page)), _columns(page, fields, suffix == ".csv"))

    rows = labelled = 0
    with _private(out), tempfile.TemporaryDirectory(prefix="fitserve-") as folder:
        # Parquet's types take passes of their own, and the log may grow between them.
        chunks = spooled(pages(), Path(folder, "rows")) if suffix == ".parquet" else pages
        source = Source("the prediction log", [*before, *fields, *after, target], chunks, "row")
        with writer(out, source, {}) as output:
            for chunk in chunks():
                output.write(output.encode(chunk, []))
                rows += len(chunk.lines)
                labelled += sum(actual is not None for actual in values_of(chunk.columns[-1]))
    return rows, labelled


@contextmanager
def _private(out: Path | None) -> Iterator[None]:
    """Like the log, the file is its owner's alone, even while it is written or if it was there."""
    if out and out.exists():
        out.chmod(0o600)
    usual = os.umask(0o077)
    try:
        yield
    finally:
        os.umask(usual)


def _columns(
    page: Sequence[Recorded], fields: Sequence[str], is_csv: bool
) -> Iterator[Sequence[Any]]:
    spelt = _for_csv if is_csv else lambda label: label
    ids, times, versions, digests, inputs, answers, actuals = zip(*page, strict=True)
    yield ids
    yield np.datetime_as_string(np.array(times, "datetime64[ms]"), timezone="UTC").tolist()
    yield versions
    yield [answer.get("digest", digest) for answer, digest in zip(answers, digests, strict=True)]
    yield from ([row.get(field) for row in inputs] for field in fields)
    yield [spelt(answer["prediction"]) for answer in answers]
    yield [*map(_probability, answers)]
    yield [" ".join(answer.get("warnings", ())) or None for answer in answers]
    yield [*map(spelt, actuals)]


def _probability(answer: Answer) -> float | None:
    """Of the predicted class, if there is just one."""
    given, chosen = answer.get("probabilities"), answer.get("class")
    return given[chosen] if given and type(chosen) is int else None


def _for_csv(label: Any) -> Any:
    """Labels joined by commas. None at all are `[]`, since an empty cell is no outcome."""
    return joined_labels(label) if type(label) is list and label else label


def add_file(
    database: Database,
    versions: Sequence[Subject],
    location: str,
    reading: ReadOptions,
    target: str | None,
) -> tuple[int, int, list[str]]:
    """Returns how many were matched and unmatched, and notes. A bad table changes nothing."""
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
    unlearnt = file.unlearnt
    outcomes = _outcomes(file, naming)
    unmatched, ambiguous = add_outcomes(database, versions[0].name, outcomes, waits=True)
    notes = [*dict.fromkeys(map(str, source.notes)), *remarks(empty, ambiguous, unlearnt)]
    return total - unmatched, unmatched, notes


def _first(source: Source, names: Sequence[str]) -> str | None:
    return next(filter(None, (find_column(name, source.names) for name in names)), None)


def _outcomes(file: LabelledFile, naming: Sequence[str]) -> Iterator[Outcome]:
    """Where a table has both, its `id` may be a number of its own, and then the key counts."""
    for chunk in file.source.chunks():
        rows, cells = file.labels(chunk, np.arange(len(chunk.lines)))
        actuals = Coded(cells.codes, file.reader.outcomes([*cells.values])).tolist()
        ids, keys = (file.cells(chunk, name).tolist() for name in (naming[0], naming[-1]))
        for row, fault in chunk.faults.items():
            file.leave_out(chunk, [row], "refused", fault)
        for row, actual in zip(rows.tolist(), actuals, strict=True):
            if name := ids[row] if is_id(ids[row]) else key_text(keys[row]):
                yield name, actual
            else:
                file.leave_out(chunk, [row], "refused", f"{quoted(naming[-1])} is empty.")
        if cause := file.first.get("refused") or file.first.get("unknown_label"):
            raise BadTable(f"{file.source.title}, {cause} No outcome was added.")
