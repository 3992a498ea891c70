"""Opens a model's file: a pickle, a skops file or a booster's own.

This runs here, or in the Python that saved the model. `pickles/worker.py` says what it may use.
"""

from __future__ import annotations

import pickle
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any, NamedTuple

from fitserve.compiler.boosters.exports import as_estimator, as_fitted, library_of, open_booster
from fitserve.importing.exporting import PACKAGES

# Whoever names such a file expects that no code is run, whatever is in it.
_NO_PICKLES = (".skops", ".json", ".ubj", ".txt", ".cbm", ".cb", ".lgb", ".xgb")
_SCIENTIFIC = ("sklearn", "numpy", "scipy", "pandas", "_loss")
_PACKAGES = {**PACKAGES, "skops": "skops"}
_OTHER_PYTHON = "name the Python that saved it with --python"
# What a skops file may hold, beyond what skops trusts. A list in the file would vouch for anything.
_TRUSTED_NAMES = {
    *("numpy.dtype", "numpy.ma.MaskedArray", "collections.OrderedDict", "collections.defaultdict"),
    *("builtins.object", "builtins.slice", "pandas._libs.missing.NAType", "pandas.Index"),
    *("pandas.core.indexes.base.Index", "pandas.core.indexes.base._new_Index"),
}
_TRUSTED_CLASSES = ("sklearn.", "_loss.", "imblearn.", "xgboost.", "lightgbm.", "catboost.")
# A search keeps its scorer, and a selector its test.
_TRUSTED_FUNCTIONS = ("sklearn.metrics.", "sklearn.feature_selection.")
# These reach files, programs or the network.
_UNTRUSTED = (
    "test",
    "datasets",
    "externals",
    "tracker",
    "collective",
    "dask",
    "spark",
    "federated",
)


class ModelFile(NamedTuple):
    """A model's file, its user's own code and trusted types, and what they say of its fitting."""

    file: str
    folders: list[str]
    code: str | None
    trusted: list[str]
    missing: float | None = None
    offsets: tuple[float | str, ...] = ()
    exposure: str | None = None


class CannotOpen(Exception):
    """Why a file gives no model, and what to do."""


def open_model(source: ModelFile, to_compile: bool) -> Any:
    """The model. If it is only `to_compile`, an empty class stands for each that a script lacks."""
    path = Path(source.file)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            warnings.filterwarnings("error", "Trying to unpickle estimator")
            model = as_estimator(_load(path, source, to_compile))
    except CannotOpen:
        raise
    except Exception as error:  # Unpickling can raise anything.
        raise CannotOpen(f"{path.name} {_reason(path, error)}") from None
    last = model.steps[-1][1] if hasattr(model, "steps") else model
    if type(last).__module__ == "__main__" and not hasattr(last, "predict"):
        raise CannotOpen(f"{path.name} {_lacks_code(type(last).__name__)}")
    if not hasattr(model, "predict"):
        raise CannotOpen(
            f"{path.name} holds a {type(model).__name__}, which has no `predict`. Save the fitted "
            "pipeline alone, with joblib.dump(pipeline, path)."
        )
    try:
        return as_fitted(model, source.missing, source.offsets, source.exposure)
    except ValueError as error:
        raise CannotOpen(str(error)) from None


def _load(path: Path, source: ModelFile, to_compile: bool) -> Any:
    if library := library_of(path):
        return open_booster(path, library)
    with path.open("rb") as file:
        is_archive = file.read(4) == b"PK\x03\x04"
    if is_archive:
        return _load_skops(path, source)
    if path.suffix.lower() in _NO_PICKLES:
        raise CannotOpen(
            f"{path.name} is neither a skops file nor a model of XGBoost, LightGBM or CatBoost. "
            "If `dump_model` wrote it, save the model with `save_model` instead. "
            "If it is a pickle that you trust, give it the suffix .pkl."
        )
    with _own_code(source, to_compile):
        if find_spec("joblib"):
            return import_module("joblib").load(path)
        return pickle.loads(path.read_bytes())


