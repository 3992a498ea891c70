"""Reads the formats that name their own columns: Parquet and JSON Lines."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from fitserve.errors import BadTable, quoted
from fitserve.tables.source import CHUNK_CHARACTERS, CHUNK_ROWS, Chunk, Source
from fitserve.tables.text import TextFile

MAX_KEYS = 10_000

_Record = tuple[int, dict[str, Any] | None]


def open_parquet(path: Path) -> Source:
    # pyarrow takes long to load, and a CSV file does not need it.
    import pyarrow as pa
    import pyarrow.parquet as pq

    @contextmanager
    def opened() -> Iterator[Any]:
        try:
            with path.open("rb") as file:
                yield pq.ParquetFile(file, buffer_size=1 << 16, pre_buffer=False)
        except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
            message = f"{path.name} cannot be read as Parquet: {quoted(str(error))}."
            raise BadTable(f"{message} Export it again.") from None

    def values(column: Any) -> Any:
        # By way of text, the 5.1 in a narrow float stays 5.1 and does not become 5.099999904.
        if pa.types.is_float32(column.type):
            column = column.cast(pa.string()).cast(pa.float64())
        return column.to_pylist()

    def chunks() -> Iterator[Chunk]:
        row = 1
        with opened() as file:
            for batch in file.iter_batches(CHUNK_ROWS, use_threads=False):
                lines = range(row, row := row + len(batch))
                yield Chunk(lines, list(map(values, batch.columns)), arrow=batch)

    with opened() as file:
        schema = file.schema_arrow
    return Source(path, [name.strip() for name in schema.names], chunks, "row", arrow_schema=schema)


def open_json_lines(file: TextFile) -> Source:
    """The columns are all the keys in the file, in the order in which they first appear."""
    keys: dict[str, Any] = {}
    for records in _records(file):
        for _, record in records:
            keys.update(record or ())
        if len(keys) > MAX_KEYS:
            message = f"{file.path.name} has over {MAX_KEYS:,} different keys, which is the limit."
            raise BadTable(f"{message} Key each line by the names of the columns.")
    if not keys:
        raise BadTable(
            f"{file.path.name} is not JSON Lines. Write one whole object on each line, with no "
            "array around them: jq -c '.[]' does that."
        )

    def chunks() -> Iterator[Chunk]:
        fault = "Is not one whole JSON object. Correct the line, or remove it."
        for records in _records(file):
            rows = [record or {} for _, record in records]
            yield Chunk(
                [line for line, _ in records],
                [[row.get(key) for row in rows] for key in keys],
                {row: fault for row, (_, record) in enumerate(records) if record is None},
            )

    return Source(file.path, [key.strip() for key in keys], chunks, "line", list(file.notes))


def _records(file: TextFile) -> Iterator[list[_Record]]:
    """Lists of lines, each with its number and its object, or None if it holds no object."""
    held: list[_Record] = []
    size = 0
    for line, text in enumerate(file.lines(), 1):
        if text.isspace():
            continue
        try:
            record = from_json(text.removeprefix("\ufeff"))
        except ValueError:
            record = None
        held.append((line, record if isinstance(record, dict) else None))
        size += len(text)
        if len(held) == CHUNK_ROWS or size > CHUNK_CHARACTERS:
            yield held
            held, size = [], 0
    if held:
        yield held
