"""What SageMaker adds to MLflow's protocol: CSV with no header, one answer a line, and custom
attributes. MLflow's CSV has a header, under the same route and type.
"""

import csv
import io
import json
import re
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

import numpy as np
import orjson

from fitserve.errors import MAX_PROBLEMS, BadRequest, TooLarge, nearest, quoted
from fitserve.protocols.endpoint import (
    PARAMETERS,
    Endpoint,
    from_positions,
    from_table,
    is_numbering,
    listed_warnings,
)
from fitserve.schema.cells import plain
from fitserve.schema.columns import Column, Schema
from fitserve.schema.spellings import FORMULA, NUMBER, match_columns, name_key
from fitserve.serving.prediction import Prediction
from fitserve.serving.request import Rows

_MOST_COMPARISONS = 2000
_MOST_SHARED = 50_000
_LINE_WORK, _CELL_WORK = 2, 0.3  # Microseconds.
_SAY_WHICH = "Send the Content-Type 'text/csv; header=present' or 'text/csv; header=absent'."

_ATTRIBUTES_LENGTH = 1024
_ATTRIBUTE = re.compile(rf"(?:^|[\s,;&])({'|'.join(PARAMETERS)})=([^\s,;&]*)")


def read_csv(endpoint: Endpoint, body: bytes, has_header: bool | None) -> Rows:
    ends = max(body.count(b"\n"), body.count(b"\r"))
    endpoint.spend(ends * _LINE_WORK + body.count(b",") * _CELL_WORK)
    lines = _lines(body)
    if (first := next(filter(None, lines), None)) is None:
        raise BadRequest("The body is empty. Send CSV.")
    schema = endpoint.model.schema
    if has_header is None:
        has_header = _is_header(schema, first)
    if not has_header:
        endpoint.check_width(len(first), "The CSV, which has no header of known names,")
        return from_positions(endpoint, _rows(endpoint, _lines(body), len(first)))
    rows = _rows(endpoint, lines, len(first))
    if len(first) > 1 and not first[0]:  # pandas writes its index under an empty name.
        first, rows = first[1:], [row[1:] for row in rows]
    first = first[: len(schema.names) + len(schema.ignored) + 1]  # One more is already too many.
    for name, positions in match_columns(schema.names + schema.ignored, first).items():
        for position in positions:
            first[position] = name
    return from_table(endpoint, first, rows)


def _lines(body: bytes) -> Iterator[list[str]]:
    csv.field_size_limit(max(csv.field_size_limit(), len(body)))  # The validator limits a text.
    text = io.TextIOWrapper(io.BytesIO(body.rstrip(b"\r\n")), "utf-8-sig", newline="")
    reader = csv.reader(text, strict=True)
    try:
        yield from reader
    except UnicodeDecodeError:
        raise BadRequest("The CSV is not UTF-8. Send it as UTF-8.") from None
    except csv.Error as error:
        raise BadRequest(f"Line {reader.line_num:,} is not valid CSV: {error}.") from None


def _rows(endpoint: Endpoint, lines: Iterator[list[str]], width: int) -> list[list[str | None]]:
    """An empty cell is a missing value. So is an empty line, if there is only one column."""
    limit = endpoint.limits.rows
    rows: list[list[str | None]] = []
    shared: dict[str, str | None] = {"": None}  # A short cell takes twenty times its bytes.
    for line in filter(None, lines) if width > 1 else lines:
        if len(rows) == limit:
            raise TooLarge(f"The CSV has more than {limit:,} rows. Send them in several requests.")
        if line and len(line) != width:
            raise BadRequest(
                f"Row {len(rows)} has {len(line):,} values, and the first line has {width:,}. "
                "Separate values with commas, and quote those that hold one."
            )
        if len(shared) > _MOST_SHARED:
            shared = {"": None}
        rows.append([*map(shared.setdefault, line, line)] or [None])
    return rows


def _is_header(schema: Schema, line: list[str]) -> bool:
    """Whether more of the cells are names of features than are values. A doubt is refused."""
    cells = [cell.strip() for cell in line[: len(schema.names) + len(schema.ignored) + 1]]
    columns = schema.columns if len(line) == len(schema.names) else ()
    known = {name.strip() for name in schema.names}
    kinds = [(cell in known, _is_value(cell, col)) for cell, col in zip_longest(cells, columns)]
    names, values = kinds.count((True, False)), kinds.count((False, True))
    if names > values:
        return True
    neither = [
        cell
        for cell, column, kind in zip_longest(cells, columns, kinds)
        if cell and not any(kind) and not _is_only_text(cell, column)
    ][: min(MAX_PROBLEMS, _MOST_COMPARISONS // len(known) + 1)]
    slips = [
        f"{quoted(cell)} is nearly {quoted(meant)}"
        for cell in neither
        if (meant := nearest(cell, known, 0.75))
    ]
    if names + len(slips) > values:
        raise BadRequest(f"The first line may be a misspelt header: {slips[0]}. {_SAY_WHICH}")
    could_be_names = kinds.count((True, True)) > values and len({*cells}) == len(cells)
    if could_be_names or (len(cells) > 2 and is_numbering(cells)):
        raise BadRequest(f"The first line could be a header or a row. {_SAY_WHICH}")
    return False


def _is_value(cell: str, column: Column | None) -> bool:
    """Whether it is a number, or what training saw in its column. Any cell could be a text."""
    return bool(NUMBER.fullmatch(cell)) or (column is not None and column.knows(cell))


def _is_only_text(cell: str, column: Column | None) -> bool:
    """Many words are near a name, as 'test' is near 'text'. A slip keeps the name's letters."""
    if column is None or column.type != "text":
        return False
    given, name = name_key(cell), name_key(column.name)
    return sorted(given) != sorted(name) and (name not in given or " " in cell)


def decode_attributes(attributes: str) -> dict[str, str]:
    """The parameters among a request's custom attributes, such as `threshold=0.9`."""
    return dict(_ATTRIBUTE.findall(attributes))


def encode_attributes(prediction: Prediction) -> bytes:
    """The number of warnings and the first few, as JSON in ASCII."""
    warnings = listed_warnings(prediction)
    shown = warnings[:10]
    summary: dict[str, Any] = {"warning_count": len(warnings), "warnings": shown}
    while len(text := json.dumps(summary)) > _ATTRIBUTES_LENGTH:
        shown.pop()
    return text.encode()


def encode_json_lines(prediction: Prediction) -> bytes:
    whole_rows = prediction.operation == "predict_proba"
    rows = np.asarray(prediction.answers).tolist() if whole_rows else plain(prediction.labels)
    return b"".join(orjson.dumps(row) + b"\n" for row in rows)


def encode_csv(prediction: Prediction) -> bytes:
    if prediction.operation == "predict_proba":
        rows = np.asarray(prediction.answers).tolist()
    else:
        texts = map(prediction.model.task.as_text, plain(prediction.labels))
        rows = [[_inert(text)] for text in texts]
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()


def _inert(label: str) -> str:
    """The label, after an apostrophe if a spreadsheet would run it as a formula."""
    return f"'{label}" if FORMULA.match(label) and not NUMBER.fullmatch(label) else label
