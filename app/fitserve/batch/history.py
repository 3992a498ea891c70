"""Writes a model's recorded rows as a table that can be read by people and trained on."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fitserve.monitoring.periods import moment
from fitserve.monitoring.record.database import Database
from fitserve.monitoring.record.reading import Recorded, counted_digests, recorded_rows
from fitserve.monitoring.state import Lineup
from fitserve.tables.delimited import AFTER_INPUTS, BEFORE_INPUTS
from fitserve.tables.source import Chunk, Source
from fitserve.tables.writing import check_destination, writer

_CLOCK_SKEW = 3600


def write_history(
    database: Database, lineup: Lineup, key: str | None, since: float, out: Path | None
) -> tuple[int, int]:
    """Returns how many rows there were, and how many with an outcome. Inputs are as they came."""
    check_destination(database.name, out)
    live, end = lineup.live, time.time() + _CLOCK_SKEW
    target = live.manifest.target or "actual"
    answered = counted_digests(database, live.name)
    versions = [live, *(v for v in (*lineup.serving, *lineup.others) if v.digest in answered)]
    fields = [*dict.fromkeys(name for each in versions for name in each.recorded)]
    before, after = (
        [f"fitserve_{name}" if name in (*fields, target) else name for name in names]
        for names in (BEFORE_INPUTS, AFTER_INPUTS)
    )

    def chunks() -> Iterator[Chunk]:
        for page in recorded_rows(database, live.name, key, since * 1000, end * 1000):
            yield Chunk(range(len(page)), [*zip(*(_cells(r, fields) for r in page), strict=True)])

    source = Source("the prediction log", [*before, *fields, *after, target], chunks, "row")
    rows = labelled = 0
    with _private(out), writer(out, source, {}) as write:
        for chunk in chunks():
            write(chunk, [])
            rows += len(chunk.lines)
            labelled += sum(actual is not None for actual in chunk.columns[-1])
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


def _cells(row: Recorded, fields: Sequence[str]) -> list[Any]:
    answer = row.answer
    probability = answer["probabilities"][answer["class"]] if "probabilities" in answer else None
    return [
        *(row.id, moment(row.time / 1000, "milliseconds"), row.version),
        *map(row.inputs.get, fields),
        *(answer["prediction"], probability, " ".join(answer.get("warnings", ())) or None),
        row.actual,
    ]
