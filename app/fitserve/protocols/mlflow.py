"""MLflow's scoring protocol: four forms of JSON, or CSV. SageMaker sends the same bodies."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fitserve.errors import BadRequest, FitserveError, InvalidInput
from fitserve.protocols.endpoint import Endpoint, from_positions, from_records, from_table
from fitserve.protocols.sagemaker import read_csv
from fitserve.protocols.v1 import Envelope, predictions, read_envelope, read_instances
from fitserve.schema.cells import plain
from fitserve.serving.model import Model
from fitserve.serving.prediction import Prediction
from fitserve.serving.request import Request, Rows

_FORMS = ("dataframe_split", "dataframe_records", "instances", "inputs")
_ERROR_CODES = {
    401: "UNAUTHENTICATED",
    404: "RESOURCE_DOES_NOT_EXIST",
    500: "INTERNAL_ERROR",
    503: "TEMPORARILY_UNAVAILABLE",
}


def decode_json(endpoint: Endpoint, body: bytes) -> tuple[Request, Envelope]:
    envelope, content = read_envelope(endpoint, body, _FORMS)
    choices, given = endpoint.choices(envelope.parameters), content[envelope.form]
    if envelope.form == "dataframe_split":
        rows = _split(endpoint, given)
    elif envelope.form == "dataframe_records" and type(given) is list:
        rows = from_records(given)
    else:
        rows = read_instances(endpoint, given)
    return endpoint.request(rows, *choices), envelope


def decode_csv(endpoint: Endpoint, body: bytes, header: bool | None) -> tuple[Request, Envelope]:
    choices = endpoint.choices({})
    return endpoint.request(read_csv(endpoint, body, header), *choices), Envelope("csv", {})


def encode_json(endpoint: Endpoint, prediction: Prediction, envelope: Envelope) -> dict[str, Any]:
    """As MLflow's server answered for a model that it saved, unless the caller has chosen."""
    body, output = predictions(prediction, envelope), prediction.model.manifest.mlflow_output
    chosen = {*endpoint.parameters, *envelope.parameters} & {"predict_method", "threshold"}
    if output and not (chosen or endpoint.method):
        with np.errstate(divide="ignore"):
            body["predictions"] = _OUTPUTS[output](prediction)
    return body


def _margins(prediction: Prediction) -> Any:
    """CatBoost's: the logarithm of a count, the log-odds, or several that add up to 0."""
    logs = np.log(prediction.answers)
    if logs.shape[1] > 2:
        return logs - logs.mean(axis=1, keepdims=True)
    return logs[:, -1] - logs[:, :-1].sum(axis=1)


_OUTPUTS: dict[str, Callable[[Prediction], Any]] = {
    "probability": lambda own: np.asarray(own.answers)[:, 1].copy(),
    "probabilities": lambda own: np.ascontiguousarray(own.answers),
    "log_probabilities": lambda own: np.log(own.answers, order="C"),
    "margins": _margins,
    "nested_labels": lambda own: [[label] for label in plain(own.labels)],
}


def encode_error(error: FitserveError) -> dict[str, str]:
    usual = "INVALID_PARAMETER_VALUE" if isinstance(error, InvalidInput) else "BAD_REQUEST"
    return {"error_code": _ERROR_CODES.get(error.status, usual), "message": str(error)}


def example(model: Model) -> dict[str, Any]:
    return {"dataframe_records": [model.manifest.example]}


def _split(endpoint: Endpoint, frame: Any) -> Rows:
    match frame:
        case {"data": list(rows)} if frame.keys() <= {"data", "columns", "index"}:
            header = frame.get("columns")
            if header is None:
                return from_positions(endpoint, rows)
            if type(header) is list and {*map(type, header)} <= {str, int}:
                return from_table(endpoint, [*map(str, header)], rows)
    raise BadRequest(
        "'dataframe_split' must hold 'data', a list of rows. Beside it may stand only 'columns', "
        "a list of names, and 'index'."
    )
