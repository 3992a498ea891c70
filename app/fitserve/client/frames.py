"""A frame's rows as the bodies of requests, and their answers as a frame.

They travel as Arrow streams where both ends can, and else as JSON, which needs no other library.
"""

from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec
from itertools import chain
from typing import Any

from fitserve.frames import (
    as_arrow,
    frame_like,
    is_pandas,
    plain_values,
    ranked_columns,
    select_columns,
)
from fitserve.keywords import ARROW_STREAM, Keywords
from fitserve.schema.spellings import class_key, written

_HEADERS = 2000
"""Bytes for each column, within which a stream's headers would crowd out its rows."""


def sent_columns(frame: Any, model: dict[str, Any]) -> dict[str, Any]:
    """The features and, for the prediction log, any key and columns of groups and time."""
    names = [feature["name"] for feature in model["features"]]
    ignored = [*filter(None, [model["target"], *(column["name"] for column in model["dropped"])])]
    validation = model.get("validation") or {}
    recorded = {model.get("key"), validation.get("column"), validation.get("time")}
    return select_columns(frame, names, ignored, [name for name in ignored if name in recorded])


def as_records(columns: dict[str, Any], model: dict[str, Any]) -> list[dict[str, Any]]:
    """In a column that is only recorded, a value that JSON lacks is a text."""
    features = {feature["name"] for feature in model["features"]}
    cells = [
        plain_values(column) if name in features else map(_or_text, plain_values(column))
        for name, column in columns.items()
    ]
    return [dict(zip(columns, row, strict=True)) for row in zip(*cells, strict=True)]


def _or_text(value: Any) -> Any:
    return value if value is None or isinstance(value, str | int | float) else str(value)


def as_table(columns: dict[str, Any], model: dict[str, Any]) -> Any:
    """An Arrow table, or None if the server, this Python or a column's values cannot have one."""
    if ARROW_STREAM not in model.get("media_types", ()) or not find_spec("pyarrow"):
        return None
    if len(columns) * _HEADERS > model["limits"]["body_bytes"]:
        return None
    arrays = {name: _array(column) for name, column in columns.items()}
    if any(array is None for array in arrays.values()):
        return None
    return import_module("pyarrow").table(arrays).combine_chunks()


def _array(column: Any) -> Any:
    """Dates, UUIDs and the like that pandas holds as objects go as the texts that JSON has."""
    if (array := as_arrow(column)) is not None:
        return array
    values = plain_values(column)
    texts = [None if value is None else written(value) for value in values]
    if texts.count(None) > sum(value is None for value in values):
        return None
    return import_module("pyarrow").array(texts).dictionary_encode()


def stream_of(table: Any) -> bytes:
    """Of each dictionary, only the values of these rows are sent."""
    arrow = import_module("pyarrow")
    columns = [column.combine_chunks() for column in table.columns]
    for at, column in enumerate(columns):
        if arrow.types.is_dictionary(column.type):
            used = column.indices.dictionary_encode()
            values = column.dictionary
            if arrow.types.is_string_view(values.type):  # Which pyarrow cannot take from.
                values = values.cast(arrow.large_string())
            values = values.take(used.dictionary)
            columns[at] = arrow.DictionaryArray.from_arrays(used.indices, values, safe=False)
    batch, sink = arrow.record_batch(columns, table.column_names), arrow.BufferOutputStream()
    with arrow.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return bytes(sink.getvalue())


def from_streams(frame: Any, streams: Sequence[bytes], options: Keywords) -> Any:
    arrow = import_module("pyarrow")
    table = arrow.concat_tables(arrow.ipc.open_stream(stream).read_all() for stream in streams)
    columns = dict(zip(table.column_names, table.columns, strict=True))
    return frame_like(frame, columns, options)


def from_results(
    frame: Any,
    results: Sequence[dict[str, Any]],
    model: dict[str, Any],
    operation: str,
    options: Keywords,
) -> Any:
    """A made-up result comes first, so that the columns' types do not hang on the rows."""
    usual = _usual_result(model, operation, options)
    rows = [_flat(result, bool(options.get("top"))) for result in (usual, *results)]
    names = dict.fromkeys(key for row in rows[1:] or rows for key in row)
    columns = {name: [row.get(name) for row in rows] for name in names}
    for name in () if is_pandas(frame) else columns.keys() & {"contributions", "explanations"}:
        columns[name] = list(map(_with_values_as_text, columns[name]))
    return frame_like(frame, columns, options)


def _usual_result(model: dict[str, Any], operation: str, options: Keywords) -> dict[str, Any]:
    """One with the keys and types that a result of the described model has."""
    classes, top = model["classes"] or [], options.get("top")
    result: dict[str, Any] = {"prediction": classes[0] if classes else 0.0, "warnings": [""]}
    gives_all = operation == "predict_proba" or model.get("thresholds")
    if top or gives_all:
        shown = classes[: int(top) if top else None]
        result["probabilities"] = dict.fromkeys(map(class_key, shown), 0.0)
    if not gives_all and "predict_proba" in model["operations"]:
        result["probability"] = 0.0
    if options.get("interval"):
        result |= {"lower": 0.0, "upper": 0.0}
    entry: dict[str, Any] = {"feature": "", "value": "", "contribution": 0.0}
    if any(feature["type"] == "text" for feature in model["features"]):
        entry["words"] = [{"word": "", "contribution": 0.0}]
    why = {"score": 0.0, "baseline": 0.0, "contributions": [entry]}
    if model.get("thresholds"):
        result["prediction"], why = classes, {"explanations": [{"label": "", **why}]}
    return result | why if operation == "explain" else result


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
        entry | {"contributions": _with_values_as_text(entry["contributions"])}
        if "label" in entry
        else entry | {"value": None if entry["value"] is None else str(entry["value"])}
        for entry in contributions
    ]
