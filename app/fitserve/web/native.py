"""fitserve's own routes: predictions, explanations, descriptions, monitoring and probes."""

import re
from functools import lru_cache, partial
from importlib import import_module
from typing import Any

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from fitserve.errors import BadRequest
from fitserve.keywords import ARROW_STREAM
from fitserve.monitoring.actuals import read_outcomes, remarks
from fitserve.monitoring.verdict import described
from fitserve.protocols import native
from fitserve.serving.model import Model
from fitserve.serving.prediction import remarks_on
from fitserve.serving.request import OPERATIONS, Operation, Record, Records, Request, Rows
from fitserve.serving.results import lone_result
from fitserve.serving.worker import Worker
from fitserve.web.about import about
from fitserve.web.routes import JSON, Call, Reply, Route, json_reply, read_options

_ARROW = ARROW_STREAM.encode()


@lru_cache(maxsize=64)
def _is_arrow(header: bytes | None) -> bool:
    """Whether a Content-Type is Arrow's, or an Accept ranks it first."""
    if header is None or _ARROW not in header.lower():
        return False
    entries = header.lower().replace(b" ", b"").split(b",")
    return max(entries, key=_quality).partition(b";")[0] == _ARROW and any(map(_quality, entries))


def _quality(entry: bytes) -> float:
    return float(found[1]) if (found := re.search(rb";q=([01](\.[0-9]*)?)", entry)) else 1


def _arrow() -> Any:
    """Its library is loaded only by a server that is sent Arrow."""
    return import_module("fitserve.protocols.arrow")


def _answer(operation: Operation, worker: Worker, call: Call) -> Reply:
    model, options = call.model(worker), read_options(call.query)
    rows: Rows
    if _is_arrow(call.headers.get(b"content-type")):
        rows = _arrow().decode(call.body, model, worker.limits, call.budget)
    else:
        rows = native.decode(call.body, worker.limits.rows)
    if _is_arrow(call.headers.get(b"accept")):
        rows = Records([rows.fields]) if type(rows) is Record else rows
        encode, media = _arrow().encode, _ARROW
    else:
        encode, media = (
            native.encode_record if type(rows) is Record else native.encode_records,
            JSON,
        )
    version = model.version if "version" in call.path else None
    made_up = b"x-fitserve-playground" in call.headers
    request = Request(rows, operation, options, model.name, version, made_up, call.draw)
    prediction = call.predict(worker, request)
    if made_up and type(request.rows) is Record:
        said = remarks_on(request.rows.fields, prediction)
        return json_reply(lone_result(prediction) | {"remarks": said})
    del rows, request  # The answer to a large batch needs their memory.
    return Reply(encode(prediction), 200, media)


def _description(worker: Worker, model: Model) -> dict[str, Any]:
    settings = worker.settings
    limits = {
        "body_bytes": settings.max_body,
        "answer_bytes": settings.max_answer,
        "rows": settings.max_rows,
        "text_characters": settings.max_text,
    }
    trial = worker.catalog.trials.get(model.name)
    tried = {"version": trial.model.version, "share": trial.share} if trial else None
    return model.description() | {
        "limits": limits,
        "media_types": [JSON.decode(), ARROW_STREAM],
        "trial": tried,
        "about": about(model.manifest),
    }


def _models(worker: Worker, call: Call) -> Reply:
    models = [_description(worker, model) for model in worker.catalog.live.values()]
    return json_reply({"models": models, "default": worker.catalog.default})


def _model(worker: Worker, call: Call) -> Reply:
    return json_reply(_description(worker, call.model(worker)))


def _outcomes(worker: Worker, call: Call) -> Reply:
    live = call.model(worker)
    if (recorder := worker.monitor.recorder) is None:
        raise BadRequest(
            "This server keeps no prediction log, so it can match no outcome. "
            "Start it with --record PATH_OR_URL."
        )
    body = native.parse_json(call.body, worker.limits.rows)
    entries = body if type(body) is list else [body]
    worker.limits.check_rows(len(entries))
    trial = worker.catalog.trials.get(live.name)
    versions = [live.subject, *([trial.model.subject] if trial else [])]
    outcomes, unlearnt = read_outcomes(entries, versions)
    unmatched, ambiguous = recorder.add_outcomes(live, outcomes)
    counts = {"matched": len(outcomes) - unmatched, "unmatched": unmatched}
    warnings = remarks(len(entries) - len(outcomes), ambiguous, unlearnt)
    return json_reply(counts | ({"warnings": warnings} if warnings else {}))


def _monitor(worker: Worker, call: Call) -> Reply:
    state = worker.monitor.state(call.model(worker))
    return json_reply(described(state), headers=((b"cache-control", b"no-store"),))


def _health(worker: Worker, call: Call) -> Reply:
    return json_reply({"status": "alive"})


def ready(worker: Worker, call: Call) -> Reply:
    worker.check_ready()
    return json_reply({"status": "ready"})


def _metrics(worker: Worker, call: Call) -> Reply:
    text = worker.metrics.text(worker.catalog, worker.monitor.own_counts())
    return Reply(text, content_type=CONTENT_TYPE_PLAIN_0_0_4.encode())


# Not queued: an overloaded server is the one that most needs to be seen.
METRICS = Route("GET", "/metrics", _metrics)
_MODEL_PATHS = ("/models/{name}", "/models/{name}/versions/{version}")

ROUTES = [
    *(
        Route("POST", f"{prefix}/{op}", partial(_answer, op), slow=op == "explain")
        for prefix in ("", *_MODEL_PATHS)
        for op in OPERATIONS
    ),
    Route("GET", "/models", _models, slow=True),
    *(Route("GET", path, _model) for path in _MODEL_PATHS),
    Route("POST", "/models/{name}/outcomes", _outcomes, waits=True),
    Route("GET", "/models/{name}/monitor", _monitor, waits=True),
    Route("GET", "/health", _health, open=True),
    Route("GET", "/ready", ready, open=True),
    METRICS,
]
