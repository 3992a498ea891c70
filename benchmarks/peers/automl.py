"""Fits CatBoost or AutoGluon on a table, and writes its answers for the test rows as CSV.

python automl.py PEER TRAIN TEST TARGET TASK SECONDS OUT [COLUMN_TO_LEAVE_OUT]
"""

import sys
import tempfile

import pandas as pd


def catboost(train, test, target, classifies, seconds):
    """Its defaults. It is told which columns are categories, and which are sentences."""
    from catboost import CatBoostClassifier, CatBoostRegressor

    words = [name for name in test if not pd.api.types.is_numeric_dtype(train[name])]
    for frame in (train, test):
        frame[words] = frame[words].astype(object).fillna("").astype(str)
    texts = [n for n in words if train[n].nunique() > len(train) / 2 and " " in train[n].iloc[0]]
    model = (CatBoostClassifier if classifies else CatBoostRegressor)(
        cat_features=[name for name in words if name not in texts],
        text_features=texts or None,
        thread_count=2,
        allow_writing_files=False,
        verbose=False,
    ).fit(train[test.columns], train[target])
    if classifies:
        return pd.DataFrame(model.predict_proba(test), columns=model.classes_)
    return pd.DataFrame({"prediction": model.predict(test)})


def autogluon(train, test, target, classifies, seconds):
    """Its default preset on two cores, without its neural networks."""
    from autogluon.tabular import TabularPredictor

    kind = "binary" if train[target].nunique() == 2 else "multiclass"
    with tempfile.TemporaryDirectory() as folder:
        model = TabularPredictor(
            target,
            problem_type=kind if classifies else "regression",
            eval_metric="log_loss" if classifies else "root_mean_squared_error",
            path=folder,
            verbosity=0,
        ).fit(train, time_limit=seconds, num_cpus=2, excluded_model_types=["NN_TORCH", "FASTAI"])
        if classifies:
            return model.predict_proba(test)
        return model.predict(test).to_frame("prediction")


def main(peer, train, test, target, task, seconds, out, *left_out):
    classifies = task == "classification"
    types = {target: str} if classifies else None
    train, test = (pd.read_csv(p, dtype=types).drop(columns=[*left_out]) for p in (train, test))
    fit = {"CatBoost": catboost, "AutoGluon": autogluon}[peer]
    answers = fit(train, test.drop(columns=target), target, classifies, int(seconds))
    (answers.add_prefix("probability_") if classifies else answers).to_csv(out, index=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
