"""The types that a skops file may hold, beyond those that skops itself trusts.

The list is fitserve's and the user's. One that came with the file would vouch for anything.
"""

from __future__ import annotations

from importlib import import_module

_NAMES = {
    *("numpy.dtype", "numpy.ma.MaskedArray", "collections.OrderedDict", "collections.defaultdict"),
    *("builtins.object", "builtins.slice", "pandas._libs.missing.NAType", "pandas.Index"),
    *("pandas.core.indexes.base.Index", "pandas.core.indexes.base._new_Index"),
}
_CLASSES_OF = ("sklearn.", "_loss.", "imblearn.", "xgboost.", "lightgbm.", "catboost.")
_DISTRIBUTIONS = "scipy.stats."
# A search keeps its scorer, and a selector its test.
_FUNCTIONS_OF = ("sklearn.metrics.", "sklearn.feature_selection.")
# These reach files, programs or the network.
_NEVER = ("test", "datasets", "externals", "tracker", "collective", "dask", "spark", "federated")


def is_trusted(name: str) -> bool:
    module, _, attribute = name.rpartition(".")
    if name in _NAMES:
        return True
    if not name.startswith((*_CLASSES_OF, _DISTRIBUTIONS)) or any(own in module for own in _NEVER):
        return False
    # Cython's classes say that they come from `_loss`, which only scikit-learn's import makes.
    try:
        found = getattr(
            import_module("sklearn._loss._loss" if module == "_loss" else module), attribute
        )
    except (ImportError, AttributeError):
        return False
    # A module also holds whatever it has imported, such as `os.system`.
    if getattr(found, "__module__", None) != module:
        return False
    return isinstance(found, type) or name.startswith(_FUNCTIONS_OF)
