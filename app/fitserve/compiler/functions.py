"""Compiles `FunctionTransformer`, for the functions whose meaning is known."""

from typing import Any

from sklearn.preprocessing import FunctionTransformer

from fitserve.compiler.builder import Block, Builder
from fitserve.compiler.dates import date_function
from fitserve.compiler.refusals import refusal


def _function(builder: Builder, step: Any, block: Block) -> Block:
    if step.func is None:
        return block
    if (dates := date_function(builder, step, block)) is not None:
        return dates
    raise refusal(step, f"with func={getattr(step.func, '__name__', type(step.func).__name__)}")


TRANSFORMERS = {FunctionTransformer: _function}
