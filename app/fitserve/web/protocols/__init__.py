"""Other servers' protocols. Each module only translates to and from the prediction service."""

from fitserve.web.routes import Route


def routes() -> list[Route]:
    return []
