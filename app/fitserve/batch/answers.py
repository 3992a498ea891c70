"""The columns that are added to a table's own: the answers, and why a row has none."""

from fitserve.schema.cells import Coded
from fitserve.schema.validator import Batch
from fitserve.serving.model import Model
from fitserve.serving.prediction import Prediction
from fitserve.serving.request import Checked, Operation, Options, Request
from fitserve.serving.service import Service
from fitserve.serving.tabular import table_columns


def answer_columns(model: Model, options: Options) -> dict[str, type]:
    """Their names and types, if the model takes the options."""
    columns = table_columns(predict_batch(model, model.validator.records([]), options))
    kinds = {name: str if isinstance(own, Coded) else float for name, own in columns.items()}
    return kinds | {"prediction": model.task.prediction_type, "warnings": list}


def predict_batch(model: Model, batch: Batch, options: Options) -> Prediction:
    """As the server would answer these rows."""
    request = Request(Checked(batch), _operation(options), options)
    return Service(lambda request: model).predict(request)


def _operation(options: Options) -> Operation:
    return "explain" if options.reasons or options.method else "predict"
