"""The routes of the Open Inference Protocol (V2) over REST."""

import re
from functools import partial

from fitserve.errors import BadRequest
from fitserve.protocols import v2
from fitserve.protocols.endpoint import Method
from fitserve.serving.worker import Worker
from fitserve.web.routes import Call, Listing, Reply, Route, json_reply, plain_error

_JSON_LENGTH = b"inference-header-content-length"
_MODEL_PATHS = ("/v2/models/{name}", "/v2/models/{name}/versions/{version}")


def _infer(method: Method | None, worker: Worker, call: Call) -> Reply:
    endpoint, end = call.endpoint(worker, method), _json_length(call)
    request, wanted = v2.decode(endpoint, call.body[:end], memoryview(call.body)[end:])
    message, chunks = v2.encode(call.predict(worker, request), wanted)
    reply = json_reply(message)
    if not chunks:
        return reply
    headers = ((_JSON_LENGTH, b"%d" % len(reply.body)),)
    return Reply(b"".join([reply.body, *chunks]), 200, b"application/octet-stream", headers)


def _json_length(call: Call) -> int:
    size = len(call.body)
    if (stated := call.headers.get(_JSON_LENGTH)) is None:
        return size
    if not re.fullmatch(rb"\s*[0-9]{1,18}\s*", stated) or int(stated) > size:
        raise BadRequest(
            f"Inference-Header-Content-Length must be the length of the JSON at the start of "
            f"the body, which has {size:,} bytes in all."
        )
    return int(stated) or size


def _model(worker: Worker, call: Call) -> Reply:
    model = call.model(worker)
    return json_reply(v2.model_metadata(model, worker.catalog.versions(model)))


def _model_ready(worker: Worker, call: Call) -> Reply:
    model = call.model(worker)
    worker.check_ready()
    return json_reply({"name": model.name, "ready": True})


def _server(worker: Worker, call: Call) -> Reply:
    return json_reply(v2.server_metadata())


def _live(worker: Worker, call: Call) -> Reply:
    return json_reply({"live": True})


def _ready(worker: Worker, call: Call) -> Reply:
    worker.check_ready()
    # The specification names the one key, and KServe's client reads the other.
    return json_reply({"live": True, "ready": True})


def routes(method: Method | None) -> list[Route]:
    route, listed = partial(Route, errors=plain_error), partial(Listing, "V2")
    infer, handler = listed("Predict", v2.example), partial(_infer, method)
    metadata, ready = listed("Describe a model's tensors"), listed("Is the model ready?")
    return [
        *(route("POST", f"{path}/infer", handler, listing=infer) for path in _MODEL_PATHS),
        *(route("GET", path, _model, slow=True, listing=metadata) for path in _MODEL_PATHS),
        *(route("GET", f"{path}/ready", _model_ready, listing=ready) for path in _MODEL_PATHS),
        route("GET", "/v2/health/live", _live, open=True, listing=listed("Is the process alive?")),
        route("GET", "/v2/health/ready", _ready, open=True, listing=listed("Is it ready?")),
        route("GET", "/v2", _server, listing=listed("Describe the server")),
        route("GET", "/v2/", _server),
    ]
