"""Was a booster fitted on an offset, such as `base_margin`, that its file does not keep?

Answers that miss the labels on average may come of class weights or of later rows just as well. So
the file is asked first: its first tree shows whether boosting began where it usually does.
"""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import expit, logit

from fitserve.checks import Finding
from fitserve.compiler.boosters.booster import Json
from fitserve.errors import quoted
from fitserve.importing.checks.labels import Labelled, labelled
from fitserve.importing.checks.splits import Splits, mean
from fitserve.importing.checks.thresholds import LIMITS
from fitserve.importing.imported import Imported
from fitserve.scoring.steps import Floats
from fitserve.tasks import Regression
from fitserve.tasks.metrics import clearly_lower

_NOTHING = 1e-6
# The objectives that estimate a mean. Others need not agree with the labels on average.
_OF_MEANS = re.compile(
    "reg:squarederror|(reg|binary):logistic|multi:.*|(count:|reg:)?(poisson|gamma|tweedie)|"
    "regression|huber|fair|binary|cross_?entropy|multiclass|rmse|logloss",
    re.IGNORECASE,
)
# By link: the margin of an answer, and the loss of a margin.
_LINKS: dict[str, tuple[Callable[..., Floats], Callable[[Floats, Floats], Floats]]] = {
    "identity": (np.asarray, lambda margins, truth: (margins - truth) ** 2),
    "exp": (np.log, lambda margins, truth: np.exp(margins) - truth * margins),
    "logistic": (logit, lambda margins, truth: np.logaddexp(0, margins) - truth * margins),
}


def missing_offset(imported: Imported) -> Iterator[Finding]:
    if (booster := imported.booster) is None or imported.options.offset:
        return
    word, ask_file = _LIBRARIES[booster.library]
    if (began_elsewhere := ask_file(booster.saved)) is False:
        return
    if imported.exposure:
        if booster.library == "xgboost" and had_base_margin(imported) is None:
            message = (
                "nothing shows how XGBoost was given the exposure. Import it with --target and "
                "labelled rows, or with --offset 0 if its logarithm was the `base_margin`, or with "
                f"--offset {booster.saved['base_margin'][0]:.9g} if it was fitted on rates"
            )
            yield Finding("offset", message, action="hold back")
        began_elsewhere = None  # The exposure explains that.
    labels, splits = labelled(imported), Splits.of(imported)
    advice, is_clear = "", False
    if labels and splits and imported.link in _LINKS:
        advice, is_clear = _best_offset(imported, labels, splits)
    if began_elsewhere or is_clear:
        sign = "its first tree shows" if began_elsewhere else "the data's labels suggest"
        message = (
            f"{sign} that it was fitted with {word}, which no saved model keeps. Import it with "
            f"--offset and that number, or the data's column that holds it{advice}"
        )
        yield Finding("offset", message, action="hold back")


def had_base_margin(imported: Imported) -> bool | None:
    """Whether XGBoost got the exposure's logarithm as an offset, and not rates. None if unknown."""
    booster = imported.booster
    if not (booster and booster.library == "xgboost" and imported.exposure):
        return False
    if imported.options.offset or imported.link != "exp":
        return False
    if (labels := labelled(imported)) is None:
        return _xgboost(booster.saved)
    margins, loss = np.log(labels.scored.predicted), _LINKS["exp"][1]
    unbiased = margins - booster.saved["base_margin"][0]
    as_rates, as_offset = (loss(own, labels.scored.truth) for own in (margins, unbiased))
    if clearly_lower(as_offset, as_rates, LIMITS.standard_errors):
        return True
    if clearly_lower(as_rates, as_offset, LIMITS.standard_errors):
        return False
    return _xgboost(booster.saved)


@np.errstate(all="ignore")
def _best_offset(imported: Imported, labels: Labelled, splits: Splits) -> tuple[str, bool]:
    """The offset that fits the labels best, as advice, and whether nothing else explains them."""
    (inverse, loss), truth = _LINKS[imported.link], labels.scored.truth
    margins = inverse(labels.scored.answers[:, -1]).clip(-1e30, 1e30)
    shift = float(minimize_scalar(lambda own: loss(margins + own, truth).mean()).x)
    shifted, errors = loss(margins + shift, truth), LIMITS.standard_errors
    # XGBoost's offset takes the place of its bias.
    start = splits.trees.bias[0] if splits.trees.float32 else 0
    for heading in (own for own in imported.unread if own != labels.heading):
        values = Regression().reader().read(imported.cells(heading))[labels.rows]
        for words, offsets in ("", values), ("the logarithm of ", np.log(values)):
            once, twice = (loss(margins - start + times * offsets, truth) for times in (1, 2))
            # A column that leaks the labels would do better still at twice its size.
            if clearly_lower(once, shifted, errors) and once.mean() < twice.mean():
                is_exposure = words and imported.link == "exp"
                advice = f", so give --exposure {quoted(heading)}" if is_exposure else ""
                return f". The labels fit {words}{quoted(heading)}{advice}", True
    size = LIMITS.shift * (truth.std() if imported.link == "identity" else 1)
    is_clear = abs(shift) > size and clearly_lower(shifted, loss(margins, truth), errors)
    advice = f". The labels fit about {start + shift:.2g}" if is_clear else ""
    return advice, is_clear and _has_no_other_cause(imported, labels, splits, shift)


