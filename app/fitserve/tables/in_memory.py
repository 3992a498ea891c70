"""Reads a data frame as a file of typed cells is read."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from fitserve.frames import labelled_columns, plain_values
from fitserve.tables.locations import HANDED_OVER
from fitserve.tables.source import UNNAMED_INDEX, Chunk, Source


def open_frame(frame: Any) -> Source:
    """Its rows count from 0, as their positions in the frame do."""
    labelled = labelled_columns(frame)
    columns = [plain_values(column) for _, column in labelled]

    def chunks() -> Iterator[Chunk]:
        yield Chunk(range(len(frame)), columns)

    source = Source(HANDED_OVER, [label.strip() for label, _ in labelled], chunks, "row")
    categorical = (
        name
        for name, (_, column), values in zip(source.names, labelled, columns, strict=True)
        if _is_categorical(column) or _are_digits(values)
    )
    index = filter(UNNAMED_INDEX.fullmatch, source.names)
    return replace(source, categorical=frozenset(categorical), index=frozenset(index))


def _is_categorical(column: Any) -> bool:
    kind = column.dtype if hasattr(column, "dtype") else column.type
    return str(kind).startswith(("category", "dictionary"))


def _are_digits(values: list[Any]) -> bool:
    """Digits that are held as strings are codes: a frame could have held them as numbers."""
    return all(
        isinstance(value, str) and value.isdecimal() for value in values if value is not None
    )
