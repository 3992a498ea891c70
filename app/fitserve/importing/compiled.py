"""Compiles a model that was fitted elsewhere, and proves it on its user's own rows."""

import math
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from fitserve.compiler.boosters import as_booster
from fitserve.compiler.boosters.booster import Booster, fitted_inputs
from fitserve.compiler.boosters.exports import WithOffsets
from fitserve.compiler.compile import compile_pipeline
from fitserve.compiler.dispatch import steps_of
from fitserve.compiler.frames import Feed, Form
from fitserve.compiler.proof import Reference, differences, pipeline_answers
from fitserve.compiler.survey import Shown, Use, survey
from fitserve.errors import CannotCompile, UsageError, listed
from fitserve.importing.acceptance import Accepted, accepted, with_exposure, with_limits
from fitserve.importing.columns import cells_of, codes_of, column_of, own_values
from fitserve.importing.data import Data
from fitserve.importing.exporting import releases
from fitserve.importing.imported import Imported, ignored, library_name
from fitserve.importing.rebuilding import RemoteModel
from fitserve.options import ImportOptions
from fitserve.pickles.calls import classes_of
from fitserve.schema.columns import BooleanColumn, NumberColumn, Schema
from fitserve.scoring.steps import Columns

_LARGEST_EXACT = 2**24
_FLOAT32_ROUNDING = 1e-4

Codes = dict[str, dict[Any, float]]


class NotFitted(CannotCompile):
    """No way of serving it would help."""


def inputs_of(pipeline: Any) -> tuple[Any, int | None]:
    """The names of its inputs, if it has any, and their number unless it takes texts."""
    last = steps_of(pipeline)[-1] if type(pipeline).__name__ == "Pipeline" else pipeline
    # A booster's plain copy, even inside an ensemble, has none of scikit-learn's tags.
    with suppress(AttributeError):
        try:
            if type(last).__module__.startswith(("sklearn", "xgboost", "lightgbm")):
                check_is_fitted(last)
            elif type(last).__module__.startswith("catboost") and not last.is_fitted():
                raise NotFittedError
        except NotFittedError:
            raise NotFitted("The model is not fitted. Fit it, then save it.") from None
    return fitted_inputs(steps_of(pipeline)[0])


def compile_model(pipeline: Any, model: Any, data: Data, options: ImportOptions) -> Imported:
    """`model` gives the answers to prove against. It is the pipeline, unless that is a copy."""
    fitted_on, width = inputs_of(pipeline)
    form: Form = "frame" if fitted_on is not None else "array" if width else "texts"
    target, numbered = data.heading(options.target), dict(codes_of(data, o) for o in options.codes)
    names, all_uses = _surveyed(pipeline, data, target, numbered)
    uses = {name: use for name, use in zip(names, all_uses, strict=True) if use.kinds}
    headings = data.headings(list(uses), target)
    codes = {name: numbered.pop(own) for name, own in headings.items() if own in numbered}
    if numbered:
        raise UsageError(f"The model does not read {listed(numbered)}. Leave it out of --codes.")
    own, typed = data.under(headings), uses | {name: _as_category(codes[name]) for name in codes}
    columns = tuple(column_of(own, name, use) for name, use in typed.items())
    schema = Schema(columns=columns, ignored=ignored(data, names, headings))
    feed = Feed(tuple(names), _levels(schema, uses, codes), form)
    feed = replace(feed, float32=_float32_inputs(feed, schema, uses, own))

    def answers(row: Columns) -> bool:
        with suppress(Exception):  # Each library has errors of its own.
            rows = feed.rows(feed.values(schema, row))
            return bool(np.isfinite(pipeline_answers(model, rows)).all())
        return False

    cells = {column.name: cells_of(own, column) for column in columns}
    limited = with_exposure(with_limits(schema, cells, answers, typed), options.exposure)
    rows = accepted(limited, cells, own.table)
    if feed.float32 and not own.narrow:
        _check_whole_numbers(model, feed, rows)
    read, kept = feed.values(schema, rows.columns), own.take(rows.positions)
    values = {c.name: own_values(kept, c, typed[c.name], read[c.name]) for c in columns}
    values |= {name: read[name] for name in codes}
    last = as_booster(steps_of(pipeline.model if type(pipeline) is WithOffsets else pipeline)[-1])
    estimator = last.name if isinstance(last, Booster) else type(last).__name__
    reference = Reference(model, feed, values, library_name(estimator))
    return Imported(
        data=data,
        options=options,
        proven=compile_pipeline(pipeline, rows.schema, rows.columns, reference),
        rows=rows,
        estimator=estimator,
        classes=tuple(classes_of(model) or ()) or None,
        libraries=model.libraries if isinstance(model, RemoteModel) else releases(),
        pipeline=None if isinstance(model, RemoteModel) else pipeline,
        booster=last if isinstance(last, Booster) else None,
        assumed={
            "unnamed_columns": schema.names if form == "array" else (),
            "float32": [name for name in uses if name in feed.float32],
            "unnamed_categories": [name for name, use in uses.items() if use.closed],
        },
    )


