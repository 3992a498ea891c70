"""Reads and writes Parquet, a batch of rows at a time."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from fitserve.errors import BadTable, quoted
from fitserve.frames import plain_values
from fitserve.tables.cells import as_text
from fitserve.tables.source import CHUNK_CHARACTERS, CHUNK_ROWS, UNNAMED_INDEX, Chunk, Source

_GROUP_BYTES = 8 << 20
ADDED_TYPES = {
    bool: pa.bool_(),
    int: pa.int64(),
    float: pa.float64(),
    str: pa.string(),
    list: pa.list_(pa.string()),
}
_UNFIT = (pa.ArrowException, ValueError, TypeError, OverflowError)


def open_parquet(path: Path) -> Source:
    return arrow_source(path.name, schema_of(path), lambda: batches_of(path))


def schema_of(path: Path) -> Any:
    with _opened(path) as file:
        return file.schema_arrow


def batches_of(path: Path) -> Iterator[Any]:
    with _opened(path) as file:
        yield from file.iter_batches(_batch_rows(file.metadata), use_threads=False)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    with path.open("rb") as file, _blaming(path.name):
        yield pq.ParquetFile(file, buffer_size=1 << 16, pre_buffer=False)


@contextmanager
def _blaming(title: str) -> Iterator[None]:
    try:
        yield
    except (*_UNFIT, OSError) as error:
        message = f"{title} cannot be read as Parquet: {quoted(str(error))}."
        raise BadTable(f"{message} Export it again.") from None


def arrow_source(title: str, schema: Any, batches: Callable[[], Iterator[Any]]) -> Source:
    """`batches` reads the table from its start."""

    def chunks() -> Iterator[Chunk]:
        row = 1
        with _blaming(title):
            for batch in batches():
                lines = range(row, row := row + len(batch))
                columns = zip(batch.columns, batch.schema.names, strict=True)
                yield Chunk(
                    lines, [_values(cells, dtypes.get(n, "")) for cells, n in columns], arrow=batch
                )

    # pandas notes here what Parquet's own types cannot say.
    saved = (schema.pandas_metadata or {}).get("columns", [])
    dtypes = {column.get("field_name"): column.get("numpy_type") or "" for column in saved}
    names = [name.strip() for name in schema.names]
    categorical = (c.get("field_name") for c in saved if c.get("pandas_type") == "categorical")
    return Source(
        title,
        names,
        chunks,
        "row",
        arrow_schema=schema,
        categorical=frozenset(str(name).strip() for name in categorical),
        index=frozenset(filter(UNNAMED_INDEX.fullmatch, names)),
    )


def _batch_rows(metadata: Any) -> int:
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    row_bytes = max((g.total_byte_size / g.num_rows for g in groups if g.num_rows), default=0)
    return int(min(CHUNK_ROWS, 1 + CHUNK_CHARACTERS // max(1, row_bytes)))


def _values(column: Any, dtype: str) -> Any:
    if dtype.startswith("period["):
        # pandas takes long to load, and only it knows what the numbers count.
        import pandas as pd

        ordinals = getattr(column, "storage", column).fill_null(pd.NaT.value).to_numpy()
        periods = pd.PeriodIndex.from_ordinals(ordinals, freq=dtype[len("period[") : -1])
        return pa.array(periods.to_timestamp()).cast(pa.timestamp("us"), safe=False).to_pylist()
    return plain_values(column)


@contextmanager
def parquet_writer(file: IO[bytes], source: Source, added: Mapping[str, type]) -> Iterator[Any]:
    own_types = _own_types(source)
    added_types = [ADDED_TYPES[kind] for kind in added.values()]
    schema = pa.schema(zip([*source.names, *added], own_types + added_types, strict=True))
    held: list[Any] = []

    def flush() -> None:
        parquet.write_table(pa.Table.from_batches(held, schema))
        held.clear()

    def write(chunk: Chunk, answers: Sequence[Sequence[Any]]) -> None:
        if chunk.arrow is not None:
            own = chunk.arrow.columns
        elif source.separator:
            own = [pa.array(cells, pa.string()) for cells in chunk.columns]
        else:
            own = list(map(_array, chunk.columns, own_types))
        held.append(pa.record_batch([*own, *map(pa.array, answers, added_types)], schema=schema))
        if sum(batch.nbytes for batch in held) > _GROUP_BYTES:
            flush()

    with pq.ParquetWriter(file, schema) as parquet:
        yield write
        if held:
            flush()


def _own_types(source: Source) -> list[Any]:
    """For each column, the type that holds all its values unchanged. Failing one, it is text."""
    if source.arrow_schema is not None:
        return list(source.arrow_schema.types)
    if source.separator:
        return [pa.string()] * len(source.names)
    types = [pa.null()] * len(source.names)
    # The first pass widens each type, and the second tries the result on every value.
    for step in (_widened, _tried):
        for chunk in source.chunks():
            types = list(map(step, chunk.columns, types))
    return [pa.string() if kind == pa.null() else kind for kind in types]


def _widened(cells: Sequence[Any], kind: Any) -> Any:
    try:
        both = [pa.schema([("", each)]) for each in (kind, pa.array(cells).type)]
        return pa.unify_schemas(both, promote_options="permissive").types[0]
    except _UNFIT:
        return pa.string()


def _tried(cells: Sequence[Any], kind: Any) -> Any:
    given = [None if isinstance(cell, float) and math.isnan(cell) else cell for cell in cells]
    # True equals 1, and Parquet has no way to write an object without keys.
    hides_booleans = kind != pa.bool_() and bool in map(type, cells)
    try:
        holds = pa.array(given, kind).to_pylist() == given
    except _UNFIT:
        holds = False
    return kind if holds and not hides_booleans and "struct<>" not in str(kind) else pa.string()


def _array(cells: Sequence[Any], kind: Any) -> Any:
    if kind == pa.string():
        return pa.array([None if cell is None else as_text(cell) for cell in cells], kind)
    return pa.array([None if cell != cell else cell for cell in cells], kind)
