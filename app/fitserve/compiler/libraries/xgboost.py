"""XGBoost's estimators."""

from fitserve.compiler.boosters import wrappers

ESTIMATORS = wrappers("xgboost")
