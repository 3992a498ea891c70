"""Reads a column of dates all at once, where they are stored as such or all spelt in one way.

Each function gives None for any other column, whose values are then read one by one.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fitserve.schema.cells import Zoned
from fitserve.tables import arrays
from fitserve.tables.arrays import TIMESTAMP, Array

Timestamps = NDArray[np.datetime64]

_FIRST = np.datetime64(datetime.min)
_OFFSET = re.compile("(?:Z|[+-][0-9]{2}:[0-9]{2})$")
_NUMERIC_FORMAT = re.compile(r"(?:%[dmY][-/.]){2}%[dmY](?: %H:%M(?::%S)?)?")
_CLOCK = r"[0-9]{1,2}(:)[0-9]{2}(?:(:)[0-9]{2})?"
_ISO_PARTS = ("Y", "-", "m", "-", "d", " ", "H", ":", "M", ":", "S")


def timestamps_in(cells: Array, formats: Sequence[str] = ()) -> Timestamps | None:
    """Those with no zone, in ISO 8601 or in the first format. A word such as NA is NaT."""
    with suppress(pa.ArrowInvalid):
        if pa.types.is_date(cells.type) or cells.type == TIMESTAMP:
            return np.asarray(cells.cast(TIMESTAMP).to_numpy(zero_copy_only=False))
        if arrays.is_text(cells):
            texts = _in_iso(cells, formats[0]) if formats else cells
            moments = arrays.parsed(texts, arrays.ends_with_any(texts, arrays.DIGITS), TIMESTAMP)
            others = arrays.where(cells, np.isnat(moments))
            if not (arrays.matching(others, "(?s).*[0-9].*").any() or (moments < _FIRST).any()):
                return moments
    return None


def _in_iso(texts: Array, form: str) -> Array:
    """Those that are in this format. Others are empty."""
    if not _NUMERIC_FORMAT.fullmatch(form) or not all(code in form for code in "dmY"):
        raise pa.ArrowInvalid
    pattern = re.sub("%([dmHMS])", r"(?P<\1>[0-9]{1,2})", re.escape(form).replace(r"\ ", " "))
    found = pc.extract_regex(texts, f"^{pattern.replace('%Y', '(?P<Y>[0-9]{4})')}$")
    fields = {
        name: pc.ascii_lpad(own.cast(pa.string()), 2, "0")
        for name, own in zip(found.type.names, found.flatten(), strict=True)
    }
    parts = (fields.get(part, "00" if part.isalpha() else part) for part in _ISO_PARTS)
    return pc.binary_join_element_wise(*parts, "").fill_null("")


def zoned_in(cells: Array) -> Zoned | None:
    """Those that are stored with a zone, or are all in ISO 8601 with one offset."""
    if pa.types.is_timestamp(cells.type) and cells.type.tz and cells.null_count < len(cells):
        in_utc = cells.cast(TIMESTAMP).to_numpy(zero_copy_only=False)
        return Zoned(in_utc, cells.drop_null()[0].as_py().tzinfo)
    if arrays.is_text(cells) and (filled := arrays.mask_of(pc.not_equal(cells, ""))).any():
        offset = _OFFSET.search(first := cells[filled.argmax()].as_py())
        if offset and arrays.mask_of(pc.ends_with(cells, offset[0]))[filled].all():
            with suppress(ValueError):
                moments = arrays.parsed(cells, filled, pa.timestamp("us", "UTC"))
                if not (moments < _FIRST + np.timedelta64(1, "D")).any():
                    return Zoned(moments, datetime.fromisoformat(first).tzinfo or UTC)
    return None


def first_and_last(dates: Timestamps | Zoned) -> list[datetime]:
    if isinstance(dates, Zoned):
        return [*dates[np.array([dates.moments.argmin(), dates.moments.argmax()])]]
    return [dates.min().item(), dates.max().item()]


def one_of_each_day(cells: arrays.RawColumn) -> list[object]:
    """The first cell of each, which shows as much of the dates' spelling as all of them do."""
    if not arrays.is_text(cells):
        return list(arrays.distinct(cells).values)
    texts = cells.unique().drop_null()
    days, _ = arrays.encoded(pc.replace_substring_regex(texts, _CLOCK, r"\1\2"))
    return arrays.values_of(texts.take(np.unique(days, return_index=True)[1]))
