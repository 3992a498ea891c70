"""Reads a file, scores each row that the schema accepts, and writes the rows with their answers."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fitserve.batch.chunks import ChunkValidator
from fitserve.errors import Problem, shortened
from fitserve.serving.model import Model, Scored
from fitserve.tables.options import ReadOptions
from fitserve.tables.reading import open_table
from fitserve.tables.source import Chunk, Source
from fitserve.tables.writing import check_destination, for_terminal, writer


@dataclass
class Summary:
    """What became of a file's rows. `first_error` says where the first refused one is, and why."""

    notes: list[str] = field(default_factory=list)
    rows: int = 0
    warned: int = 0
    refused: int = 0
    first_error: str = ""
    fillable: bool = False


def score_file(
    model: Model,
    path: Path,
    out: Path | None,
    options: ReadOptions,
    *,
    fill: bool = False,
    threshold: float | None = None,
) -> Summary:
    """Write the scored table to `out`, or as CSV to standard output."""
    schema = model.manifest.inputs
    source = open_table(path, options, schema.names)
    check_destination(path, out)
    validator = ChunkValidator(source, model.manifest, options)
    fillable = {column.name for column in schema.columns if column.fillable and not fill}
    summary = Summary()
    with writer(out, source, _added_columns(model, source)) as write:
        for chunk in source.chunks():
            batch = validator.check(chunk, fill)
            scored = model.score(batch, threshold)
            errors = _errors(chunk, batch.problems, scored.problems)
            write(chunk, _answers(model, scored, errors))
            summary.rows += len(batch)
            summary.warned += len(batch.warnings.keys() - errors.keys())
            summary.refused += len(errors)
            summary.fillable |= any(
                problem.kind == "missing"
                and problem.field in fillable
                and problem.message in errors[problem.row or 0]
                for problem in batch.problems
            )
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


def _errors(chunk: Chunk, problems: list[Problem], overflows: list[Problem]) -> dict[int, str]:
    """Why each refused row was refused. Of two problems with one field, the later is the cause."""
    reasons: dict[int, dict[str | None, str]] = {}
    for problem in problems:
        reason = f"{problem.field}: {problem.message}" if problem.field else problem.message
        reasons.setdefault(problem.row or 0, {})[problem.field] = reason
    errors = {problem.row or 0: problem.message for problem in overflows}
    return errors | {row: " ".join(each.values()) for row, each in reasons.items()} | chunk.faults


def _answers(model: Model, scored: Scored, errors: dict[int, str]) -> list[list[Any]]:
    """The added columns. A refused row has its error and nothing else."""
    rows = range(len(scored.predictions))
    columns: list[list[Any]] = [list(scored.predictions)]
    columns.extend(scored.answers.T.tolist() if model.classes else ())
    columns.append(list(map(scored.batch.warnings.get, rows)))
    for column in columns:
        for row in errors:
            column[row] = None
    return [*columns, list(map(errors.get, rows))]
