"""pandas and Polars frames and Arrow tables, in and out of the Python API.

None of those libraries is loaded until one of its frames is given. A frame is whatever has columns
and Arrow's PyCapsule interface.
"""

import gc
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from fitserve.errors import MAX_PROBLEMS, InvalidInput, Problem, suggestion
from fitserve.keywords import Keywords
from fitserve.schema.spellings import match_columns, written

_NARROW_FLOATS = {"float": "float32", "halffloat": "float16"}


def is_frame(rows: object) -> bool:
    return is_pandas(rows) or (
        hasattr(rows, "__arrow_c_stream__") and hasattr(type(rows), "columns")
    )


def is_pandas(rows: object) -> bool:
    """Only pandas has an index, and columns of objects, which Arrow cannot hold."""
    return isinstance(rows, getattr(sys.modules.get("pandas"), "DataFrame", ()))


def _is_polars(rows: object) -> bool:
    return isinstance(rows, getattr(sys.modules.get("polars"), "DataFrame", ()))


def not_rows(given: object) -> InvalidInput:
    message = f"Expected a dict, a list of dicts or a data frame, not {type(given).__name__}."
    return InvalidInput([Problem(message, "rows_type")])


def labelled_columns(frame: Any) -> list[tuple[str, Any]]:
    """Each column with its name, as pandas' or Arrow's. An index that has a name is a column."""
    if not is_pandas(frame):
        table = (
            _polars_as_arrow(frame) if _is_polars(frame) else import_module("pyarrow").table(frame)
        )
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


def select_columns(
    frame: Any, names: Sequence[str], ignored: Sequence[str] = (), spare: Sequence[str] = ()
) -> dict[str, Any]:
    """The named columns, and those of the `spare` ones that the frame has."""
    columns = labelled_columns(frame)
    labels = [label for label, _ in columns]
    found = find_positions(labels, names, ignored)
    found |= {
        name: at[0] for name, at in match_columns(spare, labels, names).items() if len(at) == 1
    }
    return {name: columns[position][1] for name, position in found.items()}


def as_arrow(column: Any) -> Any:
    """A column as pyarrow's, with its strings in a dictionary.

    None if only Python's objects hold its values as they are, as when their types are mixed.
    """
    arrow, dtype = import_module("pyarrow"), str(getattr(column, "dtype", ""))
    if dtype and _holds_labels(column.dtype):
        codes, values = column.factorize()
        labels = arrow.array(map(written, values), arrow.string())
        return arrow.DictionaryArray.from_arrays(codes, labels, mask=codes < 0)
    try:
        # NaN is missing as it stands, and looking for it takes as long as the rest.
        array = arrow.array(column, from_pandas=dtype != "float64") if dtype else column
    except (arrow.ArrowException, TypeError, ValueError, OverflowError):
        return None
    kind = array.type.value_type if arrow.types.is_dictionary(array.type) else array.type
    if kind in (arrow.string(), arrow.large_string(), arrow.string_view()):
        return array.dictionary_encode()
    is_plain = arrow.types.is_primitive(kind) or arrow.types.is_decimal(kind)
    return array if kind == arrow.bool_() or (is_plain and dtype != "object") else None


def _holds_labels(dtype: Any) -> bool:
    """Whether it is of durations, periods or intervals, which are read as pandas spells them."""
    values = dtype.categories.dtype if hasattr(dtype, "categories") else dtype
    return values.kind == "m" or str(values).startswith(("period", "interval"))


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


def frame_like(frame: Any, columns: Mapping[str, Any], options: Keywords) -> Any:
    """Results as a frame of the same kind and index. Each column is a list, or pyarrow's.

    Any rows in front of the frame's own number are there only to give the lists their types.
    """
    spare = len(columns["prediction"]) - len(frame)
    if not is_pandas(frame):
        table = import_module("pyarrow").table(dict(columns))[spare:]
        return sys.modules["polars"].from_arrow(table) if _is_polars(frame) else table
    pandas, series = sys.modules["pandas"], {}
    for name, column in columns.items():
        # Or a null would make the class 1 into 1.0.
        has_nulls = name == "prediction" and options.get("min_probability") is not None
        series[name] = _series(column, has_nulls)
    return pandas.DataFrame(series, copy=False)[spare:].set_axis(frame.index)


def _series(column: Any, has_nulls: bool) -> Any:
    pandas = sys.modules["pandas"]
    if isinstance(column, list):
        holds_lists = not column or isinstance(column[0], list)
        return pandas.Series(
            pandas.array(column) if has_nulls else column, dtype=object if holds_lists else None
        )
    if import_module("pyarrow").types.is_list(column.type):
        with uncollected():
            return _series(column.to_pylist(), False)
    if has_nulls:
        nullable = {"bool": "boolean", "int64": "Int64", "double": "Float64"}.get(
            str(column.type), "string"
        )
        return column.to_pandas(types_mapper=lambda _: pandas.api.types.pandas_dtype(nullable))
    return column.to_pandas().copy()


@contextmanager
def uncollected() -> Iterator[None]:
    """While a list is made for each row, the garbage collector would take longer than the model."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
