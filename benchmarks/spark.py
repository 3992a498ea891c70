"""Scores a million Titanic rows in Spark with `fitserve.spark_udf`, and with MLflow's.

    python -m benchmarks.spark [ROWS]

Both score the same cached frame on two cores, with the same fitted model, in one session. MLflow
gives the two probabilities alone, from the running environment. The exit status is 1 if fitserve is
slower or disagrees.
"""

import csv
import os
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

import joblib
import pandas as pd
from pyspark.sql import functions as sql

import fitserve
from fitserve.store.folder import EXAMPLES
from tests.public_data import public_file
from tests.sparks import spark_session

REPEATS = 3


def write_passengers(path: Path, rows: int) -> None:
    """Real rows drawn at random. Each gets a fare of its own, so that no cache can flatter."""
    with public_file("titanic.csv").open(newline="") as file:
        real = list(csv.DictReader(file))
    chance = random.Random(0)
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, real[0], lineterminator="\n")
        writer.writeheader()
        for _ in range(rows):
            row = chance.choice(real)
            writer.writerow(row | {"fare": round(float(row["fare"]) * chance.uniform(0.9, 1), 4)})


def mlflow_udf(spark, pipeline, folder: Path):
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    import mlflow.pyfunc
    import mlflow.sklearn

    # With no signature, MLflow spends no time on checking the rows.
    mlflow.sklearn.save_model(
        pipeline,
        folder,
        pyfunc_predict_fn="predict_proba",
        serialization_format="cloudpickle",
        pip_requirements=[],
    )
    return mlflow.pyfunc.spark_udf(spark, str(folder), "array<double>", env_manager="local")


def seconds(frame, answer) -> float:
    start = time.perf_counter()
    frame.select(answer.alias("answer")).write.format("noop").mode("overwrite").save()
    return time.perf_counter() - start


def main() -> None:
    rows = int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000
    pipeline = joblib.load(EXAMPLES / "titanic/1/model.joblib")
    names = list(pipeline.feature_names_in_)
    with tempfile.TemporaryDirectory() as folder, spark_session("local[2]") as spark:
        data, stored = Path(folder, "in.csv"), Path(folder, "in.parquet")
        write_passengers(data, rows)
        pd.read_csv(data, usecols=names, dtype={"pclass": str}).to_parquet(stored)
        frame = spark.read.parquet(str(stored)).repartition(2).cache()
        ours = fitserve.spark_udf(spark, "titanic", EXAMPLES, version=1)()
        theirs = mlflow_udf(spark, pipeline, Path(folder, "mlflow"))(sql.struct(*names))
        # This also fills the cache, and has each worker import its libraries and load both models.
        apart = sql.abs(ours["probability_survived"] - theirs[1])
        agreeing = frame.select(sql.count_if(apart < 1e-9)).first()[0]
        # Turn about, so that a drift in the machine's speed falls on both.
        runs = [(seconds(frame, ours), seconds(frame, theirs)) for _ in range(REPEATS)]
    own, peer = map(statistics.median, zip(*runs, strict=True))
    print(f"{rows:,} rows, the median of {REPEATS} runs\n\n| | Seconds |\n| --- | --- |")
    print(f"| fitserve.spark_udf | {own:.2f} |\n| mlflow.pyfunc.spark_udf | {peer:.2f} |")
    checks = {"the probabilities differ": agreeing != rows, "fitserve is slower": own > peer}
    if misses := [miss for miss, happened in checks.items() if happened]:
        sys.exit(f"Missed: {', '.join(misses)}.")


if __name__ == "__main__":
    main()
