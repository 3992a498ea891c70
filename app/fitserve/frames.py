"""Data frames in and out of the Python API, without importing pandas until one is given."""

import sys
from collections.abc import Sequence
from typing import Any

from fitserve.errors import InvalidInput, Problem, suggestion


def is_frame(rows: object) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(rows, pandas.DataFrame)


def frame_columns(frame: Any, names: Sequence[str]) -> dict[str, list[Any]]:
    """The named columns as plain values, with None for each gap. Other columns are left unread."""
    labels = [str(label).strip() for label in frame.columns]
    problems = [
        Problem(_miscounted(name, count, labels), "missing", field=name)
        for name in names
        if (count := labels.count(name.strip())) != 1
    ]
    if problems:
        raise InvalidInput(problems)
    return {name: _values(frame.iloc[:, labels.index(name.strip())]) for name in names}


def _miscounted(name: str, count: int, labels: list[str]) -> str:
    advice = "" if count else f" {suggestion(name, labels)}"
    return f"The frame must have one such column, and has {count}.{advice}"


def _values(column: Any) -> list[Any]:
    if str(column.dtype).lower() in ("float16", "float32"):
        # By way of its shortest spelling, so that 7.9 does not become 7.900000095.
        column = column.astype(str).astype(float)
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
