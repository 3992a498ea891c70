"""The five models of the speed benchmark, each with real rows and scikit-learn's answers."""

import csv
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.datasets import load_iris
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from fitserve.store.folder import EXAMPLE_NAMES, EXAMPLES, ModelFolder
from tests.processes import FITSERVE
from tests.public_data import public_file

PASSENGER = ["pclass", "sex", "age", "sibsp", "parch", "fare", "embarked"]
CATEGORIES = ["pclass", "sex", "embarked"]
TREES = {
    "forest": RandomForestClassifier(100, random_state=0),
    "boosting": HistGradientBoostingClassifier(max_iter=100, random_state=0),
}


@dataclass(frozen=True)
class Workload:
    name: str
    rows: list[dict]
    answers: np.ndarray


def prepare(models: Path, pipelines: Path) -> dict[str, Workload]:
    """Fill a model folder for fitserve, and a folder of the same pipelines for its peers."""
    examples = ModelFolder(EXAMPLES)
    fitted = {}
    for name in EXAMPLE_NAMES:
        shutil.copytree(EXAMPLES / name, models / name)
        fitted[name] = joblib.load(examples.location(name) / "model.joblib")
    # Peers are spared a data frame wherever the pipeline can do without one.
    scaler = fitted["iris"][0].transformers_[0][1][-1]
    fitted["iris"] = make_pipeline(scaler, fitted["iris"][-1])
    fitted["spam"] = make_pipeline(fitted["spam"][0].transformers_[0][1], fitted["spam"][-1])

    flowers = pd.DataFrame(load_iris().data, columns=examples.manifest("iris").inputs.names)
    messages = pd.read_csv(
        public_file("SMSSpamCollection"),
        sep="\t",
        names=["label", "text"],
        quoting=csv.QUOTE_NONE,
        na_filter=False,
    )[["text"]]
    # Sent alone, the two passengers with no port make MLServer and the plain app fail.
    titanic = pd.read_csv(public_file("titanic.csv")).dropna(subset="embarked")
    passengers = titanic[PASSENGER]
    as_fitted = passengers.astype({"pclass": str})
    for name, estimator in TREES.items():
        numbers = [column for column in PASSENGER if column not in CATEGORIES]
        columns = ColumnTransformer(
            [("n", SimpleImputer(), numbers), ("c", OneHotEncoder(sparse_output=False), CATEGORIES)]
        )
        fitted[name] = make_pipeline(columns, estimator).fit(as_fitted, titanic["survived"])

    inputs = {"iris": (flowers, flowers.to_numpy()), "spam": (messages, messages["text"])}
    workloads = {}
    for name, pipeline in fitted.items():
        (pipelines / name).mkdir(parents=True)
        joblib.dump(pipeline, pipelines / name / "model.joblib")
        table, given = inputs.get(name, (passengers, as_fitted))
        rows = table.astype(object).where(table.notna(), None).to_dict("records")
        workloads[name] = Workload(name, rows, pipeline.predict_proba(given))
    passengers.to_csv(pipelines / "passengers.csv", index=False)
    import_trees(FITSERVE, models, pipelines)
    return workloads


def prepare_earlier(program: Path, models: Path, pipelines: Path) -> Path:
    """The same models in a folder that an earlier fitserve made, since it may not read today's."""
    [examples] = program.parents[1].glob("lib/*/site-packages/fitserve/examples")
    shutil.copytree(examples, models)
    import_trees(program, models, pipelines)
    return models


def import_trees(program: str | Path, models: Path, pipelines: Path) -> None:
    for name in TREES:
        command = [program, "import", pipelines / name / "model.joblib", "--name", name]
        options = ["--data", pipelines / "passengers.csv", "--models", models]
        subprocess.run([*command, *options], check=True, capture_output=True)
