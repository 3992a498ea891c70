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
from fitserve.web.grpc import messages
from fitserve.web.grpc.messages import MESSAGES, SERVICE, parse
from fitserve.web.routes import Call, Reply, Route, status_of


def routes() -> list[Route]:
    return [
        _route("ServerLive", _live, open=True),
        _route("ServerReady", _ready, open=True),
        _route("ModelReady", _model_ready),
        _route("ServerMetadata", _server),
        _route("ModelMetadata", _model, slow=True),
        _route("ModelInfer", partial(_infer, predict_method(os.environ))),
    ]


def _route(name: str, method: Callable[[Worker, Call, Any], Any], **traits: Any) -> Route:
    def handle(worker: Worker, call: Call) -> Reply:
        return Reply(method(worker, call, parse(f"{name}Request", call.body)).SerializeToString())

    return Route("POST", f"/{SERVICE}/{name}", handle, _refusal, **traits)


def _refusal(error: FitserveError) -> Reply:
    return Reply(str(error).encode(), status_of(error))


def _address(call: Call, name: str, version: str) -> None:
    """Give the call what REST has in its path, for the choice of a model and for the log."""
    assert isinstance(call.path, dict)
    call.path.update({"name": name, "version": version} if version else {"name": name})


def _infer(method: Method | None, worker: Worker, call: Call, message: Any) -> Any:
    _address(call, message.model_name, message.model_version)
    request, wanted = messages.decode(call.endpoint(worker, method), message)
    return messages.encode(worker.service.predict(request, call.budget.work), wanted)


def _model(worker: Worker, call: Call, message: Any) -> Any:
    _address(call, message.name, message.version)
    model = call.model(worker)
    versions = worker.catalog.folder.versions(model.name)
    return messages.encode_metadata(v2.model_metadata(model, versions))


def _model_ready(worker: Worker, call: Call, message: Any) -> Any:
    _address(call, message.name, message.version)
    call.model(worker)
    return MESSAGES["ModelReadyResponse"](ready=_is_ready(worker))


def _server(worker: Worker, call: Call, message: Any) -> Any:
    return MESSAGES["ServerMetadataResponse"](**v2.server_metadata())


def _live(worker: Worker, call: Call, message: Any) -> Any:
    return MESSAGES["ServerLiveResponse"](live=True)


def _ready(worker: Worker, call: Call, message: Any) -> Any:
    return MESSAGES["ServerReadyResponse"](ready=_is_ready(worker))


def _is_ready(worker: Worker) -> bool:
    try:
        worker.check_ready()
    except Unavailable:
        return False
    return True
