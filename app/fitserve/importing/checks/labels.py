"""Compares a model's answers with the labels in its data."""

from collections.abc import Callable, Iterator
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fitserve.checks import Finding
from fitserve.errors import listed, quoted
from fitserve.importing.checks.thresholds import LIMITS
from fitserve.importing.imported import Imported
from fitserve.report.wording import counted, percent, score
from fitserve.tasks import Multiclass, Regression, Task, task_of
from fitserve.tasks.metrics import Floats, Scored, rank_correlation

_INVERSES: dict[str, Callable[[Floats], Floats]] = {
    "log1p": np.expm1,
    "log": np.exp,
    "log10": lambda values: 10**values,
    "sqrt": np.square,
}
_CAUSES = (
    "Likely causes: a scaler or encoder that it was fitted behind is not in the file (save the "
    "whole Pipeline); {}; or the data's columns are in another order or unit than in fitting."
)


class Labelled(NamedTuple):
    """The rows that have a label in a column, and the model's loss there over the baseline's."""

    loss_ratio: float
    heading: str
    rows: NDArray[np.bool_]
    scored: Scored


def labelled(imported: Imported) -> Labelled | None:
    """By the target or, if none was named, by the unread column that is most like the answers."""
    if imported.target:
        return _labelled(imported, imported.target)
    reader, headings, found = imported.task.reader(), imported.unread, []
    for heading in headings:
        others = compress(imported.cells(heading), np.isnan(imported.truth(heading)))
        own = _labelled(imported, heading) if all(map(reader.is_missing, others)) else None
        if own and imported.task.pick(_JUDGES).is_target(own, len(headings)):
            found.append(own)
    return min(found, default=None)


def below_baseline(imported: Imported) -> Iterator[Finding]:
    """Any sign of skill will do, since the rows may be few and the classes weighted."""
    if (own := labelled(imported)) is None or own.loss_ratio < 1:
        return
    if (causes := imported.task.pick(_JUDGES).causes(imported, own)) is None:
        return
    if not imported.target:
        causes += f" If {quoted(own.heading)} is not its target, name the right one with --target."
    figures = _figures(imported, own)
    message = (
        f"it does no better than the baseline on {quoted(own.heading)}: it {figures}. {causes}"
    )
    yield Finding("below_baseline", message, own.heading, action="hold back")


def score_on_data(imported: Imported) -> Iterator[Finding]:
    if (target := imported.target) is None:
        return
    own = _labelled(imported, target, fewest=max(2, len(imported.rows.positions) / 2))
    classes = listed(map(str, imported.task.classes))
    kind = ", ".join(filter(None, [imported.task.expected, classes]))
    message = f"No score was taken: {quoted(target)} never varies, or in too few rows is {kind}."
    if own:
        message = (
            f"The model {_figures(imported, own)}. It may have been fitted on them, so this is no "
            "measure of how it does on new rows."
        )
    yield Finding("score_on_data", message, target)


def _labelled(
    imported: Imported, heading: str, fewest: float = LIMITS.labelled_rows
) -> Labelled | None:
    task, truth, (answers, chosen) = imported.task, imported.truth(heading), imported.answers
    rows = np.isfinite(truth) & np.isfinite(answers).all(axis=1)
    if rows.sum() < fewest or np.ptp(truth[rows]) == 0:
        return None
    scored = task.scored(truth[rows], answers[rows], chosen[rows])
    usual = task.losses(scored.truth, task.baseline(scored.truth, len(scored.truth))).mean()
    return Labelled(task.losses(scored.truth, scored.answers).mean() / usual, heading, rows, scored)


def _figures(imported: Imported, own: Labelled) -> str:
    rows = counted(len(own.scored.truth), "labelled row")
    return f"{imported.task.pick(_JUDGES).figures(own)} the data's {rows}"


def _accuracy(own: Labelled) -> str:
    right, usual = (own.scored.truth == own.scored.predicted).mean(), _commonest(own.scored)
    return f"is right on {percent(right)}, and the commonest class on {percent(usual)}, of"


def _r2(own: Labelled) -> str:
    return f"has an R² of {score(1 - own.loss_ratio)} on"


def _classifier_causes(imported: Imported, own: Labelled) -> str | None:
    scores = imported.task.measure(own.scored)
    gain = scores["accuracy"] - _commonest(own.scored)
    # Weights also cost accuracy, but only unscaled inputs make a model so sure of a mistake.
    reckless = gain < -LIMITS.accuracy_loss and own.loss_ratio > LIMITS.reckless_loss
    skilled = scores["mcc"] > LIMITS.mcc or gain > LIMITS.accuracy_gain
    if skilled and not (reckless and imported.proven.scorer.has_probabilities):
        return None
    return _CAUSES.format("the classes were numbered or named another way")


def _regression_causes(imported: Imported, own: Labelled) -> str | None:
    if imported.loss and task_of(None, loss=imported.loss).measure(own.scored).get("d2", 0) > 0:
        return None  # A good model of rare claims may explain none of their variance.
    if transform := _transform(own.scored):
        return (
            f"It seems to have been fitted on {transform} of the target. Wrap it in scikit-learn's "
            "TransformedTargetRegressor, which turns its answers back, and import that."
        )
    return _CAUSES.format("the target was scaled or transformed before fitting")


def _commonest(scored: Scored) -> float:
    return float(np.bincount(scored.truth).max() / len(scored.truth))


def _follows_answers(own: Labelled, rivals: int) -> bool:
    """Any numbers can be read as a regression's labels, so these must go with its answers."""
    values = own.scored.truth
    counts_rows = (np.diff(values) > 0).all() and (values % 1 == 0).all()
    rises = rank_correlation(values, own.scored.predicted) > LIMITS.rank_correlation
    is_only = rivals == 1 and not counts_rows and rises
    return own.loss_ratio < 1 or is_only or _transform(own.scored) is not None


@np.errstate(all="ignore")
def _transform(scored: Scored) -> str | None:
    """The usual transform of a target whose inverse makes the answers fit, if one does."""
    errors = {n: np.mean((f(scored.predicted) - scored.truth) ** 2) for n, f in _INVERSES.items()}
    best = min(errors, key=errors.__getitem__)
    return best if 1 - errors[best] / scored.truth.var() > LIMITS.transformed_r2 else None


class _Judge(NamedTuple):
    is_target: Callable[[Labelled, int], bool]
    """Whether a column that nobody named, one of so many, may be the model's target."""
    causes: Callable[[Imported, Labelled], str | None]
    """Why the model may lose to the baseline. None if it shows some skill all the same."""
    figures: Callable[[Labelled], str]


_JUDGES: dict[type[Task], _Judge] = {
    Multiclass: _Judge(lambda own, rivals: True, _classifier_causes, _accuracy),
    Regression: _Judge(_follows_answers, _regression_causes, _r2),
}
