"""The HTTP routes of other servers' protocols. Their messages are read in `fitserve.protocols`."""

import os

from fitserve.platforms import predict_method, vertex_routes
from fitserve.web.protocols import mlflow, v1, v2, vertex
from fitserve.web.routes import Route


def routes() -> list[Route]:
    """The first route that matches wins, and Vertex AI's may lie under /v1."""
    method = predict_method(os.environ)
    return [
        *vertex.routes(*vertex_routes(os.environ), method),
        *v2.routes(method),
        *v1.routes(method),
        *mlflow.ROUTES,
    ]
