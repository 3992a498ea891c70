"""KServe's V1 protocol and TensorFlow Serving's REST API. Vertex AI sends the same bodies."""

from typing import Any

from fitserve.protocols.endpoint import Endpoint
from fitserve.protocols.instances import Envelope, predictions, read_envelope, read_instances
from fitserve.serving.model import Model
from fitserve.serving.prediction import Prediction
from fitserve.serving.request import Request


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
