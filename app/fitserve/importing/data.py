"""The rows that a model is imported with, from a file or a data frame."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from fitserve.errors import BadTable, UsageError, listed, quoted, suggestion
from fitserve.frames import find_positions, is_frame
from fitserve.schema.spellings import find_column, match_columns
from fitserve.tables.arrays import fingerprint, joined, raw_column
from fitserve.tables.columns import TableColumn
from fitserve.tables.inference import infer_column
from fitserve.tables.locations import Location
from fitserve.tables.opening import open_table
from fitserve.tables.options import ReadOptions
from fitserve.tables.reading import whole_table
from fitserve.tables.table import Table


@dataclass(frozen=True)
class Data:
    """`written` has the table's cells before they were tidied, as a model's own user has them.

    `frame` is pandas' for a frame or for Parquet. Other tables have none.
    `ascending` has the categoricals whose order Parquet lost, and whether it has all their values.
    """

    name: str
    sha256: str
    table: Table
    written: Mapping[str, TableColumn]
    frame: pd.DataFrame | None = None
    ascending: Mapping[str, bool] = field(default_factory=dict)
    is_file: bool = True

    @classmethod
    def read(cls, location: Location, options: ReadOptions, expected: Sequence[str]) -> Self:
        if is_frame(location):
            return cls._of(location)
        source = open_table(location, options, expected)
        table = whole_table(source, options)
        chunks = [*source.chunks()]
        written = {
            name: TableColumn.as_written(joined([chunk.columns[position] for chunk in chunks]))
            for position, name in enumerate(source.names)
        }
        data = cls(source.title, source.sha256(), table, written)
        if source.arrow_schema is None:
            return data
        batches = [chunk.arrow for chunk in chunks]
        frame, ascending = _saved_frame(source.arrow_schema, batches, source.names)
        return replace(data, frame=frame, ascending=ascending)

    @classmethod
    def _of(cls, given: Any) -> Self:
        frame = given if isinstance(given, pd.DataFrame) else given.to_pandas()
        frame = frame.rename(columns=str)
        if frame.empty:
            raise BadTable("The frame has no rows of data.")
        found = find_positions([*frame.columns], [*frame.columns], ())
        values = {name: raw_column(frame.iloc[:, position]) for name, position in found.items()}
        written = {name: TableColumn.as_written(cells) for name, cells in values.items()}
        types = [(str(own), [*getattr(own, "categories", ())]) for own in frame.dtypes]
        digest = hashlib.sha256(repr(([*values], types)).encode())
        for cells in values.values():
            digest.update(fingerprint(cells))
        return cls("the frame", digest.hexdigest(), Table.of(values), written, frame, is_file=False)

    @cached_property
    def categorical(self) -> dict[str, list[Any]]:
        """The categories of each pandas categorical, in the order of their codes."""
        columns = () if self.frame is None else self.frame.select_dtypes("category").items()
        return {str(name): column.cat.categories.tolist() for name, column in columns}

    @cached_property
    def narrow(self) -> set[str]:
        """The columns whose own type is float32, or one that NumPy computes beside it."""
        columns = () if self.frame is None else self.frame.dtypes.items()
        types = {str(name): getattr(own, "numpy_dtype", own) for name, own in columns}
        plain = {name: own for name, own in types.items() if isinstance(own, np.dtype)}
        narrow = {name for name, own in plain.items() if np.can_cast(own, np.float32)}
        return narrow if np.dtype(np.float32) in plain.values() else set()

    def heading(self, name: str | None) -> str | None:
        """The heading that a user means by a name."""
        if name is None or (heading := find_column(name, self.table.columns)) is not None:
            return name and heading
        advice = suggestion(name, self.table.columns)
        raise UsageError(f"Column {quoted(name)} is not in {self.name}. {advice}")

    def names_for(
        self, names: Sequence[str] | None, width: int | None, target: str | None
    ) -> list[str]:
        """A name for each of a model's inputs: its own, or else the data's, in order."""
        headings = self.table.columns
        if names is not None:
            # LightGBM keeps its names with underscores for spaces.
            spaced = {heading.replace(" ", "_"): heading for heading in headings}
            return [name if name in headings else spaced.get(name, name) for name in names]
        offered = [name for name in headings if name not in (target, self.table.index)]
        if width is None and len(offered) > 1:
            offered = [name for name in offered if self._is_text(name)] or offered
        if len(offered) != (width or 1):
            takes = f"{width} unnamed columns" if width else "one text"
            raise UsageError(
                f"The pipeline takes {takes}, and the data offers {len(offered)}: "
                f"{listed(offered)}. Give --data with only the pipeline's columns, in the order "
                "of fitting, and name any column of answers with --target."
            )
        return offered

    def headings(self, names: Sequence[str], target: str | None) -> dict[str, str]:
        """For each of these inputs, the column that holds it."""
        columns = list(self.table.columns)
        matches = match_columns(names, columns)
        for name in names:
            if len(matches[name]) != 1:
                raise UsageError(
                    f"The pipeline reads the column {quoted(name)}, which the data lacks. Give "
                    f"--data with the columns that it was fitted on. {_advice(name, columns)}"
                )
        headings = {name: columns[matches[name][0]] for name in names}
        if target in headings.values():
            raise UsageError(
                f"The pipeline reads {quoted(str(target))} as input, so that cannot be its target."
            )
        return headings

    def under(self, headings: Mapping[str, str]) -> Self:
        """Only these columns, each under its input's name."""

        def renamed(by_heading: Mapping[str, Any]) -> dict[str, Any]:
            return {name: by_heading[own] for name, own in headings.items() if own in by_heading}

        table = self.table.renamed({own: name for name, own in headings.items()})
        frame = self.frame
        if frame is not None:
            frame = frame[[*headings.values()]].set_axis([*headings], axis=1)
        written, ascending = renamed(self.written), renamed(self.ascending)
        return replace(self, table=table, written=written, frame=frame, ascending=ascending)

    def take(self, rows: Sequence[int]) -> Self:
        if len(rows) == len(self.table):
            return self
        written = {name: cells.take(np.array(rows)) for name, cells in self.written.items()}
        frame = None if self.frame is None else self.frame.iloc[list(rows)]
        return replace(self, table=self.table.take(rows), written=written, frame=frame)

    def _is_text(self, name: str) -> bool:
        try:
            return infer_column(self.table, name).type == "text"
        except BadTable:
            return False


