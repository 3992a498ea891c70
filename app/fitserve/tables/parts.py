"""Reads a folder of Parquet parts as one table, with the columns that its subfolders name."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from fitserve.errors import BadTable, listed, shortened
from fitserve.tables.locations import title_of
from fitserve.tables.parquet import arrow_source, batches_of, schema_of
from fitserve.tables.source import Source

_HIVE_GAP = "__HIVE_DEFAULT_PARTITION__"
_WHOLE = re.compile("0|-?[1-9][0-9]{0,17}")
_LOGS = ("_delta_log", ".hoodie", "metadata")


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
            for batch in batches_of(path):
                columns = {k: pa.repeat(value, len(batch)) for k, value in keys.items()}
                columns |= dict(zip(batch.schema.names, batch.columns, strict=True))
                yield pa.record_batch([columns[f.name].cast(f.type) for f in schema], schema=schema)

    return arrow_source(title, schema, batches)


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
    return {unquote(key): None if value == _HIVE_GAP else unquote(value) for key, value in pairs}


def _common_schema(folder: Path, parts: dict[Path, dict[str, str | None]]) -> Any:
    """The parts' own columns, in types that hold them all, and then the folders' keys."""
    schemas = {path: schema_of(path) for path in parts}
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
