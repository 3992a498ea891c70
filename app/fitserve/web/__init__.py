"""The HTTP server: routes and protocols that translate to the prediction service."""

import os
from importlib import import_module
from importlib.metadata import entry_points


def _load_propagators(variable: str = "OTEL_PROPAGATORS") -> list[str]:
    """Load those that are installed, and give the names of the others.

    OpenTelemetry's specification asks for a warning about a name that is not known, and for names
    in any case. Its Python package raises instead, as soon as FastAPI imports it.
    """
    if not (stated := os.environ.get(variable)):
        return []
    names = stated.lower().replace(",", " ").split()
    known = {"none", *entry_points(group="opentelemetry_propagator").names}
    os.environ[variable] = ",".join(name for name in names if name in known)
    try:
        import_module("opentelemetry.propagate")
    finally:
        os.environ[variable] = stated
    return [name for name in names if name not in known]


UNKNOWN_PROPAGATORS = _load_propagators()
