"""fitserve's own routes: predictions, explanations and model descriptions."""

from functools import partial
from typing import Any, get_args

import orjson

from fitserve.errors import NotFound, TooLarge
from fitserve.schema.columns import Schema
from fitserve.serving.model import Model, Operation
from fitserve.serving.service import Service
from fitserve.store.description import describe
from fitserve.store.version import REPORT
from fitserve.web.bodies import parse_json
from fitserve.web.routes import Call, Reply, Route, json_reply

OPERATIONS: tuple[Operation, ...] = get_args(Operation)
_EXPLAINED_COLUMNS_AT_MAX_ROWS = 20
_COLUMNS_A_TEXT = 200

_REPORT_POLICY = b"default-src 'none'; style-src 'unsafe-inline'; img-src data:; sandbox"


def _answer(operation: Operation, service: Service, call: Call) -> Reply:
    model, options = call.model(service), call.options()
    model.check(operation, options.threshold)
    rows = parse_json(call.body, service.settings.max_rows)
    if type(rows) is not list:
        return Reply(orjson.dumps(service.row(model, rows, operation, options)))
    if operation == "explain":
        most = explained_rows(model.manifest.inputs, service.settings.max_rows)
        if len(rows) > most:
            raise TooLarge(f"Model {model.name!r} explains at most {most:,} rows in one request.")
    scored = service.records(model, rows, options)
    del rows
    head = orjson.dumps({"model": model.name, "version": model.version})[:-1]
    parts = (orjson.dumps(part)[1:-1] for part in model.results(scored, operation))
    return Reply(b'%b,"results":[%b]}' % (head, b",".join(parts)))


def explained_rows(inputs: Schema, max_rows: int) -> int:
    """The most rows in one explanation, whose work and answer can dwarf its request."""
    width = sum(_COLUMNS_A_TEXT if column.type == "text" else 1 for column in inputs.columns)
    return max(min(max_rows, max_rows * _EXPLAINED_COLUMNS_AT_MAX_ROWS // width), 1)


def _description(service: Service, model: Model) -> dict[str, Any]:
    settings = service.settings
    limits = {
        "body_bytes": settings.max_body,
        "rows": settings.max_rows,
        "text_characters": settings.max_text,
    }
    return describe(model.name, model.version, model.manifest) | {"limits": limits}


def _models(service: Service, call: Call) -> Reply:
    models = [_description(service, model) for model in service.catalog.live.values()]
    return json_reply({"models": models, "default": service.catalog.default})


def _model(service: Service, call: Call) -> Reply:
    return json_reply(_description(service, call.model(service)))


def _report(service: Service, call: Call) -> Reply:
    model = call.model(service)
    try:
        page = (model.path / REPORT).read_bytes()
    except OSError:
        raise NotFound(f"Version {model.version} of {model.name!r} has no report.") from None
    headers = ((b"content-security-policy", _REPORT_POLICY), (b"cache-control", b"no-cache"))
    return Reply(page, content_type=b"text/html; charset=utf-8", headers=headers)


_MODEL_PATHS = ("/models/{name}", "/models/{name}/versions/{version}")

ROUTES = [
    *(
        Route("POST", f"{prefix}/{op}", partial(_answer, op), slow=op == "explain")
        for prefix in ("", *_MODEL_PATHS)
        for op in OPERATIONS
    ),
    Route("GET", "/models", _models, slow=True),
    *(Route("GET", path, _model) for path in _MODEL_PATHS),
    *(Route("GET", f"{path}/report", _report, slow=True) for path in _MODEL_PATHS),
]
