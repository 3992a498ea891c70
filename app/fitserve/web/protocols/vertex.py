"""Vertex AI's two routes, which it names when it starts a container. The bodies are V1's."""

import re
from dataclasses import replace

from fitserve.serving.service import Service
from fitserve.web.operations import check_ready
from fitserve.web.protocols import v1
from fitserve.web.protocols.question import Method
from fitserve.web.protocols.refusals import plain_error
from fitserve.web.routes import Call, Reply, Route, json_reply

_SERVED_ALREADY = re.compile(r"/(health|ready|ping|invocations|v2/health/.*|v2/.*/infer)?")
_MODEL = re.compile(r"/models/(?P<name>[^/:]+)(/versions/(?P<version>[^/:]+))?")


def routes(health: str | None, predict: str | None, method: Method | None) -> list[Route]:
    found = []
    if health and not _SERVED_ALREADY.fullmatch(health):
        found.append(Route("GET", health, _health, plain_error, open=True))
    if predict and (predict == "/" or not _SERVED_ALREADY.fullmatch(predict)):
        found.append(_predict_route(predict, method))
    return found


def _health(service: Service, call: Call) -> Reply:
    check_ready(service)
    return json_reply({"status": "ready"})


def _predict_route(path: str, method: Method | None) -> Route:
    """The default model answers, unless the path names one that the folder holds."""
    found = _MODEL.search(path)
    named = {key: value for key, value in found.groupdict().items() if value} if found else {}
    if path.endswith("predict_proba"):
        method = "predict_proba"

    def predict(service: Service, call: Call) -> Reply:
        name = named.get("name")
        held = name in service.catalog.live or name in service.catalog.failures
        return v1.predict(method, service, replace(call, path=named) if held else call)

    return Route("POST", path, predict, plain_error, slow="version" in named)
