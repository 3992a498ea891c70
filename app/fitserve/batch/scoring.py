"""Reads a file, scores each row that the schema accepts, and writes the rows with their answers."""

from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path

from fitserve.batch.answers import answer_columns, answers, causes
from fitserve.batch.chunks import ChunkValidator
from fitserve.checks import Finding
from fitserve.errors import shortened
from fitserve.serving.model import Model
from fitserve.serving.request import Options
from fitserve.tables.opening import open_table
from fitserve.tables.options import ReadOptions
from fitserve.tables.source import Source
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
        for chunk, batch in chain(first, checked):
            added = answers(model, batch, options, chunk.faults)
            output.write(output.encode(chunk, added))
            errors = {row: error for row, error in enumerate(added[-1]) if error}
            summary.rows += len(batch)
            summary.warned += sum(map(bool, added[-2]))
            summary.abstained += added[0].count(None) - len(errors)
            summary.refused += len(errors)
            missing = {c.field for c in causes(batch, chunk.faults) if c.kind == "missing"}
            summary.fillable |= not missing.isdisjoint(fillable)
            if errors and not summary.first_error:
                row = min(errors)
                reason = for_terminal(shortened(errors[row], 300))
                summary.first_error = f"{source.unit} {chunk.lines[row]}: {reason}"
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
