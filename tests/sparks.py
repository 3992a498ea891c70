"""A real Spark on loopback, for tests and benchmarks."""

import os
import sys
from contextlib import contextmanager


@contextmanager
def spark_session(master):
    from pyspark.sql import SparkSession

    os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
    # Executors' launcher looks for this, which only Spark's own scripts set.
    os.environ.setdefault("SPARK_SCALA_VERSION", "2.13")
    settings = {
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.driver.host": "127.0.0.1",
        "spark.sql.shuffle.partitions": "2",
    }
    spark = SparkSession.builder.master(master).config(map=settings).getOrCreate()
    try:
        yield spark
    finally:
        spark.stop()
