"""pandas and Polars frames and Arrow tables, in and out of the Python API.

None of those libraries is loaded until one of its frames is given.
"""

import sys
from collections.abc import Sequence
from importlib import import_module
from itertools import chain
from typing import Any

from fitserve.errors import MAX_PROBLEMS, InvalidInput, Problem, suggestion
from fitserve.keywords import Keywords
from fitserve.schema.spellings import class_key, match_columns

_CLASSES = {"pandas": ["DataFrame"], "polars": ["DataFrame"], "pyarrow": ["Table", "RecordBatch"]}
_NARROW_FLOATS = {"float": "float32", "halffloat": "float16"}


def is_frame(rows: object) -> bool:
    return _library(rows) is not None


def not_rows(given: object) -> InvalidInput:
    message = f"Expected a dict, a list of dicts or a data frame, not {type(given).__name__}."
    return InvalidInput([Problem(message, "rows_type")])


def _library(rows: object) -> str | None:
    for name, classes in _CLASSES.items():
        if any(isinstance(rows, getattr(sys.modules.get(name), each, ())) for each in classes):
            return name
    return None


def labelled_columns(frame: Any) -> list[tuple[str, Any]]:
    """Each column with its name, as pandas' or Arrow's. An index that has a name is a column."""
    if _library(frame) != "pandas":
        table = _polars_as_arrow(frame) if _library(frame) == "polars" else frame
        return list(zip(table.column_names, table.columns, strict=True))
    columns = [(str(label), column) for label, column in frame.items()]
    levels = [
        (str(name), frame.index.get_level_values(level).to_series())
        for level, name in enumerate(frame.index.names)
        if name is not None and str(name) not in dict(columns)
    ]
    return levels + columns


def _polars_as_arrow(frame: Any) -> Any:
    """Arrow has no integers of 128 bits. They get 64 where those hold them, or else are text."""
    polars = sys.modules["polars"]
    for column in frame.select(polars.col(polars.Int128, polars.UInt128)):
        narrow = column.cast(polars.Int64, strict=False)
        fits = narrow.null_count() == column.null_count()
        frame = frame.with_columns(narrow if fits else column.cast(polars.String))
    return frame.to_arrow()


def find_positions(
    labels: list[str], names: Sequence[str], ignored: Sequence[str]
) -> dict[str, int]:
    """Where each of a model's columns is among a frame's."""
    found = match_columns(names, labels, ignored)
    miscounted = [name for name in names if len(found[name]) != 1][:MAX_PROBLEMS]
    if miscounted:
        raise InvalidInput(
            [
                Problem(_miscounted(name, len(found[name]), labels), "missing", field=name)
                for name in miscounted
            ]
        )
    return {name: position for name, (position,) in found.items()}


def _miscounted(name: str, count: int, labels: list[str]) -> str:
    advice = "" if count else f" {suggestion(name, labels)}"
    return f"The frame must have one such column, and has {count}.{advice}"


def frame_columns(
    frame: Any, names: Sequence[str], ignored: Sequence[str] = ()
) -> dict[str, list[Any]]:
    """The named columns as plain values. Other columns are left unread."""
    columns = labelled_columns(frame)
    found = find_positions([label for label, _ in columns], names, ignored)
    return {name: plain_values(columns[position][1]) for name, position in found.items()}


def spare_columns(
    frame: Any, names: Sequence[str], features: Sequence[str]
) -> dict[str, list[Any]]:
    """Those of these ignored columns that the frame has. A value that JSON lacks is a text."""
    columns = labelled_columns(frame)
    found = match_columns(names, [label for label, _ in columns], features)
    return {
        name: [
            value if value is None or isinstance(value, str | int | float) else str(value)
            for value in plain_values(columns[positions[0]][1])
        ]
        for name, positions in found.items()
        if len(positions) == 1
    }


