"""Reads a Parquet file or a folder of its parts, and writes a file, a batch of rows at a time."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from fitserve.checks import Finding
from fitserve.errors import BadTable, listed, quoted, shortened
from fitserve.tables import arrays
from fitserve.tables.arrays import RawColumn
from fitserve.tables.cells import as_text
from fitserve.tables.locations import title_of
from fitserve.tables.source import Chunk, Source, chunk_size

MAX_RATIO = 5000

_SMALL = 100_000_000
_MOST_ROWS = 20_000
_GROUP_BYTES = 8 << 20
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_WHOLE = re.compile("0|-?[1-9][0-9]{0,17}")
_LOGS = ("_delta_log", ".hoodie", "metadata")
_UNFIT = (pa.ArrowException, ValueError, TypeError, OverflowError)


def open_parquet(path: Path) -> Source:
    return _source(path.name, [path], _schema_of(path), lambda: _batches_of(path))


def _rows_of(path: Path) -> int:
    with _opened(path) as file:
        return int(file.metadata.num_rows)


def _schema_of(path: Path) -> Any:
    with _opened(path) as file:
        return file.schema_arrow


def _batches_of(path: Path) -> Iterator[Any]:
    room = limit = max(_SMALL, MAX_RATIO * path.stat().st_size)
    with _opened(path) as file:
        for batch in file.iter_batches(_batch_rows(file), use_threads=False):
            if (room := room - batch.nbytes) < 0:
                raise BadTable(
                    f"{path.name} unpacks to over {limit / 1e6:,.0f} MB, which is the limit for "
                    "its size. Leave out the rows or columns that only repeat, or save it as CSV."
                )
            yield batch


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    with path.open("rb") as file, _blaming(path.name):
        # In nanoseconds, which are the default, Spark's 9999-12-31 would wrap round to 1816.
        yield pq.ParquetFile(
            file, buffer_size=1 << 16, pre_buffer=False, coerce_int96_timestamp_unit="us"
        )


@contextmanager
def _blaming(title: str) -> Iterator[None]:
    try:
        yield
    except (*_UNFIT, OSError) as error:
        message = f"{title} cannot be read as Parquet: {quoted(str(error))}."
        raise BadTable(f"{message} Export it again.") from None


def _source(
    title: str, parts: Sequence[Path], schema: Any, batches: Callable[[], Iterator[Any]]
) -> Source:
    """`batches` reads the table from its start."""

    def chunks() -> Iterator[Chunk]:
        row = 1
        with _blaming(title):
            for batch in batches():
                lines = range(row, row := row + len(batch))
                named = zip(batch.columns, schema.names, strict=True)
                columns = [_raw_column(cells, dtypes.get(name, "")) for cells, name in named]
                for name, cells in zip(schema.names, columns, strict=True):
                    if name in zoneless and _has_hours(cells):
                        source.note(_zone_note(name))
                yield Chunk(lines, columns, arrow=batch)

    # pandas notes here what Parquet's own types cannot say.
    saved = (schema.pandas_metadata or {}).get("columns", [])
    dtypes = {column.get("field_name"): column.get("numpy_type") or "" for column in saved}
    names = [name.strip() for name in schema.names]
    categorical = (c.get("field_name") for c in saved if c.get("pandas_type") == "categorical")
    with _opened(parts[0]) as file:
        zoneless = {column.path for column in file.schema if column.physical_type == "INT96"}
    source = Source(
        title,
        names,
        chunks,
        "row",
        arrow_schema=schema,
        has_types=True,
        estimated_rows=sum(map(_rows_of, parts)),
        categorical=frozenset(str(name).strip() for name in categorical),
    )
    return source


def _has_hours(moments: Any) -> bool:
    return bool(pc.any(pc.not_equal(moments, pc.floor_temporal(moments, unit="day"))).as_py())


def _zone_note(name: str) -> Finding:
    message = (
        f"Column {quoted(name)} has Spark's INT96 times, which name no time zone and are mostly in "
        "UTC. Their hours were taken as stored. For local hours, save the column as timestamp_ntz."
    )
    return Finding("time_zone", message, name)


def _batch_rows(file: Any) -> int:
    groups = map(file.metadata.row_group, range(file.metadata.num_row_groups))
    sizes = [group.total_byte_size / group.num_rows for group in groups if group.num_rows]
    # A value that recurs is stored once, however long it is.
    sizes += [batch.nbytes / 8 for batch in islice(file.iter_batches(8, use_threads=False), 1)]
    return int(min(_MOST_ROWS, 1 + chunk_size(len(file.schema_arrow)) // max([1, *sizes])))


def _raw_column(column: Any, dtype: str) -> RawColumn:
    """Raises for a value that Python could not hold, such as a date after 9999."""
    if dtype.startswith("period["):
        # pandas takes long to load, and only it knows what the numbers count.
        import pandas as pd

        ordinals = getattr(column, "storage", column).fill_null(pd.NaT.value).to_numpy()
        periods = pd.PeriodIndex.from_ordinals(ordinals, freq=dtype[len("period[") : -1])
        column = pa.array(periods.to_timestamp().to_numpy("datetime64[us]"))
    cells = arrays.raw_column(column)
    if not isinstance(cells, list):
        cells.validate(full=True)
        if pa.types.is_temporal(cells.type):
            pc.min_max(cells).as_py()
    return cells


def open_parts(folder: Path) -> Source:
    title = title_of(folder)
    if any((folder / log).is_dir() for log in _LOGS):
        raise BadTable(
            f"{title} is a Delta, Hudi or Iceberg table, whose parts also hold rows that were "
            "changed or deleted. Export it as plain Parquet."
        )
    parts = {path: _keys(path.relative_to(folder)) for path in _files(folder)}
    if not parts:
        raise BadTable(f"{title} is a folder with no Parquet files. Name a table in it.")
    schema = _common_schema(folder, parts)

    def batches() -> Iterator[Any]:
        for path, keys in parts.items():
            for batch in _batches_of(path):
                columns = {k: pa.repeat(value, len(batch)) for k, value in keys.items()}
                columns |= dict(zip(batch.schema.names, batch.columns, strict=True))
                yield pa.record_batch([columns[f.name].cast(f.type) for f in schema], schema=schema)

    return _source(title, [*parts], schema, batches)


def _files(folder: Path) -> Iterator[Path]:
    """With part-2 before part-10, and without the likes of _SUCCESS, checksums and empty files."""

    def in_order(path: Path) -> str:
        return re.sub("[0-9]+", lambda digits: digits[0].zfill(20), path.name)

    for path in sorted(folder.iterdir(), key=in_order):
        if path.name.startswith(".") or (path.name.startswith("_") and "=" not in path.name):
            continue
        if path.is_dir():
            yield from _files(path)
        elif path.stat().st_size:
            yield path


def _keys(part: Path) -> dict[str, str | None]:
    """What folders such as year=2024 say of a part's rows."""
    pairs = (name.split("=", 1) for name in part.parent.parts if "=" in name)
    return {unquote(key): None if value == _HIVE_NULL else unquote(value) for key, value in pairs}


