"""How numbers, users' names, metrics and the rows that a score is for are put in words."""

import json
import math
import re
import shlex
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from fitserve.errors import shortened
from fitserve.store.manifest import RANDOM, SPLIT, Forecasting, ModelCard, Scores, Validation
from fitserve.tasks import Label
from fitserve.tasks.metrics import OF_POSITIVE, RATIO

METRICS = {
    "cost": ("Cost per row", "What its mistakes cost, in false alarms; lower is better."),
    "f1_micro": ("Micro F1", "Precision and recall over all labels in one figure; 1 is perfect."),
    "f1_macro": ("Macro F1", "The mean of the labels' F1, so a rare one counts like a common one."),
    "accuracy": ("Accuracy", "The share of rows that it gets right."),
    "precision": ("Precision", "The share of its {positive} answers that are right."),
    "recall": ("Recall", "The share of the {positive} rows that it finds."),
    "exact_match": ("Exact match", "The share of rows that get all their labels and no other."),
    "f1": ("F1", "Precision and recall in one figure; 1 is perfect."),
    "mcc": ("MCC", "Correlation with the truth; 0 is guessing and 1 is perfect."),
    "roc_auc": ("ROC AUC", "How well it ranks rows; 0.5 is guessing and 1 is perfect."),
    "average_precision": (
        "Average precision",
        "Its precision over all thresholds; guessing gets the share of {positive} rows.",
    ),
    "log_loss": ("Log loss", "How far off its probabilities are; lower is better."),
    "deviance": ("Deviance", "The mean error of a count or an amount; lower is better."),
    "d2": ("D²", "The share of a flat rate's deviance that it explains; 1 is perfect."),
    RATIO: ("Actual / expected", "The true total over the predicted one; 1 is right."),
    "mase": ("MASE", "Its error over each series' usual change across a season; lower is better."),
    "r2": ("R²", "The share of the variance that it explains; 1 is perfect."),
    "rmse": ("RMSE", "Root mean squared error, in the target's units; lower is better."),
    "mae": ("MAE", "Mean absolute error, in the target's units; lower is better."),
}
_OF_ALL_LABELS = {
    "precision": "The share of the labels that it gives that are right.",
    "recall": "The share of the true labels that it finds.",
}
_MOST_STEPS = 6
SHARES = {"accuracy", "precision", "recall", "exact_match"}

_KEY_WORDS = {"id", "no", "nr", "num", "number", "code", "key", "name", "uuid"}

_HEADLINE = ("f1_micro", "accuracy", "roc_auc", "deviance", "r2", "rmse")


def audience(validation: Validation) -> str:
    """Whom a score is for, such as 'new patients' for groups by `patient_id`."""
    if not validation.by_groups:
        return "later rows" if validation.by_time else "rows like these"
    groups = _new_groups(validation.column or "")
    return f"later rows of {groups}" if validation.time else groups


def served_audience(validation: Validation | None) -> str:
    """The same on a server's pages, where no training rows are in sight."""
    if validation and validation.dependence:
        return audience(validation)
    return "rows like its training data"


