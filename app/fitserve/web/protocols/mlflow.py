"""MLflow's scoring server. SageMaker calls the same two routes, /ping and /invocations."""

import re
from importlib.metadata import version
from typing import Any

from fitserve.errors import BadRequest, FitserveError, InvalidInput, UnsupportedMedia, quoted
from fitserve.serving.service import Service
from fitserve.web.operations import check_ready
from fitserve.web.protocols import sagemaker
from fitserve.web.protocols.csv_rows import score_csv
from fitserve.web.protocols.instances import predictions, read_envelope, score_instances
from fitserve.web.protocols.question import Answers, Question
from fitserve.web.protocols.refusals import status_of
from fitserve.web.routes import Call, Reply, Route, json_reply

_FORMS = ("dataframe_split", "dataframe_records", "instances", "inputs")
_JSON_TYPES = ("application/json", "application/x-www-form-urlencoded")
_TEXT = b"text/plain; charset=utf-8"
_ERROR_CODES = {
    401: "UNAUTHENTICATED",
    404: "RESOURCE_DOES_NOT_EXIST",
    500: "INTERNAL_ERROR",
    503: "TEMPORARILY_UNAVAILABLE",
}


def _error(error: FitserveError) -> Reply:
    usual = "INVALID_PARAMETER_VALUE" if isinstance(error, InvalidInput) else "BAD_REQUEST"
    code = _ERROR_CODES.get(error.status, usual)
    return json_reply({"error_code": code, "message": str(error)}, status_of(error))


def _invocations(service: Service, call: Call) -> Reply:
    is_csv, header = _media(call.headers.get(b"content-type") or b"application/json")
    form, body, parameters = ("csv", {}, {}) if is_csv else read_envelope(service, call, _FORMS)
    question = Question.read(service, call, sagemaker.attributes(call) | parameters, None)
    if is_csv:
        answers = score_csv(question, call.body, header)
    elif form == "dataframe_split":
        answers = _score_split(question, body[form])
    elif form == "dataframe_records" and type(body[form]) is list:
        answers = question.records(body[form])
    else:
        answers = score_instances(question, body[form])
    lines = sagemaker.reply_in_lines(call, question, answers)
    return lines or json_reply(predictions(question, answers, parameters))


def _media(content_type: bytes) -> tuple[bool, bool | None]:
    """Whether the body is CSV, and whether it has a header, if the type says."""
    text = content_type.decode(errors="replace")
    media, *pairs = re.sub(r'[\s"]', "", text.lower()).split(";")
    parameters = dict(pair.partition("=")[::2] for pair in pairs)
    if media not in (*_JSON_TYPES, "text/csv"):
        raise UnsupportedMedia(f"{quoted(text)} is not read. Send application/json or text/csv.")
    if parameters.get("charset", "utf-8") not in ("utf-8", "utf8", "us-ascii"):
        raise UnsupportedMedia(f"{quoted(text)} is not read. Send UTF-8.")
    return media == "text/csv", {"present": True, "absent": False}.get(parameters.get("header", ""))


def _score_split(question: Question, frame: Any) -> Answers:
    match frame:
        case {"data": list(rows)} if frame.keys() <= {"data", "columns", "index"}:
            header = frame.get("columns")
            if header is None:
                return question.positional(rows)
            if type(header) is list and {*map(type, header)} <= {str, int}:
                return question.table([*map(str, header)], rows)
    raise BadRequest(
        "'dataframe_split' must hold 'data', a list of rows. Beside it may stand only 'columns', "
        "a list of names, and 'index'."
    )


def _ping(service: Service, call: Call) -> Reply:
    check_ready(service)
    return Reply(b"\n", content_type=_TEXT)


def _version(service: Service, call: Call) -> Reply:
    return Reply(version("fitserve").encode(), content_type=_TEXT)


ROUTES = [
    Route("POST", "/invocations", _invocations, _error),
    Route("GET", "/ping", _ping, _error, open=True),
    Route("GET", "/version", _version, _error),
]
