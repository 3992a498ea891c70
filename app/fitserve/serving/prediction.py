"""What the prediction service answers, and the two ways to it: for a lone row, and for a batch."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fitserve.errors import MAX_PROBLEMS, InvalidInput, Problem
from fitserve.schema.cells import NULL, Coded, coded
from fitserve.schema.columns import Remark
from fitserve.schema.remarks import Note, Remarks, warning
from fitserve.schema.validator import MAX_WARNINGS, Batch
from fitserve.scoring.decision import Quantiles
from fitserve.scoring.scorer import Explanation, Scorer
from fitserve.scoring.steps import Floats, Integers
from fitserve.serving.model import Model
from fitserve.serving.request import NO_OPTIONS, Checked, Operation, Options, Request

_OVERFLOW = (
    "The model cannot compute with these numbers: one is too large, or outside the range of a "
    "function in it."
)
_FAILURE = "The model fails on this row."
_EXTRAPOLATED = Remark(
    "extrapolated", "Too few rows were held out to measure this level, so it is extrapolated."
)


@dataclass(slots=True)
class Prediction:
    """One version's answer to every row of a request: in lists for a lone row, or in arrays."""

    model: Model
    operation: Operation
    inputs: Sequence[Any]
    """What was scored: a lone row's values, or an array for each column."""
    labels: list[Any] | Coded | Floats
    """Each row's class, list of labels or value. None where the model abstains."""
    answers: Floats | list[list[float]]
    """A row for each: every class's probability, or the one value."""
    chosen: list[Any] | Integers
    """For each row, the column of `answers` that was or would be predicted, or a boolean each."""
    warnings: dict[int, list[str]] | Remarks
    out_of_range: Mapping[str, int]
    """By field, how many values lay outside the training range."""
    explained: tuple[Batch, Explanation] | None = None
    ids: list[str] | None = None
    """Each row's id in the prediction log, which an observer sets."""
    options: Options = NO_OPTIONS
    bounds: Floats | None = None
    """Each row's lower and upper bound, if an interval was asked for."""
    refusals: Remarks | None = None
    """Why a row has no answer, in a request whose refusals stop no other row."""
    by_label: "tuple[Integers, Prediction] | None" = None
    """In place of `explained`: how many labels each row has explained, and a row for each one."""

    def __len__(self) -> int:
        return len(self.chosen)


def predict_record(model: Model, record: Any, operation: Operation, options: Options) -> Prediction:
    values, remarks = model.validator.row(record, options.fill)
    decision = model.decision if options.threshold is None else model.decision.at(options.threshold)
    answers, chosen = model.scorer.predict_one(values, decision)
    if not math.isfinite(sum(answers)):
        raise InvalidInput([Problem((why := _unanswered(model)).message, why.kind)])
    label = model.task.lone_label(answers, chosen)
    prediction = Prediction(model, operation, values, [label], [answers], [chosen], {}, {})
    prediction.options = options
    if remarks:
        prediction.warnings = {0: [warning(*remark) for remark in remarks.items()][:MAX_WARNINGS]}
        prediction.out_of_range = {n: 1 for n, r in remarks.items() if r.kind == "out_of_range"}
    return prediction


def predict_batch(model: Model, request: Request, batch: Batch) -> Prediction:
    """`batch` holds the request's rows, validated."""
    options = request.options
    answers, chosen = _scored(model, batch, options)
    predicted = model.task.predicted(answers, chosen)
    if options.min_probability is not None:
        is_sure = answers[np.arange(len(batch)), chosen] >= options.min_probability
        predicted = np.where(is_sure, predicted, NULL)
    finite, warnings = np.isfinite(_row_totals(answers)), batch.warnings
    explained = by_label = bounds = None
    if options.interval is not None:
        assert isinstance(model.scorer, Scorer)
        assert model.scorer.intervals
        intervals, values = model.scorer.intervals, answers[:, 0]
        is_own_size = isinstance(intervals, Quantiles)
        sizes = values if is_own_size else model.scorer.error_sizes(batch.columns)
        bounds = intervals.bounds(values, sizes, options.interval)
        finite &= np.isfinite(bounds).all(axis=1)
        if _is_extrapolated(model, options):
            warnings += Note.on("interval", np.arange(len(batch)), _EXTRAPOLATED)
    if request.operation == "explain":
        # A file has no column for a text's words.
        words = not isinstance(request.rows, Checked)
        rows, classes = model.task.explained(answers, chosen, options.top)
        own = batch if isinstance(rows, slice) else _repeated(batch, rows)
        why = model.scorer.explain(own.columns, classes, bool(options.method), words)
        is_sound = np.isfinite(why.contributions).all(axis=1) & np.isfinite(why.score)
        finite[np.arange(len(batch))[rows][~is_sound]] = False
        explained = (own, why)
        if own is not batch:
            labels = Coded(classes, model.classes)
            each = Prediction(model, "explain", [], labels, [], classes, {}, {}, explained)
            explained, by_label, each.options = None, (np.bincount(rows), each), options
    refusals = batch.refusals
    if not finite.all():
        failed = Note.on(None, np.flatnonzero(~finite & ~refusals.rows), _unanswered(model))
        if not isinstance(request.rows, Checked):
            raise InvalidInput(Remarks(len(batch), [failed]).problems(MAX_PROBLEMS))
        refusals += failed
    return Prediction(
        model,
        request.operation,
        batch.columns,
        model.task.column(predicted),
        answers,
        chosen,
        warnings,
        batch.out_of_range,
        explained,
        options=options,
        bounds=bounds,
        refusals=refusals,
        by_label=by_label,
    )


def remarks_on(record: Any, prediction: Prediction) -> list[dict[str, str | None]]:
    """The warnings on a lone row as data, for a form that shows each beside its field."""
    model, options = prediction.model, prediction.options
    remarks: list[tuple[str | None, Remark]] = [
        *model.validator.row(record, options.fill)[1].items()
    ]
    if _is_extrapolated(model, options):
        remarks.append((None, _EXTRAPOLATED))
    return [{"field": name, "code": each.kind, "message": each.message} for name, each in remarks]


def _is_extrapolated(model: Model, options: Options) -> bool:
    intervals = model.scorer.intervals if isinstance(model.scorer, Scorer) else None
    return bool(intervals and options.interval and options.interval > intervals.levels[-1])


def _scored(model: Model, batch: Batch, options: Options) -> tuple[Floats, Integers]:
    """A refused row has missing values, on which a model may fail, so it gets zeros instead."""
    decision = model.decision.at(options.threshold)
    if len(batch) and not batch.refusals:
        return model.scorer.predict(batch.columns, decision)
    answers = np.zeros((len(batch), model.task.width))
    chosen, kept = np.zeros_like(decision.many(answers)), np.flatnonzero(~batch.refusals.rows)
    if len(kept):
        columns = [column[kept] for column in batch.columns]
        answers[kept], chosen[kept] = model.scorer.predict(columns, decision)
    return answers, chosen


def _repeated(batch: Batch, rows: Integers) -> Batch:
    given: list[Any] = [coded(cells)[rows] for cells in batch.given]
    return replace(batch, columns=[values[rows] for values in batch.columns], given=given)


def _row_totals(answers: Floats) -> Floats:
    """Several times sooner than `sum` or `all`, which are slow along short rows."""
    totals: Floats = np.einsum("ij->i", answers)
    return totals


def _unanswered(model: Model) -> Remark:
    if model.manifest.compiled:
        return Remark("overflow", _OVERFLOW)
    return Remark("model_error", _FAILURE)
