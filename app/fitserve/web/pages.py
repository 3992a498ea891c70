"""The playground, the monitor and the API docs, which hold no model's data and ask for the key
themselves, and a model's report."""

import json
import mimetypes
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from string import Template
from typing import Any

from fitserve.errors import NotFound
from fitserve.report.wording import METRICS, SHARES, metric_meaning, metric_name
from fitserve.serving.worker import Worker
from fitserve.store.version import read_report
from fitserve.tasks.metrics import LOSSES
from fitserve.web.routes import Call, Listing, Reply, Route, json_reply

STATIC = Path(__file__).with_name("static")

_POLICY = b"default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline'"
_REPORT_POLICY = b"default-src 'none'; style-src 'unsafe-inline'; img-src data:; sandbox"
_VARY = (b"vary", b"accept")

# Windows' registry often says text/plain, as which no browser runs a module.
mimetypes.add_type("text/javascript", ".js")


@cache
def _text(name: str) -> str:
    return (STATIC / name).read_text(encoding="utf-8")


def _html(page: bytes, policy: bytes = _POLICY) -> Reply:
    headers = ((b"content-security-policy", policy), (b"cache-control", b"no-cache"), _VARY)
    return Reply(page, 200, b"text/html; charset=utf-8", headers)


def _framed(page: str) -> Reply:
    frame = Template(_text("frame.html"))
    metrics = json.dumps({key: _metric(key) for key in METRICS})
    return _html(frame.substitute(page=page, main=_text(f"{page}.html"), metrics=metrics).encode())


def _metric(key: str) -> dict[str, str | bool]:
    return {
        "name": metric_name(key),
        "meaning": metric_meaning(key),
        "ofClass": metric_meaning(key, "{positive}"),
        "share": key in SHARES,
        "loss": key in LOSSES,
    }


def _is_browser(call: Call) -> bool:
    return b"text/html" in call.headers.get(b"accept", b"")


def _home(worker: Worker, call: Call) -> Reply:
    if _is_browser(call):
        return _framed("playground")
    return json_reply({"status": "alive"}, headers=(_VARY,))


def _report(worker: Worker, call: Call) -> Reply:
    """The saved file, which links to nothing. A browser gets the other pages' links above it."""
    model = call.model(worker)
    if (page := read_report(model.path)) is None:
        raise NotFound(f"Version {model.version} of {model.name!r} has no report.")
    if _is_browser(call):
        root = "../" * 2 * len(call.path)
        links = Template(_text("report-links.html")).substitute(root=root, name=model.name)
        page = page.replace("<body>", f"<body>{links}", 1)
    return _html(page.encode(), _REPORT_POLICY)


def _monitor(worker: Worker, call: Call) -> Reply:
    return _framed("monitor")


def _docs(worker: Worker, call: Call) -> Reply:
    return _framed("docs")


def routes(openapi: Callable[[], dict[str, Any]]) -> list[Route]:
    def document(worker: Worker, call: Call) -> Reply:
        return json_reply(openapi())

    page = partial(Listing, "Pages", media=("text/html",))
    home = page("The playground, or the health in JSON", media=("text/html", "application/json"))
    described = Listing("Pages", "Describe the API, with each model's fields")
    return [
        Route("GET", "/", _home, open=True, listing=home),
        Route("GET", "/monitor", _monitor, open=True, listing=page("The monitor")),
        Route("GET", "/docs", _docs, open=True, listing=page("The API's page")),
        Route("GET", "/openapi.json", document, slow=True, listing=described),
        Route("GET", "/models/{name}/report", _report, slow=True),
        Route("GET", "/models/{name}/versions/{version}/report", _report, slow=True),
    ]
