"""The OpenAPI document, written from the live models' schemas each time it is asked for."""

import html
import re
from importlib.metadata import version
from typing import Any

from fitserve.schema.columns import CategoryColumn, Column, DateColumn, NumberColumn, TextColumn
from fitserve.serving.model import Model, Operation
from fitserve.serving.service import Service
from fitserve.settings import Settings

Json = dict[str, Any]

_STRING: Json = {"type": "string"}
_NUMBER: Json = {"type": "number"}
_INTEGER: Json = {"type": "integer"}
_PROBABILITY: Json = {"type": "number", "minimum": 0, "maximum": 1}
_SUMMARIES: dict[Operation, str] = {
    "predict": "Predict",
    "predict_proba": "Give each class's probability",
    "explain": "Explain a prediction",
}
_ERRORS = {
    "400": "The model cannot give what was asked",
    "401": "No valid API key",
    "404": "No such model or version",
    "408": "The body took too long to arrive",
    "409": "The version is damaged",
    "413": "Too many bytes or rows",
    "415": "An unknown compression",
    "503": "Busy or stopping: try again after Retry-After",
}


def document(service: Service) -> Json:
    settings, catalog = service.settings, service.catalog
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
    secured: Json = {"security": [{"key": []}, {"bearer": []}]} if settings.api_keys else {}
    schemes = {
        "key": {"type": "apiKey", "in": "header", "name": "X-API-Key"},
        "bearer": {"type": "http", "scheme": "bearer"},
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "fitserve", "version": version("fitserve")},
        "servers": [{"url": "."}],
        "paths": paths | _server_paths(list(models)),
        "components": {"schemas": schemas, "securitySchemes": schemes if secured else {}},
        **secured,
    }


def _prediction_paths(model: Model, prefix: str, tag: str, settings: Settings) -> Json:
    row = _reference(f"{model.name}.Row")
    rows = {"type": "array", "items": row, "maxItems": settings.max_rows}
    body = {"schema": {"anyOf": [row, rows]}, "example": model.manifest.example}
    options = [_parameter("missing", "query", {"enum": ["fill"], **_STRING}, "Impute every gap.")]
    if model.manifest.threshold is not None:
        meaning = f"In place of the model's {model.manifest.threshold:.4g}."
        options.append(_parameter("threshold", "query", _PROBABILITY, meaning))
    return {
        f"{prefix}/{operation}": {
            "post": {
                "tags": [tag],
                "summary": summary,
                "operationId": f"{prefix}/{operation}"[1:].replace("/", "."),
                "parameters": options,
                "requestBody": {"required": True, "content": {"application/json": body}},
                "responses": {
                    "200": _json("One answer, or one for each row", _answer(model, operation)),
                    "422": _json("The schema refuses a value", _reference("Refusal")),
                    **_errors(*_ERRORS),
                },
            }
        }
        for operation, summary in _SUMMARIES.items()
        if model.classes or operation != "predict_proba"
    }


def _row(model: Model, settings: Settings) -> Json:
    inputs = model.manifest.inputs
    return {
        "type": "object",
        "properties": {column.name: _field(column, settings) for column in inputs.columns},
        "required": [column.name for column in inputs.columns if not column.nullable],
        "propertyNames": {"enum": [*inputs.names, *inputs.ignored]},
    }


def _field(column: Column, settings: Settings) -> Json:
    notes = [column.description] if column.description else []
    field: Json = {"type": "boolean"}
    if isinstance(column, NumberColumn):
        bounds = {
            "minimum": column.minimum,
            "maximum": column.maximum,
            "exclusiveMinimum": column.above,
            "exclusiveMaximum": column.below,
        }
        field = {"type": "integer" if column.whole else "number"}
        field |= {rule: bound for rule, bound in bounds.items() if bound is not None}
    elif isinstance(column, CategoryColumn):
        field = {"type": "integer" if type(next(iter(column.choices), "")) is int else "string"}
        if column.closed:
            field["enum"] = [*column.choices, *([None] if column.nullable else [])]
        else:
            field["examples"] = column.choices[:50]
    elif isinstance(column, DateColumn):
        field = {**_STRING}
        notes.append(f"A date in {' or '.join(['ISO 8601', *column.formats])}.")
    elif isinstance(column, TextColumn):
        field = {**_STRING, "maxLength": settings.max_text}
    if isinstance(column, NumberColumn | DateColumn):
        notes.append(f"Training saw {column.show(column.low)} to {column.show(column.high)}.")
    if column.nullable:
        field["type"] = [field["type"], "null"]
    return field | ({"description": _as_markdown(" ".join(notes))} if notes else {})


def _answer(model: Model, operation: Operation) -> Json:
    result: Json = {"prediction": {"enum": model.classes} if model.classes else _NUMBER}
    if operation == "predict_proba":
        result["probabilities"] = _object(dict.fromkeys(model.class_names, _PROBABILITY))
    elif model.classes:
        result["probability"] = _PROBABILITY
    if operation == "explain":
        contributions = _array(_reference("Contribution"))
        result |= {"score": _NUMBER, "baseline": _NUMBER, "contributions": contributions}
    source = {"model": {"const": model.name, **_STRING}, "version": _INTEGER}
    warnings = {"warnings": _array(_STRING)}
    many = _object(source | {"results": _array(_object(result, warnings))})
    return {"anyOf": [_object(source | result, warnings), many]}


def _server_paths(names: list[str]) -> Json:
    def get(summary: str, answer: Json, *errors: str, **more: Any) -> Json:
        responses = {"200": answer, **_errors(*errors)}
        return {"get": {"tags": ["server"], "summary": summary, "responses": responses, **more}}

    def text(kind: str) -> Json:
        return {"description": "The page", "content": {kind: {"schema": _STRING}}}

    name = _parameter("name", "path", {"enum": names, **_STRING}, "The model.")
    number = _parameter("version", "path", {"minimum": 1, **_INTEGER}, "The version.")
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
        "/health": get("Is the process alive?", status, security=[]),
        "/ready": get("Does it take traffic?", status, "503", security=[]),
        "/metrics": get("Prometheus metrics", text("text/plain"), "401"),
    }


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
                "task": {"enum": ["classification", "regression"]},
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


def _json(description: str, schema: Json) -> Json:
    return {"description": description, "content": {"application/json": {"schema": schema}}}


def _object(required: Json, optional: Json | None = None) -> Json:
    return {"type": "object", "properties": required | (optional or {}), "required": [*required]}


def _array(items: Json) -> Json:
    return {"type": "array", "items": items}


def _reference(name: str) -> Json:
    return {"$ref": f"#/components/schemas/{name}"}
