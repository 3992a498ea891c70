"""The service's methods, each as a route whose body is a message."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any

from fitserve.errors import FitserveError, Unavailable
from fitserve.platforms import predict_method
from fitserve.protocols import v2
from fitserve.protocols.endpoint import Method
from fitserve.serving.worker import Worker
from fitserve.web.grpc.messages import MESSAGES, SERVICE, decode, fields_of, parse
from fitserve.web.routes import Call, Reply, Route, status_of

Content = dict[str, Any]


def routes() -> list[Route]:
    return [
        _route("ServerLive", lambda *_: {"live": True}, open=True),
        _route("ServerReady", lambda worker, *_: {"ready": _is_ready(worker)}, open=True),
        _route("ModelReady", _model_ready),
        _route("ServerMetadata", lambda *_: v2.server_metadata()),
        _route("ModelMetadata", _model, slow=True),
        _route("ModelInfer", partial(_infer, predict_method(os.environ))),
    ]


def _route(name: str, method: Callable[[Worker, Call, Any], Content], **traits: Any) -> Route:
    def handle(worker: Worker, call: Call) -> Reply:
        content = method(worker, call, parse(f"{name}Request", call.body))
        return Reply(MESSAGES[f"{name}Response"](**fields_of(content)).SerializeToString())

    return Route("POST", f"/{SERVICE}/{name}", handle, _refusal, **traits)


def _refusal(error: FitserveError) -> Reply:
    return Reply(str(error).encode(), status_of(error))


def _address(call: Call, name: str, version: str) -> None:
    """Give the call what REST has in its path, for the choice of a model and for the log."""
    call.path = {"name": name, "version": version} if version else {"name": name}


def _infer(method: Method | None, worker: Worker, call: Call, message: Any) -> Content:
    _address(call, message.model_name, message.model_version)
    request, wanted = decode(call.endpoint(worker, method), message)
    content, chunks = v2.encode(call.predict(worker, request), wanted)
    return content | {"raw_output_contents": chunks}


def _model(worker: Worker, call: Call, message: Any) -> Content:
    _address(call, message.name, message.version)
    model = call.model(worker)
    return v2.model_metadata(model, worker.catalog.versions(model))


def _model_ready(worker: Worker, call: Call, message: Any) -> Content:
    _address(call, message.name, message.version)
    call.model(worker)
    return {"ready": _is_ready(worker)}


def _is_ready(worker: Worker) -> bool:
    try:
        worker.check_ready()
    except Unavailable:
        return False
    return True
