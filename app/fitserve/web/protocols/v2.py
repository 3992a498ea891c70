"""The Open Inference Protocol (V2) over REST, with binary tensors and MLServer's conventions."""

import re
from functools import partial
from importlib.metadata import version
from typing import Any
from uuid import uuid4

import numpy as np
import orjson
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from fitserve.errors import BadRequest, quoted
from fitserve.serving.model import Model
from fitserve.serving.service import Service
from fitserve.web.bodies import parse_json
from fitserve.web.operations import check_ready
from fitserve.web.protocols.question import Answers, Method, Question, refuse_repeats
from fitserve.web.protocols.refusals import plain_error, unserved
from fitserve.web.protocols.tensors import DATATYPES, Input, read_tensors, to_binary
from fitserve.web.protocols.v2_inputs import score_tensors
from fitserve.web.routes import Call, Reply, Route, json_reply

_JSON_LENGTH = b"inference-header-content-length"
_MODEL_PATHS = ("/v2/models/{name}", "/v2/models/{name}/versions/{version}")
_INPUT_DATATYPES = {"number": "FP64", "integer": "FP64", "boolean": "BOOL"}


class _Output(BaseModel):
    model_config = ConfigDict(frozen=True, strict=True)

    name: str
    parameters: dict[str, Any] | None = None


class _Request(BaseModel):
    model_config = ConfigDict(frozen=True, strict=True)

    id: str | None = None
    parameters: dict[str, Any] | None = None
    inputs: list[Input] = Field(min_length=1, fail_fast=True)
    outputs: list[_Output] | None = Field(None, fail_fast=True)


def _infer(method: Method | None, service: Service, call: Call) -> Reply:
    request, binary = _read_request(service, call)
    parameters = request.parameters or {}
    question = Question.read(service, call, parameters, method)
    wanted = _wanted(question, request)
    tensors = read_tensors(request.inputs, binary)
    answers = score_tensors(question, tensors, by_name=parameters.get("content_type") == "pd")
    return _reply(question.model, request.id, wanted, answers)


def _read_request(service: Service, call: Call) -> tuple[_Request, memoryview]:
    """The JSON part, and the bytes after it."""
    end = len(call.body)
    if (stated := call.headers.get(_JSON_LENGTH)) is not None:
        if not re.fullmatch(rb"\s*[0-9]{1,18}\s*", stated) or int(stated) > end:
            raise BadRequest(
                f"Inference-Header-Content-Length must be the length of the JSON at the start of "
                f"the body, which has {end:,} bytes in all."
            )
        end = int(stated) or end
    content = parse_json(call.body[:end], service.settings.max_rows)
    try:
        return _Request.model_validate(content), memoryview(call.body)[end:]
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        cause = "Input should be an object" if first["type"] == "model_type" else first["msg"]
        place = ".".join(map(str, first["loc"])) or "the top"
        raise BadRequest(f"The body is not a V2 request at {place}: {cause}.") from None


def _wanted(question: Question, request: _Request) -> dict[str, bool]:
    """The outputs to send, and for each whether it is to be binary."""
    parameters = request.parameters or {}
    binary = parameters.get("binary_data_output") is True
    if not request.outputs:
        if question.method is not None:
            return {question.method: binary}
        # MLServer's codecs mark their requests, and can decode only one output.
        marked = "content_type" in parameters or request.inputs[0].parameter("content_type")
        every = question.model.classes and not marked
        return dict.fromkeys(("predict", "predict_proba") if every else ("predict",), binary)
    refuse_repeats(output.name for output in request.outputs)
    for output in request.outputs:
        if output.name == "predict_proba":
            question.model.check("predict_proba", None)
        elif output.name != "predict":
            raise BadRequest(
                f"There is no output {quoted(output.name)}. Ask for 'predict' or 'predict_proba'."
            )
        if (output.parameters or {}).get("classification"):
            raise BadRequest("The classification extension is not served. Ask for 'predict_proba'.")
    return {
        o.name: (o.parameters or {}).get("binary_data", binary) is True for o in request.outputs
    }


