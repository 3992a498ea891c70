"""Compiles the models of XGBoost, LightGBM and CatBoost, from the plain data of `exports`.

None of the three is a dependency, and only `exports` touches them.
"""

from importlib import import_module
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


def wrappers(library: str) -> dict[type, Any]:
    """The table of `ESTIMATORS` for a library's own scikit-learn wrappers."""
    return {getattr(import_module(library), name): _predict for name in WRAPPERS[library]}


def _predict(builder: Builder, step: Any, block: Block) -> Prediction:
    booster = Booster(**exported) if (exported := export(step)) else step
    return _FRONT_ENDS[booster.library](builder, booster, block)


ESTIMATORS = {Booster: _predict}
