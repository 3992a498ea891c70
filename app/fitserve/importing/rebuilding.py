"""Rebuilds here a pipeline that another Python has opened, and asks that Python for its answers.

The copy is only compiled. Should this scikit-learn take an attribute in another sense than the one
that wrote it, the proof against the other Python's answers finds out.
"""

import inspect
import io
import pickle
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from fitserve.compiler.boosters.booster import Booster
from fitserve.errors import CannotCompile
from fitserve.importing.exporting import category_hashes, facts, plain_copy
from fitserve.pickles.calls import Rows, Series, call
from fitserve.pickles.process import ModelProcess

_OLDEST = (1, 4)
"""Before this scikit-learn, a tree's leaves held counts where they now hold shares."""

State = dict[str, Any]


def _release_of(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")[:2]))


class RemoteModel:
    """Answers as the model in a worker does."""

    def __init__(self, process: ModelProcess) -> None:
        known = process.ask(facts)
        release = known.libraries.get("scikit-learn")
        if release and _release_of(release) < _OLDEST:
            raise CannotCompile(f"A model of scikit-learn {release} is too old to compile.")
        self._process, self.libraries = process, known.libraries
        self.classes_ = known.classes or []
        self.predict = partial(self._call, "predict")
        if known.has_probabilities:
            self.predict_proba = partial(self._call, "predict_proba")

    def _call(self, method: str, rows: Any) -> Any:
        return np.array(self._process.ask(call, method, packed(rows)))


def packed(rows: Any) -> Rows:
    """Texts, an array or a frame, in values that another release of NumPy or pandas can take."""
    if isinstance(rows, list):
        return Rows("texts", [Series("", "text", rows)])
    if isinstance(rows, np.ndarray):
        return Rows("array", [Series("", str(rows.dtype), own) for own in rows.T.tolist()])
    return Rows("frame", [_series(str(name), column) for name, column in rows.items()])


def _series(name: str, column: "pd.Series[Any]") -> Series:
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        categories, ordered = dtype.categories.tolist(), bool(dtype.ordered)
        return Series(name, "category", column.tolist(), categories, ordered, from_frame=True)
    # An older pandas cannot unpickle this one's NaT.
    values = [None if own is pd.NaT and dtype.kind in "mM" else own for own in column.tolist()]
    return Series(name, "text" if str(dtype) == "str" else str(dtype), values, from_frame=True)


class Rebuilder(pickle.Unpickler):
    """Loads the worker's pipeline. A class that this Python lacks is an empty one of its name."""

    def __init__(self, process: ModelProcess) -> None:
        super().__init__(io.BytesIO(process.ask(plain_copy)))
        self._process = process

    def find_class(self, module: str, name: str) -> Any:
        try:
            return super().find_class(module, name)
        except (ImportError, AttributeError):
            return type(name, (), {})

    def persistent_load(self, described: Any) -> Any:
        match described:
            case "booster", fields, methods:
                booster = Booster(**fields, hashes=partial(self._process.ask, category_hashes))
                # An ensemble chooses what to take from a member by the methods that it has.
                vars(booster).update(dict.fromkeys(methods))
                return booster
            case "unknown", name, fitted, methods:
                unknown = type(name, (), dict.fromkeys(methods))()
                vars(unknown).update(fitted)
                return unknown
            case "object", module, name, state:
                return _object(self.find_class(module, name), state)
        return described[1]


def _object(kind: Any, state: State) -> Any:
    if issubclass(kind, dict):
        return kind(**state)
    # A search or an ensemble also keeps the unfitted steps that it was given.
    if "n_features_in_" in state and (upgrade := _UPGRADES.get(kind.__name__)):
        kind = upgrade(state) or kind
    made = kind.__new__(kind)
    if issubclass(kind, BaseEstimator):
        # An option that came later has the default that keeps the old behaviour.
        options = inspect.signature(kind).parameters.values()
        state = {own.name: own.default for own in options if own.default is not own.empty} | state
    vars(made).update(state)
    return made


def _imputer(state: State) -> None:
    state.setdefault("_fill_dtype", state["_fit_dtype"])


def _logistic(state: State) -> Any:
    """Until 1.8, some options fitted each class against the rest, as SGD still does."""
    setting = state.get("multi_class", "multinomial")
    chose = setting in ("ovr", "multinomial")
    if len(state["classes_"]) == 2:
        if state.get("multi_class") == "multinomial":
            state.update(coef_=2 * state["coef_"], intercept_=2 * state["intercept_"])
    elif setting == "ovr" or (not chose and state["solver"] == "liblinear"):
        state["loss"] = "log_loss"
        return import_module("sklearn.linear_model").SGDClassifier
    return None


def _calibrated(state: State) -> None:
    state["_calibrates_logits"] = _release_of(state["_sklearn_version"]) >= (1, 10)


def _tf_idf(state: State) -> None:
    if "_idf_diag" in state:
        state["idf_"] = state.pop("_idf_diag").diagonal()


_UPGRADES: dict[str, Callable[[State], Any]] = {
    "SimpleImputer": _imputer,
    "LogisticRegression": _logistic,
    "LogisticRegressionCV": _logistic,
    "CalibratedClassifierCV": _calibrated,
    "TfidfTransformer": _tf_idf,
}
