"""All that touches XGBoost, LightGBM or CatBoost: opening their files, and exporting plain data.

`import --python` runs this file in the Python that has the library. So it stands alone, imports a
library only when it meets its model, and keeps to Python 3.9.
"""

from __future__ import annotations

import copy
import json
import re
import tempfile
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

WRAPPERS = {
    "xgboost": ("XGBClassifier", "XGBRegressor", "XGBRanker", "XGBRFClassifier", "XGBRFRegressor"),
    "lightgbm": ("LGBMClassifier", "LGBMRegressor", "LGBMRanker"),
    "catboost": ("CatBoostClassifier", "CatBoostRegressor", "CatBoostRanker"),
}

# How each library's files begin: in its binary form, or as JSON or text.
_SIGNATURES = {
    "xgboost": re.compile(rb'binf|\{L.{8}(learner|Config)|\s*\{\s*"(learner|Config)"', re.DOTALL),
    "lightgbm": re.compile(rb"tree\r?\nversion="),
    "catboost": re.compile(rb'CBM1|\s*\{\s*"(ctr_data|features_info|model_info)"'),
}
_XGBOOST_RELEASE = re.compile(rb'version(?:":\[(\d+)|\[#L.{8}i(.))', re.DOTALL)
# Every leaf of a symmetric tree is exported, even if no training row reached it.
_MOST_LEAVES = 2**23


def library_of(path: Path) -> str | None:
    """The library whose own file this is, if any."""
    with path.open("rb") as file:
        start = file.read(100)
    return next((name for name, begins in _SIGNATURES.items() if begins.match(start)), None)


def open_booster(path: Path, name: str) -> Any:
    """The bare model in the named library's own file."""
    library, content = import_module(name), path.read_bytes()
    if name == "xgboost":
        model = library.Booster(model_file=bytearray(content))
        if saved_by := _XGBOOST_RELEASE.search(content[-50:]):
            model.set_attr(release=str(int(saved_by[1] or ord(saved_by[2]))))
        return model
    # On a text that was cut short, the other two crash the process.
    if name == "lightgbm":
        if b"end of parameters" not in content:
            raise EOFError("the file was cut short")
        return library.Booster(model_str=path.read_text(encoding="utf-8"))
    kind = "cbm" if content.startswith(b"CBM1") else "json"
    if kind == "json":
        json.loads(content)
    return library.CatBoost().load_model(str(path), kind)


def as_estimator(model: Any) -> Any:
    """A bare booster in the wrapper that its objective calls for. Any other model is unchanged."""
    wrap = {
        ("xgboost", "Booster"): _wrapped_xgboost,
        ("lightgbm", "Booster"): _wrapped_lightgbm,
        ("catboost", "CatBoost"): _wrapped_catboost,
    }.get(_kind(model))
    return wrap(import_module(_kind(model)[0]), model) if wrap else model


def as_fitted(
    model: Any, missing: float | None, offsets: Sequence[float | str], exposure: str | None = None
) -> Any:
    """A booster, or a pipeline that ends in one, with what its file does not keep of its fitting.

    Raises ValueError if the model has no place for that.
    """
    library, name = _kind(_steps(model)[-1])
    if missing is not None:
        if library != "xgboost":
            raise ValueError(f"--missing is for XGBoost, and this model is a {name}.")
        model = copy.deepcopy(model)
        _steps(model)[-1].missing = missing
    if offsets and name not in WRAPPERS.get(library, ()):
        raise ValueError(f"--offset is for XGBoost, LightGBM and CatBoost, and this is a {name}.")
    if exposure and len(getattr(model, "classes_", ())):
        raise ValueError(f"--exposure is for a count or an amount, and this model is a {name}.")
    return WithOffsets(model, offsets, exposure) if offsets or exposure else model


