"""Notices rows that a version was made from, and stores nothing that gives a row away.

A digest of each row would: whoever knows the rest of a person's row could try values until one
matched. This is a Bloom filter with one hash and under two bits a row, so about half of all rows
that were never there match too. It holds no label and no column of few values, where ruling out
half of the guesses would say much.
"""

import hashlib
import math
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from fitserve.schema.spellings import category_key
from fitserve.store.storage import StoredPath

SEEN = "seen.json"

_MOST_COLUMNS = 8
_COMMONEST = 0.1
"""A column is of few values if more than this share of the rows hold any one."""
_BY_LUCK = 2.33
"""The standard errors by which one file of new rows in a hundred matches more than it should."""

Columns = Mapping[str, NDArray[Any]]
Groups = Sequence[str | None] | None


@dataclass(frozen=True)
class Overlap:
    """Which rows match a version's own. The others are certainly new to it."""

    keys: NDArray[Any]
    matches: NDArray[np.bool_]
    chance: float
    """The share of new rows that match all the same."""

    @property
    def share(self) -> float:
        """An estimate of the share of the rows that the version was made from."""
        return 1 - float(np.mean(~self.matches)) / (1 - self.chance) if self.chance < 1 else 1

    @property
    def is_significant(self) -> bool:
        distinct = self.matches[np.unique(self.keys, return_index=True)[1]]
        expected = self.chance * len(distinct)
        return bool(distinct.sum() > expected + _BY_LUCK * math.sqrt(expected * (1 - self.chance)))

    def take(self, rows: NDArray[Any]) -> "Overlap":
        return Overlap(self.keys[rows], self.matches[rows], self.chance)


class SeenRows(BaseModel):
    """Keyed by up to eight `columns` of many values or, with none, by each row's group.

    `bits` is in URL-safe base64, with each byte's highest bit first. A row's bit is the 4-byte
    BLAKE2b digest of its content, read as little-endian, modulo the number of bits. The content is
    its slots as little-endian float32, where a missing value is minus infinity and a text is the
    CRC-32 of its `ascii`. A group's content is the `ascii` of its `category_key`.
    """

    model_config = ConfigDict(frozen=True, ser_json_bytes="base64", val_json_bytes="base64")

    columns: tuple[str, ...]
    bits: bytes
    repeats: float = Field(0, description="The share of its rows whose key another row has too.")

    def overlap(self, columns: Columns, groups: Groups) -> Overlap | None:
        """None if the rows lack what it is keyed by."""
        if (keys := keys_of(self.columns, columns, groups)) is None:
            return None
        slots = np.unpackbits(np.frombuffer(self.bits, np.uint8)).astype(bool)
        chance = 1 - (1 - float(slots.mean())) * (1 - self.repeats)
        return Overlap(keys, slots[keys % len(slots)], chance)


def seen_rows(columns: Columns, groups: Groups) -> SeenRows | None:
    """None if no column has enough values to tell rows apart by."""
    names = () if groups is not None else _many_valued(columns)
    if (keys := keys_of(names, columns, groups)) is None:
        return None
    # With one hash and sizes that divide each other, a row that matches one version's filter by
    # chance tends to match the next one's, so that many versions say little more than one.
    slots = np.zeros(max(8, 1 << (len(np.unique(keys)) - 1).bit_length()), bool)
    slots[keys % len(slots)] = True
    repeats = round(repeated(keys), 2) if names else 0
    return SeenRows(columns=names, bits=np.packbits(slots).tobytes(), repeats=repeats)


def repeated(keys: NDArray[Any]) -> float:
    """The share of the keys that are there more than once."""
    return 1 - np.count_nonzero(np.unique(keys, return_counts=True)[1] == 1) / len(keys)


def read_seen(version: StoredPath) -> SeenRows | None:
    """None if the version has no sound filter, as one of format 1 has not."""
    try:
        seen = SeenRows.model_validate_json((version / SEEN).read_bytes())
    except (OSError, ValueError):
        return None
    return seen if seen.bits else None


def _many_valued(columns: Columns) -> tuple[str, ...]:
    shares = {
        name: np.unique(comparable(values), return_counts=True)[1].max() / len(values)
        for name, values in columns.items()
        if values.dtype.kind in "fO"  # A category's code differs from one version to the next.
    }
    finest = sorted(shares, key=shares.__getitem__)[:_MOST_COLUMNS]
    return tuple(name for name in finest if shares[name] <= _COMMONEST)


def keys_of(names: Sequence[str], columns: Columns, groups: Groups) -> NDArray[np.intp] | None:
    """A hash of each row's values in the named columns or, with no names, of its group."""
    if names and columns.keys() >= set(names):
        table = np.column_stack([comparable(columns[name]) for name in names])
        contents = [row.tobytes() for row in table]
    elif not names and groups is not None:
        contents = [ascii(category_key(group or "")).encode() for group in groups]
    else:
        return None
    digests = b"".join(hashlib.blake2b(each, digest_size=4).digest() for each in contents)
    return np.frombuffer(digests, "<u4").astype(np.intp)


@np.errstate(over="ignore")
def comparable(values: NDArray[Any]) -> NDArray[np.float32]:
    """In single precision, so that a spreadsheet's rounding does not make a row new."""
    if values.dtype == object:
        values = np.array([zlib.crc32(ascii(text).encode()) for text in values])
    return np.nan_to_num(values.astype(np.float32) + 0, nan=-np.inf).astype("<f4")
