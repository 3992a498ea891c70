"""What the worker does with a model that is there to answer. `worker.py` says what it may use."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

_MOST_FAILURES = 200


class Series(NamedTuple):
    """A column in built-in values. "text" and "date" are whichever `dtype` pandas reads them as.

    One that is `from_frame` is a user's own, and may have any of pandas' types and values.
    """

    name: str
    dtype: str
    values: list[Any]
    categories: list[Any] | None = None
    ordered: bool = False
    from_frame: bool = False


class Rows(NamedTuple):
    """`form` is "frame", "array" or "texts"."""

    form: str
    columns: list[Series]

    @property
    def size(self) -> int:
        return len(self.columns[0].values)

    def part(self, rows: range) -> Rows:
        cut = slice(rows.start, rows.stop)
        return Rows(self.form, [own._replace(values=own.values[cut]) for own in self.columns])

    def replacing(self, columns: list[Series]) -> Rows:
        others = {own.name: own for own in columns}
        return Rows(self.form, [others.get(own.name, own) for own in self.columns])

    def built(self) -> Any:
        """The rows as a model takes them."""
        if self.form == "texts":
            return self.columns[0].values
        if self.form == "array" and not any(own.from_frame for own in self.columns):
            return np.column_stack([_array(own) for own in self.columns])
        import pandas as pd

        frame = pd.DataFrame({own.name: _series(own) for own in self.columns})
        return frame.to_numpy() if self.form == "array" else frame


class Tripwire:
    """A value that makes a model raise as soon as it looks at it."""

    def _touched(self, *others: Any) -> Any:
        raise RuntimeError("the column is read")

    __eq__ = __ne__ = __hash__ = __bool__ = __float__ = __str__ = _touched


def _series(own: Series) -> Any:
    import pandas as pd

    if own.dtype == "category":
        return pd.Categorical(own.values, own.categories, own.ordered)
    values = own.values if own.from_frame else _array(own)
    if own.from_frame or not own.dtype.startswith("date"):
        return pd.Series(values, dtype=pd.Series([""]).dtype if own.dtype == "text" else own.dtype)
    dtype = str(pd.to_datetime(["2000-01-01"]).dtype) if own.dtype == "date" else own.dtype
    # pandas raises where a date overflows its unit. NumPy gives another date.
    dates = pd.Series(values).astype(np.dtype(dtype.replace(", UTC", "")))
    return dates.dt.tz_localize("UTC") if "UTC" in dtype else dates


def _array(own: Series) -> Any:
    if own.dtype.startswith("date"):
        return np.array(own.values, dtype="datetime64[s]")
    return np.array(own.values, dtype=object if own.dtype in ("text", "category") else own.dtype)


def classes_of(model: Any) -> list[Any] | None:
    """None for a regressor, and for an object that does not say."""
    return np.asarray(getattr(model, "classes_", [])).tolist() or None


def call(model: Any, method: str, rows: Rows) -> list[Any]:
    """One answer for each row. An answer of several numbers is a list."""
    count = rows.size
    answers = np.asarray(getattr(model, method)(rows.built()))
    if answers.shape[:1] != (count,):
        raise ValueError(f"{method} gave the shape {answers.shape} for {count} rows")
    listed: list[Any] = (answers.ravel() if answers.size == count else answers).tolist()
    return [answer.item() if isinstance(answer, np.generic) else answer for answer in listed]


def call_each(model: Any, methods: list[str], rows: Rows) -> list[list[Any]]:
    """By method, each row's answer. That of a row on which the model raises is None."""
    count, failures = rows.size, 0
    answers: list[list[Any]] = [[None] * count for _ in methods]
    parts = [range(count)]
    while parts:
        part = parts.pop()
        try:
            for own, method in enumerate(methods):
                answers[own][part.start : part.stop] = call(model, method, rows.part(part))
        except Exception:  # A model can raise anything.
            failures += len(part) == 1
            if failures > _MOST_FAILURES:
                raise
            if len(part) > 1:
                parts += [part[len(part) // 2 :], part[: len(part) // 2]]
    return answers
