"""Reads a file, scores each row that the schema accepts, and writes the rows with their answers."""

from contextlib import closing
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from fitserve.batch.answers import answer_columns, predict_batch
from fitserve.batch.chunks import ChunkValidator
from fitserve.batch.overlap import overlapped
from fitserve.checks import Finding
from fitserve.errors import shortened
from fitserve.schema.cells import NULL, Coded
from fitserve.schema.columns import MISSING
from fitserve.schema.validator import Batch
from fitserve.serving.model import Model
from fitserve.serving.request import Options
from fitserve.serving.tabular import table_columns
from fitserve.tables.opening import open_table
from fitserve.tables.options import ReadOptions
from fitserve.tables.source import Chunk, Source
from fitserve.tables.writing import check_destination, for_terminal, writer


@dataclass
class Summary:
    """What became of a file's rows. `first_error` says where the first refused one is, and why."""

    notes: list[Finding] = field(default_factory=list)
    rows: int = 0
    warned: int = 0
    abstained: int = 0
    refused: int = 0
    first_error: str = ""
    fillable: bool = False

    def count(self, chunk: Chunk, added: dict[str, Any], unit: str) -> None:
        refused = np.flatnonzero(added["error"].codes != NULL)
        self.rows += len(chunk.lines)
        self.refused += len(refused)
        self.warned += int((added["warnings"].codes != NULL).sum())
        if isinstance(labels := added["prediction"], Coded):
            self.abstained += int((labels.codes == NULL).sum()) - len(refused)
        if len(refused) and not self.first_error:
            reason = for_terminal(shortened(added["error"][refused[0]], 300))
            self.first_error = f"{unit} {chunk.lines[refused[0]]}: {reason}"


def score_file(
    model: Model, location: str | Path, out: Path | None, reading: ReadOptions, options: Options
) -> Summary:
    """Write the scored table to `out`, or as CSV to standard output."""
    schema, fill = model.schema, options.fill
    source = open_table(location, reading, schema.names)
    check_destination(location, out)
    validator = ChunkValidator(source, model.manifest, reading)
    fillable = {column.name for column in schema.columns if column.fillable and not fill}
    summary = Summary()
    checked = ((chunk, validator.check(chunk, fill)) for chunk in source.chunks())
    # A file that does not suit the model mostly shows it at once, and then nothing is printed.
    first = [*islice(checked, 1)]
    with writer(out, source, _added_columns(model, options, source)) as output:

        def score(read: tuple[Chunk, Batch]) -> tuple[Chunk, Batch, dict[str, Any], Any]:
            chunk, batch = read
            added = table_columns(predict_batch(model, batch, options))
            return chunk, batch, added, output.encode(chunk, [*added.values()])

        with closing(overlapped(score, chain(first, checked))) as scored:
            for chunk, batch, added, encoded in scored:
                output.write(encoded)
                summary.count(chunk, added, source.unit)
                summary.fillable |= any(
                    note.field in fillable and note.where(lambda remark: remark is MISSING)
                    for note in batch.refusals.notes
                )
    summary.notes = list(dict.fromkeys(source.notes))
    return summary


def _added_columns(model: Model, options: Options, source: Source) -> dict[str, type]:
    """The names and types of the columns that follow the file's own."""
    taken = set(source.names)
    added = {}
    for name, kind in answer_columns(model, options).items():
        while name in taken:
            name = f"fitserve_{name}"
        added[name] = kind
    return added
