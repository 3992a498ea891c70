"""Says whom a model's scores are for, and what they would be under the table's other readings."""

from collections.abc import Iterator

from fitserve.report.wording import audience, metric_name, named, option_for, score
from fitserve.store.manifest import Scores

_HEADLINE = ("accuracy", "roc_auc", "r2", "rmse")


def held_out_how(scores: Scores) -> Iterator[str]:
    validation = scores.validation
    if validation is None or validation.kind == "split":
        return
    column = f"“{named(validation.column)}”" if validation.column else None
    if validation.kind == "group":
        how = f"Rows with the same {column} were held out together"
        how += ", and predicted from earlier rows of the others" if validation.time else ""
    elif validation.kind == "time":
        order = f"by {column}" if column else "in the file"
        how = f"Each row was predicted from those before it {order}"
    else:
        how = "Rows were held out at random"
    said = f"{how} ({option_for(validation)})."
    if validation.kind == "random" and not scores.other_scores:
        said += (
            " If the model is for new groups or later rows, give --group COLUMN or --time COLUMN."
        )
    yield said


def other_readings(scores: Scores) -> Iterator[str]:
    for other in scores.other_scores:
        keys = [key for key in _HEADLINE if key in other.metrics]
        figures = ", ".join(f"{metric_name(key)} {score(other.metrics[key])}" for key in keys)
        yield (
            f"For {audience(other.validation)}: {figures}. To train a model for those, give "
            f"{option_for(other.validation)}."
        )
    if scores.other_scores and scores.validation and scores.validation.dependence:
        yield (
            "All these figures are this model's. One trained for other rows may keep other "
            "columns, and do far better on them."
        )