def _common_schema(folder: Path, parts: dict[Path, dict[str, str | None]]) -> Any:
    """The parts' own columns, in types that hold them all, and then the folders' keys."""
    schemas = {path: _schema_of(path) for path in parts}
    names = {path: {*schemas[path].names, *keys} for path, keys in parts.items()}
    first = next(iter(parts))
    for path in parts:
        if odd := names[path] ^ names[first]:
            raise BadTable(
                f"Only one of {first.relative_to(folder)} and {path.relative_to(folder)} has "
                f"{listed(sorted(odd))}. Keep the parts of one table alone in {title_of(folder)}."
            )
    try:
        schema = pa.unify_schemas(list(schemas.values()), promote_options="permissive")
    except pa.ArrowException as error:
        message = f"The parts of {title_of(folder)} disagree. {shortened(str(error), 200)}."
        raise BadTable(f"{message} Export them again, with the same types.") from None
    for key in parts[first]:
        if key not in schema.names:
            whole = all(_WHOLE.fullmatch(keys[key] or "0") for keys in parts.values())
            schema = schema.append(pa.field(key, pa.int64() if whole else pa.string()))
    return schema


@contextmanager
def row_groups(file: IO[bytes], schema: Any) -> Iterator[Callable[[Any], None]]:
    """Gives a function that writes a batch."""
    held: list[Any] = []

    def flush() -> None:
        parquet.write_table(pa.Table.from_batches(held, schema))
        held.clear()

    def write(batch: Any) -> None:
        held.append(batch)
        if sum(batch.nbytes for batch in held) > _GROUP_BYTES:
            flush()

    # Floats seldom repeat, and trying them in a dictionary would double the time.
    repeating = [field.name for field in schema if not pa.types.is_floating(field.type)]
    with pq.ParquetWriter(file, schema, use_dictionary=repeating) as parquet:
        yield write
        if held:
            flush()


def own_arrays(chunk: Chunk, types: Sequence[Any]) -> list[Any]:
    if chunk.arrow is not None:
        return list(chunk.arrow.columns)
    return list(map(_array, chunk.columns, types))


def own_types(source: Source) -> list[Any]:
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


def _widened(cells: RawColumn, kind: Any) -> Any:
    if not isinstance(cells, list) and cells.null_count == len(cells):
        return kind
    try:
        own = pa.array(cells) if isinstance(cells, list) else cells
        both = [pa.schema([("", each)]) for each in (kind, own.type)]
        return pa.unify_schemas(both, promote_options="permissive").types[0]
    except _UNFIT:
        return pa.string()


def _tried(held: RawColumn, kind: Any) -> Any:
    if not isinstance(held, list) and held.type == kind:
        return kind
    cells = arrays.values_of(held)
    given = [None if isinstance(cell, float) and math.isnan(cell) else cell for cell in cells]
    # True equals 1, and Parquet has no way to write an object without keys.
    hides_booleans = kind != pa.bool_() and bool in map(type, cells)
    try:
        holds = pa.array(given, kind).to_pylist() == given
    except _UNFIT:
        holds = False
    return kind if holds and not hides_booleans and "struct<>" not in str(kind) else pa.string()


def _array(held: RawColumn, kind: Any) -> Any:
    if not isinstance(held, list) and held.type == kind:
        return pc.if_else(pc.is_nan(held), None, held) if kind == pa.float64() else held
    cells = arrays.values_of(held)
    if kind == pa.string():
        return pa.array([None if cell is None else as_text(cell) for cell in cells], kind)
    return pa.array([None if cell != cell else cell for cell in cells], kind)
