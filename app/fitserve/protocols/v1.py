"""The JSON of KServe V1 and TensorFlow Serving: `instances` or `inputs` in, `predictions` out.

MLflow and Vertex AI share it.
"""

from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from fitserve.errors import BadRequest, listed
from fitserve.protocols.endpoint import (
    PARAMETERS,
    Endpoint,
    from_columns,
    from_positions,
    from_records,
    listed_warnings,
)
from fitserve.protocols.native import parse_json
from fitserve.schema.cells import plain
from fitserve.serving.model import Model
from fitserve.serving.prediction import Prediction
from fitserve.serving.request import Request, Rows

_LIST_WORK, _ROW_WORK = 10, 3  # Microseconds.


class Envelope(NamedTuple):
    """What a message holds beside its rows."""

    form: str
    """The key that the rows are under."""
    parameters: dict[str, Any]


def read_envelope(
    endpoint: Endpoint, body: bytes, forms: Sequence[str]
) -> tuple[Envelope, dict[str, Any]]:
    """The envelope and the whole content of a body that must have one of the `forms`."""
    content = parse_json(body, endpoint.limits.rows)
    found = [form for form in forms if form in content] if type(content) is dict else []
    if len(found) != 1:
        raise BadRequest(f"The body must be an object with exactly one of {listed(forms)}.")
    parameters = {name: content[name] for name in PARAMETERS if name in content}
    for key in ("parameters", "params"):
        if not isinstance(given := content.get(key), dict | None):
            raise BadRequest(f"{key!r} must be an object.")
        parameters |= given or {}
    return Envelope(found[0], parameters), content


def read_instances(endpoint: Endpoint, given: Any) -> Rows:
    """Rows in any of the layouts that these servers take, told apart by the first of them."""
    match given:
        case dict():
            endpoint.spend(len(given) * _LIST_WORK)
            return from_columns({name: _column(cells) for name, cells in given.items()})
        case [dict(), *_]:
            return from_records(_unwrapped(endpoint, given))
        case [[dict(), *_], *_] if {*map(type, given)} == {list}:
            return from_records([*chain.from_iterable(given)])
        case [] | [list(), *_]:
            return from_positions(endpoint, given)
    values, names = _as_list(given), endpoint.model.schema.names
    if len(names) == 1:
        return from_columns({names[0]: values})
    endpoint.check_width(len(values), "The flat list")
    return from_positions(endpoint, [values])


def predictions(prediction: Prediction, envelope: Envelope) -> dict[str, Any]:
    body: dict[str, Any] = {"predictions": plain(prediction.labels)}
    if prediction.operation == "predict_proba":
        probabilities = np.ascontiguousarray(prediction.answers)
        body = {"predictions": probabilities, "classes": prediction.model.classes}
    warnings = listed_warnings(prediction)
    if unread := [name for name in envelope.parameters if name not in PARAMETERS]:
        message = f"Ignored {listed(unread)}. The parameters are {listed(PARAMETERS)}."
        warnings.insert(0, {"row": None, "message": message})
    return body | {"warnings": warnings} if warnings else body


def with_metadata(answer: dict[str, Any]) -> dict[str, Any]:
    """Vertex AI passes on only `predictions` and `metadata`."""
    metadata = {key: answer[key] for key in ("classes", "warnings") if key in answer}
    return answer | {"metadata": metadata} if metadata else answer


def _as_list(value: Any) -> list[Any]:
    return value if type(value) is list else [value]


def _column(given: Any) -> list[Any]:
    """A column's values. A tensor of shape [N, 1] has each in a list of its own."""
    cells = _as_list(given)
    if cells and all(type(cell) is list and len(cell) == 1 for cell in cells):
        return [cell[0] for cell in cells]
    return cells


def _unwrapped(endpoint: Endpoint, instances: list[Any]) -> list[Any]:
    """KServe makes a data frame of each instance, so its users write `{"age": [41, 17]}`."""
    endpoint.limits.check_rows(len(instances))
    records: list[Any] = []
    for number, instance in enumerate(instances):
        if type(instance) is not dict or list not in map(type, instance.values()):
            records.append(instance)
            continue
        columns = [*map(_as_list, instance.values())]
        if len({*map(len, columns)}) != 1:
            raise BadRequest(f"The fields of instance {number} must hold equally many values.")
        endpoint.limits.check_rows(len(records) + len(columns[0]))
        endpoint.spend(_LIST_WORK + len(columns[0]) * _ROW_WORK)
        records += (dict(zip(instance, row, strict=True)) for row in zip(*columns, strict=True))
    return records


def decode(endpoint: Endpoint, body: bytes) -> tuple[Request, Envelope]:
    envelope, content = read_envelope(endpoint, body, ("instances", "inputs"))
    if content.get("signature_name") not in (None, "", "serving_default"):
        envelope.parameters.setdefault("predict_method", content["signature_name"])
    choices = endpoint.choices(envelope.parameters)
    return endpoint.request(read_instances(endpoint, content[envelope.form]), *choices), envelope


def encode(prediction: Prediction, envelope: Envelope) -> dict[str, Any]:
    answer = predictions(prediction, envelope)
    if envelope.form == "inputs":
        # TensorFlow Serving's callers read this key, and KServe's the other.
        answer["outputs"] = answer["predictions"]
    return answer


def model_status(model: Model) -> dict[str, Any]:
    status = {
        "version": str(model.version),
        "state": "AVAILABLE",
        "status": {"error_code": "OK", "error_message": ""},
    }
    return {"name": model.name, "ready": True, "model_version_status": [status]}


def example(model: Model) -> dict[str, Any]:
    return {"instances": [model.manifest.example]}