def _surveyed(
    pipeline: Any, data: Data, target: str | None, codes: Codes
) -> tuple[list[str], list[Use]]:
    """Each input's name and use. A step in the way is named before any fault of the data."""

    @cache
    def names() -> list[str]:
        return data.names_for(*inputs_of(pipeline), target)

    def shown(position: int) -> Shown:
        with suppress(UsageError):
            name = names()[position]
            heading = name if name in data.written else data.headings([name], None)[name]
            if heading in codes:
                return Shown([f"{code:.0f}" for code in codes[heading].values()])
            return Shown(data.written[heading], heading in data.categorical)
        return Shown()

    uses = survey(pipeline, shown)
    return names(), uses


def _as_category(codes: dict[Any, float]) -> Use:
    return Use({"category"}, [own for own in codes if own is not math.nan], closed=True)


def _levels(schema: Schema, uses: dict[str, Use], codes: Codes) -> dict[str, Any]:
    levels = {name: use.levels for name, use in uses.items() if "category" in use.kinds}
    for column in schema.columns:
        name, use = column.name, uses[column.name]
        if own := codes.get(name):
            known = [own[category] for category in _as_category(own).categories]
            levels[name] = [*known, math.nan, own.get(math.nan, math.nan)]
            if use.native is not None:
                levels[name] = pd.Categorical(levels[name], dtype=use.native.dtype)
        elif isinstance(column, BooleanColumn) and isinstance(levels.get(name), list):
            levels[name] = [False, True, False, use.missing]
    return levels


def _float32_inputs(feed: Feed, schema: Schema, uses: dict[str, Use], data: Data) -> frozenset[str]:
    """By the data's own types, or else by what the model has learnt."""
    shown = data.narrow or {name for name, use in uses.items() if use.float32}
    if not shown:
        return frozenset()
    others = {*feed.levels, *(c.name for c in schema.columns if c.type in ("date", "text"))}
    # An array has one type, and a column that is never read widens no other.
    narrow = {n for n in feed.names if n in shown or n not in uses or feed.form == "array"}
    return frozenset(narrow - others)


def _check_whole_numbers(model: Any, feed: Feed, rows: Accepted) -> None:
    """Whole numbers leave no sign of their type in a model. Raises if its answers hang on that."""
    large = [
        column.name
        for column in rows.schema.columns
        if isinstance(column, NumberColumn)
        and column.type == "integer"
        and max(-column.low, column.high) > _LARGEST_EXACT
    ]
    if not large:
        return

    def answers(float32: frozenset[str]) -> Any:
        own = replace(feed, float32=float32)
        chunks = own.chunks(own.values(rows.schema, rows.columns))
        return np.concatenate([pipeline_answers(model, chunk) for chunk in chunks])

    narrow, wide = answers(feed.float32.union(large)), answers(feed.float32.difference(large))
    if differences(narrow, wide).max() > _FLOAT32_ROUNDING:
        raise UsageError(
            f"The model was fitted on float32, and its answers hang on whether {listed(large)} "
            "had that type too, which the data does not say. Save the frame that it was fitted on "
            "with `to_parquet`, and give that as --data."
        )