def plain_values(column: Any) -> list[Any]:
    """A column of pandas' or Arrow's as Python's values, with None for each missing one."""
    if hasattr(column, "dtype"):
        values: list[Any] = column.astype(object).where(column.notna(), None).tolist()
        kind = str(getattr(column.dtype, "numpy_dtype", column.dtype))
    else:
        if hasattr(column.type, "index_type"):
            column = column.cast(column.type.value_type)
        values, kind = column.to_pylist(), _NARROW_FLOATS.get(str(column.type), "")
    if kind not in _NARROW_FLOATS.values():
        return values
    # The client comes here too, and needs NumPy only once it is given a frame.
    import numpy as np

    from fitserve.schema.columns.number import as_written

    wide = as_written(np.array(values, np.float64), np.dtype(kind)).tolist()
    return [None if value is None else number for value, number in zip(values, wide, strict=True)]


def ranked_columns(name: str, measure: str, count: int) -> dict[str, type]:
    """The columns of a ranking, such as `top_1`, `top_1_probability` and `top_2`."""
    places = (f"{name}_{place}" for place in range(1, count + 1))
    return {key: kind for at in places for key, kind in ((at, str), (f"{at}_{measure}", float))}


def results_like(
    frame: Any,
    results: Sequence[dict[str, Any]],
    model: dict[str, Any],
    operation: str,
    options: Keywords,
) -> Any:
    """A frame of the same kind and index. Its columns and their types do not hang on the rows."""
    usual = _usual_result(model, operation, options)
    rows = [_flat(result, bool(options.get("top"))) for result in results or [usual]]
    names = dict.fromkeys(key for row in rows for key in row)
    columns = {name: [row.get(name) for row in rows] for name in names}
    typed = [usual["prediction"], *columns["prediction"]]
    if _library(frame) == "pandas":
        pandas = sys.modules["pandas"]
        if options.get("min_probability") is not None:  # Or a null would make the class 1 into 1.0.
            columns["prediction"] = pandas.array(typed)[1:]
        return pandas.DataFrame(columns)[: len(results)].set_axis(frame.index)
    if "contributions" in columns:
        columns["contributions"] = list(map(_with_values_as_text, columns["contributions"]))
    arrow = import_module("pyarrow")
    warnings = arrow.array(columns["warnings"], arrow.list_(arrow.string()))
    columns |= {"prediction": arrow.array(typed)[1:], "warnings": warnings}
    table = arrow.table(columns)[: len(results)]
    return sys.modules["polars"].from_arrow(table) if _library(frame) == "polars" else table


def _usual_result(model: dict[str, Any], operation: str, options: Keywords) -> dict[str, Any]:
    """One with the keys and types that a result of the described model has."""
    classes, top = model["classes"] or [], options.get("top")
    result: dict[str, Any] = {"prediction": classes[0] if classes else 0.0}
    if top or operation == "predict_proba":
        shown = classes[: int(top) if top else None]
        result["probabilities"] = dict.fromkeys(map(class_key, shown), 0.0)
    if operation != "predict_proba" and "predict_proba" in model["operations"]:
        result["probability"] = 0.0
    if options.get("interval"):
        result |= {"lower": 0.0, "upper": 0.0}
    if operation == "explain":
        entry = {"feature": "", "value": "", "contribution": 0.0}
        result |= {"score": 0.0, "baseline": 0.0, "contributions": [entry]}
    return result


def _flat(result: dict[str, Any], ranked: bool) -> dict[str, Any]:
    """With a key for each class or, if `ranked`, place."""
    row = {key: value for key, value in result.items() if key != "probabilities"}
    classes = result.get("probabilities", {})
    if ranked:
        places = ranked_columns("top", "probability", len(classes))
        row |= zip(places, chain.from_iterable(classes.items()), strict=True)
    else:
        row |= {f"probability_{name}": chance for name, chance in classes.items()}
    row["warnings"] = row.pop("warnings", [])
    return row


def _with_values_as_text(contributions: Any) -> list[dict[str, Any]]:
    """Arrow has no column that holds one feature's number and another's category."""
    return [
        entry | {"value": None if entry["value"] is None else str(entry["value"])}
        for entry in contributions
    ]
