"""What a user should know before trusting a run's scores."""

from collections.abc import Iterator

from fitserve.errors import quoted
from fitserve.notes import Note
from fitserve.store.manifest import Scores
from fitserve.training.dataset import Target
from fitserve.training.recipe.sections import Threshold

_FEW_ROWS = 50
_LARGE_MAJORITY = 0.7


def caveats(
    scores: Scores, tested: int, target: Target, rule: Threshold, positive: int | None
) -> Iterator[Note]:
    if tested < _FEW_ROWS:
        yield Note("few_rows", f"The scores come from only {tested} rows, so they are rough.")
    if positive is None:
        return
    got, usual = scores.metrics, scores.baseline
    unset = not rule.given().keys() - {"positive"}
    if unset and scores.beats_baseline and got["accuracy"] <= usual["accuracy"]:
        yield Note(
            "threshold",
            "The probabilities tell the classes apart, but at the threshold 0.5 the model is "
            "no more accurate than the majority class. Set one with --min-recall, "
            "--min-precision or --threshold.",
        )
    if rule.positive is None and target.truth.mean() > _LARGE_MAJORITY:
        rarer, commoner = (quoted(str(label)) for label in target.classes or ())
        yield Note(
            "positive_class",
            f"The threshold, precision, recall and F1 are for {commoner}, which most rows are. "
            f"To aim at the rarer class, give --positive {rarer}.",
        )
    for name, least in (("precision", rule.min_precision), ("recall", rule.min_recall)):
        if least and got[name] < least:
            yield Note(
                "threshold",
                f"The threshold gives a {name} of {least:g} on the rows that it was found on, "
                f"and {got[name]:.4f} on others. Ask for more to leave a margin.",
            )
