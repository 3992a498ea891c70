"""What SageMaker adds to /invocations: one answer a line, custom attributes and batch limits."""

import csv
import io
import json
import re
from typing import Any

import orjson

from fitserve.formulas import FORMULA
from fitserve.platforms import BATCH_MEGABYTES
from fitserve.schema.spellings import NUMBER
from fitserve.serving.service import Service
from fitserve.web.cpus import usable_cpus
from fitserve.web.protocols.question import PARAMETERS, Answers, Question
from fitserve.web.routes import Call, Reply, Route, json_reply

# The one header that SageMaker passes in both directions, and the most that it may hold.
_ATTRIBUTES = b"x-amzn-sagemaker-custom-attributes"
_ATTRIBUTES_LENGTH = 1024

_ATTRIBUTE = re.compile(rf"(?:^|[\s,;&])({'|'.join(PARAMETERS)})=([^\s,;&]*)")
_ACCEPTED = re.compile(rb"text/csv|application/jsonlines|application/json")


def attributes(call: Call) -> dict[str, str]:
    """The parameters among a request's custom attributes, such as `threshold=0.9`."""
    return dict(_ATTRIBUTE.findall(call.headers.get(_ATTRIBUTES, b"").decode(errors="replace")))


def reply_in_lines(call: Call, question: Question, answers: Answers) -> Reply | None:
    """One answer a line, if Accept asks for that before it asks for JSON."""
    accepted = _ACCEPTED.search(call.headers.get(b"accept", b"").lower())
    if accepted is None or accepted[0] == b"application/json":
        return None
    whole_rows = question.method == "predict_proba"
    rows: list[Any] = answers.probabilities.tolist() if whole_rows else answers.labels
    headers = ((_ATTRIBUTES, _summary(answers)),) if answers.warnings else ()
    if accepted[0] == b"application/jsonlines":
        return Reply(b"".join(orjson.dumps(row) + b"\n" for row in rows), 200, accepted[0], headers)
    if not whole_rows:
        cells = dict(
            zip(question.model.classes, map(_inert, question.model.class_names), strict=True)
        )
        rows = [[cells.get(label, label)] for label in rows]
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return Reply(text.getvalue().encode(), 200, b"text/csv; charset=utf-8", headers)


def _inert(label: str) -> str:
    """The label, after an apostrophe if a spreadsheet would run it as a formula."""
    return f"'{label}" if FORMULA.match(label) and not NUMBER.fullmatch(label) else label


def _summary(answers: Answers) -> bytes:
    """The number of warnings and the first few, as JSON in ASCII."""
    warnings = answers.listed_warnings()
    shown = warnings[:10]
    summary: dict[str, Any] = {"warning_count": len(warnings), "warnings": shown}
    while len(text := json.dumps(summary)) > _ATTRIBUTES_LENGTH:
        shown.pop()
    return text.encode()


def _execution_parameters(service: Service, call: Call) -> Reply:
    workers = service.settings.workers
    return json_reply(
        {
            "MaxConcurrentTransforms": usable_cpus() if workers == "auto" else workers,
            "BatchStrategy": "MULTI_RECORD",
            "MaxPayloadInMB": BATCH_MEGABYTES,
        }
    )


ROUTES = [Route("GET", "/execution-parameters", _execution_parameters)]
