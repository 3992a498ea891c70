"""Reads JSON Lines: one object on each line, keyed by column name."""

from collections.abc import Iterator
from typing import Any

from pydantic_core import from_json

from fitserve.errors import BadTable
from fitserve.tables.source import CHUNK_CHARACTERS, CHUNK_ROWS, Chunk, Source
from fitserve.tables.text import TextFile

MAX_KEYS = 10_000

_Record = tuple[int, dict[str, Any] | None]


def open_json_lines(file: TextFile) -> Source:
    """The columns are all the keys in the file, in the order in which they first appear."""
    keys: dict[str, Any] = {}
    for records in _records(file):
        for _, record in records:
            keys.update(record or ())
        if len(keys) > MAX_KEYS:
            message = f"{file.path.name} has over {MAX_KEYS:,} different keys, which is the limit."
            raise BadTable(f"{message} Key each line by the names of the columns.")
    if not keys or next(file.lines()).strip() == "[":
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

    names = [key.strip() for key in keys]
    return Source(file.path.name, names, chunks, "line", list(file.notes))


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
