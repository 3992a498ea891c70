"""What a Python caller may ask of a prediction, be the model in this process or on a server."""

from typing import Literal, TypedDict

ARROW_STREAM = "application/vnd.apache.arrow.stream"


class Keywords(TypedDict, total=False):
    """A request's query."""

    threshold: float | None
    missing: Literal["fill"] | None
    interval: float | None
    top: int | None
    min_probability: float | None
    reasons: int | None
    method: Literal["shap"] | None
