"""Catches an imported model that is plainly broken on its own data."""

from collections.abc import Callable, Mapping, Sequence
from itertools import compress

import numpy as np

from fitserve.checks import Finding
from fitserve.errors import quoted
from fitserve.evaluation.labels import LabelReader
from fitserve.evaluation.metrics import (
    Floats,
    Integers,
    baseline_answers,
    measure,
    rank_correlation,
    row_losses,
)
from fitserve.report.evidence import ModelReport
from fitserve.report.wording import counted, percent, score

_FEWEST_ROWS = 10
_CLEAR_GAIN = 0.1
"""The share of the baseline's loss that a model must save, if it seems to lack its scaler."""
_INVERSES: dict[str, Callable[[Floats], Floats]] = {
    "log1p": np.expm1,
    "log": np.exp,
    "log10": lambda values: 10**values,
    "sqrt": np.square,
}
_CAUSES = (
    "Likely causes: a scaler or encoder that it was fitted behind is not in the file (save the "
    "whole Pipeline); {target}; or the data's columns are in another order or unit than in fitting."
)


def check_import(report: ModelReport, labels: Mapping[str, Sequence[str | None]]) -> list[Finding]:
    """`labels` has the target's cells or, if none was named, those of each unread column."""
    card = report.manifest
    answers, chosen = report.scorer.predict(report.columns, card.decision)
    reader, failures = LabelReader(card.classes), []
    # Trees that lack their scaler still tell a few rows apart, and so may edge past the baseline.
    suspect = any(note.code == "other_scale" for note in report.notes)
    for name, cells in labels.items():
        truth = reader.read(cells)
        known = np.isfinite(truth) & np.isfinite(answers).all(axis=1)
        if known.sum() < _FEWEST_ROWS or np.ptp(truth[known]) == 0:
            continue
        if card.target is None and not all(
            map(reader.is_missing, compress(cells, np.isnan(truth)))
        ):
            continue
        if card.classes:
            own = truth[known].astype(np.intp), answers[known], chosen[known]
            failure = _of_classes(*own, report.scorer.has_probabilities, suspect)
        else:
            failure = _of_values(truth[known], answers[known, 0], suspect)
        if failure is None:
            return []
        if card.target or card.classes or _is_like(truth[known], answers[known, 0], len(labels)):
            failures.append((name, int(known.sum()), *failure))
    if not failures:
        return []
    name, rows, figures, causes = failures[0]
    if card.target is None:
        causes += f" If {quoted(name)} is not its target, name the right one with --target."
    where = f"{quoted(name)} in the data's {counted(rows, 'labelled row')}"
    gain = "little or no" if suspect else "no"
    reason = f"it does {gain} better than the baseline on {where}: {figures}"
    return [Finding("below_baseline", reason, action="hold back"), Finding("likely_causes", causes)]


def _of_classes(
    truth: Integers, answers: Floats, chosen: Integers, has_probabilities: bool, suspect: bool
) -> tuple[str, str] | None:
    """Any sign of skill will do, since the rows may be few and the classes weighted."""
    usual = baseline_answers(truth, answers.shape[1], len(truth))
    scores = measure(truth, answers, chosen, None)
    commonest, usual_loss = float(usual[0].max()), row_losses(truth, usual).mean()
    skilled = scores["mcc"] > 0.2 or scores["accuracy"] > commonest + 0.02
    # Weights also cost accuracy, but only unscaled inputs make a model so sure when it is wrong.
    reckless = scores["accuracy"] < commonest - 0.05 and scores["log_loss"] > 8 * usual_loss
    to_beat = usual_loss * (1 - _CLEAR_GAIN * suspect)
    if (skilled and not (reckless and has_probabilities)) or scores["log_loss"] < to_beat:
        return None
    return (
        f"it is right on {percent(scores['accuracy'])}, and the commonest class on "
        f"{percent(commonest)}",
        _CAUSES.format(target="the classes were numbered or named another way"),
    )


def _of_values(truth: Floats, predicted: Floats, suspect: bool) -> tuple[str, str] | None:
    if (explained := _r2(truth, predicted)) > _CLEAR_GAIN * suspect:
        return None
    causes = _CAUSES.format(target="the target was scaled or transformed before fitting")
    if transform := _transform(truth, predicted):
        causes = (
            f"It seems to have been fitted on {transform} of the target. Wrap it in scikit-learn's "
            "TransformedTargetRegressor, which turns its answers back, and import that."
        )
    return f"its R² is {score(explained)}", causes


def _is_like(values: Floats, predicted: Floats, rivals: int) -> bool:
    """Whether a column that nobody named holds a regression's answers, and not just any numbers."""
    counts_rows = bool((np.diff(values) > 0).all() and (values % 1 == 0).all())
    alone = rivals == 1 and not counts_rows and rank_correlation(values, predicted) > 0.5
    return alone or _transform(values, predicted) is not None


@np.errstate(all="ignore")
def _transform(truth: Floats, predicted: Floats) -> str | None:
    """The usual transform of a target whose inverse makes the answers fit, if one does."""
    fits = {name: _r2(truth, inverse(predicted)) for name, inverse in _INVERSES.items()}
    best = max(fits, key=fits.__getitem__)
    return best if fits[best] > 0.1 else None


@np.errstate(all="ignore")
def _r2(truth: Floats, predicted: Floats) -> float:
    return measure(truth, predicted[:, None], predicted, None).get("r2", -np.inf)
