"""The HTTP routes of other servers' protocols. Their messages are read in `fitserve.protocols`."""

import os

from fitserve.platforms import predict_method, vertex_routes
from fitserve.web.protocols import mlflow, v1, v2
from fitserve.web.routes import Route


def routes() -> list[Route]:
    """The first route that matches wins, and Vertex AI's may lie under /v1."""
    method, (health, predict) = predict_method(os.environ), vertex_routes(os.environ)
    return [
        *v1.vertex_routes(health, predict, method),
        *v2.routes(method),
        *v1.routes(method),
        *mlflow.routes(on_vertex=predict == "/invocations"),
    ]
