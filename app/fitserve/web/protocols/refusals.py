"""Errors as V1 and V2 send them, for a bad request and for a path that is not served."""

from functools import partial

from starlette.routing import compile_path

from fitserve.errors import FitserveError, InvalidInput, quoted
from fitserve.serving.worker import Worker
from fitserve.web.routes import Call, Reply, Route, json_reply

_METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE")


def status_of(error: FitserveError) -> int:
    """None of these protocols knows 422."""
    return 400 if isinstance(error, InvalidInput) else error.status


def plain_error(error: FitserveError) -> Reply:
    return json_reply({"error": str(error)}, status_of(error))


def unserved(path: str, served: list[Route], methods: tuple[str, ...] = _METHODS) -> list[Route]:
    """Routes that answer whatever `path` matches with a 404, or a 405 if it is in `served`."""
    patterns = [(compile_path(route.path)[0], route.method) for route in served]
    template = compile_path(path)[1]

    def refuse(method: str, worker: Worker, call: Call) -> Reply:
        asked = template.format_map(call.path)
        for pattern, allowed in patterns:
            # A parameter also matches `iris:explain`, which names a verb and not a model.
            if (found := pattern.match(asked)) and ":" not in "".join(found.groups()):
                message = f"This route takes {allowed}, not {method}."
                return json_reply({"error": message}, 405, ((b"allow", allowed.encode()),))
        offered = ", ".join(f"{r.method} {r.path}" for r in served if "{version}" not in r.path)
        return json_reply({"error": f"There is no route {quoted(asked)}. Use {offered}."}, 404)

    return [Route(method, path, partial(refuse, method), plain_error) for method in methods]