def _has_no_other_cause(imported: Imported, labels: Labelled, splits: Splits, shift: float) -> bool:
    """Too few trees, other rows and weighted classes also shift the answers from the labels."""
    means = splits.trees.value[splits.trees.roots, 0]
    # What the later trees would add, if each fell short of the last as the last does of the first.
    to_come = means[-1] * means.sum() / (means[0] - means[-1])
    if means[-1] * shift > 0 and not 0 < to_come / shift < 1 / LIMITS.closer:
        return False
    # XGBoost counts rows by their curvature, which only its first tree has alike for all.
    count = 1 if splits.trees.float32 else LIMITS.trees
    plain = mean(splits.distances(splits.matrix, count=count))
    if not imported.task.takes_threshold:  # Class weights move a threshold, as a shift does.
        return plain < LIMITS.usual_distance
    weights = np.ones(len(labels.rows))
    weights[labels.rows] = np.exp(-shift * labels.scored.truth)
    weighted = mean(splits.distances(splits.matrix, weights[splits.sample], count))
    # LightGBM's counts of rows show no weights.
    shows_weights = imported.booster is not None and imported.booster.library != "lightgbm"
    return shows_weights and plain < LIMITS.usual_distance and weighted > LIMITS.closer * plain


def _xgboost(saved: Json) -> bool | None:
    """It starts from the labels' mean, so the first tree's own mean is 0 unless it did not."""
    objective, model = saved["objective"]["name"], saved["gradient_booster"]
    trees, start = model.get("gbtree", model)["model"]["trees"], saved["base_margin"][0]
    settings, steps = saved["learner_model_param"], [trees[0]["base_weights"][0]]
    if not _OF_MEANS.fullmatch(objective):
        return False
    is_half = re.fullmatch(r"\[?(5E-1,?)+\]?", settings["base_score"])
    # Older trees with several outputs keep no gains.
    gains = [gain for gain in trees[0].get("loss_changes", ()) if gain > 0]
    if is_half or not gains or settings.get("boost_from_average") != "1":
        return None
    if "logistic" in objective:
        # Before release 3, and with `scale_pos_weight`, it starts one Newton step from a half.
        share = expit(start)
        steps.append(steps[0] - (0.5 + start / 4 - share) / (share * (1 - share)))
    elif objective != "reg:squarederror" and int(saved["attributes"]["release"]) < 3:
        return None
    # A tree that is grown on a sample of the rows has a small mean by chance. That gains as much
    # as one of a deep tree's many last splits, so the median of the gains would be too low a bar.
    size = np.square(steps).min() * trees[0]["sum_hessian"][0] / np.mean(gains)
    return True if size > LIMITS.first_step else False if size < _NOTHING else None


def _lightgbm(saved: Json) -> bool | None:
    """It adds the labels' mean to the first tree, and then marks that tree as not shrunk."""
    text = saved["text"]
    first = dict(re.findall(r"\n(\w+)=(.*)", text.partition("\nTree=1\n")[0]))
    if not _OF_MEANS.fullmatch(first.get("objective", "custom").split()[0]):
        return False
    given = dict(re.findall(r"\n\[(\w+): (.*)\]", text))
    if (given.get("boost_from_average"), given.get("boosting")) == ("1", "gbdt"):
        if first["shrinkage"] == "1":
            return None if given["learning_rate"] == "1" else False
        # A mean of 0, as of balanced classes, is not added. Then only their weights move the root.
        root = float(first["internal_value"].partition(" ")[0] or 0)
        weight = float(given["scale_pos_weight"] if "binary" in first["objective"] else 1)
        usual = 2 * (weight - 1) / (weight + 1) * float(first["shrinkage"])
        has_all_rows = given["bagging_freq"] == "0" or given["bagging_fraction"] == "1"
        if has_all_rows and not np.isclose(root, usual, LIMITS.root_error, _NOTHING):
            return True
    weights, counts = (np.array(first[f"leaf_{own}"].split(), float) for own in ("weight", "count"))
    if first["objective"] == "binary sigmoid:1" and len(weights) > 1:
        # With no weights, all rows have the curvature of one start. That of 0 is a quarter.
        is_even = np.allclose(weights / counts, weights[0] / counts[0])
        if is_even and given.get("boost_from_average") == "0":
            return not np.isclose(weights[0] / counts[0], 1 / 4)
    return None


def _catboost(saved: Json) -> bool | None:
    """It keeps the loss after each tree. With no baseline, the loss before the first is known."""
    info, loss, (_, bias) = saved["model_info"], saved["loss"], saved["scale_and_bias"]
    if any(bias) or not _OF_MEANS.fullmatch(loss):
        return False
    params, trees = info.get("params", {}), saved.get("oblivious_trees", [])[:2]
    asked = params.get("flat_params", {"boost_from_average": None})
    if loss == "RMSE" and "boost_from_average" not in asked:
        # Only a baseline turns that off unasked.
        return not params["boosting_options"]["boost_from_average"]
    metrics = json.loads(info.get("training", "{}")).get("metrics", {})
    losses = [own[loss] for own in metrics.get("learn_metrics_history", [])[:2] if loss in own]
    if min(len(losses), len(trees)) < 2 or loss in ("RMSE", "Tweedie"):
        return None
    first, second = (
        np.repeat(own["leaf_weights"], len(bias)) @ np.square(own["leaf_values"]) for own in trees
    )
    if loss == "Poisson" and first > LIMITS.shift**2 * sum(trees[0]["leaf_weights"]):
        return None  # So long a step may overshoot.
    fall = (1 if loss == "Poisson" else np.log(max(len(bias), 2))) - losses[0]
    expected = (losses[0] - losses[1]) * first / second
    return None if expected / LIMITS.first_gain < fall < expected * LIMITS.first_gain else True


_LIBRARIES: dict[str, tuple[str, Callable[[Json], Any]]] = {
    "xgboost": ("`base_margin`", _xgboost),
    "lightgbm": ("`init_score`", _lightgbm),
    "catboost": ("a `baseline`", _catboost),
}
