"""Finds the function that compiles a fitted step, and calls it.

A front end is a module with a table `TRANSFORMERS`, a table `ESTIMATORS` or both, from classes to
functions of `(builder, step, block)`. scikit-learn's are listed here. Another library's is
`libraries/PACKAGE.py`, which is imported only when a class of that package is met.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any, TypeVar

from fitserve.compiler.builder import Block, Builder, Given, Prediction
from fitserve.compiler.refusals import Misplaced, Refusal, refusal

_FRONT_ENDS = (
    "composition",
    "dates",
    "encoders",
    "ensembles",
    "forests",
    "functions",
    "linear_models",
    "transformers",
    "vectorizers",
)

Result = TypeVar("Result", Block, Prediction)


def transform(builder: Builder, step: Any, block: Block) -> Block:
    """What a fitted transformer makes of a block."""
    if step is None or step == "passthrough":
        return block
    made = _attempt(builder, step, block, _transform, Block([], unknown=True))
    return replace(made, path=(*block.path, step))


def predict(builder: Builder, step: Any, block: Block) -> Prediction:
    """What a fitted estimator makes of a block."""
    return _attempt(builder, step, block, _predict, None) or builder.stand_in(step)


@cache
def registered(table: str, package: str = "sklearn") -> dict[type, Callable[..., Any]]:
    """The entries of scikit-learn's front ends, and of a package's own."""
    modules = [f"{__package__}.{name}" for name in _FRONT_ENDS]
    if package.isidentifier() and find_spec(own := f"{__package__}.libraries.{package}"):
        modules.append(own)
    tables = (getattr(import_module(module), table, {}) for module in modules)
    return {kind: function for each in tables for kind, function in each.items()}


def _front_end(table: str, step: Any) -> Callable[..., Any] | None:
    # A subclass may behave in another way, so only the exact type will do.
    return registered(table, type(step).__module__.partition(".")[0]).get(type(step))


def _transform(builder: Builder, step: Any, block: Block) -> Block:
    if (function := _front_end("TRANSFORMERS", step)) is None:
        raise refusal(step)
    made: Block = function(builder, step, block)
    return made


def _predict(builder: Builder, step: Any, block: Block) -> Prediction:
    if (function := _front_end("ESTIMATORS", step)) is None:
        if not hasattr(step, "predict"):
            raise refusal(step, "as the last step, where an estimator must be,")
        scores_only = hasattr(step, "classes_") and not hasattr(step, "predict_proba")
        raise refusal(step, "(which gives no probabilities)" if scores_only else "")
    if len(getattr(step, "classes_", "ab")) < 2 and getattr(step, "n_outputs_", 1) == 1:
        raise refusal(step, "that was fitted on one class")
    made: Prediction = function(builder, step, block)
    return made


def _attempt(
    builder: Builder,
    step: Any,
    block: Block,
    compile_step: Callable[[Builder, Any, Block], Result],
    otherwise: Any,
) -> Result:
    """A builder that collects refusals goes on, with made-up columns for what it could not make."""
    if block.unknown:
        block = Block([Given(0)] * getattr(step, "n_features_in_", 1))
    refused_before = bool(builder.obstacles)
    try:
        return compile_step(builder, step, block)
    except Refusal as error:
        # After one refusal, a step's input may be made up, and no fault of its own.
        if not (refused_before and isinstance(error, Misplaced)):
            builder.refuse(error)
        result: Result = otherwise
        return result
