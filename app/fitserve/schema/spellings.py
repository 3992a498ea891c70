"""How names, numbers, categories and dates may be written, in a request and a file alike.

The client and a workbook's process import this, so it needs only the standard library.
"""

import json
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import Any

NUMBER = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
_PLAIN_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?")
MINUTES, SECONDS = "h:mm", "h:mm:ss"
"""The units of times of day and durations, which are read as hours."""
PERCENT = "%"
_CURRENCY_WORDS = "AUD|BRL|CAD|CHF|CNY|DKK|EUR|GBP|INR|JPY|MXN|NOK|PLN|SEK|USD|kr|zł|円|元"
# Letters that digits follow at once are a code, such as CAD1234 or AUD-106.
CURRENCY = rf"(?:[A-Z]{{1,2}}\$|[$¢£¤¥฿\u20a0-\u20c0]|(?:{_CURRENCY_WORDS})(?!-?[0-9]))"
SERIAL = "spreadsheet serial numbers"
"""The date format in which 45322 is 2024-01-31."""
UNIX_TIME = "%s"
"""The date format that counts seconds since 1970, or their thousandths, millionths and so on."""
FORMULA_SIGNS = "=+-@\t\r＝＋－＠"
FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]\s*\S")
"""What a spreadsheet would run, rather than show, if it met it in a CSV cell."""

_PRICE = re.compile(rf"({CURRENCY}) ?({NUMBER.pattern})|({NUMBER.pattern}) ?({CURRENCY})")
_SHARE = re.compile(r"([+-]?[0-9]{1,20}(?:\.[0-9]+)?) ?%")
_SERIAL = re.compile(r"[1-9][0-9]{4}(?:\.[0-9]+)?")
_WITH_UNIT = re.compile(rf"({NUMBER.pattern})\s?((?:[^\W\d_]|°)(?:[^\W\d_]|[°/²³ ]){{0,11}})")
_CLOCK = re.compile(
    r"(?:(-?[0-9]{1,6}) days?,? \+?)?(-?[0-9]{1,6}):([0-5][0-9])(?::([0-5][0-9](?:\.[0-9]+)?))?"
    r" ?([ap]m)?",
    re.IGNORECASE,
)
_INVISIBLE = re.compile("[\0\u200b\ufeff]")
EPOCH = datetime(1970, 1, 1)
_SERIAL_EPOCH = datetime(1899, 12, 30)
# Normalising takes quadratic time on a run of combining marks, which no language has.
_LONGEST_NORMALISED = 256
_RUN_OF_MARKS = re.compile(rf"(?<![^\w\x00-\u02ff])[^\w\x00-\u02ff]{{{_LONGEST_NORMALISED}}}")


def composed(text: str) -> str:
    """A text in Unicode's form NFC, in which an accent and its letter are one character."""
    if text.isascii() or (len(text) > _LONGEST_NORMALISED and _RUN_OF_MARKS.search(text)):
        return text
    return unicodedata.normalize("NFC", text)


def folded(text: str) -> str:
    """A text without its letter case, Unicode form or stray blanks."""
    text = composed(_INVISIBLE.sub("", text))
    if len(text) <= _LONGEST_NORMALISED:
        text = unicodedata.normalize("NFKC", text)
    return " ".join(text.split()).casefold()


def category_key(text: str) -> str:
    """A category folded, and without a number's idle zeros."""
    key = folded(text)
    if "." in key and _PLAIN_NUMBER.fullmatch(key):
        return key.rstrip("0").removesuffix(".")
    return key


def class_key(label: bool | int | float | str) -> str:
    """A class as a JSON object's key spells it."""
    return str(label).lower() if isinstance(label, bool) else str(label)


def joined_labels(labels: Collection[str]) -> str:
    """Labels as one text: joined by commas or, if that would be misread, as a JSON list."""
    text = ",".join(labels)
    is_odd = text.count(",") >= len(labels) or text[0] in "[{(" or text.lower() in MISSING_SPELLINGS
    return json.dumps([*labels], ensure_ascii=False) if labels and is_odd else text


