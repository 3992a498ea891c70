"""The routes of KServe's V1 protocol, TensorFlow Serving and Vertex AI, which share bodies."""

import re
from dataclasses import replace
from functools import partial

from fitserve.protocols import v1
from fitserve.protocols.endpoint import Method
from fitserve.serving.worker import Worker
from fitserve.web.native import ready
from fitserve.web.routes import Call, Listing, Reply, Route, json_reply, plain_error

_MODEL_PATHS = ("/v1/models/{name}", "/v1/models/{name}/versions/{version}")

_TAG = "Vertex AI"
_SERVED_ALREADY = re.compile(r"/(health|ready|ping|invocations|v2/health/.*|v2/.*/infer)?")
_MODEL = re.compile(r"/models/(?P<name>[^/:]+)(/versions/(?P<version>[^/:]+))?")


def _predict(method: Method | None, worker: Worker, call: Call) -> Reply:
    request, envelope = v1.decode(call.endpoint(worker, method), call.body)
    return json_reply(v1.encode(call.predict(worker, request), envelope))


def _models(worker: Worker, call: Call) -> Reply:
    return json_reply({"models": list(worker.catalog.live)})


def _status(worker: Worker, call: Call) -> Reply:
    model = call.model(worker)
    worker.check_ready()
    return json_reply(v1.model_status(model))


def routes(method: Method | None) -> list[Route]:
    route, listed = partial(Route, errors=plain_error), partial(Listing, "V1")
    predict, status = listed("Predict", v1.example), listed("Give a model's status")
    return [
        *(
            route("POST", f"{path}:predict", partial(_predict, method), listing=predict)
            for path in _MODEL_PATHS
        ),
        route("GET", "/v1/models", _models, listing=listed("List the models")),
        *(route("GET", path, _status, listing=status) for path in _MODEL_PATHS),
    ]


def vertex_routes(health: str | None, predict: str | None, method: Method | None) -> list[Route]:
    found = []
    if health and not _SERVED_ALREADY.fullmatch(health):
        listing = Listing(_TAG, "Is it ready?")
        found.append(Route("GET", health, ready, plain_error, open=True, listing=listing))
    if predict and (predict == "/" or not _SERVED_ALREADY.fullmatch(predict)):
        found.append(_predict_route(predict, method))
    return found


def _predict_route(path: str, method: Method | None) -> Route:
    """The default model answers, unless the path names one that the folder holds."""
    found = _MODEL.search(path)
    named = {key: value for key, value in found.groupdict().items() if value} if found else {}
    if path.endswith("predict_proba"):
        method = "predict_proba"

    def predict(worker: Worker, call: Call) -> Reply:
        held = worker.catalog.holds(named.get("name"))
        endpoint = (replace(call, path=named) if held else call).endpoint(worker, method)
        request, envelope = v1.decode(endpoint, call.body)
        prediction = call.predict(worker, request)
        return json_reply(v1.with_metadata(v1.encode(prediction, envelope)))

    listing = Listing(_TAG, "Predict", None if named else v1.example)
    return Route("POST", path, predict, plain_error, listing=listing)
