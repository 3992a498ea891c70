"""What a user should know before trusting a run's scores."""

from collections.abc import Iterator, Sequence

import numpy as np

from fitserve.checks import Finding
from fitserve.errors import listed
from fitserve.evaluation.metrics import Floats
from fitserve.store.manifest import Scores
from fitserve.training.recipe.sections import Threshold

_FEW_ROWS = 50
_NEARLY_PERFECT = {"r2": 0.98, "mcc": 0.96, "roc_auc": 0.999}
_MOST_OF_THE_INFLUENCE = 0.8


def caveats(
    scores: Scores, tested: int, rule: Threshold, positive: int | None
) -> Iterator[Finding]:
    if tested < _FEW_ROWS:
        yield Finding("few_rows", f"The scores come from only {tested} rows, so they are rough.")
    if positive is None:
        return
    got, usual = scores.metrics, scores.baseline
    unset = not rule.given().keys() - {"positive"}
    if unset and scores.beats_baseline and got["accuracy"] <= usual["accuracy"]:
        yield Finding(
            "threshold",
            "The probabilities tell the classes apart, but at the threshold 0.5 the model is "
            "no more accurate than the majority class. Set one with --miss-cost, "
            "--min-recall, --min-precision or --threshold.",
        )
    if rule.miss_cost and got["cost"] >= usual["cost"]:
        yield Finding(
            "threshold",
            f"Where a miss costs {rule.miss_cost:g} false alarms, the model costs no less than "
            "giving every row the same answer.",
        )
    for name, least in (("precision", rule.min_precision), ("recall", rule.min_recall)):
        if least and got[name] < least:
            yield Finding(
                "threshold",
                f"The threshold gives a {name} of {least:g} on the rows that it was found on, "
                f"and {got[name]:.4f} on others. Ask for more to leave a margin.",
            )


def is_nearly_perfect(scores: Scores) -> bool:
    return any(scores.metrics.get(name, 0) >= least for name, least in _NEARLY_PERFECT.items())


def what_it_rests_on(names: Sequence[str], shares: Floats) -> Finding:
    """The note for a nearly perfect score. `shares` are the columns' shares of all influence."""
    ranking = np.argsort(-shares, kind="stable")
    enough = np.searchsorted(shares[ranking].cumsum(), _MOST_OF_THE_INFLUENCE) + 1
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
    return Finding("near_perfect", message)
