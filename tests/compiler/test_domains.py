"""A request outside a function's domain is refused just where the pipeline would raise."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, StackingClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MinMaxScaler, PowerTransformer, TargetEncoder
from sklearn.tree import DecisionTreeClassifier

import fitserve
from fitserve.errors import InvalidInput
from tests.pipelines import matrix

RANDOM = np.random.default_rng(0)
ROWS = pd.DataFrame(
    {
        "spend": RANDOM.uniform(0, 8, 200),
        "noise": RANDOM.uniform(0, 8, 200),
        "shop": RANDOM.choice([*"abc"], 200),
    }
)
ODD = [-1e4, -9.0, -1.0, 0.0, 3.0, 900.0, 1e4]
LOG, EXP = FunctionTransformer(np.log1p), FunctionTransformer(np.exp)
TREE = DecisionTreeClassifier(max_depth=3)
STACK = StackingClassifier([("line", LogisticRegression()), ("tree", TREE)], cv=2)
CASES = {
    "a stack": ([LOG], [SelectKBest(k=2), STACK], True),
    "a dropped column": ([MinMaxScaler(), LOG], [SelectKBest(k=1), TREE], True),
    "too large for a tree": ([MinMaxScaler(), EXP], [TREE], True),
    "box-cox": ([MinMaxScaler((1, 2)), PowerTransformer("box-cox")], [TREE], True),
    "imputed": ([MinMaxScaler(), LOG, SimpleImputer()], [LogisticRegression()], False),
    "infinite": ([MinMaxScaler(), EXP], [HistGradientBoostingClassifier(max_iter=3)], False),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("case", matrix(CASES, quick=["a dropped column"]))
def test_a_request_is_refused_where_the_pipeline_raises(case, tmp_path, monkeypatch):
    first, last, refuses = case
    monkeypatch.setattr("fitserve.publishing.saving.render_report", lambda *report: "")
    columns = make_column_transformer(
        (make_pipeline(*first), ["spend", "noise"]), (TargetEncoder(), ["shop"])
    )
    pipeline = make_pipeline(columns, *last).fit(ROWS, ROWS.spend + 3 * (ROWS.shop == "a") > 5)
    fitserve.import_model(pipeline, data=ROWS, name="odd", models=tmp_path)
    model, refused = fitserve.load("odd", models=tmp_path), 0
    for row in (
        {"spend": 2, "noise": 2, "shop": "a", n: x} for n in ("spend", "noise") for x in ODD
    ):
        try:
            (expected,) = pipeline.predict_proba(pd.DataFrame([row]))
        except ValueError:
            refused += 1
            for request in (row, [row, row]):
                with pytest.raises(InvalidInput, match=r"above -1|outside the range of a function"):
                    model.predict(request)
        else:
            found = model.predict_proba(row)["probabilities"]
            assert [*found.values()] == pytest.approx(expected)
    assert bool(refused) == refuses
