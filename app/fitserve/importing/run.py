"""An import, from a pipeline that was fitted elsewhere to a saved version."""

import hashlib
import re
import sys
import warnings
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier
from sklearn.metrics import r2_score
from threadpoolctl import threadpool_limits

from fitserve.compiler.compile import Compiled, compile_pipeline
from fitserve.compiler.composition import steps_of
from fitserve.compiler.survey import Inputs, survey
from fitserve.errors import BadTable, UsageError, listed, quoted, suggestion
from fitserve.importing.columns import headings_read, input_names, schema_of
from fitserve.importing.pickles import open_pipeline
from fitserve.notes import Note
from fitserve.progress import Progress
from fitserve.publishing.model import TrainedModel
from fitserve.publishing.saving import Origin, Saved, already_saved, fingerprint_of, publish
from fitserve.report.findings import Evidence
from fitserve.report.wording import counted, percent
from fitserve.schema.columns import CategoryColumn, Schema
from fitserve.schema.names import find_column
from fitserve.schema.spellings import NUMBER, category_key
from fitserve.schema.validator import Validator
from fitserve.scoring.steps import Columns
from fitserve.store.folder import ModelFolder, check_name
from fitserve.store.manifest import Dropped, Label, ModelCard, Scores
from fitserve.tables.options import ReadOptions
from fitserve.tables.reading import read_table
from fitserve.tables.table import Table


@dataclass(frozen=True, kw_only=True)
class ImportOptions:
    """What `fitserve import` is asked to do."""

    model: Path
    data: Path
    name: str
    target: str | None = None
    reading: ReadOptions


def import_pipeline(
    options: ImportOptions, folder: ModelFolder, progress: Progress, *, promote: bool = True
) -> Saved:
    """Compile, prove and save a version, unless the same files have given one already."""
    check_name(options.name)
    # A pipeline that was fitted with `verbose` prints as it predicts.
    with (
        threadpool_limits(1),
        warnings.catch_warnings(action="ignore"),
        redirect_stdout(sys.stderr),
    ):
        pipeline, model_digest = open_pipeline(options.model)
        inputs = survey(pipeline)
        progress(f"Reading {options.data.name}")
        expected = [*(inputs.names or ()), *([options.target] if options.target else [])]
        table = read_table(options.data, options.reading, expected)
        with options.data.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        fingerprint = fingerprint_of(
            model_digest, digest, options.target, options.reading.model_dump()
        )
        if earlier := already_saved(folder, options.name, fingerprint):
            return earlier
        progress("Compiling the model, proving it equal to scikit-learn and writing the report")
        model = _proven(options, pipeline, inputs, table)
        return publish(model, folder, options.name, Origin(digest, fingerprint), promote=promote)


def _proven(options: ImportOptions, pipeline: Any, inputs: Inputs, table: Table) -> TrainedModel:
    target = _target(options, table)
    names = input_names(inputs, table, target)
    headings = headings_read(inputs, names, table)
    if target in headings.values():
        raise UsageError(
            f"The pipeline reads {quoted(str(target))} as an input, so that cannot be its target."
        )
    own = replace(table, columns={name: table.columns[at] for name, at in headings.items()})
    described, feed = schema_of(pipeline, inputs, names, own)
    unread = [name for name in table.columns if name not in headings.values()]
    unread = [*dict.fromkeys([*unread, *(name for name in names if name not in headings)])]
    schema = Schema(columns=described, ignored=tuple(unread))
    columns, rows, notes = _accepted_rows(schema, own)
    compiled = compile_pipeline(pipeline, schema, columns, feed)
    if inputs.form == "array":
        message = (
            "The pipeline was fitted without column names, so it takes the data's columns in their "
            f"order: {listed(names)}. Check that this was the order in fitting."
        )
        notes.append(Note("unnamed_columns", message))
    message = (
        f"The compiled model equals scikit-learn on {counted(len(rows), 'row')} of the data and on "
        f"made-up edge rows. The largest difference was {compiled.largest_error:.1g}."
    )
    notes.append(Note("proof", message))
    classes = tuple(pipeline.classes_.tolist()) if is_classifier(pipeline) else None
    truth = None
    if target is not None:
        truth, message = _checked(table.take(rows), target, classes, compiled, columns)
        notes.append(Note("score_on_data", message, target))
    decision, reason = compiled.decision, "the pipeline does not read it"
    card = ModelCard(
        task="classification" if classes else "regression",
        target=target,
        rows=len(rows),
        estimator=_in_words(steps_of(pipeline)[-1]),
        inputs=schema,
        dropped=tuple(Dropped(name=name, reason=reason) for name in unread if name != target),
        classes=classes,
        positive_class=classes[decision.positive] if classes and len(classes) == 2 else None,
        threshold=decision.threshold,
        strict_threshold=decision.strict,
        scores=Scores(method="no rows known to be unseen, as the model was imported", metrics={}),
    )
    evidence = Evidence(columns=columns, truth=truth, notes=(*table.notes, *notes))
    kept = table.take(rows).columns
    labels = {name: kept[name] for name in ([target] if target else unread) if name in kept}
    return TrainedModel(pipeline, card, evidence, compiled=compiled, labels=labels)


