"""Compiles the models of XGBoost, LightGBM and CatBoost, from the plain data of `exports`.

None of the three is a dependency, and only `exports` touches them.
"""

from typing import Any

from fitserve.compiler.boosters import from_catboost, from_lightgbm, from_xgboost
from fitserve.compiler.boosters.booster import Booster
from fitserve.compiler.boosters.exports import WRAPPERS, export
from fitserve.compiler.builder import Block, Builder, Prediction

_FRONT_ENDS = {
    "xgboost": from_xgboost.predict,
    "lightgbm": from_lightgbm.predict,
    "catboost": from_catboost.predict,
}


def _predict(builder: Builder, step: Any, block: Block) -> Prediction:
    booster = Booster(**exported) if (exported := export(step)) else step
    return _FRONT_ENDS[booster.library](builder, booster, block)


ESTIMATORS: dict[Any, Any] = {
    Booster: _predict,
    **{(library, name): _predict for library, names in WRAPPERS.items() for name in names},
}