class WithOffsets:
    """A model that is given its `base_margin`, `init_score` or `baseline` whenever it predicts.

    An offset is a float, or the position of an input. Those that the model lacks follow its own.
    An exposure is the input whose logarithm is an offset. It multiplies any regression's answer.
    """

    def __init__(
        self, model: Any, offsets: Sequence[float | str], exposure: str | None = None
    ) -> None:
        names, self.count = fitted_inputs(_steps(model)[0])
        own: list[Any] = names or [None] * (self.count or 1)
        more = dict.fromkeys(each for each in (*offsets, exposure) if isinstance(each, str))
        inputs = [*own, *(name for name in more if name not in own)]
        self.exposure = None if exposure is None else inputs.index(exposure)
        self.model = model
        self.offsets = [inputs.index(each) if isinstance(each, str) else each for each in offsets]
        if self.count:
            self.n_features_in_ = len(inputs)
        if names:
            self.feature_names_in_ = inputs
        if _kind(_steps(model)[-1])[1].endswith("Classifier"):
            self.classes_, self.predict_proba = model.classes_, self._probabilities

    def predict(self, rows: Any) -> Any:
        if _kind(_steps(self.model)[-1]) == ("lightgbm", "LGBMClassifier"):
            return self.classes_[self._probabilities(rows).argmax(axis=1)]
        if self.exposure is None:
            return self._answers("predict", rows)
        exposures = np.asarray(getattr(rows, "iloc", rows)[:, self.exposure], dtype=float)
        return self._answers("predict", rows) * exposures

    def _probabilities(self, rows: Any) -> Any:
        answers = self._answers("predict_proba", rows)
        return answers if answers.ndim == 2 else np.c_[1 - answers, answers]

    def _answers(self, method: str, rows: Any) -> Any:
        cells, last = getattr(rows, "iloc", rows), _steps(self.model)[-1]
        own = cells[:, : self.count] if self.count else rows
        if not self.offsets:
            return getattr(self.model, method)(own)
        columns = [[o] * len(rows) if isinstance(o, float) else cells[:, o] for o in self.offsets]
        offsets, classes = np.array(columns, dtype=float).T, len(getattr(self, "classes_", ()))
        offsets = offsets * np.ones(classes) if classes > 2 else offsets[:, 0]
        rows = own if last is self.model else self.model[:-1].transform(own)
        if _kind(last)[0] == "xgboost":
            return getattr(last, method)(rows, base_margin=offsets)
        if _kind(last)[0] == "catboost":
            kinds = {"cat_features": last.get_cat_feature_indices(), "baseline": offsets}
            return getattr(last, method)(import_module("catboost").Pool(rows, **kinds))
        return _lightgbm_link(last, last.predict(rows, raw_score=True) + offsets)


def _lightgbm_link(step: Any, margins: Any) -> Any:
    """LightGBM predicts with no `init_score`, so its users add that and apply the link."""
    special, header = import_module("scipy.special"), step.booster_.model_to_string(1)
    if re.search(r"\nobjective=(poisson|gamma|tweedie)", header):
        return np.exp(margins)
    if found := re.search(r"\nobjective=(?:binary sigmoid:(\S+)|cross_entropy)", header):
        return special.expit(margins * float(found[1] or 1))
    return special.softmax(margins, axis=1) if margins.ndim == 2 else margins


def export(step: Any) -> dict[str, Any] | None:
    """The fields of a `Booster`, for a library's wrapper. None for any other step."""
    library, name = _kind(step)
    if name not in WRAPPERS.get(library, ()):
        return None
    saved = {"xgboost": _xgboost, "lightgbm": _lightgbm, "catboost": _catboost}[library](step)
    classes = step.classes_.tolist() if name.endswith("Classifier") else None
    names, count = fitted_inputs(step)
    fields = {"library": library, "name": name, "saved": saved, "classes": classes}
    return {**fields, "names": names, "count": count}


def fitted_inputs(step: Any) -> tuple[list[str] | None, int | None]:
    """The names of the columns that a step was fitted on, if they had any, and their number."""
    if _kind(step)[0] == "catboost":
        # It has no `feature_names_in_`, and a pickle loses its `n_features_in_`.
        own = step.feature_names_ or []
        return None if own == [*map(str, range(len(own)))] else own, len(own)
    names = getattr(step, "feature_names_in_", None)
    if _kind(step)[0] == "lightgbm":
        # Not every version tells names from the ones that it makes up.
        own = getattr(step, "feature_name_", ["Column_0"])
        names = None if own[0] == "Column_0" else own
    return None if names is None else [*map(str, names)], getattr(step, "n_features_in_", None)


def category_hashes(spellings: Sequence[str]) -> list[int]:
    """CatBoost's unsigned hashes. It tells them only as it exports a model along with rows."""
    rows = import_module("catboost").Pool([[each] for each in spellings], cat_features=[0])
    listed = _catboost_json(_tiny_catboost(), rows)["features_info"]["cat_features_hash"]
    hashes = {entry["value"]: entry["hash"] for entry in listed}
    return [hashes[each] for each in spellings]


def _steps(model: Any) -> list[Any]:
    return [step for _, step in getattr(model, "steps", [("", model)])]


def _kind(model: Any) -> tuple[str, str]:
    return type(model).__module__.partition(".")[0], type(model).__name__


def _wrapped_xgboost(xgboost: Any, model: Any) -> Any:
    booster = model.copy()
    saved_as = json.loads(booster.attr("scikit_learn") or "{}").get("_estimator_type")
    if saved_as is None:
        # Only a wrapper stops at the best iteration.
        booster.set_attr(best_iteration=None, best_score=None)
    objective = json.loads(booster.save_config())["learner"]["objective"]["name"]
    gives_classes = objective == "binary:logistic" or objective.startswith("multi:")
    classifies = saved_as == "classifier" if saved_as else gives_classes
    booster.set_attr(scikit_learn=None)
    estimator = xgboost.XGBClassifier() if classifies else xgboost.XGBRegressor()
    estimator.load_model(booster.save_raw("ubj"))
    return estimator


