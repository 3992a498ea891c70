"""Compiles `FunctionTransformer`, for the functions whose meaning is known, and `PowerTransformer`.

Each may also transform a regression's target, and is then compiled backwards.
"""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from scipy import special
from sklearn.preprocessing import FunctionTransformer, PowerTransformer

from fitserve.compiler import internals
from fitserve.compiler.builder import Block, Builder, refusal
from fitserve.compiler.dates import DateParts, date_function, parts_of
from fitserve.compiler.dispatch import invert, transform
from fitserve.scoring.features import Clip, Lookup, Sum
from fitserve.scoring.functions import NUMPY_FUNCTIONS, Apply, Bounds, Function

# The fields of the step that computes a function: its name and parameter, or else its bounds.
Meaning = dict[str, Any]


def _named(name: str, parameter: float = 0.0) -> Meaning:
    return {"name": name, "parameter": parameter}


def _clip(a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Meaning:
    low = next(bound for bound in (a_min, min, -math.inf) if bound is not None)
    high = next(bound for bound in (a_max, max, math.inf) if bound is not None)
    return {"low": float(low), "high": float(high)}


# What a function means, given its keywords. None leaves every value as it is.
_MEANINGS: dict[Any, Callable[..., Meaning | None]] = {
    **{getattr(np, name): partial(_named, name) for name in NUMPY_FUNCTIONS},
    **dict.fromkeys((None, np.asarray, np.array, np.copy, np.ravel, np.squeeze), lambda: None),
    **dict.fromkeys((np.round, np.around, np.rint), lambda decimals=0: _named("round", decimals)),
    np.clip: _clip,
    special.expit: lambda: _named("sigmoid"),
    special.logit: lambda: _named("logit"),
    special.exp10: lambda: _named("exponential", 10),
}
# The same for a `functools.partial` that holds the first of two arguments.
_PARTIAL_MEANINGS: dict[Any, Callable[..., Meaning]] = {
    np.maximum: lambda low: _clip(min=low),
    np.minimum: lambda high: _clip(max=high),
    np.power: lambda base: _named("exponential", float(base)),
}


def _meaning(step: Any, option: str, keywords: Mapping[str, Any] | None) -> Meaning | None:
    """What the function in one of a step's options means. Any other than these is refused."""
    function = getattr(step, option)
    arguments: tuple[Any, ...] = ()
    named = {**getattr(function, "keywords", {}), **(keywords or {})}
    if isinstance(function, partial):
        arguments, function = function.args, function.func
    try:
        return (_PARTIAL_MEANINGS if arguments else _MEANINGS)[function](*arguments, **named)
    except (LookupError, TypeError):
        name = getattr(function, "__name__", type(function).__name__)
        given = " and these arguments" if keywords else ""
        raise refusal(step, f"with {option}={name}{given}") from None


def _function(builder: Builder, step: Any, block: Block) -> Block:
    if (dates := date_function(builder, step, block)) is not None:
        return dates
    if step.func is np.dot and np.ndim((step.kw_args or {}).get("b", 0)) == 2:
        return _weighted_sums(builder, step, block)
    if (meaning := _meaning(step, "func", step.kw_args)) is None:
        return block
    kind = Clip if "low" in meaning else Function
    slots = builder.numbers(step, block)
    return Block([builder.then(kind(sources=(at,), **meaning)) for at in slots], block.sparse)


def _weighted_sums(builder: Builder, step: Any, block: Block) -> Block:
    """A column with no weight is left out, unless it can be missing: 0 times NaN is NaN."""
    slots = np.array(builder.numbers(step, block))
    is_whole = np.array([_is_finite(builder.steps.get(slot)) for slot in slots])
    sums = []
    for weights in np.asarray(step.kw_args["b"], dtype=np.float64).T:
        read = (weights != 0) | ~is_whole | ~weights.any()
        sums.append(Sum(sources=slots[read].tolist(), weights=weights[read].tolist()))
    return Block([*map(builder.add, sums)])


def _is_finite(step: Any) -> bool:
    if not isinstance(step, Lookup) or step.other is None:
        return False
    return bool(np.isfinite([*step.values, step.other, step.gap]).all())


def _inverse_function(builder: Builder, step: Any, slot: int) -> int:
    if (meaning := _meaning(step, "inverse_func", step.inv_kw_args)) is None:
        return slot
    kind = Bounds if "low" in meaning else Apply
    return builder.add(kind(sources=(slot,), **meaning))


def _power(builder: Builder, step: Any, block: Block) -> Block:
    name = step.method.replace("-", "_")
    powers = zip(builder.numbers(step, block), step.lambdas_, strict=True)
    made = [builder.then(Function(sources=(at,), name=name, parameter=p)) for at, p in powers]
    return transform(builder, internals.power_scaler(step), Block(made))


def _inverse_power(builder: Builder, step: Any, slot: int) -> int:
    name = "inverse_" + step.method.replace("-", "_")
    slot = invert(builder, internals.power_scaler(step), slot)
    return builder.add(Apply(sources=(slot,), name=name, parameter=step.lambdas_[0]))


TRANSFORMERS = {
    FunctionTransformer: _function,
    PowerTransformer: _power,
    DateParts: lambda builder, step, block: parts_of(builder, step, block, step.parts),
}
INVERSES = {FunctionTransformer: _inverse_function, PowerTransformer: _inverse_power}
