"""A batch's results as columns, for files, frames and Arrow answers, and as the parts of dicts.

A null is NaN among numbers, and `NULL` among codes.
"""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitserve.frames import ranked_columns
from fitserve.schema.cells import NULL, Coded, Lists
from fitserve.schema.remarks import Remarks
from fitserve.scoring.steps import Floats, Integers
from fitserve.serving.prediction import Prediction

Column = Floats | Coded

_ALL = slice(None)
_LABELS_IN_FILES = 3
"""How many of a row's labels a file explains, unless `top` says."""


def frame_columns(prediction: Prediction, *, as_objects: bool = False) -> dict[str, Any]:
    """Those of a frame or an Arrow answer, whose names and types do not depend on the rows.

    For pandas, which holds objects, a column of lists is a Python list.
    """
    model, labels = prediction.model, _labels(prediction)
    columns: dict[str, Any] = {"prediction": labels}
    if isinstance(labels, Coded) and model.task.prediction_type is tuple:
        columns["prediction"] = labels.tolist() if as_objects else Lists.of(labels)
    gives_all = prediction.operation in model.gives_all
    if model.has_probabilities and not gives_all:
        columns["probability"] = own_probabilities(prediction)
    columns |= _bounds(prediction)
    for name, column in explanation(prediction, as_text=not as_objects).items():
        columns[name] = column.tolist() if as_objects and isinstance(column, Lists) else column
    if prediction.ids is not None:
        columns["id"] = Coded(np.arange(len(prediction)), prediction.ids)
    if prediction.options.top or gives_all:
        columns |= _probabilities(prediction)
    said = _said(prediction.warnings)
    return columns | {"warnings": _own_lists(said) if as_objects else Lists.of(said)}


def table_columns(prediction: Prediction) -> dict[str, Column]:
    """Those that are added to a file's own. A refused row has only its `error`."""
    columns = {"prediction": _labels(prediction), **_bounds(prediction)}
    if prediction.model.has_probabilities:
        columns |= _probabilities(prediction)
    columns |= _flat_explanation(prediction)
    columns["warnings"] = _said(prediction.warnings)
    errors = _said(refusals := prediction.refusals)
    if refusals:
        columns = {name: _blanked(column, refusals.rows) for name, column in columns.items()}
    return columns | {"error": Coded(errors.codes, [*map(" ".join, errors.values)])}


def _flat_explanation(prediction: Prediction) -> dict[str, Column]:
    """Of several labels, `label_1` names the first, and begins the names of its columns."""
    columns: dict[str, Column] = {}
    if prediction.by_label:
        counts, each = prediction.by_label
        own = {"": _labels(each)} | {f"_{n}": c for n, c in _flat_explanation(each).items()}
        places = prediction.model.task.most_explained(prediction.options.top or _LABELS_IN_FILES)
        for place in range(places):
            rows = counts.cumsum() - counts + np.minimum(place, counts - 1)
            for name, column in own.items():
                columns[f"label_{place + 1}{name}"] = _blanked(column[rows], counts <= place)
    elif prediction.options.reasons:
        columns |= _reasons(prediction)
    elif prediction.explained:
        why = prediction.explained[1]
        names = (f"contribution_{name}" for name in prediction.model.contributors)
        columns |= {"score": why.score, "baseline": why.baseline}
        columns |= zip(names, why.shown.T, strict=True)
    return columns


def _own_lists(said: Coded) -> list[list[str]]:
    """From a column of tuples, a list for each row that no other row shares."""
    lists: list[Any] = np.empty((len(said), 0)).tolist()
    rows = np.flatnonzero(said.codes != NULL)
    for row, own in zip(rows.tolist(), said[rows], strict=True):
        lists[row] += own
    return lists


def own_probabilities(prediction: Prediction, rows: slice = _ALL) -> Floats:
    """Of the class that each row was given, or would have been."""
    answers = np.asarray(prediction.answers[rows])
    places = np.arange(len(answers)) * answers.shape[1] + prediction.chosen[rows]
    own: Floats = answers.ravel().take(places)
    return own


def likeliest(prediction: Prediction, rows: slice = _ALL) -> tuple[Integers, Floats]:
    """Each row's `top` classes in order, and their probabilities."""
    answers = np.asarray(prediction.answers[rows])
    order = np.argsort(-answers, axis=1, kind="stable")[:, : prediction.options.top]
    return order, np.take_along_axis(answers, order, axis=1)


def explanation(
    prediction: Prediction, rows: slice = _ALL, *, as_text: bool = False
) -> dict[str, Any]:
    """The fields that explain these rows, if any do, each as an array or as `Lists`.

    Arrow needs the values `as_text`, since no column holds both numbers and categories.
    """
    if prediction.by_label:
        counts, each = prediction.by_label
        own = slice(start := counts[: rows.start or 0].sum(), start + counts[rows].sum())
        fields = {"label": each.labels[own], **explanation(each, own, as_text=as_text)}
        return {"explanations": Lists(counts[rows], fields)}
    if not prediction.explained:
        return {}
    why, entries = prediction.explained[1], _contributions(prediction, rows, as_text)
    return {"score": why.score[rows], "baseline": why.baseline[rows], "contributions": entries}


