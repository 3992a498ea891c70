"""Gives back the pandas frame that was saved as Parquet."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa


def saved_frame(
    schema: Any, batches: Sequence[Any], names: Sequence[str]
) -> tuple[pd.DataFrame, dict[str, bool]]:
    """The frame, and whether each categorical that had to be made anew has all its categories.

    Parquet keeps only strings as categories. Others are taken to ascend, as `astype` has them.
    """
    table, noted = pa.Table.from_batches(batches, schema), schema.pandas_metadata or {}
    flat = json.dumps({"columns": [], **noted, "index_columns": [], "column_indexes": []})
    try:
        frame = table.replace_schema_metadata({"pandas": flat}).to_pandas()
    except (pa.ArrowException, LookupError, TypeError, ValueError):
        # Another tool may have changed the columns, and kept what pandas noted of them.
        frame = table.to_pandas(ignore_metadata=True)
    frame, complete = frame.set_axis(names, axis=1), {}
    fields = {own.get("field_name"): own.get("metadata") or {} for own in noted.get("columns", ())}
    for name, field in zip(names, schema, strict=True):
        column, own = frame[name], fields.get(field.name, {})
        if "num_categories" in own and column.dtype != "category":
            values = pd.Series(table[field.name].to_pylist(), dtype=object)
            categories = sorted(set(values.dropna()))
            frame[name] = pd.Categorical(values, categories, ordered=bool(own.get("ordered")))
            complete[name] = len(categories) == own["num_categories"]
        elif column.dtype == object:
            frame[name] = column.where(column.notna(), np.nan)
    return frame, complete
