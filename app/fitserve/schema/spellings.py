"""How a number, a category and a date may be written, in a request and in a file alike."""

import re
import unicodedata
from datetime import UTC, date, datetime, timedelta
from typing import Any

NUMBER = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
_PLAIN_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?")
MINUTES, SECONDS = "h:mm", "h:mm:ss"
"""The units of times of day and durations, which are read as hours."""

_WITH_UNIT = re.compile(rf"({NUMBER.pattern})\s?((?:[^\W\d_]|°)(?:[^\W\d_]|[°/²³ ]){{0,11}})")
_CLOCK = re.compile(
    r"(?:([0-9]{1,6}) days?,? )?([0-9]{1,6}):([0-5][0-9])(?::([0-5][0-9](?:\.[0-9]+)?))? ?([ap]m)?",
    re.IGNORECASE,
)
_INVISIBLE = re.compile("[\0\u200b\ufeff]")
EPOCH = datetime(1970, 1, 1)


def folded(text: str) -> str:
    """A text without its letter case, Unicode form or stray blanks."""
    return " ".join(unicodedata.normalize("NFKC", _INVISIBLE.sub("", text)).split()).casefold()


def category_key(text: str) -> str:
    """A category folded, and without a number's idle zeros."""
    key = folded(text)
    if "." in key and _PLAIN_NUMBER.fullmatch(key):
        return key.rstrip("0").removesuffix(".")
    return key


def measurement(text: str) -> tuple[float, str] | None:
    """The number and the unit of a text such as '33.2 kg' or '09:30'."""
    if found := _WITH_UNIT.fullmatch(text):
        return float(found[1]), found[2]
    if not (found := _CLOCK.fullmatch(text)):
        return None
    days, hours, minutes, seconds = (float(part or 0) for part in found.groups()[:4])
    if found[5]:
        hours = hours % 12 + 12 * (found[5].lower() == "pm")
    return 24 * days + hours + minutes / 60 + seconds / 3600, SECONDS if found[4] else MINUTES


def days_since_1970(raw: Any, formats: tuple[str, ...] = ()) -> float | None:
    """A date object, or a text in one of the formats or ISO 8601. None for anything else."""
    if isinstance(raw, str):
        raw = _parsed_date(raw.strip(), formats)
    if not isinstance(raw, date):
        return None
    moment = raw if isinstance(raw, datetime) else datetime(raw.year, raw.month, raw.day)
    try:
        if moment.tzinfo is not None:
            moment = moment.astimezone(UTC).replace(tzinfo=None)
    except OverflowError:
        return None
    return (moment - EPOCH) // timedelta(seconds=1) / 86400


def _parsed_date(text: str, formats: tuple[str, ...]) -> datetime | None:
    for form in (*formats, None):
        try:
            return datetime.strptime(text, form) if form else datetime.fromisoformat(text)
        except ValueError:
            continue
    return None
