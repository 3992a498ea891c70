"""Compiles the models of XGBoost, LightGBM and CatBoost, from the plain data of `exports`.

None of the three is a dependency, and only `exports` touches them.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from fitserve.compiler.boosters import from_catboost, from_lightgbm, from_xgboost
from fitserve.compiler.boosters.booster import Booster
from fitserve.compiler.boosters.exports import WRAPPERS, WithOffsets, export
from fitserve.compiler.builder import Block, Builder, Prediction
from fitserve.compiler.dispatch import predict, steps_of, transform
from fitserve.scoring.linear import Linear
from fitserve.scoring.outputs import Multiply

_FRONT_ENDS = {
    "xgboost": from_xgboost.predict,
    "lightgbm": from_lightgbm.predict,
    "catboost": from_catboost.predict,
}


def as_booster(step: Any) -> Any:
    """The plain data of a library's wrapper. Any other step is unchanged."""
    return Booster(**exported) if (exported := export(step)) else step


def _predict(builder: Builder, step: Any, block: Block) -> Prediction:
    booster = as_booster(step)
    return _FRONT_ENDS[booster.library](builder, booster, block)


def _with_offsets(builder: Builder, step: WithOffsets, block: Block) -> Prediction:
    offsets = [own if isinstance(own, float) else block.wires[own] for own in step.offsets]
    *steps, last = steps_of(step.model)
    own = replace(block, wires=block.wires[: step.count])
    for each in steps:
        own = transform(builder, each, own)
    rate = predict(builder, replace(as_booster(last), offsets=offsets) if offsets else last, own)
    if step.exposure is None:
        return rate
    same = Linear(bias=np.zeros(1), weights=np.ones((1, 1)), means=np.zeros(1))
    exposure = builder.head(step, same, Block([block.wires[step.exposure]]))
    return builder.linked(builder.add(Multiply(sources=(rate.answers, exposure))), "identity")


ESTIMATORS: dict[Any, Any] = {
    Booster: _predict,
    WithOffsets: _with_offsets,
    **{(library, name): _predict for library, names in WRAPPERS.items() for name in names},
}
