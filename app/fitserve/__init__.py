"""Turn a table into a validated, fast prediction API.

The public names are imported on first use, so `fitserve.Client` loads no server library and
`fitserve.load` no web framework.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fitserve.errors import ChoiceRequired, FitserveError, InvalidInput

if TYPE_CHECKING:
    from fitserve.batch.spark import spark_udf
    from fitserve.client import AsyncClient, Client
    from fitserve.notebooks import import_model, train
    from fitserve.serving.local import load
    from fitserve.web.app import create_app

__all__ = [
    "AsyncClient",
    "ChoiceRequired",
    "Client",
    "FitserveError",
    "InvalidInput",
    "create_app",
    "import_model",
    "load",
    "spark_udf",
    "train",
]

_HOMES = {
    "AsyncClient": "fitserve.client",
    "Client": "fitserve.client",
    "create_app": "fitserve.web.app",
    "import_model": "fitserve.notebooks",
    "load": "fitserve.serving.local",
    "spark_udf": "fitserve.batch.spark",
    "train": "fitserve.notebooks",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fitserve' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    """So that a notebook completes the names that are not imported yet."""
    return [*globals(), *_HOMES]
