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


@np.errstate(all="ignore")
def _best_offset(imported: Imported, labels: Labelled, splits: Splits) -> tuple[str, bool]:
    """The offset that fits the labels best, as advice, and whether nothing else explains them."""
    (inverse, loss), truth = _LINKS[imported.link], labels.scored.truth
    margins = inverse(labels.scored.answers[:, -1]).clip(-1e30, 1e30)
    shift = float(minimize_scalar(lambda own: loss(margins + own, truth).mean()).x)
    shifted, errors = loss(margins + shift, truth), LIMITS.standard_errors
    # XGBoost's offset takes the place of its bias.
    start = splits.trees.bias[0] if splits.trees.float32 else 0
    for heading in {*imported.rows.schema.ignored} & {*imported.data.table.columns} - {
        labels.heading
    }:
        values = Regression().reader().read(imported.cells(heading))[labels.rows]
        for words, offsets in ("", values), ("the logarithm of ", np.log(values)):
            once, twice = (loss(margins - start + times * offsets, truth) for times in (1, 2))
            # A column that leaks the labels would do better still at twice its size.
            if clearly_lower(once, shifted, errors) and once.mean() < twice.mean():
                return f". The labels fit {words}{quoted(heading)}", True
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
    weights = np.ones(len(labels.rows))
    weights[labels.rows] = np.exp(-shift * labels.scored.truth) if imported.classes else 1
    # XGBoost counts rows by their curvature, which only its first tree has alike for all.
    count = 1 if splits.trees.float32 else LIMITS.trees
    plain = mean(splits.distances(splits.matrix, count=count))
    weighted = mean(splits.distances(splits.matrix, weights[splits.sample], count))
    return plain < LIMITS.usual_distance and (not imported.classes or weighted > 2 * plain)


def _xgboost(saved: Json) -> bool | None:
    """It starts from the labels' mean, so the first tree's own mean is 0 unless it did not."""
    objective, model = saved["objective"]["name"], saved["gradient_booster"]
    if not re.search("squarederror|logistic|multi:|poisson|gamma|tweedie", objective):
        return False
    tree, start = model.get("gbtree", model)["model"]["trees"][0], saved["base_margin"][0]
    settings, steps = saved["learner_model_param"], [tree["base_weights"][0]]
    if settings.get("boost_from_average") != "1" or re.fullmatch(
        r"\[?(5E-1,?)+\]?", settings["base_score"]
    ):
        return None
    if "logistic" in objective:
        # Before release 3, and with `scale_pos_weight`, it starts one Newton step from a half.
        share = expit(start)
        steps.append(steps[0] - (0.5 + start / 4 - share) / (share * (1 - share)))
    elif objective != "reg:squarederror" and int(saved["attributes"]["release"]) < 3:
        return None
    gains = [gain for gain in tree["loss_changes"] if gain > 0] or [np.inf]
    size = np.square(steps).min() * tree["sum_hessian"][0] / np.median(gains)
    return True if size > LIMITS.first_step else False if size < 1e-6 else None


def _lightgbm(saved: Json) -> bool | None:
    """It adds the labels' mean to the first tree, and then marks that tree as not shrunk."""
    text = saved["text"]
    if not re.search(
        r"\nobjective=(regression|binary|multiclass|poisson|gamma|tweedie|cross_entropy|huber|fair)\s",
        text,
    ):
        return False
    if "[boost_from_average: 1]" not in text or "[boosting: gbdt]" not in text:
        return None
    first = dict(re.findall(r"\n(shrinkage|internal_value)=(\S*)", text.partition("\nTree=1\n")[0]))
    if first["shrinkage"] == "1":
        return None if "[learning_rate: 1]" in text else False
    # A mean of 0, as of balanced classes, is not added.
    return (
        True
        if abs(float(first["internal_value"] or 0)) > 1e-6 and "[bagging_freq: 0]" in text
        else None
    )


def _catboost(saved: Json) -> bool | None:
    """It keeps the loss after each tree. With no baseline, the loss before the first is known."""
    info, loss, (_, bias) = saved["model_info"], saved["loss"], saved["scale_and_bias"]
    if any(bias) or loss not in (
        "RMSE",
        "Logloss",
        "CrossEntropy",
        "MultiClass",
        "Poisson",
        "Tweedie",
    ):
        return False
    params = info.get("params", {})
    if loss == "RMSE" and "boost_from_average" not in params.get("flat_params", {}):
        return (
            not params["boosting_options"]["boost_from_average"]
            if "flat_params" in params
            else None
        )
    history = (
        json.loads(info.get("training", "{}")).get("metrics", {}).get("learn_metrics_history", [])
    )
    losses = [own[loss] for own in history[:2] if loss in own]
    trees = saved.get("oblivious_trees", [])[:2]
    if (
        len(losses) < 2
        or len(trees) < 2
        or loss in ("RMSE", "Tweedie")
        or params.get("metric_period", 1) != 1
    ):
        return None
    sizes = [
        np.repeat(own["leaf_weights"], len(bias)) @ np.square(own["leaf_values"]) for own in trees
    ]
    fall = (1 if loss == "Poisson" else np.log(max(len(bias), 2))) - losses[0]
    expected = (losses[0] - losses[1]) * sizes[0] / sizes[1]
    return not expected / LIMITS.first_gain < fall < expected * LIMITS.first_gain


_LIBRARIES: dict[str, tuple[str, Callable[[Json], Any]]] = {
    "xgboost": ("`base_margin`", _xgboost),
    "lightgbm": ("`init_score`", _lightgbm),
    "catboost": ("a `baseline`", _catboost),
}