def category_names(counts: Mapping[str, int]) -> dict[str, str]:
    """For each spelling in a column, its category: the commonest spelling of the same value.

    Among whole numbers 3.0 is 3, but beside fractions zeros count, as in the versions 1.1 and 1.10.
    """
    keys = {text: category_key(text) for text in counts}
    if any("." in key and _PLAIN_NUMBER.fullmatch(key) for key in keys.values()):
        keys = {text: folded(text) for text in counts}
    names: dict[str, str] = {}
    for text in sorted(counts, key=lambda text: (-counts[text], composed(text))):
        key = keys[text]
        names.setdefault(key, key if key.lstrip("-").isdigit() else composed(text))
    return {text: names[key] for text, key in keys.items()}


def price(text: str) -> tuple[float, str] | None:
    """The number and the currency sign of a text such as '$5'."""
    found = _PRICE.fullmatch(text)
    return found and (float(found[2] or found[3]), found[1] or found[4])


def measurement(text: str) -> tuple[float, str] | None:
    """The number and the unit of a text such as '33.2 kg', '$5', '12%' or '09:30'."""
    if priced := price(text):
        return priced
    if found := _SHARE.fullmatch(text):
        return float(Decimal(found[1]).scaleb(-2)), PERCENT
    if found := _WITH_UNIT.fullmatch(text):
        return float(found[1]), found[2]
    if not (found := _CLOCK.fullmatch(text)):
        return None
    days, hours, minutes, seconds = (float(part or 0) for part in found.groups()[:4])
    if found[5]:
        hours = hours % 12 + 12 * (found[5].lower() == "pm")
    sign = -1 if found[2].startswith("-") else 1
    hours = 24 * days + hours + sign * minutes / 60 + sign * seconds / 3600
    return hours, SECONDS if found[4] else MINUTES


def to_datetime(raw: Any, formats: tuple[str, ...] = ()) -> datetime | None:
    """A date object, a text in ISO 8601, or a text or number in one of the formats. Else None."""
    if isinstance(raw, str):
        return _parsed_date(raw.strip(), (*formats, None))
    if isinstance(raw, int | float | Decimal):
        return _parsed_date(str(raw), formats) if raw == raw and -1e20 < raw < 1e20 else None
    if type(raw).__name__ == "Period":
        raw = raw.start_time
    if not isinstance(raw, date):
        return None
    return raw if isinstance(raw, datetime) else datetime(raw.year, raw.month, raw.day)


def lacks_century(raw: Any, moment: datetime, formats: tuple[str, ...]) -> bool:
    """Whether its year had two digits, which `strptime` puts in 1969 to 2068."""
    is_short = isinstance(raw, str) and str(moment.year) not in raw and not is_serial(raw.strip())
    return is_short and any("%y" in form for form in formats)


def century_earlier(moment: datetime) -> datetime:
    """Of a moment after 2000. Any other stays, since 1900 had no leap day."""
    return moment.replace(year=moment.year - 100) if moment.year > 2000 else moment


def written(value: Any) -> str | None:
    """A frame's date, duration, interval or UUID, as a file would hold it. None for any other."""
    if type(value).__name__ == "Period":
        value = value.start_time
    if isinstance(value, date | time):
        return value.isoformat().removesuffix("T00:00:00")
    is_label = isinstance(value, timedelta) or type(value).__name__ in ("Interval", "UUID")
    return str(value) if is_label else None


def days_of(moment: datetime) -> float:
    """The days since 1970 by the moment's own clock, to the second."""
    return (moment.replace(tzinfo=None) - EPOCH) // timedelta(seconds=1) / 86400


def days_since_1970(raw: Any, formats: tuple[str, ...] = ()) -> float | None:
    moment = to_datetime(raw, formats)
    return None if moment is None else days_of(moment)


def is_serial(text: str) -> bool:
    """Whether a text could be a spreadsheet's number for a day from 1927 on, and is no year."""
    return _SERIAL.fullmatch(text) is not None


