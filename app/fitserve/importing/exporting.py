"""What a worker tells of an opened model, and the two forms in which it hands it over.

This runs in the Python that saved the model. `pickles/worker.py` says what it may use.
"""

from __future__ import annotations

import io
import pickle
import platform
import sys
import sysconfig
from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from fitserve.compiler.boosters import exports
from fitserve.pickles.calls import classes_of

PACKAGES = {
    **{name: name for name in ("numpy", "scipy", "pandas", "xgboost", "lightgbm", "catboost")},
    **{"sklearn": "scikit-learn", "imblearn": "imbalanced-learn"},
}
_PORTABLE = ("builtins", "collections", "copyreg", "functools", "operator", "_operator", "numpy")
_METHODS = ("predict", "predict_proba", "decision_function")
_FITTED_FACTS = ("classes_", "feature_names_in_", "n_features_in_", "__name__")


class Facts(NamedTuple):
    """`categories` are those of each column of each encoder in the model."""

    estimator: str
    names: list[str] | None
    width: int | None
    classes: list[Any] | None
    has_probabilities: bool
    categories: list[list[Any]]
    libraries: dict[str, str]


def facts(model: Any) -> Facts:
    categories: list[list[Any]] = []

    class Visitor(pickle.Pickler):
        def reducer_override(self, part: Any) -> Any:
            if isinstance(part, type) or hasattr(part, "__qualname__"):
                return NotImplemented if part is tuple else (tuple, ())
            own = getattr(part, "__dict__", {})
            fitted = own["categories_"] if isinstance(own.get("categories_"), list) else ()
            categories.extend(each.tolist() for each in fitted if hasattr(each, "tolist"))
            return tuple, (), [*own.values()]

    Visitor(io.BytesIO()).dump(model)
    names, width = exports.fitted_inputs(model)
    has_probabilities = hasattr(model, "predict_proba")
    return Facts(
        _last_step(model),
        names,
        width,
        classes_of(model),
        has_probabilities,
        categories,
        releases(),
    )


def releases() -> dict[str, str]:
    """Those of Python and of the libraries that have been imported."""
    loaded = {name: sys.modules[own] for own, name in PACKAGES.items() if sys.modules.get(own)}
    versions = {name: str(module.__version__) for name, module in loaded.items()}
    return {"python": platform.python_version(), **versions}


def category_hashes(model: Any, spellings: Sequence[str]) -> list[int]:
    return exports.category_hashes(spellings)


def self_contained(model: Any) -> bytes:
    """A pickle that holds the code of the user's own modules, and names what is installed."""
    # Older releases of joblib carry cloudpickle inside them.
    name = "cloudpickle" if find_spec("cloudpickle") else "joblib.externals.cloudpickle"
    cloudpickle = import_module(name)
    own = [module for name, module in sys.modules.copy().items() if _is_own(name, module)]
    for module in own:
        cloudpickle.register_pickle_by_value(module)
    try:
        return bytes(cloudpickle.dumps(model))
    finally:
        for module in own:
            cloudpickle.unregister_pickle_by_value(module)


def plain_copy(model: Any) -> bytes:
    """A pickle of what the compiler reads, which needs only NumPy and SciPy: see `rebuilding`."""
    file = io.BytesIO()
    _PlainPickler(file, 4).dump(model)
    return file.getvalue()


class _PlainPickler(pickle.Pickler):
    def persistent_id(self, part: Any) -> Any:
        kind = part if isinstance(part, type) or hasattr(part, "__qualname__") else type(part)
        module, name = getattr(kind, "__module__", None) or "numpy", type(part).__name__
        package = module.partition(".")[0]
        if module.startswith("numpy.random") or package == "_loss" or "Cy" in name[:2]:
            return ("value", None)
        if package in _PORTABLE or module.startswith(("scipy.sparse", "scipy.special")):
            return None
        if package == "pandas" and hasattr(part, "tolist") and kind is not part:
            return ("value", part.tolist())
        if name == "NAType" or (package == "sklearn" and not hasattr(part, "__dict__")):
            return None
        if (package, name) == ("imblearn", "Pipeline"):
            # Its samplers act in fitting alone.
            steps = [step for step in part.steps if not hasattr(step[1], "fit_resample")]
            return ("object", "sklearn.pipeline", name, {"steps": steps})
        if package == "sklearn":
            return None if kind is part else ("object", module, name, _state(part))
        if isinstance(part, exports.WithOffsets):
            return ("object", module, name, {**vars(part), "predict_proba": None})
        methods = [method for method in _METHODS if hasattr(part, method)]
        if booster := exports.export(part):
            return ("booster", booster, methods)
        known = {fact: getattr(part, fact) for fact in _FITTED_FACTS if hasattr(part, fact)}
        return ("unknown", name, known, methods)


def _state(part: Any) -> dict[str, Any]:
    # A Bunch keeps its contents as a dict's items.
    if isinstance(part, dict):
        return dict(part)
    return {**vars(part), "_sklearn_version": sys.modules["sklearn"].__version__}


def _last_step(model: Any) -> str:
    if isinstance(model, exports.WithOffsets):
        return _last_step(model.model)
    if hasattr(model, "best_estimator_"):
        return _last_step(model.best_estimator_)
    return _last_step(model.steps[-1][1]) if hasattr(model, "steps") else type(model).__name__


def _is_own(name: str, module: Any) -> bool:
    """Whether a module is neither Python's, nor installed, nor fitserve's."""
    file = getattr(module, "__dict__", {}).get("__file__")
    if not isinstance(file, str) or module.__name__ != name:
        return False
    is_installed = {"site-packages", "dist-packages"} & {*Path(file).parts}
    is_standard = file.startswith(sysconfig.get_path("stdlib"))
    return not (is_installed or is_standard or name.partition(".")[0] == "fitserve")
