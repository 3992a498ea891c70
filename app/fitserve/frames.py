"""Data frames in and out of the Python API, without importing pandas until one is given."""

import sys
from collections.abc import Sequence
from typing import Any

from fitserve.errors import MAX_PROBLEMS, InvalidInput, Problem, suggestion
from fitserve.schema.names import match_columns


def is_frame(rows: object) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(rows, pandas.DataFrame)


def frame_columns(
    frame: Any, names: Sequence[str], ignored: Sequence[str] = ()
) -> dict[str, list[Any]]:
    """The named columns as plain values, with None for each gap. Other columns are left unread."""
    labels = list(map(str, frame.columns))
    found = match_columns(names, labels, ignored)
    miscounted = [name for name in names if len(found[name]) != 1][:MAX_PROBLEMS]
    if miscounted:
        raise InvalidInput(
            [
                Problem(_miscounted(name, len(found[name]), labels), "missing", field=name)
                for name in miscounted
            ]
        )
    return {name: _values(frame.iloc[:, position]) for name, (position,) in found.items()}


def _miscounted(name: str, count: int, labels: list[str]) -> str:
    advice = "" if count else f" {suggestion(name, labels)}"
    return f"The frame must have one such column, and has {count}.{advice}"


def _values(column: Any) -> list[Any]:
    if (kind := str(column.dtype).lower()) in ("float16", "float32"):
        # The client comes here too, and needs NumPy only once it is given a frame.
        import numpy as np

        from fitserve.schema.floats import as_written

        wide = as_written(column.to_numpy(kind, na_value=np.nan), np.dtype(kind))
        column = sys.modules["pandas"].Series(wide)
    values: list[Any] = column.astype(object).where(column.notna(), None).tolist()
    return values


def results_frame(results: Sequence[dict[str, Any]], index: Any) -> Any:
    """One row a result: `probabilities` become a `probability_CLASS` column for each class."""
    rows = []
    for result in results:
        row = {key: value for key, value in result.items() if key != "probabilities"}
        row |= {f"probability_{k}": p for k, p in result.get("probabilities", {}).items()}
        row["warnings"] = row.pop("warnings", [])
        rows.append(row)
    columns = None if rows else ["prediction", "warnings"]
    return sys.modules["pandas"].DataFrame(rows, index=index, columns=columns)