def _parsed_date(text: str, formats: tuple[str | None, ...]) -> datetime | None:
    if SERIAL in formats and is_serial(text):
        return _SERIAL_EPOCH + timedelta(seconds=round(float(text) * 86400))
    for form in formats:
        try:
            return parse_date(text, form) if form else datetime.fromisoformat(text)
        except (ValueError, OverflowError):
            continue
    return None


def parse_date(text: str, form: str) -> datetime:
    """`strptime`, which also takes `%s`, `%q` for a quarter, and `%Y` with a fraction."""
    if form in (UNIX_TIME, "%Y") and NUMBER.fullmatch(text):
        number = float(text)
        if form == UNIX_TIME:
            fractions = sum(abs(number) >= limit for limit in (1e11, 1e14, 1e17))
            return EPOCH + timedelta(seconds=number / 1000**fractions)
        year = datetime.strptime(str(int(number)), form)
        return year + (year.replace(year=year.year + 1) - year) * (number % 1)
    whole_form, rest = _completed(form)
    # A column of whole numbers that has missing values is often saved with decimals.
    text = text.removesuffix(".0") if "." not in form else text
    moment = datetime.strptime(text + rest, whole_form)
    return moment.replace(month=3 * moment.month - 2) if "%q" in form else moment


@lru_cache(maxsize=256)
def _completed(form: str) -> tuple[str, str]:
    """A format with what `strptime` needs to place a day, and what to add to a text for that."""
    form, rest = form.replace("%q", "%m").replace("%Y", "%G" if "%V" in form else "%Y"), ""
    if re.search("%[UVW]", form) and not re.search("%[aAuw]", form):
        form, rest = f"{form} %u", " 1"
    return (form, rest) if re.search("%[YyGcx]", form) else (f"{form} %Y", f"{rest} 2000")


def name_key(name: str) -> str:
    """What two names have in common if they name one column."""
    return folded(name)


def match_columns(
    wanted: Collection[str], headings: Iterable[str], reserved: Iterable[str] = ()
) -> dict[str, list[int]]:
    """For each wanted name, the positions of the headings that could be it. One is a match.

    A heading that is itself a wanted or reserved name is never taken for another.
    """
    exact: dict[str, list[int]] = {name: [] for name in (*wanted, *reserved)}
    alike: dict[str, list[int]] = {}
    for position, heading in enumerate(headings):
        same = exact[heading] if heading in exact else alike.setdefault(name_key(heading), [])
        same.append(position)
    return {name: exact[name] or alike.pop(name_key(name), []) for name in wanted}


def find_column(name: str, headings: Collection[str]) -> str | None:
    """The one heading that a user means by the name, if there is one."""
    if name in headings:
        return name
    found = match_columns([name], headings)[name]
    return [*headings][found[0]] if len(found) == 1 else None


MISSING_SPELLINGS = frozenset({"", "?", "na", "n/a", "#n/a", "nan", "null"})
"""A missing value in any number, date or boolean. In lower case."""

NO_VALUE = MISSING_SPELLINGS | {
    *("-", "--", "---", "–", "—", ".", "..", "??", "\\n", "<na>", "n.a.", "nat"),
    *("none", "nil", "missing", "unknown"),
    *("#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"),
}
"""A missing value among numbers, dates or booleans that held it in training. In lower case."""

NO_CATEGORY = frozenset({"?", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>", "\\N"})
"""Missing among categories that held it in training. Case counts: NA, Nan and Null are names."""

PRINTED_MISSING = frozenset({"", "None", "nan", "<NA>", "NaT"})
"""What `str` makes of a missing value, as clients do for a format that has no null."""

PANDAS_MISSING = MISSING_SPELLINGS | {"none", "<na>"}
"""What pandas reads as missing, and so what an imported pipeline met as missing. In lower case."""

PANDAS_MISSING_TYPES = ("NAType", "NaTType")
"""The names of the types of `pd.NA` and `pd.NaT`, which tell them without importing pandas."""
