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

from fitserve.compiler.assembly import steps_of
from fitserve.compiler.compile import Compiled, compile_pipeline
from fitserve.compiler.survey import Inputs, survey
from fitserve.errors import BadTable, UsageError, listed, quoted, suggestion
from fitserve.importing.columns import heading_for, headings_read, input_names, schema_of
from fitserve.importing.pickles import open_pipeline
from fitserve.progress import Progress
from fitserve.publishing.saving import Fitted, Saved, already_saved, fingerprint_of, save_version
from fitserve.report.wording import counted, percent
from fitserve.schema.columns import CategoryColumn, Schema
from fitserve.schema.spellings import NUMBER, category_key
from fitserve.schema.validator import Validator
from fitserve.store.folder import ModelFolder, check_name
from fitserve.store.manifest import Dropped, Label, Scores
from fitserve.tables.options import ReadOptions
from fitserve.tables.reading import read_table
from fitserve.tables.table import Table


@dataclass(frozen=True, kw_only=True)
class Import:
    """What `fitserve import` is asked to do."""

    model: Path
    data: Path
    name: str
    target: str | None = None
    reading: ReadOptions


def import_pipeline(
    order: Import, folder: ModelFolder, progress: Progress, *, promote: bool = True
) -> Saved:
    """Compile, prove and save a version, unless the same files have given one already."""
    check_name(order.name)
    # A pipeline that was fitted with `verbose` prints as it predicts.
    with (
        threadpool_limits(1),
        warnings.catch_warnings(action="ignore"),
        redirect_stdout(sys.stderr),
    ):
        pipeline, model_digest = open_pipeline(order.model)
        inputs = survey(pipeline)
        progress(f"Reading {order.data.name}")
        expected = [*(inputs.names or ()), *([order.target] if order.target else [])]
        table = read_table(order.data, order.reading, expected)
        with order.data.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        fingerprint = fingerprint_of(model_digest, digest, order.target, order.reading.model_dump())
        if earlier := already_saved(folder, order.name, fingerprint):
            return earlier
        progress("Compiling the model, proving it equal to scikit-learn and writing the report")
        fitted, compiled = _proven(order, pipeline, inputs, table)
        fitted = replace(fitted, data_sha256=digest, fingerprint=fingerprint)
        return save_version(folder, fitted, promote=promote, compiled=compiled)


def _proven(order: Import, pipeline: Any, inputs: Inputs, table: Table) -> tuple[Fitted, Compiled]:
    target = _target(order, table)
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
        notes.append(
            "The pipeline was fitted without column names, so it takes the data's columns in their "
            f"order: {listed(names)}. Check that this was the order in fitting."
        )
    notes.append(
        f"The compiled model equals scikit-learn on {counted(len(rows), 'row')} of the data and on "
        f"made-up edge rows. The largest difference was {compiled.largest_error:.1g}."
    )
    classes = tuple(pipeline.classes_.tolist()) if is_classifier(pipeline) else None
    truth = None
    if target is not None:
        truth, note = _checked(table.take(rows), target, classes, compiled.scorer.many(columns))
        notes.append(note)
    has_two = classes is not None and len(classes) == 2
    reason = "the pipeline does not read it"
    fitted = Fitted(
        name=order.name,
        pipeline=pipeline,
        schema=schema,
        columns=columns,
        task="classification" if classes else "regression",
        target=target,
        estimator=_in_words(steps_of(pipeline)[-1]),
        scores=Scores(method="no rows known to be unseen, as the model was imported", metrics={}),
        data_sha256="",
        fingerprint="",
        dropped=tuple(Dropped(name=name, reason=reason) for name in unread if name != target),
        classes=classes,
        positive_class=classes[1] if classes and has_two else None,
        threshold=0.5 if has_two else None,
        truth=truth,
        notes=(*table.notes, *notes),
    )
    return fitted, compiled


def _target(order: Import, table: Table) -> str | None:
    if order.target is None:
        return None
    if (heading := heading_for(table, order.target)) is None:
        raise UsageError(
            f"Column {quoted(order.target)} is not in {order.data.name}. "
            + suggestion(order.target, table.columns)
        )
    return heading


def _accepted_rows(schema: Schema, table: Table) -> tuple[list[NDArray[Any]], list[int], list[str]]:
    """The columns of the rows that the model takes, their positions, and notes on the others."""
    batch = Validator(schema).columns(table.columns, fill=True, keep_going=True)
    rows = sorted(set(range(len(table))).difference(problem.row for problem in batch.problems))
    notes = []
    if batch.problems:
        first = batch.problems[0]
        field = f", column {quoted(first.field)}" if first.field else ""
        refused = (
            f"The model refuses {len(table) - len(rows):,} of the data's "
            f"{counted(len(table), 'row')}. The first is {table.place(first.row or 0)}{field}: "
            f"{first.message}"
        )
        if len(rows) < len(table) / 2:
            raise BadTable(f"{refused} Give --data as the pipeline takes it.")
        notes.append(f"{refused} They were left out.")
    for column, codes in zip(schema.columns, batch.columns, strict=True):
        if isinstance(column, CategoryColumn) and (unseen := codes == column.unseen_code).any():
            example = str(table.columns[column.name][unseen.argmax()])
            notes.append(
                f"In {counted(int(unseen.sum()), 'row')}, {quoted(column.name)} holds a category "
                f"that the pipeline was not fitted on, such as {quoted(example)}."
            )
    return [values[rows] for values in batch.columns], rows, notes


def _checked(
    table: Table, target: str, classes: tuple[Label, ...] | None, answers: NDArray[Any]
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
    if classes:
        usual = percent(np.bincount(truth[known].astype(np.intp)).max() / known.sum())
        right = percent((answers.argmax(axis=1) == truth)[known].mean())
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
