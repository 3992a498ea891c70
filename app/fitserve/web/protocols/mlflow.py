"""The routes of MLflow's scoring server and of SageMaker, which share /ping and /invocations."""

import os
import re
from functools import partial
from importlib.metadata import version

from fitserve.errors import FitserveError, UnsupportedMedia, quoted
from fitserve.platforms import batch_megabytes, worker_count
from fitserve.protocols import mlflow, sagemaker
from fitserve.protocols.v1 import with_metadata
from fitserve.serving.worker import Worker
from fitserve.web.routes import Call, Listing, Reply, Route, json_reply, status_of

_JSON_TYPES = ("application/json", "application/x-www-form-urlencoded")
_TEXT = b"text/plain; charset=utf-8"
# The one header that SageMaker passes in both directions.
_ATTRIBUTES = b"x-amzn-sagemaker-custom-attributes"
_ACCEPTED = re.compile(rb"text/csv|application/jsonlines|application/json")
_IN_LINES = {
    b"text/csv": (sagemaker.encode_csv, b"text/csv; charset=utf-8"),
    b"application/jsonlines": (sagemaker.encode_json_lines, b"application/jsonlines"),
}


def _error(error: FitserveError) -> Reply:
    return json_reply(mlflow.encode_error(error), status_of(error))


def _invocations(on_vertex: bool, worker: Worker, call: Call) -> Reply:
    is_csv, header = _media(call.headers.get(b"content-type") or b"application/json")
    endpoint = call.endpoint(worker)
    if attributes := call.headers.get(_ATTRIBUTES):
        chosen = sagemaker.decode_attributes(attributes.decode(errors="replace"))
        endpoint.parameters = {**endpoint.parameters, **chosen}
    if is_csv:
        request, envelope = mlflow.decode_csv(endpoint, call.body, header)
    else:
        request, envelope = mlflow.decode_json(endpoint, call.body)
    prediction = call.predict(worker, request)
    accepted = _ACCEPTED.search(call.headers.get(b"accept", b"").lower())
    if accepted is None or accepted[0] not in _IN_LINES:
        answer = mlflow.encode_json(endpoint, prediction, envelope)
        return json_reply(with_metadata(answer) if on_vertex else answer)
    encode, media = _IN_LINES[accepted[0]]
    warned = [(_ATTRIBUTES, sagemaker.encode_attributes(prediction))] if prediction.warnings else []
    return Reply(encode(prediction), 200, media, tuple(warned))


def _media(content_type: bytes) -> tuple[bool, bool | None]:
    """Whether the body is CSV, and whether it has a header, if the type says."""
    text = content_type.decode(errors="replace")
    media, *pairs = re.sub(r'[\s"]', "", text.lower()).split(";")
    parameters = dict(pair.partition("=")[::2] for pair in pairs)
    if media not in (*_JSON_TYPES, "text/csv"):
        raise UnsupportedMedia(f"{quoted(text)} is not read. Send application/json or text/csv.")
    if parameters.get("charset", "utf-8") not in ("utf-8", "utf8", "us-ascii"):
        raise UnsupportedMedia(f"{quoted(text)} is not read. Send UTF-8.")
    return media == "text/csv", {"present": True, "absent": False}.get(parameters.get("header", ""))


def _ping(worker: Worker, call: Call) -> Reply:
    worker.check_ready()
    return Reply(b"\n", content_type=_TEXT)


def _version(worker: Worker, call: Call) -> Reply:
    return Reply(version("fitserve").encode(), content_type=_TEXT)


def _execution_parameters(worker: Worker, call: Call) -> Reply:
    return json_reply(
        {
            "MaxConcurrentTransforms": worker_count(worker.settings.workers),
            "BatchStrategy": "MULTI_RECORD",
            "MaxPayloadInMB": batch_megabytes(os.environ),
        }
    )


def routes(on_vertex: bool) -> list[Route]:
    route, listed = partial(Route, errors=_error), partial(Listing, "MLflow and SageMaker")
    predict, in_text = listed("Predict", mlflow.example), partial(listed, media=("text/plain",))
    batches = listed("Say how batch transform should send its rows")
    return [
        route("POST", "/invocations", partial(_invocations, on_vertex), listing=predict),
        route("GET", "/ping", _ping, open=True, listing=in_text("Is it ready?")),
        route("GET", "/version", _version, listing=in_text("Give the version")),
        Route("GET", "/execution-parameters", _execution_parameters, listing=batches),
    ]
