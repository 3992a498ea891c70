"""The checks on a finished run: what a user should know before trusting its scores."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from fitserve.checks import Check, Finding
from fitserve.errors import listed
from fitserve.report.wording import named, percent
from fitserve.store.manifest import ModelCard
from fitserve.tasks.metrics import Floats
from fitserve.training.recipe.sections import Threshold
from fitserve.training.validation.thresholds import USUAL

_SET_ONE = "with --miss-cost, --min-recall, --min-precision or --threshold."


@dataclass(frozen=True)
class Limits:
    few_rows: int = 50
    nearly_perfect: Mapping[str, float] = field(
        default_factory=lambda: {"r2": 0.98, "mcc": 0.96, "roc_auc": 0.999, "f1_micro": 0.98}
    )
    most_of_the_influence: float = 0.8


LIMITS = Limits()


@dataclass(frozen=True)
class Run:
    card: ModelCard
    rule: Threshold
    tested: int
    converged: bool
    influence: Callable[[], Floats]
    """Gives each column's share of all influence, which takes time."""


def _not_converged(run: Run) -> Iterator[Finding]:
    if not run.converged:
        yield Finding(
            "not_converged",
            "The solver has not converged, so the weights are not the best ones. "
            "Raise 'model.iterations', or scale the columns.",
        )


def _few_rows(run: Run) -> Iterator[Finding]:
    if run.tested < LIMITS.few_rows:
        message = f"The scores come from only {run.tested} rows, so they are rough."
        yield Finding("few_rows", message, evidence={"rows": run.tested})


def _default_threshold(run: Run) -> Iterator[Finding]:
    card, scores = run.card, run.card.scores
    if card.positive_class is None or run.rule.given().keys() - {"positive"}:
        return
    if card.threshold_rule:
        recall = next(each.recall for each in card.operating_points if each.threshold == USUAL)
        yield Finding(
            "rare_event",
            f"The class “{named(card.positive_class)}” is rare, and a threshold of {USUAL} would "
            f"find {percent(recall)} of its rows. So the threshold was chosen for the best "
            f"expected F1 on held-out rows. Set your own {_SET_ONE}",
            evidence={"recall": recall},
        )
    elif scores.beats_baseline and scores.metrics["accuracy"] <= scores.baseline["accuracy"]:
        yield Finding(
            "threshold",
            f"The probabilities tell the classes apart, but at the threshold {USUAL} the model is "
            f"no more accurate than the majority class. Set one {_SET_ONE}",
        )


def _missed_aim(run: Run) -> Iterator[Finding]:
    rule, got = run.rule, run.card.scores.metrics
    for name, least in (("precision", rule.min_precision), ("recall", rule.min_recall)):
        if least and got[name] < least:
            yield Finding(
                "threshold",
                f"The threshold gives a {name} of {least:g} on the rows that it was found on, "
                f"and {got[name]:.4f} on others. Ask for more to leave a margin.",
            )


def _nearly_perfect(run: Run) -> Iterator[Finding]:
    metrics, names = dict(run.card.scores.metrics), run.card.inputs.names
    # An exposure may explain most of the variance by itself, and that is no column's doing.
    if 0 < (given := run.card.scores.baseline.get("r2", 0)) < 1:
        metrics["r2"] = (metrics.get("r2", 0) - given) / (1 - given)
    if all(metrics.get(name, 0) < least for name, least in LIMITS.nearly_perfect.items()):
        return
    ranking = np.argsort(-(shares := run.influence()), kind="stable")
    enough = np.searchsorted(shares[ranking].cumsum(), LIMITS.most_of_the_influence) + 1
    # A column that weighs nearly as much as the last of those is no less to be doubted.
    least = shares[ranking[:enough]].min() / 2
    strongest = [names[position] for position in ranking if shares[position] >= least]
    advice = (
        "If the target was made from such a column, or it is known only afterwards, leave it out "
        "with --drop."
        if len(names) > 1
        else "Check that it is known before the target is, and was not made from it."
    )
    message = f"The score is nearly perfect, and rests on {listed(strongest, 8)}. {advice}"
    yield Finding("near_perfect", message, evidence={"columns": strongest})


CAVEATS: tuple[Check[Run], ...] = (
    _not_converged,
    _few_rows,
    _default_threshold,
    _missed_aim,
    _nearly_perfect,
)
