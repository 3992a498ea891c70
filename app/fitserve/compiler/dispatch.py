"""Finds the function that compiles a fitted step, and calls it.

A front end is a module with some of these tables, each from classes to functions:

    TRANSFORMERS   (builder, step, block) -> Block
    ESTIMATORS     (builder, step, block) -> Prediction
    INVERSES       (builder, step, slot) -> slot, for a transformer of a regression's target
    SEQUENCES      (step) -> the steps that it runs, one after the other

The front ends are `boosters` and the modules of `scikit_learn`. A class of a library that may not
be installed is keyed by its package and its name, as in `("imblearn", "Pipeline")`.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from importlib import import_module
from pkgutil import iter_modules
from typing import Any

from fitserve.compiler import scikit_learn
from fitserve.compiler.builder import Block, Builder, Given, Misplaced, Prediction, Refusal, refusal


def steps_of(pipeline: Any) -> list[Any]:
    """The steps in order, out of their pipelines and search wrappers. The last is the estimator."""
    if pipeline is None or pipeline == "passthrough":
        return []
    if (sequence := _front_end("SEQUENCES", pipeline)) is None:
        return [pipeline]
    return [inner for step in sequence(pipeline) for inner in steps_of(step)]


def transform(builder: Builder, pipeline: Any, block: Block) -> Block:
    """What a fitted transformer makes of a block."""
    for step in steps_of(pipeline):
        made = _attempt(builder, "TRANSFORMERS", step, block) or Block([], unknown=True)
        block = replace(made, path=(*block.path, step))
    return block


def predict(builder: Builder, pipeline: Any, block: Block) -> Prediction:
    """What a fitted estimator makes of a block."""
    *steps, estimator = steps_of(pipeline)
    for step in steps:
        block = transform(builder, step, block)
    return _attempt(builder, "ESTIMATORS", estimator, block) or builder.placeholder(estimator)


def invert(builder: Builder, pipeline: Any, slot: int) -> int:
    """The slot of a regression's value, given that of what a transformer made of it."""
    for step in reversed(steps_of(pipeline)):
        if (function := _front_end("INVERSES", step)) is None:
            raise refusal(step, "as the transformer of a target")
        slot = function(builder, step, slot)
    return slot


@cache
def registered(table: str) -> dict[Any, Callable[..., Any]]:
    """The entries that all front ends have in a table."""
    names = [f"scikit_learn.{module.name}" for module in iter_modules(scikit_learn.__path__)]
    modules = (import_module(f"{__package__}.{name}") for name in (*names, "boosters"))
    return {kind: own for module in modules for kind, own in getattr(module, table, {}).items()}


def _front_end(table: str, step: Any) -> Callable[..., Any] | None:
    # A subclass may behave in another way, so only the exact type will do.
    kind, entries = type(step), registered(table)
    return entries.get(kind) or entries.get((kind.__module__.partition(".")[0], kind.__name__))


def _attempt(builder: Builder, table: str, step: Any, block: Block) -> Any:
    """What a front end makes of a step, or None if a builder that collects refusals is to go on."""
    if block.unknown:
        block = Block([Given(0)] * getattr(step, "n_features_in_", 1))
    refused_before, is_last = bool(builder.obstacles), table == "ESTIMATORS"
    try:
        if (function := _front_end(table, step)) is None:
            if is_last and not hasattr(step, "predict"):
                raise refusal(step, "as the last step, where an estimator must be,")
            raise refusal(step)
        if is_last and len(getattr(step, "classes_", ())) == getattr(step, "n_outputs_", 1) == 1:
            raise refusal(step, "that was fitted on one class")
        return function(builder, step, block)
    except Refusal as error:
        # After one refusal, a step's input may be made up, and no fault of its own.
        if not (refused_before and isinstance(error, Misplaced)):
            builder.refuse(error)
        return None