def _reply(
    model: Model, request_id: str | None, wanted: dict[str, bool], answers: Answers
) -> Reply:
    outputs, chunks = [], []
    for name, binary in wanted.items():
        output = _output_head(model, name, len(answers.labels))
        values: list[Any] | NDArray[Any]
        if name == "predict_proba":
            values = answers.probabilities.ravel()
        elif output["datatype"] == "BYTES":
            values = (
                answers.labels if type(model.classes[0]) is str else [*map(str, answers.labels)]
            )
        else:
            values = np.array(answers.labels, DATATYPES[output["datatype"]])
        if binary:
            chunks.append(to_binary(values))
            output["parameters"]["binary_data_size"] = len(chunks[-1])
        else:
            output["data"] = values
        outputs.append(output)
    body: dict[str, Any] = {
        "model_name": model.name,
        "model_version": str(model.version),
        "id": str(uuid4()) if request_id is None else request_id,
        "outputs": outputs,
    }
    if answers.warnings:
        body["parameters"] = {"warnings": _as_parameter(answers.listed_warnings())}
    reply = json_reply(body)
    if not chunks:
        return reply
    headers = ((_JSON_LENGTH, b"%d" % len(reply.body)),)
    return Reply(b"".join([reply.body, *chunks]), 200, b"application/octet-stream", headers)


def _output_head(model: Model, name: str, rows: int) -> dict[str, Any]:
    parameters = {"content_type": "np"}
    if name == "predict_proba":
        datatype, width = "FP64", len(model.classes)
        parameters["classes"] = _as_parameter(model.classes)
    else:
        kind = np.array(model.classes).dtype.kind
        datatype, width = {"b": "BOOL", "i": "INT64", "f": "FP64"}.get(kind, "BYTES"), 1
    return {"name": name, "datatype": datatype, "shape": [rows, width], "parameters": parameters}


def _as_parameter(value: Any) -> str:
    """A parameter cannot be a list, so a list travels as JSON text."""
    return orjson.dumps(value).decode()


def _model(service: Service, call: Call) -> Reply:
    model = call.model(service)
    outputs = ("predict", "predict_proba") if model.classes else ("predict",)
    inputs = [
        {"name": c.name, "datatype": _INPUT_DATATYPES.get(c.type, "BYTES"), "shape": [-1, 1]}
        for c in model.manifest.inputs.columns
    ]
    versions = sorted({*service.catalog.folder.versions(model.name), model.version})
    return json_reply(
        {
            "name": model.name,
            "versions": [*map(str, versions)],
            "platform": "fitserve_plan",
            "inputs": inputs,
            "outputs": [_output_head(model, name, -1) for name in outputs],
        }
    )


def _model_ready(service: Service, call: Call) -> Reply:
    model = call.model(service)
    check_ready(service)
    return json_reply({"name": model.name, "ready": True})


def _server(service: Service, call: Call) -> Reply:
    return json_reply(
        {"name": "fitserve", "version": version("fitserve"), "extensions": ["binary_tensor_data"]}
    )


def _live(service: Service, call: Call) -> Reply:
    return json_reply({"live": True})


def _ready(service: Service, call: Call) -> Reply:
    check_ready(service)
    # The specification names the one key, and KServe's client reads the other.
    return json_reply({"live": True, "ready": True})


def routes(method: Method | None) -> list[Route]:
    route = partial(Route, errors=plain_error)
    served = [
        *(route("POST", f"{path}/infer", partial(_infer, method)) for path in _MODEL_PATHS),
        *(route("GET", path, _model, slow=True) for path in _MODEL_PATHS),
        *(route("GET", f"{path}/ready", _model_ready) for path in _MODEL_PATHS),
        route("GET", "/v2/health/live", _live, open=True),
        route("GET", "/v2/health/ready", _ready, open=True),
        route("GET", "/v2", _server),
    ]
    return [
        *served,
        route("GET", "/v2/", _server),
        *unserved("/v2", served, ("POST",)),
        *unserved("/v2/{rest:path}", served),
    ]
