"""The OpenAPI document, written from the live models' schemas each time it is asked for."""

import html
import json
import re
from collections.abc import Iterator
from importlib.metadata import version
from typing import Any, get_args

from fitserve.keywords import ARROW_STREAM
from fitserve.schema.columns import Column
from fitserve.serving.model import Model
from fitserve.serving.request import Operation
from fitserve.serving.worker import Worker
from fitserve.settings import Settings
from fitserve.tasks import TaskName
from fitserve.web.about import about
from fitserve.web.routes import Listing, Route

Json = dict[str, Any]

_STRING: Json = {"type": "string"}
_NUMBER: Json = {"type": "number"}
_INTEGER: Json = {"type": "integer"}
_PROBABILITY: Json = {"type": "number", "minimum": 0, "maximum": 1}
_LEVEL: Json = {"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1}
_COUNT: Json = {"type": "integer", "minimum": 1, "maximum": 1_000_000}
_ARROW: Json = {ARROW_STREAM: {"schema": {"type": "string", "format": "binary"}}}
_SUMMARIES: dict[Operation, str] = {
    "predict": "Predict",
    "predict_proba": "Give each class's probability",
    "explain": "Explain a prediction",
}
_KEYS = {
    "probability": "That of the predicted class.",
    "probabilities": "That of each class or label, or with `top` of the likeliest.",
    "lower": "With `interval`, it and `upper` are the interval's ends.",
    "contributions": "What each column adds to an average row's `baseline`, up to the `score`.",
    "explanations": (
        "For each predicted `label`, or with `top` for the likeliest, its `score` in log-odds, "
        "the `baseline` of an average row, and the columns' `contributions` between them."
    ),
    "warnings": "What was unusual about the row, if anything was.",
    "id": "Names the row to `outcomes`, if the server keeps a prediction log.",
}
_ERRORS = {
    "400": "The model cannot give what was asked",
    "401": "No valid API key",
    "404": "No such model or version",
    "408": "The body took too long to arrive",
    "409": "The version is damaged, or uncompiled and not trusted",
    "413": "Too many bytes or rows, in the request or its answer",
    "415": "An unknown compression",
    "503": "Busy or stopping: try again after Retry-After",
}


def document(worker: Worker, routes: list[Route], added: Json) -> Json:
    """`added` is FastAPI's own document of the routes that a user has put on the app."""
    settings, catalog = worker.settings, worker.catalog
    paths: Json = {}
    schemas = _shared_schemas()
    models = catalog.live
    if default := models.get(catalog.default or ""):
        paths |= _prediction_paths(default, "", "default model", settings)
    for name, model in models.items():
        schemas[f"{name}.Row"] = _row(model, settings)
        paths |= _prediction_paths(model, f"/models/{name}", name, settings)
        # Other versions have their own fields, which /models/NAME/versions/N describes.
        paths |= _prediction_paths(
            model, f"/models/{name}/versions/{model.version}", name, settings
        )
        paths |= _outcomes_path(model) if settings.record else {}
    secured: Json = {"security": [{"key": []}, {"bearer": []}]} if settings.api_keys else {}
    schemes = {
        "key": {"type": "apiKey", "in": "header", "name": "X-API-Key"},
        "bearer": {"type": "http", "scheme": "bearer"},
    }
    paths |= _server_paths(list(models))
    for route in reversed(routes):  # Of two routes with one path, the first answers.
        for path, operation in _protocol_operations(route, models, default):
            paths.setdefault(path, {})[route.method.lower()] = operation
    added = _without_names(added, schemas)
    for path, item in added["paths"].items():
        # The server's keys do not guard these.
        own = {method: {"security": []} | operation for method, operation in item.items()}
        paths[path] = own | paths.get(path, {})
    components = added.get("components", {})
    return {
        "openapi": "3.1.0",
        "info": {"title": "fitserve", "version": version("fitserve")},
        "servers": [{"url": "."}],
        "tags": [{"name": name, "description": _purpose(model)} for name, model in models.items()],
        "paths": paths,
        "components": {
            "schemas": components.get("schemas", {}) | schemas,
            "securitySchemes": components.get("securitySchemes", {}) | (schemes if secured else {}),
        },
        **secured,
    }


def _without_names(added: Json, taken: Json) -> Json:
    """A user's document, with each schema renamed whose name one of ours has."""
    own = added.get("components", {}).get("schemas", {})
    for name in sorted(own.keys() & taken.keys()):
        added = json.loads(json.dumps(added).replace(f'/schemas/{name}"', f'/schemas/app.{name}"'))
        own = added["components"]["schemas"]
        own[f"app.{name}"] = own.pop(name)
    return added


def _purpose(model: Model) -> str:
    """What the model answers, and what is special about its fields."""
    card, said = model.manifest, about(model.manifest)
    points = [f"{name}: {role}" for name, role in said.fields.items()]
    points += [
        f"The model computes {each.name} = {each.formula}" for each in card.added if each.formula
    ]
    opening = _as_markdown(" ".join([said.answer, *said.notes]))
    return "\n".join([opening, *(f"- {_as_markdown(' '.join(point.split()))}" for point in points)])


def _prediction_paths(model: Model, prefix: str, tag: str, settings: Settings) -> Json:
    row = _reference(f"{model.name}.Row")
    rows = {"type": "array", "items": row, "maxItems": settings.max_rows}
    body = {"schema": {"anyOf": [row, rows]}, "example": model.manifest.example}
    return {
        f"{prefix}/{operation}": {
            "post": {
                "tags": [tag],
                "summary": summary,
                "operationId": f"{prefix}/{operation}"[1:].replace("/", "."),
                "parameters": _options(model, operation),
                "requestBody": {"required": True, "content": {"application/json": body} | _ARROW},
                "responses": {
                    "200": _answer(model, operation),
                    "422": _json("The schema refuses a value", _reference("Refusal")),
                    **_errors(*_ERRORS),
                },
            }
        }
        for operation, summary in _SUMMARIES.items()
        if operation in model.operations
    }


def _options(model: Model, operation: Operation) -> list[Json]:
    own = model.manifest.threshold
    rule = "the model's own" if own is None else f"{own:.4g}"
    label = "a label" if model.task.answers_each_class else f"“{model.manifest.positive_class}”"
    threshold = f"Predict {_as_markdown(label)} from this probability up, in place of {rule}."
    options = {
        "missing": ({"enum": ["fill"], **_STRING}, "Impute every missing value."),
        "threshold": (_PROBABILITY, threshold),
        "interval": (_LEVEL, "Adds lower and upper, between which this share of outcomes lie."),
        "top": (_COUNT, "Gives the probabilities of so many likeliest classes, in order."),
        "min_probability": (_PROBABILITY, "A prediction that is less likely than this is null."),
    }
    if operation == "explain":
        options["reasons"] = (_COUNT, "Only so many contributions, which speak for the prediction.")
        options["method"] = ({"enum": ["shap"], **_STRING}, "Exact SHAP values of the margin.")
    return [_parameter(n, "query", *own) for n, own in options.items() if n not in model.lacks]


def _row(model: Model, settings: Settings) -> Json:
    inputs, roles = model.manifest.inputs, about(model.manifest).fields
    return {
        "type": "object",
        "properties": {c.name: _field(c, roles.get(c.name), settings) for c in inputs.columns},
        "required": [column.name for column in inputs.columns if not column.nullable],
        "propertyNames": {"enum": [*inputs.names, *inputs.ignored]},
    }


def _field(column: Column, role: str | None, settings: Settings) -> Json:
    field = column.json_schema(settings.max_text)
    if said := " ".join(filter(None, [role, field.get("description")])):
        field["description"] = _as_markdown(said)
    return field


def _answer(model: Model, operation: Operation) -> Json:
    result, optional = _result(model, operation)
    source = {"model": {"const": model.name, **_STRING}, "version": _INTEGER}
    many = _object(source | {"results": _array(_object(result, optional))})
    meanings = (f"- `{key}`: {_KEYS[key]}" for key in _KEYS if key in result | optional)
    answer = _as_markdown(about(model.manifest).answer)
    described = "\n".join([f"One answer, or `results` with one for each row. {answer}", *meanings])
    return _json(described, {"anyOf": [_object(source | result, optional), many]}, _ARROW)


def _result(model: Model, operation: Operation) -> tuple[Json, Json]:
    """The keys that a row's result always has, and those that it may have."""
    result: Json = {"prediction": model.task.prediction_schema}
    optional = {"warnings": _array(_STRING), "id": _STRING}
    probabilities = _object({}, dict.fromkeys(model.class_names, _PROBABILITY))
    why = {
        "score": _NUMBER,
        "baseline": _NUMBER,
        "contributions": _array(_reference("Contribution")),
    }
    if model.task.answers_each_class:
        result["probabilities"] = probabilities
        why = {"explanations": _array(_object({"label": _STRING, **why}))}
    elif model.has_probabilities:
        result["prediction"] = {"enum": [*model.classes, None]}
        if operation == "predict_proba":
            result["probabilities"] = probabilities
        else:
            result["probability"], optional["probabilities"] = _PROBABILITY, probabilities
    if model.manifest.has_intervals:
        optional |= {"lower": _NUMBER, "upper": _NUMBER}
    return result | (why if operation == "explain" else {}), optional


def _server_paths(names: list[str]) -> Json:
    def get(summary: str, answer: Json, *errors: str, **more: Any) -> Json:
        responses = {"200": answer, **_errors(*errors)}
        return {"get": {"tags": ["server"], "summary": summary, "responses": responses, **more}}

    def text(kind: str) -> Json:
        return {"description": "The page", "content": {kind: {"schema": _STRING}}}

    name, number = _path_parameters(names)
    status = _json("The state", _object({"status": _STRING}))
    one = _json("The description", _reference("Description"))
    every = _json("The live versions", _object({"models": _array(_reference("Description"))}))
    lookup = ("401", "404", "409", "503")
    return {
        "/models": get("List the models", every, "401", "503"),
        "/models/{name}": get("Describe a model", one, *lookup, parameters=[name]),
        "/models/{name}/versions/{version}": get(
            "Describe a version", one, *lookup, parameters=[name, number]
        ),
        "/models/{name}/report": get(
            "Read the evaluation report", text("text/html"), *lookup, parameters=[name]
        ),
        "/models/{name}/monitor": get(
            "See drift, real scores and any trial", _state(), *lookup, parameters=[name]
        ),
        "/health": get("Is the process alive?", status, security=[]),
        "/ready": get("Does it take traffic?", status, "503", security=[]),
        "/metrics": get("Prometheus metrics", text("text/plain"), "401"),
    }


def _outcomes_path(model: Model) -> Json:
    key = {"type": ["string", "integer"], "description": "A result's id, or the model's own key."}
    task = model.manifest.task
    actual, example = task.prediction_schema, [{"id": "a result's id", "actual": task.label(0)}]
    body = {"schema": _array(_object({"id": key, "actual": actual})), "example": example}
    matches = _object({"matched": _INTEGER, "unmatched": _INTEGER}, {"warnings": _array(_STRING)})
    operation = {
        "tags": [model.name],
        "summary": "Say what really happened",
        "requestBody": {"required": True, "content": {"application/json": body}},
        "responses": {
            "200": _json("How many found their row", matches),
            "422": _json("An outcome is not valid", _reference("Refusal")),
            **_errors(*_ERRORS),
        },
    }
    return {f"/models/{model.name}/outcomes": {"post": operation}}


def _state() -> Json:
    drift = _object({"feature": _STRING, "drifted": {"type": "boolean"}, "distance": _NUMBER})
    version = dict.fromkeys(("version", "rows", "outcomes"), _INTEGER)
    version |= {"role": {"enum": ["live", "shadow", "canary"]}, "metrics": {"type": "object"}}
    lists = {"drift": _array(drift), "versions": _array(_object(version))}
    return _json("The state", _object({"verdict": _STRING, "rows": _INTEGER, **lists}))


def _protocol_operations(
    route: Route, models: dict[str, Model], default: Model | None
) -> Iterator[tuple[str, Json]]:
    """A route that takes rows is listed for each model, with a body that works."""
    if (listing := route.listing) is None:
        return
    operation = _protocol_operation(route, listing)
    if listing.example is None or (default is None and "{name}" not in route.path):
        named = [p for p in _path_parameters(list(models)) if f"{{{p['name']}}}" in route.path]
        yield route.path, operation | {"parameters": named}
        return
    for model in models.values() if "{name}" in route.path else filter(None, [default]):
        body = {"schema": {"type": "object"}, "example": listing.example(model)}
        request = {"requestBody": {"required": True, "content": {"application/json": body}}}
        yield route.path.format(name=model.name, version=model.version), operation | request


def _protocol_operation(route: Route, listing: Listing) -> Json:
    responses = {
        "200": {"description": "The answer", "content": {each: {} for each in listing.media}},
        "default": _json("An error, in the protocol's shape", {"type": "object"}),
    }
    access: Json = {"security": []} if route.open else {}
    return {"tags": [listing.tag], "summary": listing.summary, "responses": responses, **access}


def _path_parameters(names: list[str]) -> tuple[Json, Json]:
    return (
        _parameter("name", "path", {"enum": names, **_STRING}, "The model."),
        _parameter("version", "path", {"minimum": 1, **_INTEGER}, "The version."),
    )


def _shared_schemas() -> Json:
    place = _array({"type": ["string", "integer"]})
    word = _object({"word": _STRING, "contribution": _NUMBER})
    feature = _object({"name": _STRING, "type": _STRING, "nullable": {"type": "boolean"}})
    return {
        "Error": _object({"detail": _STRING}),
        "Refusal": _object(
            {"detail": _array(_object({"loc": place, "msg": _STRING, "type": _STRING}))}
        ),
        "Contribution": _object(
            {"feature": _STRING, "value": {}, "contribution": _NUMBER}, {"words": _array(word)}
        ),
        "Description": _object(
            {
                "name": _STRING,
                "version": _INTEGER,
                "task": {"enum": [*get_args(TaskName)]},
                "rows": _INTEGER,
                "features": _array(feature),
                "dropped": _array(_object({"name": _STRING, "reason": _STRING})),
                "metrics": {"type": "object", "additionalProperties": _NUMBER},
                "example": {"type": "object"},
            }
        ),
    }


def _as_markdown(text: str) -> str:
    """Descriptions are shown as Markdown, and a recipe's words must stay as they are."""
    return re.sub(r"([\\`*_\[\]~])", r"\\\1", html.escape(text, quote=False))


def _parameter(name: str, place: str, schema: Json, meaning: str) -> Json:
    required = place == "path"
    return {
        "name": name,
        "in": place,
        "required": required,
        "schema": schema,
        "description": meaning,
    }


def _errors(*statuses: str) -> Json:
    return {status: _json(_ERRORS[status], _reference("Error")) for status in statuses}


def _json(description: str, schema: Json, others: Json | None = None) -> Json:
    content = {"application/json": {"schema": schema}} | (others or {})
    return {"description": description, "content": content}


def _object(required: Json, optional: Json | None = None) -> Json:
    return {"type": "object", "properties": required | (optional or {}), "required": [*required]}


def _array(items: Json) -> Json:
    return {"type": "array", "items": items}


def _reference(name: str) -> Json:
    return {"$ref": f"#/components/schemas/{name}"}
