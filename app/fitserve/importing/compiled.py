"""Compiles a model that was fitted elsewhere, and proves it on its user's own rows."""

from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from fitserve.checks import Finding
from fitserve.compiler.boosters.booster import Booster, fitted_inputs
from fitserve.compiler.compile import compile_pipeline
from fitserve.compiler.dispatch import steps_of
from fitserve.compiler.frames import Feed, Form
from fitserve.compiler.proof import Reference, pipeline_answers
from fitserve.compiler.survey import Shown, Use, survey
from fitserve.errors import CannotCompile, UsageError, listed, quoted
from fitserve.importing.columns import cells_of, column_of, own_values
from fitserve.importing.data import Data
from fitserve.importing.exporting import releases
from fitserve.importing.float32 import check_whole_numbers, float32_inputs
from fitserve.importing.imported import LIBRARIES, Imported, ignored
from fitserve.importing.limits import with_limits
from fitserve.importing.rows import accepted
from fitserve.importing.scales import other_scales
from fitserve.pickles.calls import classes_of
from fitserve.report.wording import counted
from fitserve.schema.columns import BooleanColumn, Schema
from fitserve.scoring.steps import Columns


class NotFitted(CannotCompile):
    """No way of serving it would help."""


def inputs_of(pipeline: Any) -> tuple[Any, int | None]:
    """The names of its inputs, if it has any, and their number unless it takes texts."""
    last = steps_of(pipeline)[-1] if type(pipeline).__name__ == "Pipeline" else pipeline
    # A stand-in for a booster, even inside an ensemble, has none of scikit-learn's tags.
    with suppress(AttributeError):
        try:
            if type(last).__module__.startswith(("sklearn", "xgboost", "lightgbm")):
                check_is_fitted(last)
            elif type(last).__module__.startswith("catboost") and not last.is_fitted():
                raise NotFittedError
        except NotFittedError:
            raise NotFitted("The model is not fitted. Fit it, then save it.") from None
    return fitted_inputs(steps_of(pipeline)[0])


def compile_model(pipeline: Any, model: Any, data: Data, target: str | None) -> Imported:
    """`model` gives the answers to prove against. It is the pipeline, unless that is a copy."""
    fitted_on, width = inputs_of(pipeline)
    form: Form = "frame" if fitted_on is not None else "array" if width else "texts"
    names, all_uses = _surveyed(pipeline, data, target)
    uses = {name: use for name, use in zip(names, all_uses, strict=True) if use.kinds}
    headings = data.headings(list(uses), target)
    own = data.under(headings)
    columns = tuple(column_of(own, name, use) for name, use in uses.items())
    schema = Schema(columns=columns, ignored=ignored(data, names, headings))
    feed = Feed(tuple(names), _levels(schema, uses), form)
    feed = replace(feed, float32=float32_inputs(feed, schema, uses, own))

    def answers(row: Columns) -> bool:
        with suppress(Exception):  # Each library has errors of its own.
            rows = feed.rows(feed.values(schema, row))
            return bool(np.isfinite(pipeline_answers(model, rows)).all())
        return False

    cells = {column.name: cells_of(own, column) for column in columns}
    rows = accepted(with_limits(schema, cells, answers, uses), cells, own.table)
    if feed.float32 and not own.narrow:
        check_whole_numbers(model, feed, rows)
    read, kept = feed.values(schema, rows.columns), own.take(rows.positions)
    values = {c.name: own_values(kept, c, uses[c.name], read[c.name]) for c in columns}
    last = steps_of(pipeline)[-1]
    estimator = last.name if isinstance(last, Booster) else type(last).__name__
    library = LIBRARIES.get(next(filter(estimator.startswith, LIBRARIES), ""), "scikit-learn")
    proven = compile_pipeline(
        pipeline, rows.schema, rows.columns, Reference(model, feed, values, library)
    )
    proof = (
        f"The compiled model equals {library} on {counted(len(rows.positions), 'row')} of the data "
        f"and on made-up edge rows. The largest difference was {proven.largest_error:.1g}."
    )
    return Imported(
        proven=proven,
        rows=rows,
        form=form,
        estimator=estimator,
        classes=tuple(classes_of(model) or ()) or None,
        notes=[
            *_assumptions(feed, uses),
            *other_scales(proven.plan, rows),
            Finding("proof", proof),
        ],
        libraries=releases(),
        pipeline=pipeline,
    )


def _surveyed(pipeline: Any, data: Data, target: str | None) -> tuple[list[str], list[Use]]:
    """Each input's name and use. A step in the way is named before any fault of the data."""

    @cache
    def names() -> list[str]:
        return data.names_for(*inputs_of(pipeline), target)

    def shown(position: int) -> Shown:
        with suppress(UsageError):
            name = names()[position]
            heading = name if name in data.written else data.headings([name], None)[name]
            return Shown(data.written[heading], heading in data.categorical)
        return Shown()

    uses = survey(pipeline, shown)
    return names(), uses


def _levels(schema: Schema, uses: dict[str, Use]) -> dict[str, Any]:
    levels = {name: use.levels for name, use in uses.items() if "category" in use.kinds}
    for column in schema.columns:
        if isinstance(column, BooleanColumn) and isinstance(levels.get(column.name), list):
            levels[column.name] = [False, True, False, uses[column.name].gap]
    return levels


def _assumptions(feed: Feed, uses: dict[str, Use]) -> list[Finding]:
    notes = []
    if narrow := [name for name in uses if name in feed.float32]:
        message = f"The pipeline was fitted on float32, so it rounds these to it: {listed(narrow)}."
        notes.append(Finding("float32", message))
    for name, use in uses.items():
        if use.closed:
            message = (
                f"The model knows categories of {quoted(name)} that the data lacks, so any other "
                "value is refused. Import it with all the training rows to serve them."
            )
            notes.append(Finding("unnamed_categories", message, name))
    return notes
