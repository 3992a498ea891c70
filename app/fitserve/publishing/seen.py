"""Tells which rows a version certainly never saw, and stores nothing that gives a row away.

A digest of each row would: whoever knows the rest of a person's row could try values until one
matched. This is a Bloom filter with one hash and under two bits a row, so about half of all rows
that were never there match too. It holds no label and no column of few values, where ruling out
half of the guesses would say much.
"""

import hashlib
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from fitserve.report.evidence import Evidence
from fitserve.schema.columns import Schema
from fitserve.schema.spellings import category_key
from fitserve.store.storage import StoredPath

SEEN = "seen.json"

_MOST_COLUMNS = 8
_COMMONEST = 0.1
"""A column is of few values if more than this share of the rows hold any one."""


class SeenRows(BaseModel):
    """Keyed by `columns` or, with none, by each row's group."""

    model_config = ConfigDict(frozen=True, ser_json_bytes="base64", val_json_bytes="base64")

    columns: tuple[str, ...]
    bits: bytes

    @property
    def recognised(self) -> float:
        """The share of new rows that it can tell to be new."""
        return 1 - float(self._slots().mean())

    def tells_apart(self, rows: int, schema: Schema) -> bool:
        """Whether most of the `rows` that it was made from differ in columns that `schema` has."""
        return 8 * len(self.bits) >= rows and set(self.columns) <= set(schema.names)

    def unseen(self, schema: Schema, evidence: Evidence, rows: NDArray[np.intp]) -> NDArray[Any]:
        """Which of these rows were certainly not among those that the filter was made from."""
        slots, keys = self._slots(), _keys(self.columns, schema, evidence, rows)
        return np.zeros(len(rows), bool) if keys is None else slots[keys % len(slots)] == 0

    def _slots(self) -> NDArray[np.uint8]:
        return np.unpackbits(np.frombuffer(self.bits, np.uint8))


def seen_rows(schema: Schema, evidence: Evidence) -> SeenRows | None:
    """None if no column has enough values to tell rows apart by."""
    names = () if evidence.groups is not None else _many_valued(schema, evidence)
    keys = _keys(names, schema, evidence, np.arange(len(evidence.columns[0])))
    if keys is None:
        return None
    # With one hash and sizes that divide each other, a row that matches one version's filter by
    # chance tends to match the next one's, so that many versions say little more than one.
    slots = np.zeros(max(8, 1 << (len(np.unique(keys)) - 1).bit_length()), bool)
    slots[keys % len(slots)] = True
    return SeenRows(columns=names, bits=np.packbits(slots).tobytes())


def read_seen(version: StoredPath) -> SeenRows | None:
    """None if the version has no sound filter, as an imported or a format-1 one has not."""
    try:
        seen = SeenRows.model_validate_json((version / SEEN).read_bytes())
    except (OSError, ValueError):
        return None
    return seen if seen.bits else None


def _many_valued(schema: Schema, evidence: Evidence) -> tuple[str, ...]:
    shares = {
        name: np.unique(_numbers(values), return_counts=True)[1].max() / len(values)
        for name, values in zip(schema.names, evidence.columns, strict=True)
        if values.dtype.kind in "fO"  # A category's code differs from one version to the next.
    }
    finest = sorted(shares, key=shares.__getitem__)[:_MOST_COLUMNS]
    return tuple(name for name in finest if shares[name] <= _COMMONEST)


def _keys(
    names: Sequence[str], schema: Schema, evidence: Evidence, rows: NDArray[np.intp]
) -> NDArray[np.intp] | None:
    by_name = dict(zip(schema.names, evidence.columns, strict=True))
    if names and by_name.keys() >= set(names):
        table = np.column_stack([_numbers(by_name[name][rows]) for name in names])
        contents = [row.tobytes() for row in table]
    elif not names and evidence.groups is not None:
        contents = [ascii(category_key(evidence.groups[row] or "")).encode() for row in rows]
    else:
        return None
    digests = b"".join(hashlib.blake2b(each, digest_size=4).digest() for each in contents)
    return np.frombuffer(digests, "<u4").astype(np.intp)


@np.errstate(over="ignore")
def _numbers(values: NDArray[Any]) -> NDArray[np.float32]:
    """In single precision, so that a spreadsheet's rounding does not make a row new."""
    if values.dtype == object:
        values = np.array([zlib.crc32(ascii(text).encode()) for text in values])
    return np.nan_to_num(values.astype(np.float32) + 0, nan=-np.inf).astype("<f4")
