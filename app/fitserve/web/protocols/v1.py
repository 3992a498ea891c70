"""The routes of KServe's V1 protocol and TensorFlow Serving, which share their paths."""

from functools import partial

from fitserve.protocols import v1
from fitserve.protocols.endpoint import Method
from fitserve.serving.worker import Worker
from fitserve.web.protocols.refusals import plain_error, unserved
from fitserve.web.routes import Call, Listing, Reply, Route, json_reply

_MODEL_PATHS = ("/v1/models/{name}", "/v1/models/{name}/versions/{version}")


def _predict(method: Method | None, worker: Worker, call: Call) -> Reply:
    request, envelope = v1.decode(call.endpoint(worker, method), call.body)
    return json_reply(v1.encode(worker.service.predict(request, call.budget.work), envelope))


def _models(worker: Worker, call: Call) -> Reply:
    return json_reply({"models": list(worker.catalog.live)})


def _status(worker: Worker, call: Call) -> Reply:
    model = call.model(worker)
    worker.check_ready()
    return json_reply(v1.model_status(model))


def routes(method: Method | None) -> list[Route]:
    route, listed = partial(Route, errors=plain_error), partial(Listing, "V1")
    predict, status = listed("Predict", v1.example), listed("Give a model's status")
    served = [
        *(
            route("POST", f"{path}:predict", partial(_predict, method), listing=predict)
            for path in _MODEL_PATHS
        ),
        route("GET", "/v1/models", _models, listing=listed("List the models")),
        *(route("GET", path, _status, listing=status) for path in _MODEL_PATHS),
    ]
    return [
        # Otherwise `iris:predict` would be taken for the name of a model.
        *unserved("/v1/models/{target:path}:{verb}", served, ("GET",)),
        *served,
        *unserved("/v1", served),
        *unserved("/v1/{rest:path}", served),
    ]
