"""Times tree models in process: fitserve's scorer, ONNX Runtime and each model's own library.

    python -m benchmarks.trees [--quick] [MODEL]...

Each has one thread, and is handed the same test rows in the form that it takes fastest, with
categories already coded. The rows "SHAP" time exact SHAP values beside the library's own. The exit
status is 1 if an answer is wrong or a target is missed.
"""

import argparse
import itertools
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import catboost.utils
import joblib
import numpy as np
import onnxmltools
import onnxruntime
import skl2onnx
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from threadpoolctl import threadpool_limits

from benchmarks.commands import timed
from benchmarks.tree_models import MODELS, TARGETS, features, fitted
from fitserve.schema.validator import Validator
from fitserve.store.folder import ModelFolder
from tests.processes import FITSERVE

BATCH = 5_000
SINGLE_ROWS = 500
TRIALS = 7
TIMES_FASTER = 1.5
TIMES_CATBOOST = 1
SHAP_ROWS = 200
TIMES_LIGHTGBM_SHAP = 2


@dataclass(frozen=True)
class Engine:
    """`one` takes each of `rows`, and `many` takes `batch`. The last column is the answer."""

    one: Callable
    rows: list
    many: Callable
    batch: object

    def answers(self):
        alone = [np.ravel(self.one(row))[-1] for row in self.rows[:50]]
        return np.append(alone, np.reshape(self.many(self.batch), (BATCH, -1))[:, -1])

    def microseconds(self):
        """For a row alone and for a row of the batch."""
        start = time.perf_counter()
        # A library that takes milliseconds for a row need not take them all.
        for count, row in enumerate(self.rows, 1):
            self.one(row)
            if count % 20 == 0 and time.perf_counter() - start > 0.1:
                break
        middle = time.perf_counter()
        self.many(self.batch)
        return (middle - start) / count * 1e6, (time.perf_counter() - middle) / BATCH * 1e6


def on_matrix(predict, matrix) -> Engine:
    return Engine(predict, [matrix[at : at + 1] for at in range(SINGLE_ROWS)], predict, matrix)


def imported(saved, frame):
    """The model's scorer, and the rows as it takes them."""
    with tempfile.TemporaryDirectory() as models:
        timed(
            FITSERVE, "import", saved.model, "--data", saved.data, "--name", "m", "--models", models
        )
        version = ModelFolder(Path(models)).open("m")
    records = frame.astype(object).where(frame.notna(), None).to_dict("records")
    inputs = version.manifest.inputs
    assert inputs.names == (*frame,)
    return version.scorer, Validator(inputs).records(records, fill=True).columns


def compiled(scorer, columns) -> Engine:
    rows = list(zip(*(column[:SINGLE_ROWS].tolist() for column in columns), strict=True))
    return Engine(scorer.one, rows, scorer.many, columns)


def coded(name, model, frame):
    """The model without any encoder, and the rows as numbers."""
    if hasattr(model, "steps"):
        return model[-1], model[:-1].transform(frame).astype(np.float32)
    codes = {n: frame[n].cat.codes.replace(-1, np.nan) for n in frame.select_dtypes("category")}
    dtype = np.float64 if name == "lightgbm" else np.float32
    return model, np.ascontiguousarray(frame.assign(**codes), dtype=dtype)


def own_library(name, model, frame) -> Engine:
    if name == "catboost":
        kind = "Probability" if len(model.classes_) else "RawFormulaVal"
        parts = [frame, *(frame[at : at + 1] for at in range(SINGLE_ROWS))]
        batch, *rows = (
            catboost.Pool(p, cat_features=model.get_cat_feature_indices()) for p in parts
        )

        def predict(pool):
            return model.predict(pool, kind, thread_count=1)

        return Engine(predict, rows, predict, batch)
    model, matrix = coded(name, model, frame)
    if name == "xgboost":
        booster = model.get_booster()
        return on_matrix(
            lambda rows: booster.inplace_predict(rows, validate_features=False), matrix
        )
    if name == "lightgbm":
        return on_matrix(lambda rows: model.booster_.predict(rows, num_threads=1), matrix)
    vars(model).pop("feature_names_in_", None)
    return on_matrix(getattr(model, "predict_proba", model.predict), matrix)


def onnx_runtime(name, model, frame) -> Engine | None:
    """By each library's usual converter. CatBoost's takes no categories."""
    if name == "catboost" and model.get_cat_feature_indices():
        return None
    model, matrix = coded(name, model, frame)
    inputs, matrix = [("x", FloatTensorType([None, matrix.shape[1]]))], matrix.astype(np.float32)
    if name == "xgboost":
        model.get_booster().feature_names = None
        graph = onnxmltools.convert_xgboost(model, initial_types=inputs)
    elif name == "lightgbm":
        graph = onnxmltools.convert_lightgbm(model, initial_types=inputs, zipmap=False)
    elif name == "catboost":
        graph = catboost.utils.convert_to_onnx_object(model)
    else:
        options = {"zipmap": False} if hasattr(model, "classes_") else None
        graph = skl2onnx.to_onnx(model, matrix[:1], options=options)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = settings.inter_op_num_threads = 1
    settings.log_severity_level = 3
    session = onnxruntime.InferenceSession(graph.SerializeToString(), settings)
    given, wanted = session.get_inputs()[0].name, [session.get_outputs()[-1].name]
    return on_matrix(lambda rows: session.run(wanted, {given: rows})[0], matrix)