def _wrapped_lightgbm(lightgbm: Any, model: Any) -> Any:
    named = re.search(r"^objective=(\w+)", model.model_to_string(1), re.MULTILINE)
    objective, count = named[1] if named else "custom", model.num_feature()
    # LightGBM has no public way to do this, so these are the attributes that `fit` would set.
    fitted = {"_Booster": model, "_objective": objective, "fitted_": True}
    fitted.update(_n_features=count, _n_features_in=count)
    fitted.update(_fitted_with_feature_names=model.feature_name()[0] != "Column_0")
    estimator = lightgbm.LGBMRegressor(objective=objective, verbose=-1)
    if objective == "binary" or objective.startswith("multiclass"):
        classes = np.arange(max(model.num_model_per_iteration(), 2))
        encoder = import_module("sklearn.preprocessing").LabelEncoder().fit(classes)
        fitted.update(_classes=classes, _n_classes=len(classes), _le=encoder)
        estimator = lightgbm.LGBMClassifier(objective=objective, verbose=-1)
    vars(estimator).update(fitted)
    return estimator


def _wrapped_catboost(catboost: Any, model: Any) -> Any:
    estimator = (
        catboost.CatBoostClassifier() if len(model.classes_) else catboost.CatBoostRegressor()
    )
    state = model.__getstate__()
    # A sum of models has no options, and a regressor goes by them to undo a logarithm.
    if not model.get_metadata().get("params") and (loss := _catboost_loss(model)):
        state["loss_function"] = loss
    estimator.__setstate__(state)
    return estimator


def _xgboost(step: Any) -> dict[str, Any]:
    booster = step.get_booster()
    learner = json.loads(booster.save_raw("json"))["learner"]
    missing = np.nan if step.missing is None else float(step.missing)
    learner["attributes"].setdefault("release", import_module("xgboost").__version__.split(".")[0])
    return {**learner, "missing": missing, "base_margin": _base_margin(booster, learner)}


def _base_margin(booster: Any, learner: dict[str, Any]) -> list[float]:
    """What the model gives if its leaves are 0. What `base_score` means differs by version."""
    if learner["gradient_booster"]["name"] == "gblinear" or not booster.num_boosted_rounds():
        return []
    saved, xgboost = json.loads(booster[:1].save_raw("json")), import_module("xgboost")
    trees = saved["learner"]["gradient_booster"]
    for tree in trees.get("gbtree", trees)["model"]["trees"]:
        for values in {"split_conditions", "base_weights", "leaf_weights"} & tree.keys():
            tree[values] = [0.0] * len(tree[values])
    hollow = xgboost.Booster(model_file=bytearray(json.dumps(saved), "ascii"))
    row = xgboost.DMatrix(np.zeros((1, booster.num_features())))
    return [*map(float, hollow.predict(row, output_margin=True, validate_features=False).ravel())]


def _lightgbm(step: Any) -> dict[str, Any]:
    text = step.booster_.model_to_string()
    return {"text": text, "has_margins": hasattr(step, "decision_function")}


def _catboost(step: Any) -> dict[str, Any]:
    if step.get_text_feature_indices() or step.get_embedding_feature_indices():
        return {"obstacle": "with text_features or embedding_features"}
    if step.get_tree_leaf_counts().sum() > _MOST_LEAVES:
        return {"obstacle": f"with over {_MOST_LEAVES:,} leaves"}
    threshold = step.get_probability_threshold() if len(step.classes_) == 2 else None
    is_log = getattr(step, "_get_default_prediction_type", str)() == "Exponent"
    return {
        **_catboost_json(step),
        "loss": _catboost_loss(step),
        "is_log": is_log,
        "threshold": threshold,
    }


def _catboost_loss(model: Any) -> str:
    """A sum of models names its loss apart from any options, and none if its parts' differ."""
    metadata = model.get_metadata()
    options = json.loads(metadata.get("params") or "{}")
    loss = options.get("loss_function") or json.loads(metadata.get("loss_function", "{}"))
    return str(loss.get("type", ""))


def _catboost_json(model: Any, rows: Any = None) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.json")
        model.save_model(str(path), format="json", pool=rows)
        return json.loads(path.read_bytes())


@cache
def _tiny_catboost() -> Any:
    quiet = {"verbose": False, "allow_writing_files": False, "thread_count": 1}
    model = import_module("catboost").CatBoostRegressor(iterations=1, **quiet)
    return model.fit([["a"], ["b"]], [0, 1], cat_features=[0])
