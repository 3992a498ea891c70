"""KServe's V1 protocol and TensorFlow Serving's REST API, which share their paths."""

from functools import partial

from fitserve.serving.service import Service
from fitserve.web.operations import check_ready
from fitserve.web.protocols.instances import predictions, read_envelope, score_instances
from fitserve.web.protocols.question import Method, Question
from fitserve.web.protocols.refusals import plain_error, unserved
from fitserve.web.routes import Call, Reply, Route, json_reply

_MODEL_PATHS = ("/v1/models/{name}", "/v1/models/{name}/versions/{version}")


def predict(method: Method | None, service: Service, call: Call) -> Reply:
    form, body, parameters = read_envelope(service, call, ("instances", "inputs"))
    if body.get("signature_name") not in (None, "", "serving_default"):
        parameters.setdefault("predict_method", body["signature_name"])
    question = Question.read(service, call, parameters, method)
    answer = predictions(question, score_instances(question, body[form]), parameters)
    if form == "inputs":
        # TensorFlow Serving's callers read this key, and KServe's the other.
        answer["outputs"] = answer["predictions"]
    return json_reply(answer)


def _models(service: Service, call: Call) -> Reply:
    return json_reply({"models": list(service.catalog.live)})


def _status(service: Service, call: Call) -> Reply:
    model = call.model(service)
    check_ready(service)
    status = {
        "version": str(model.version),
        "state": "AVAILABLE",
        "status": {"error_code": "OK", "error_message": ""},
    }
    return json_reply({"name": model.name, "ready": True, "model_version_status": [status]})


def routes(method: Method | None) -> list[Route]:
    served = [
        *(
            Route("POST", f"{p}:predict", partial(predict, method), plain_error)
            for p in _MODEL_PATHS
        ),
        Route("GET", "/v1/models", _models, plain_error),
        *(Route("GET", path, _status, plain_error) for path in _MODEL_PATHS),
    ]
    return [
        # Otherwise `iris:predict` would be taken for the name of a model.
        *unserved("/v1/models/{target:path}:{verb}", served, ("GET",)),
        *served,
        *unserved("/v1", served),
        *unserved("/v1/{rest:path}", served),
    ]