def _contributions(prediction: Prediction, rows: slice, as_text: bool) -> Lists:
    """Each row's, largest first, or only its reasons."""
    assert prediction.explained
    (batch, why), columns = prediction.explained, prediction.model.schema.columns
    order, shares, kept = _ranked_shares(prediction, rows)
    owners, positions = np.nonzero(kept)[0], order[kept]
    shown = [batch.shown(position, column, rows) for position, column in enumerate(columns)]
    for own in why.derived.values if why.derived else ():
        distinct, places = np.unique(own[rows], return_inverse=True)
        shown.append(Coded(places, [None if x != x else x for x in distinct.tolist()]))
    starts = np.cumsum([0, *(len(own.values) for own in shown)])[:-1]
    codes = np.column_stack([own.codes for own in shown]) + starts
    values = Coded(codes[owners, positions], [*chain.from_iterable(own.values for own in shown)])
    if as_text:
        values = values.used()
        values = Coded(
            values.codes, [None if each is None else str(each) for each in values.values]
        )
    entries: dict[str, Any] = {
        "feature": Coded(positions, prediction.model.contributors),
        "value": values,
        "contribution": shares[kept],
    }
    if why.words:
        entries["words"] = _words(prediction, rows, owners, positions)
    return Lists(kept.sum(axis=1), entries)


def _ranked_shares(
    prediction: Prediction, rows: slice = _ALL
) -> tuple[Integers, Floats, NDArray[np.bool_]]:
    """For each row, its features in order, their contributions, and which of them to give.

    A reason speaks for the class, or moves a value the way that it lies from the baseline.
    """
    assert prediction.explained
    shares, reasons = prediction.explained[1].shown[rows], prediction.options.reasons
    sizes = shares * _directions(prediction, rows)[:, None] if reasons else np.abs(shares)
    order = np.argsort(-sizes, axis=1, kind="stable")[:, :reasons]
    kept = np.take_along_axis(sizes, order, axis=1) > 0 if reasons else np.ones(order.shape, bool)
    return order, np.take_along_axis(shares, order, axis=1), kept


def _directions(prediction: Prediction, rows: slice) -> Integers:
    """The sign of each row's reasons. One on which the model abstains has none."""
    assert prediction.explained
    why, labels = prediction.explained[1], prediction.labels[rows]
    ways = map(
        prediction.model.task.direction, why.score[rows].tolist(), why.baseline[rows].tolist()
    )
    signs = np.fromiter(ways, np.intp, len(labels))
    return signs * (labels.codes != NULL) if isinstance(labels, Coded) else signs


def _words(prediction: Prediction, rows: slice, owners: Integers, positions: Integers) -> Lists:
    """Those of each entry that is a text's."""
    assert prediction.explained
    texts = {position: own[rows] for position, own in prediction.explained[1].words.items()}
    ways = _directions(prediction, rows).tolist() if prediction.options.reasons else None
    counts, words, shares = np.full(len(owners), NULL), [], []
    for entry in np.flatnonzero(np.isin(positions, [*texts])).tolist():
        row = owners[entry]
        own = [each for each in texts[positions[entry]][row] if not ways or ways[row] * each[1] > 0]
        counts[entry] = len(own)
        words += [word for word, _ in own]
        shares += [share for _, share in own]
    return Lists(counts, {"word": words, "contribution": np.array(shares, np.float64)})


def _labels(prediction: Prediction) -> Column:
    assert not isinstance(prediction.labels, list)
    return prediction.labels


def _said(remarks: Any) -> Coded:
    assert isinstance(remarks, Remarks)
    return remarks.coded()


def _bounds(prediction: Prediction) -> dict[str, Column]:
    bounds = prediction.bounds
    return {} if bounds is None else {"lower": bounds[:, 0], "upper": bounds[:, 1]}


def _probabilities(prediction: Prediction) -> dict[str, Column]:
    """A column for each class or, with `top`, two for each place."""
    names = prediction.model.class_names
    if prediction.options.top:
        return dict(_places("top", "probability", names, *likeliest(prediction)))
    columns = zip(names, np.transpose(prediction.answers), strict=True)
    return {f"probability_{name}": column for name, column in columns}


def _reasons(prediction: Prediction) -> dict[str, Column]:
    order, shares, kept = _ranked_shares(prediction)
    order, shares = np.where(kept, order, NULL), np.where(kept, shares, np.nan)
    return dict(_places("reason", "contribution", prediction.model.contributors, order, shares))


def _places(
    name: str, measure: str, names: tuple[str, ...], order: Integers, sizes: Floats
) -> Iterator[tuple[str, Column]]:
    pairs = ((Coded(codes, names), own) for codes, own in zip(order.T, sizes.T, strict=True))
    headings = ranked_columns(name, measure, order.shape[1])
    return zip(headings, chain.from_iterable(pairs), strict=True)


def _blanked(column: Column, rows: NDArray[np.bool_]) -> Column:
    if isinstance(column, Coded):
        return Coded(np.where(rows, NULL, column.codes), column.values)
    return np.where(rows, np.nan, column)