def own_shap(name, model, frame) -> Callable:
    """Gives each row's SHAP values, and last the baseline."""
    if name == "catboost":
        pool = catboost.Pool(frame, cat_features=model.get_cat_feature_indices())
        return lambda: model.get_feature_importance(pool, type="ShapValues", thread_count=1)
    if name == "xgboost":
        rows = xgboost.DMatrix(frame, enable_categorical=True)
        return lambda: model.get_booster().predict(rows, pred_contribs=True)
    matrix = coded(name, model, frame)[1]
    return lambda: model.booster_.predict(matrix, pred_contrib=True, num_threads=1)


def measure_shap(name, table, model, frame, scorer, columns):
    """As `measure`. One trial takes seconds, so there is no other."""
    columns, theirs = [c[:SHAP_ROWS] for c in columns], own_shap(name, model, frame[:SHAP_ROWS])
    start = time.perf_counter()
    why = scorer.explain(columns, np.full(SHAP_ROWS, int(scorer.has_probabilities)), shap=True)
    middle = time.perf_counter()
    expected = theirs()
    own, library = np.diff([start, middle, time.perf_counter()]) / SHAP_ROWS * 1e6
    target = TIMES_LIGHTGBM_SHAP if name == "lightgbm" else 0
    cells = f"{own:.0f}", "", f"{library:.0f}", f"{library / own:.2f}", f"{target or ''}", ""
    print(f"| {' | '.join((name, table, f'{SHAP_ROWS}, SHAP', *cells))} |", flush=True)
    # XGBoost adds up its own in float32.
    tolerance = 2e-5 if name == "xgboost" else 1e-9
    if not np.allclose(np.c_[why.contributions, why.baseline], expected, rtol=0, atol=tolerance):
        yield f"{name} on {table} has wrong SHAP values"
    if library / own < target:
        yield f"{name} on {table}, SHAP values"


def measure(name, table, trees):
    """Prints the model's lines of the table, and returns what it missed."""
    saved, frame = fitted(name, table, trees), features(name, table, "test")
    frame = frame.iloc[np.arange(BATCH) % len(frame)]
    scorer, columns = imported(saved, frame)
    engines = {
        "fitserve": compiled(scorer, columns),
        "onnx": onnx_runtime(name, joblib.load(saved.model), frame),
        "library": own_library(name, joblib.load(saved.model), frame),
    }
    engines = {key: engine for key, engine in engines.items() if engine}
    answers = {key: engine.answers() for key, engine in engines.items()}
    misses = []
    if not np.allclose(answers["fitserve"], answers["library"], rtol=0, atol=1e-6):
        misses.append(f"{name} on {table} answers wrongly")
    # ONNX has only float32, so a row on a threshold may take the other side.
    astray = np.mean(abs(answers.get("onnx", answers["library"]) - answers["library"]) > 1e-4)
    # Turn about, so that a drift in the machine's speed falls on all.
    trials = [{key: own.microseconds() for key, own in engines.items()} for _ in range(TRIALS)]
    for at, work in enumerate(("1", f"{BATCH:,}")):
        times = {key: statistics.median(trial[key][at] for trial in trials) for key in engines}
        ratio = min(times["library"], times.get("onnx", np.inf)) / times["fitserve"]
        target = TIMES_CATBOOST if name == "catboost" and at else TIMES_FASTER
        cells = [
            f"{times[key]:.2f}" if key in times else "" for key in ("fitserve", "onnx", "library")
        ]
        line = (name, table, work, *cells, f"{ratio:.2f}", f"{target:.2f}", f"{astray:.1%}")
        print(f"| {' | '.join(line)} |", flush=True)
        if ratio < target:
            misses.append(f"{name} on {table}, {work} at a time")
    if name != "forest":
        misses += measure_shap(name, table, joblib.load(saved.model), frame, scorer, columns)
    return misses


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS, help=", ".join(MODELS))
    parser.add_argument("--quick", action="store_true", help="a fifth of the trees")
    options = parser.parse_args()
    print(f"Microseconds a row, the median of {TRIALS} trials\n")
    print("| Model | Table | Rows | fitserve | ONNX Runtime | Library | Ratio | Target | Astray |")
    print("| --- " * 9 + "|")
    misses = []
    with threadpool_limits(1):
        for name, table in itertools.product(options.models, TARGETS):
            misses += measure(name, table, 200 if options.quick else 1000)
    if misses:
        sys.exit(f"Missed: {'; '.join(misses)}.")


if __name__ == "__main__":
    main()
