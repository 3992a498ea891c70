"""The columns that are added to a table's own: the answers, and why a row has none."""

from fitserve.frames import ranked_columns
from fitserve.schema.validator import Batch
from fitserve.serving.model import Model
from fitserve.serving.prediction import Prediction
from fitserve.serving.request import Checked, Operation, Options, Request
from fitserve.serving.service import Service


def answer_columns(model: Model, options: Options) -> dict[str, type]:
    """Their names and types, if the model takes the options."""
    model.check(_operation(options), options)
    columns: dict[str, type] = {"prediction": model.manifest.task.prediction_type}
    if options.interval:
        columns |= {"lower": float, "upper": float}
    if options.top:
        columns |= ranked_columns("top", "probability", min(options.top, len(model.classes)))
    elif model.has_probabilities:
        columns |= {f"probability_{name}": float for name in model.class_names}
    if options.reasons:
        count = min(options.reasons, len(model.contributors))
        columns |= ranked_columns("reason", "contribution", count)
    elif options.method:
        contributions = (f"contribution_{name}" for name in model.contributors)
        columns |= dict.fromkeys(["score", "baseline", *contributions], float)
    return columns | {"warnings": list, "error": str}


def predict_batch(model: Model, batch: Batch, options: Options) -> Prediction:
    """As the server would answer these rows."""
    request = Request(Checked(batch), _operation(options), options)
    return Service(lambda request: model).predict(request)


def _operation(options: Options) -> Operation:
    return "explain" if options.reasons or options.method else "predict"
