"""Vertex AI's two routes, which it names when it starts a container. The bodies are V1's."""

import re
from dataclasses import replace

from fitserve.protocols import v1
from fitserve.protocols.endpoint import Method
from fitserve.protocols.instances import with_metadata
from fitserve.serving.worker import Worker
from fitserve.web.protocols.refusals import plain_error
from fitserve.web.routes import Call, Listing, Reply, Route, json_reply

_TAG = "Vertex AI"
_SERVED_ALREADY = re.compile(r"/(health|ready|ping|invocations|v2/health/.*|v2/.*/infer)?")
_MODEL = re.compile(r"/models/(?P<name>[^/:]+)(/versions/(?P<version>[^/:]+))?")


def routes(health: str | None, predict: str | None, method: Method | None) -> list[Route]:
    found = []
    if health and not _SERVED_ALREADY.fullmatch(health):
        listing = Listing(_TAG, "Is it ready?")
        found.append(Route("GET", health, _health, plain_error, open=True, listing=listing))
    if predict and (predict == "/" or not _SERVED_ALREADY.fullmatch(predict)):
        found.append(_predict_route(predict, method))
    return found


def _health(worker: Worker, call: Call) -> Reply:
    worker.check_ready()
    return json_reply({"status": "ready"})


def _predict_route(path: str, method: Method | None) -> Route:
    """The default model answers, unless the path names one that the folder holds."""
    found = _MODEL.search(path)
    named = {key: value for key, value in found.groupdict().items() if value} if found else {}
    if path.endswith("predict_proba"):
        method = "predict_proba"

    def predict(worker: Worker, call: Call) -> Reply:
        name = named.get("name")
        held = name in worker.catalog.live or name in worker.catalog.failures
        endpoint = (replace(call, path=named) if held else call).endpoint(worker, method)
        request, envelope = v1.decode(endpoint, call.body)
        prediction = worker.service.predict(request, call.budget.work)
        return json_reply(with_metadata(v1.encode(prediction, envelope)))

    listing = Listing(_TAG, "Predict", None if named else v1.example)
    return Route("POST", path, predict, plain_error, listing=listing)