def _advice(lacking: str, columns: Sequence[str]) -> str:
    for column in columns:
        if lacking.startswith(f"{column}_"):
            return (
                f"If you made it of {quoted(column)}, as `get_dummies` does, make that a step of "
                "the pipeline, and callers can send the column as it is."
            )
    return suggestion(lacking, columns)


def _saved_frame(
    schema: Any, batches: Sequence[Any], names: Sequence[str]
) -> tuple[pd.DataFrame, dict[str, bool]]:
    """The frame, and whether each categorical that had to be made anew has all its categories.

    Parquet keeps only strings as categories. Others are taken to ascend, as `astype` has them.
    """
    table, noted = pa.Table.from_batches(batches, schema), schema.pandas_metadata or {}
    flat = json.dumps({"columns": [], **noted, "index_columns": [], "column_indexes": []})
    try:
        frame = table.replace_schema_metadata({"pandas": flat}).to_pandas()
    except (pa.ArrowException, LookupError, TypeError, ValueError):
        # Another tool may have changed the columns, and kept what pandas noted of them.
        frame = table.to_pandas(ignore_metadata=True)
    frame, complete = frame.set_axis(names, axis=1), {}
    fields = {own.get("field_name"): own.get("metadata") or {} for own in noted.get("columns", ())}
    for name, stored in zip(names, schema.names, strict=True):
        column, own = frame[name], fields.get(stored, {})
        if "num_categories" in own and column.dtype != "category":
            values = pd.Series(table[stored].to_pylist(), dtype=object)
            categories = sorted(set(values.dropna()))
            frame[name] = pd.Categorical(values, categories, ordered=bool(own.get("ordered")))
            complete[name] = len(categories) == own["num_categories"]
        elif column.dtype == object:
            frame[name] = column.where(column.notna(), np.nan)
    return frame, complete
