"""Finds the cells that hold a user's own word for a gap, such as -9999, in any spelling."""

from collections.abc import Collection

from fitserve.schema.spellings import NUMBER, days_since_1970, measurement
from fitserve.tables.dates import DateSurvey, looks_like_date
from fitserve.tables.numbers import readings


def marked(texts: Collection[str], markers: Collection[str]) -> set[str]:
    """The texts that are one of the markers, which are in lower case."""
    if not markers:
        return set()
    found = {text for text in texts if text.casefold() in markers}
    if numbers := {float(plain) for marker in markers for plain in _spellings(marker)}:
        found |= {text for text in texts if _number(text) in numbers}
    if dates := [marker.upper() for marker in markers if looks_like_date(marker)]:
        survey = DateSurvey()
        survey.add([*texts, *dates])
        days = {days_since_1970(date, survey.formats) for date in dates} - {None}
        shaped = filter(looks_like_date, texts)
        found |= {text for text in shaped if days_since_1970(text, survey.formats) in days}
    return found


def _spellings(marker: str) -> Collection[str]:
    return [marker] if NUMBER.fullmatch(marker) else readings(marker).values()


def _number(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return found[0] if (found := measurement(text)) else None
