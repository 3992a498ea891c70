"""What a cell is: its text, whether that is a value, and whether it is a sentinel value."""

import json
import math
from collections.abc import Collection
from typing import Any

from fitserve.schema.spellings import (
    NUMBER,
    PANDAS_MISSING_TYPES,
    days_since_1970,
    measurement,
    written,
)
from fitserve.tables.dates import DateSurvey, looks_like_date
from fitserve.tables.numbers import readings


def as_text(cell: Any) -> str:
    """A value from a workbook, Parquet or JSON, as a CSV file would hold it."""
    match cell:
        case str():
            return cell
        case None:
            return ""
        case bool():
            return "true" if cell else "false"
        case float() if math.isnan(cell):
            return ""
        case int() | float():
            return str(cell)
        case _ if type(cell).__name__ in PANDAS_MISSING_TYPES:
            return ""
        case list() | tuple() | dict():
            return json.dumps(cell, ensure_ascii=False, default=as_text)
        case bytes():
            return cell.decode(errors="backslashreplace")
    return written(cell) or str(cell)


def is_value(text: str) -> bool:
    """Whether a text is a number or a date, which a column's name seldom is."""
    return bool(readings(text.strip())) or looks_like_date(text.strip())


def missing_among(texts: Collection[str], words: Collection[str]) -> set[str]:
    """The texts that spell, in any way, one of the user's lower-case words for a missing value."""
    if not words:
        return set()
    found = {text for text in texts if text.casefold() in words}
    if numbers := sentinel_numbers(words):
        found |= {text for text in texts if _number(text) in numbers}
    if dates := [word.upper() for word in words if looks_like_date(word)]:
        survey = DateSurvey()
        survey.add([*texts, *dates])
        days = {days_since_1970(date, survey.formats) for date in dates} - {None}
        shaped = filter(looks_like_date, texts)
        found |= {text for text in shaped if days_since_1970(text, survey.formats) in days}
    return found


def sentinel_numbers(words: Collection[str]) -> set[float]:
    return {float(plain) for word in words for plain in _spellings(word)}


def _spellings(word: str) -> Collection[str]:
    return [word] if NUMBER.fullmatch(word) else readings(word).values()


def _number(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return found[0] if (found := measurement(text)) else None
