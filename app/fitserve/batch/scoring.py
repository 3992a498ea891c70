"""Reads a file, scores each row that the schema accepts, and writes the rows with their answers."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from fitserve.batch.chunks import ChunkValidator
from fitserve.errors import Problem, shortened
from fitserve.notes import Note
from fitserve.serving.model import Model
from fitserve.serving.prediction import Prediction
from fitserve.serving.request import Checked, Options, Request
from fitserve.serving.service import Service
from fitserve.tables.options import ReadOptions
from fitserve.tables.reading import open_table
from fitserve.tables.source import Chunk, Source
from fitserve.tables.writing import check_destination, for_terminal, writer


@dataclass
class Summary:
    """What became of a file's rows. `first_error` says where the first refused one is, and why."""

    notes: list[Note] = field(default_factory=list)
    rows: int = 0
    warned: int = 0
    refused: int = 0
    first_error: str = ""
    fillable: bool = False


def score_file(
    model: Model, path: Path, out: Path | None, reading: ReadOptions, options: Options
) -> Summary:
    """Write the scored table to `out`, or as CSV to standard output."""
    schema, service, fill = model.schema, Service(lambda request: model), options.fill
    source = open_table(path, reading, schema.names)
    check_destination(path, out)
    validator = ChunkValidator(source, model.manifest, reading)
    fillable = {column.name for column in schema.columns if column.fillable and not fill}
    summary = Summary()
    with writer(out, source, _added_columns(model, source)) as write:
        for chunk in source.chunks():
            batch = validator.check(chunk, fill)
            prediction = service.predict(Request(Checked(batch), options=options))
            causes = _causes(chunk, batch.problems)
            errors = _errors(chunk, causes, prediction.problems)
            write(chunk, _answers(prediction, errors))
            summary.rows += len(batch)
            summary.warned += len(batch.warnings.keys() - errors.keys())
            summary.refused += len(errors)
            summary.fillable |= any(c.kind == "missing" and c.field in fillable for c in causes)
            if errors and not summary.first_error:
                row = min(errors)
                reason = for_terminal(shortened(errors[row], 300))
                summary.first_error = f"{source.unit} {chunk.lines[row]}: {reason}"
    summary.notes = list(dict.fromkeys(source.notes))
    return summary


def _added_columns(model: Model, source: Source) -> dict[str, type]:
    """The names and types of the columns that follow the file's own."""
    ours: dict[str, type] = {"prediction": type(model.classes[0]) if model.classes else float}
    ours |= {f"probability_{name}": float for name in model.class_names}
    ours |= {"warnings": list, "error": str}
    taken = set(source.names)
    added = {}
    for name, kind in ours.items():
        while name in taken:
            name = f"fitserve_{name}"
        added[name] = kind
    return added


def _causes(chunk: Chunk, problems: list[Problem]) -> list[Problem]:
    """Of two problems with one field, the later is the cause, and of a misshapen row neither is."""
    return [*{(p.row, p.field): p for p in problems if p.row not in chunk.faults}.values()]


def _errors(chunk: Chunk, causes: list[Problem], overflows: Sequence[Problem]) -> dict[int, str]:
    """Why each refused row was refused."""
    reasons: dict[int, list[str]] = {}
    for cause in causes:
        reason = f"{cause.field}: {cause.message}" if cause.field else cause.message
        reasons.setdefault(cause.row or 0, []).append(reason)
    errors = {problem.row or 0: problem.message for problem in overflows}
    return errors | {row: " ".join(each) for row, each in reasons.items()} | chunk.faults


def _answers(prediction: Prediction, errors: dict[int, str]) -> list[list[Any]]:
    """The added columns. A refused row has its error and nothing else."""
    rows = range(len(prediction.labels))
    columns: list[list[Any]] = [list(prediction.labels)]
    if prediction.model.has_probabilities:
        columns.extend(np.transpose(prediction.answers).tolist())
    columns.append(list(map(prediction.warnings.get, rows)))
    for column in columns:
        for row in errors:
            column[row] = None
    return [*columns, list(map(errors.get, rows))]
