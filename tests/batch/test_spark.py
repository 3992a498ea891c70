"""`fitserve.spark_udf` on real PySpark, with two executors in processes of their own."""

import shutil
from datetime import UTC, datetime, timedelta

import pandas as pd
import pytest

import fitserve
from fitserve.errors import BadRequest, NotFound
from fitserve.store.folder import EXAMPLES
from fitserve.tables.reading import read_table
from tests.processes import eventually
from tests.sparks import spark_session

pytestmark = pytest.mark.spark

TYPES = "pclass int, sex string, age double, sibsp long, parch long, fare float, embarked string"
NAMES = [field.split()[0] for field in TYPES.split(", ")]
GOOD = [(1 + n % 3, "male", n + 0.5 if n % 7 else None, n % 2, 0, n + 0.1, "S") for n in range(40)]
BAD = [(3, "robot", 22.0, 1, 0, 7.25, "S"), (3, "male", 22.0, None, 0, 7.25, "S")]


@pytest.fixture(scope="module")
def spark():
    with spark_session("local-cluster[2,1,1024]") as session:
        known = session.sparkContext._jsc.sc().getExecutorMemoryStatus
        eventually(lambda: known().size() == 3, seconds=180)  # With the driver.
        session.conf.set("spark.sql.execution.arrow.maxRecordsPerBatch", 8)
        yield session


def scored(frame, answer):
    return [row.answer.asDict() for row in frame.withColumn("answer", answer).collect()]


def test_executors_need_no_model_folder_and_answer_as_the_server_does(spark, tmp_path):
    shutil.copytree(EXAMPLES / "titanic", tmp_path / "models/titanic")
    udf = fitserve.spark_udf(spark, "titanic", models=tmp_path / "models")
    shutil.rmtree(tmp_path / "models")
    frame = spark.createDataFrame(BAD[:1] + GOOD + BAD[1:], TYPES)
    first, *good, last = scored(frame, udf())
    records = [dict(zip(NAMES, row, strict=True)) for row in GOOD]
    results = fitserve.load("titanic", EXAMPLES).predict_proba(records)
    for row, result in zip(good, results, strict=True):
        assert row.pop("warnings") == result.get("warnings")
        chances = {
            f"probability_{k}": pytest.approx(p, abs=1e-12)
            for k, p in result["probabilities"].items()
        }
        assert row == {"prediction": result["prediction"], **chances, "error": None}
    assert first.pop("error").startswith("sex: 'robot' is not one of")
    assert last.pop("error") == "sibsp: A value is required."
    assert {*first.values(), *last.values()} == {None}


def test_columns_are_matched_by_name_however_they_are_given(spark):
    from pyspark.sql.functions import lit, struct

    udf = fitserve.spark_udf(spark, "titanic", EXAMPLES)
    frame = spark.createDataFrame(GOOD, TYPES)
    expected = scored(frame, udf())
    frame = frame.withColumnRenamed("age", "Age").withColumn("other", lit(1))
    assert scored(frame, udf(*reversed(frame.columns))) == expected
    assert scored(frame, udf(struct("*"))) == expected
    with pytest.raises(Exception, match="field 'pclass': The frame must have one such column"):
        scored(frame, udf("sex"))


def test_a_predictions_options_apply_and_are_checked_on_the_driver(spark):
    udf = fitserve.spark_udf(spark, "titanic", EXAMPLES, missing="fill", threshold=0)
    [row] = scored(spark.createDataFrame(BAD[1:], TYPES), udf())
    assert (row["prediction"], row["warnings"]) == (
        "survived",
        ["sibsp: Missing, so it was filled in."],
    )
    with pytest.raises(BadRequest, match="two classes"):
        fitserve.spark_udf(spark, "iris", EXAMPLES, threshold=0.5)
    with pytest.raises(NotFound):
        fitserve.spark_udf(spark, "absent", EXAMPLES)


def test_a_regression_reads_times_in_the_sessions_zone(spark, tmp_path):
    spark.conf.set("spark.sql.session.timeZone", "Asia/Tokyo")
    times = [datetime(2024, 1, 1, tzinfo=UTC) + timedelta(hours=7 * n) for n in range(200)]
    rows = pd.DataFrame({"at.local": pd.Series(times).dt.tz_convert("Asia/Tokyo")})
    rows["y"] = rows["at.local"].dt.hour.between(9, 17) * 10 + rows.index % 7 / 7
    model = fitserve.train(rows, "y", models=tmp_path, independent=True, keep="at.local")
    frame = spark.createDataFrame([(time,) for time in times], "`at.local` timestamp")
    answers = scored(frame, fitserve.spark_udf(spark, "y", tmp_path)())
    expected = model.predict(rows)["prediction"]
    assert expected.max() - expected.min() > 5
    assert [row["prediction"] for row in answers] == pytest.approx(expected.tolist())


def test_a_folder_that_spark_wrote_is_a_table(spark, tmp_path):
    frame = spark.createDataFrame([(1, "a/b"), (2, None), (3, "c d")], "n int, key string")
    frame.write.partitionBy("key").parquet(str(tmp_path / "parts"))
    rows = zip(*read_table(tmp_path / "parts").columns.values(), strict=True)
    assert sorted(rows) == [("1", "a/b"), ("2", None), ("3", "c d")]