def _target(options: ImportOptions, table: Table) -> str | None:
    if options.target is None:
        return None
    if (heading := find_column(options.target, table.columns)) is None:
        raise UsageError(
            f"Column {quoted(options.target)} is not in {options.data.name}. "
            + suggestion(options.target, table.columns)
        )
    return heading


def _accepted_rows(
    schema: Schema, table: Table
) -> tuple[list[NDArray[Any]], list[int], list[Note]]:
    """The columns of the rows that the model takes, their positions, and notes on the others."""
    batch = Validator(schema).columns(table.columns, fill=True, keep_going=True)
    rows = sorted(set(range(len(table))).difference(problem.row for problem in batch.problems))
    notes = []
    if batch.problems:
        first = batch.problems[0]
        field = f", column {quoted(first.field)}" if first.field else ""
        count = f"{len(table) - len(rows):,} of the data's {counted(len(table), 'row')}"
        where = f"The model refuses {count}. The first is {table.place(first.row or 0)}{field}"
        if len(rows) < len(table) / 2:
            raise BadTable(f"{where}: {first.message} Give --data as the pipeline takes it.")
        message, detail = (
            f"{where}. They were left out.",
            f"{where}: {first.message} They were left out.",
        )
        notes.append(Note("rows_left_out", message, first.field, detail=detail))
    for column, codes in zip(schema.columns, batch.columns, strict=True):
        if isinstance(column, CategoryColumn) and (unseen := codes == column.unseen_code).any():
            example = str(table.columns[column.name][unseen.argmax()])
            said = (
                f"In {counted(int(unseen.sum()), 'row')}, {quoted(column.name)} holds a category "
                "that the pipeline was not fitted on"
            )
            detail = f"{said}, such as {quoted(example)}."
            notes.append(Note("unseen_category", f"{said}.", column.name, example, detail))
    return [values[rows] for values in batch.columns], rows, notes


def _checked(
    table: Table,
    target: str,
    classes: tuple[Label, ...] | None,
    compiled: Compiled,
    columns: Columns,
) -> tuple[NDArray[Any] | None, str]:
    """Each row's class index or value, if all have one, and a note on how the model does."""
    cells = [cell or "" for cell in table.columns[target]]
    if classes:
        indices = {category_key(str(label)): at for at, label in enumerate(classes)}
        indices |= {str(int(c)): at for at, c in enumerate(classes) if isinstance(c, bool)}
        indices |= {str(label): at for at, label in enumerate(classes)}
        truth = np.array([indices.get(c, indices.get(category_key(c), np.nan)) for c in cells])
    else:
        truth = np.array([float(cell) if NUMBER.fullmatch(cell) else np.nan for cell in cells])
    known = np.isfinite(truth)
    if known.sum() < max(2, len(cells) / 2):
        kind = f"one of the model's classes, {listed(map(str, classes))}" if classes else "a number"
        return None, f"No score was taken: in too few rows is {quoted(target)} {kind}."
    answers, predicted = compiled.scorer.predict(columns, compiled.decision)
    if classes:
        usual = percent(np.bincount(truth[known].astype(np.intp)).max() / known.sum())
        right = percent((predicted == truth)[known].mean())
        score = f"is right on {right}, and the commonest class on {usual}, of"
    else:
        score = f"has an R² of {r2_score(truth[known], answers[known, 0]):.3f} on"
    note = (
        f"The model {score} the data's {counted(int(known.sum()), 'labelled row')}. It may have "
        "been fitted on them, so this is no measure of how it does on new rows."
    )
    return truth.astype(np.intp if classes else np.float64) if known.all() else None, note


def _in_words(estimator: Any) -> str:
    words = re.findall(r"[A-Z][a-z]+|[A-Z]+(?![a-z])", type(estimator).__name__)
    return "an imported " + " ".join(word if word.isupper() else word.lower() for word in words)