def _new_groups(column: str) -> str:
    words = [word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", column)]
    noun = " ".join(word for word in words if word not in _KEY_WORDS)
    if not column.isascii() or re.search("[0-9]", column) or not 3 <= len(noun) <= 30:
        return f"new values of “{named(column)}”"
    plural = re.sub("(?<=[^aeiou])y$", "ie", re.sub("(ss|x|ch|sh)$", r"\1e", noun))
    return f"new {plural.removesuffix('s')}s"


def option_for(validation: Validation) -> str:
    """The option of `train` that asks for this validation."""
    if validation.dependence is None:
        return "--independent"
    options = [f"--{validation.dependence}", named(validation.column or "rows", 200)]
    if validation.time:
        options += ["--time", named(validation.time, 200)]
    return shlex.join(options)


def metric_name(key: str, positive: Label | None = None) -> str:
    name = METRICS[key][0] if key in METRICS else key.replace("_", " ")
    return (
        f"{name} of {named(positive, 20)}" if positive is not None and key in OF_POSITIVE else name
    )


def metric_meaning(key: str, positive: str | None = None) -> str:
    """`positive` names the class that precision and recall are of, if they are of one."""
    if positive is None and key in _OF_ALL_LABELS:
        return _OF_ALL_LABELS[key]
    return METRICS[key][1].format(positive=positive or "positive") if key in METRICS else ""


def metric_figure(value: float, key: str) -> str:
    return percent(value) if key in SHARES else score(value)


def named(name: Label, limit: int = 40) -> str:
    """A column name, category or label: short, on one line and free of control characters."""
    text = shortened(name if isinstance(name, str) else json.dumps(name), limit)
    return "".join(" " if unicodedata.category(c) == "Cc" else c for c in text)


def distinct(names: Iterable[Label], longest: int = 100) -> list[str]:
    """The names for running text and tables. Any that come out alike are numbered."""
    labels = [named(name, longest) for name in names]
    counts = Counter(labels)
    return [f"{label} ({n})" if counts[label] > 1 else label for n, label in enumerate(labels, 1)]


def amount(value: float, digits: int = 3) -> str:
    """A number of any size, to so many significant digits."""
    if not math.isfinite(value):
        return "–"
    size = float(f"{abs(value):.{max(digits, 3)}g}")  # 999,900 rounds into the next unit.
    if 1e4 <= size < 1e15:
        power = int(math.log10(size)) // 3
        text = f"{math.copysign(size, value) / 1000**power:.{max(digits, 3)}g}{' kMBT'[power]}"
    elif 10 ** (digits - 1) <= abs(value) < 1e4:
        text = f"{value:.0f}"
    else:
        text = f"{value + 0.0:.{digits}g}"
    return text.replace("-", "−")


def score(value: float | None) -> str:
    """A metric: three decimals where that suits its size."""
    if value is None:
        return "–"
    if value == 0 or 0.001 <= abs(value) < 100:
        return f"{value + 0.0:.3f}".replace("-", "−")
    return f"{value:,.0f}".replace("-", "−") if 1000 <= abs(value) < 1e9 else amount(value, 4)


def span(ends: Sequence[float]) -> str:
    return " to ".join(map(score, ends))


def percent(share: float | None) -> str:
    """A share, never rounded to none or all when it is neither."""
    if share is None or math.isnan(share):
        return "–"
    if 0 < share < 0.0005:
        return "<0.1%"
    if 0.9995 <= share < 1:
        return ">99.9%"
    return f"{share:.1%}".replace(".0%", "%")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def joined(parts: Sequence[str]) -> str:
    return " and ".join([", ".join(parts[:-1]), parts[-1]]) if len(parts) > 1 else "".join(parts)


def fitted_how(card: ModelCard) -> str:
    """Its loss, exposure, weights and embeddings, in a sentence each."""
    loss = str(card.loss).title() if card.loss in ("poisson", "tweedie") else card.loss
    said = [
        (
            card.loss,
            f"It minimises the {loss} {'deviance' if card.task.variance_power else 'error'}.",
        ),
        (card.exposure, f"Its predictions are proportional to “{named(card.exposure or '')}”."),
        (card.weight, f"Each row counts by its “{named(card.weight or '')}”."),
        (card.embeddings, f"It also reads texts with “{named(card.embeddings or '', 100)}”."),
    ]
    return " ".join(sentence for key, sentence in said if key)


def forecast_how(card: ModelCard) -> str:
    """Empty for any other model."""
    if not ((forecast := card.forecast) and (horizon := card.inputs.horizon)):
        return ""
    seasons = joined([f"{each:,}" for each in forecast.seasons])
    season = f"{'seasons' if forecast.seasons[1:] else 'a season'} of {seasons}"
    first, last = (named(str(horizon.periods[at])) for at in (0, -1))
    return (
        f"A period is {'one ' * forecast.frequency[0].isalpha()}{forecast.frequency}, with "
        f"{season if seasons else 'no season'}. The rows end at {named(str(forecast.origin))}, and "
        f"it forecasts {first if first == last else f'{first} to {last}'}."
    )


def steps_table(forecast: Forecasting) -> list[list[str]]:
    """The backtests' scores for some steps ahead and for all, under a row of headings."""
    whole, *steps = forecast.backtests
    shown = {round(at * (len(steps) - 1) / (_MOST_STEPS - 1)) for at in range(_MOST_STEPS)}
    rows = [["steps ahead"]]
    rows[0] += [n for key in ("MASE", "RMSE") for n in (key, "seasonal naive", "last value")]
    for each in (*(steps[at] for at in sorted(shown) if steps[1:]), whole):
        ways = each.metrics, each.seasonal_naive, each.last_value
        figures = (score(way.get(key, math.nan)) for key in ("mase", "rmse") for way in ways)
        rows.append([str(each.step or "all"), *figures])
    return rows


def held_out_how(scores: Scores) -> Iterator[str]:
    validation = scores.validation
    if validation is None or validation == SPLIT:
        return
    column = f"“{named(validation.column)}”" if validation.column else None
    if validation.by_groups:
        how = f"Rows with the same {column} were held out together"
        how += ", and predicted from earlier rows of the others" if validation.time else ""
    elif validation.by_time:
        order = f"by {column}" if column else "in the file"
        how = f"Each row was predicted from those before it {order}"
    else:
        how = "Rows were held out at random"
    said = f"{how} ({option_for(validation)})."
    if validation == RANDOM and not scores.other_scores:
        said += (
            " If the model is for new groups or later rows, give --group COLUMN or --time COLUMN."
        )
    yield said


def constraints(card: ModelCard) -> Iterator[str]:
    """Which columns are constrained, and what that cost."""
    answer = "The prediction"
    if card.positive_class is not None:
        answer = f"The probability of “{named(card.positive_class)}”"
    for verb, names in (("falls", card.increasing), ("rises", card.decreasing)):
        if names:
            columns = " or ".join(f"“{named(name)}”" for name in names)
            yield f"{answer} never {verb} as {columns} rises."
    own, free = card.scores.metrics, card.scores.unconstrained
    if figures := [
        f"{metric_name(key)} {score(own[key])} against {score(free[key])}"
        for key in filter(free.__contains__, METRICS)
    ]:
        yield f"Cost of the constraints: {', '.join(figures)}, for a model trained without them."


def other_readings(scores: Scores) -> Iterator[str]:
    for other in scores.other_scores:
        keys = [key for key in _HEADLINE if key in other.metrics]
        figures = ", ".join(
            f"{metric_name(key)} {score(other.metrics[key])}"
            + (f" (folds {span(other.ranges[key])})" if key in other.ranges else "")
            for key in keys
        )
        yield (
            f"For {audience(other.validation)}: {figures}. To train a model for those, give "
            f"{option_for(other.validation)}."
        )
    if scores.other_scores and scores.validation and scores.validation.dependence:
        yield (
            "All these figures are this model's. One trained for other rows may keep other "
            "columns, and do far better on them."
        )