def _load_skops(path: Path, source: ModelFile) -> Any:
    skops = import_module("skops.io")
    types = skops.get_untrusted_types(file=path)
    if unknown := [name for name in types if name not in source.trusted and not is_trusted(name)]:
        options = " ".join(f"--trust-type {name[:100]!a}" for name in unknown[:12])
        raise CannotOpen(
            f"{path.name} holds types that fitserve does not know, and opening it may run their "
            f"code. If you trust them, give {options}"
        )
    if not source.trusted:
        return skops.load(path, trusted=types)
    with _own_code(source, placeholders=False):
        return skops.load(path, trusted=types)


def is_trusted(name: str) -> bool:
    module, _, attribute = name.rpartition(".")
    if name in _TRUSTED_NAMES:
        return True
    if not name.startswith((*_TRUSTED_CLASSES, "scipy.stats.")) or any(
        own in module for own in _UNTRUSTED
    ):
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
    return isinstance(found, type) or name.startswith(_TRUSTED_FUNCTIONS)


@contextmanager
def _own_code(source: ModelFile, placeholders: bool) -> Iterator[None]:
    """Lets a pickle find its user's modules, and what their script or notebook defined."""
    main, code, path = sys.modules["__main__"], None, sys.path[:]

    def find(name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if hasattr(code, name):
            return getattr(code, name)
        if not placeholders:
            raise CannotOpen(f"{Path(source.file).name} {_lacks_code(name)}")
        return vars(main).setdefault(name, type(name, (), {"__module__": "__main__"}))

    sys.path += source.folders
    try:
        code = _run(Path(source.code)) if source.code else None
        vars(main)["__getattr__"] = find
        yield
    finally:
        sys.path[:] = path
        vars(main).pop("__getattr__", None)


def _run(file: Path) -> Any:
    spec = spec_from_file_location(file.stem, file)
    if spec is None or spec.loader is None:
        raise CannotOpen(f"{file.name} is no Python file. Copy the definitions into a .py file.")
    sys.modules[spec.name] = module = module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except Exception as error:  # A user's code can raise anything.
        raise CannotOpen(f"{file.name} cannot be run ({_cause(error)}). Mend it.") from None
    return module


def _reason(path: Path, error: Exception) -> str:
    """The rest of a sentence that begins with the file's name."""
    if saved := getattr(error, "original_sklearn_version", None):
        return (
            f"was saved by scikit-learn {saved!s:.20}, and this is {_sklearn_version()}, which may "
            f"read it wrongly. Give --python the Python that saved it. To make one: python -m venv "
            f"old && old/bin/pip install scikit-learn=={saved!s:.20} pandas, and give --python old."
        )
    missing = str(error.name) if isinstance(error, ModuleNotFoundError) else None
    package = (missing or "").partition(".")[0]
    if package in _PACKAGES and not sys.modules.get(package):
        return (
            f"needs {_PACKAGES[package]}, which is not installed. Run `{sys.executable} -m pip "
            f"install {_PACKAGES[package]}`, or {_OTHER_PYTHON}."
        )
    if isinstance(error, (AttributeError, ImportError)) and any(
        f"'{library}" in str(error) for library in _SCIENTIFIC
    ):
        return (
            f"was saved by another version of scikit-learn, NumPy or pandas ({_cause(error)}). "
            f"Fit it again with scikit-learn {_sklearn_version()}, or {_OTHER_PYTHON}."
        )
    if missing:
        return (
            f"needs the module {missing!r:.100}. If it is your own, put it beside {path.name} or "
            f"in the current folder. Otherwise install it, or {_OTHER_PYTHON}."
        )
    return f"cannot be opened ({_cause(error)}). Save the model again, or {_OTHER_PYTHON}."


def _lacks_code(name: str) -> str:
    return (
        f"needs a class or function from your own script or notebook, {name!r:.100}. Copy its "
        "definition into a .py file, and give --uncompiled --code FILE. Or do that work before "
        "the pipeline, and fit it again."
    )


def _cause(error: Exception) -> str:
    first_line = str(error).strip().partition("\n")[0].partition(" from '")[0]
    return f"{type(error).__name__}: {ascii(first_line[:200])[1:-1]}"


def _sklearn_version() -> str:
    with suppress(ImportError):
        return str(import_module("sklearn").__version__)
    return "none"
