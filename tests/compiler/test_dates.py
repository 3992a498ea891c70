import json
import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import HistGradientBoostingRegressor

from fitserve.compiler.dates import DateParts, date_parts
from tests.pipelines import compiled, expected, fitted, table

WITHOUT_FITSERVE = """
import sys
sys.modules["fitserve"] = None
import joblib, pandas
rows = pandas.DataFrame({"joined": ["2019-06-01T08:00", "2024-02-29", None]})
print(joblib.load(sys.argv[1]).predict(rows).tolist())
"""


def on_dates(step):
    columns = ColumnTransformer([("dates", step, ["joined"])])
    return fitted("value", columns, HistGradientBoostingRegressor(max_iter=5))


@pytest.mark.slow
def test_a_pipeline_that_reads_dates_opens_where_fitserve_cannot_be_imported(tmp_path):
    pipeline = on_dates(date_parts())
    joblib.dump(pipeline, tmp_path / "model.joblib")
    command = [sys.executable, "-c", WITHOUT_FITSERVE, tmp_path / "model.joblib"]
    answers = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    rows = pd.DataFrame({"joined": np.array(["2019-06-01T08:00", "2024-02-29", "NaT"], "M8[s]")})
    assert answers == pipeline.predict(rows).tolist()
    assert len(set(answers)) > 1


def test_a_format_1_pipelines_dates_compile_to_the_same_answers():
    answers = compiled(on_dates(DateParts())).scorer.many(table()[0])
    assert answers == pytest.approx(expected(on_dates(date_parts()), table()[0]))
