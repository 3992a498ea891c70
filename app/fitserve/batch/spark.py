"""`fitserve.spark_udf`: a version's files travel with the job, and score its Arrow batches."""

import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Unpack

import pyarrow as pa

from fitserve.arrow import cells_of
from fitserve.batch.answers import answer_columns, predict_batch
from fitserve.errors import UsageError, missing_extra
from fitserve.frames import find_positions
from fitserve.keywords import Keywords
from fitserve.schema.cells import Cells
from fitserve.serving.model import Model
from fitserve.serving.request import Options
from fitserve.serving.tabular import table_columns
from fitserve.store.folder import ModelFolder
from fitserve.store.version import scoring_files
from fitserve.tables.arrays import is_text
from fitserve.tables.writing import ADDED_TYPES, answer_array


def spark_udf(
    spark: Any,
    name: str,
    models: str | os.PathLike[str] = "models",
    version: int | None = None,
    *,
    trust_pickles: bool = False,
    **options: Unpack[Keywords],
) -> Callable[..., Any]:
    """A function for `DataFrame.withColumn`, which gives a struct of each row's answers.

    It takes columns or one struct of them, and matches them to the model's by name. With no
    arguments it takes the columns that are named as the model's are. `options` are those of a
    prediction, such as `threshold` and `missing`.
    """
    try:
        from pyspark.sql.functions import arrow_udf, col, struct
        from pyspark.sql.pandas.types import from_arrow_schema
    except ImportError:
        raise missing_extra("spark_udf, with PySpark 4.1 or later,", "spark") from None
    if not hasattr(spark, "createDataFrame"):
        raise UsageError("Give the SparkSession first: fitserve.spark_udf(spark, NAME).")
    model = Model(ModelFolder(models, trust_pickles).open(name, version))
    asked = Options.read(**options)
    columns = answer_columns(model, asked)
    files = tuple(
        (file, (model.path / file).read_bytes()) for file in scoring_files(model.manifest)
    )
    packed = _Packed(model.name, model.version, files, trust_pickles)
    schema = pa.schema((key, ADDED_TYPES[kind]) for key, kind in columns.items())
    score = arrow_udf(lambda rows: _scored(rows, packed, asked, schema), from_arrow_schema(schema))
    own = [col("`" + name.replace("`", "``") + "`") for name in model.schema.names]
    return lambda *columns: score(struct(*(columns or own)))


@dataclass(frozen=True)
class _Packed:
    """The files that serving reads: the plan, and no report or scikit-learn pipeline."""

    name: str
    version: int
    files: tuple[tuple[str, bytes], ...]
    trust_pickles: bool


@lru_cache(4)
def _unpacked(packed: _Packed) -> Model:
    """An executor opens it once, with the checks of any version, so its probes are replayed."""
    with tempfile.TemporaryDirectory() as models:
        (path := Path(models, packed.name, str(packed.version))).mkdir(parents=True)
        for name, content in packed.files:
            (path / name).write_bytes(content)
        return Model(ModelFolder(models, packed.trust_pickles).open(packed.name, packed.version))


def _scored(rows: Any, packed: _Packed, options: Options, schema: Any) -> Any:
    model = _unpacked(packed)
    if rows.type.num_fields == 1 and pa.types.is_struct(rows.type[0].type):
        [rows] = rows.flatten()
    found = find_positions(rows.type.names, model.schema.names, model.schema.ignored)
    given = rows.flatten()
    cells = {name: _cells(given[position]) for name, position in found.items()}
    batch = model.validator.columns(cells, options.fill, keep_going=True)
    answers = table_columns(predict_batch(model, batch, options)).values()
    columns = map(answer_array, answers, answer_columns(model, options).values())
    return pa.StructArray.from_arrays(list(columns), fields=list(schema))


def _cells(column: Any) -> Cells:
    return cells_of(column.dictionary_encode() if is_text(column) else column)
