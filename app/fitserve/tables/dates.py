"""Works out how a column spells its dates, and whether the day or the month comes first."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date, datetime
from functools import lru_cache
from itertools import pairwise

from fitserve.errors import quoted
from fitserve.schema.spellings import century_earlier, lacks_century, parse_date, to_datetime

# The patterns are of a text's shape, which has a 1 for every digit.
_SHAPE = str.maketrans("023456789", "1" * 9)
MONTHS = "january february march april may june july august september october november december"
_WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday"


def _names(names: str, letters: int | None = None) -> str:
    return f"(?<![a-z])(?:{'|'.join(name[:letters] for name in names.split())})(?![a-z])"


_CODES = {
    r"(?<!1)11?:11(?!1)": "%H:%M",
    "%M:11": "%M:%S",
    "%S([.,])1+": r"%S\1%f",
    r"%H(\S+? ?)[ap]m\b": r"%I\1%p",
    r"(%[MSfp] ?(?:GMT|UTC)?)(?:Z|[+-]11?(?::?11|:%S)?)\b": r"\1%z",
    r" UTC\b(?!%)": " %Z",
    _names(MONTHS, 3): "%b",
    _names(MONTHS): "%B",
    _names("sept"): "%bt",
    _names(_WEEKDAYS, 3): "%a",
    _names(_WEEKDAYS): "%A",
    "(?<!1)1111(?!1)": "%Y",
    "Q1": "Q%q",
}
"""What each part of a date becomes in its format, apart from the numbers of one or two digits."""
_BESIDE_DAY = re.compile(
    r"^%[aA][.,]? |(?:,? (?:at )?|[T:]|^)%[HI]:%M(?::%S(?:[.,]%f)?)?(?: ?%p)?"
    r"(?: %Z| ?[A-Z]{3,4})?(?: ?%z)?(?: \([\w ]+\))?"
)
_MONTH, _DAY, _YEAR = r"%[bB]t?\.?", "11?(?:st|nd|rd|th)?", "(?:%Y|11)"
_LAYOUTS = {
    r"%Y([-/.])11?\1(?:11?)|%Y年11?月11?日?": "md",
    rf"11?([-/])11?\1{_YEAR}|11?\. ?11?\. ?%Y|11\.11\.11": "dmy",
    rf"{_DAY}(?:[-/ ]|\. | of )?{_MONTH}(?:[-/]|,? )?{_YEAR}": "dy",
    rf"{_MONTH}[-/ ]{_DAY}(?:[-/]|,? ){_YEAR}": "dy",
    rf"%Y[-/ ]?{_MONTH}(?:[-/ ]11?)?": "d",
    rf"{_MONTH}(?:(?:[-/]|,? )?%Y|(?:[-/]| ?')11)": "y",
    "%Y[-/M]11|%Y年11?月|11[-/]%Y": "m",
    "%Y[-/ ]?Q%q|Q%q[-/ ]%Y": "",
    "%Y[- ]?W11": "V",
}
"""The orders in which a day is written, each with what its short numbers are."""
_COMPACT = re.compile(r"(?:19|20)\d{6}T\d{4}[\d:.,+-]*Z?")
_LIKELY_YEAR = re.compile(r"(?<!\d)(?:1[789]|20)\d\d")
_SHORT = re.compile(r"(\d\d)([/.-])(?:0[1-9]|1[0-2])\2(\d\d)\b")
_CLOCK = re.compile(r"\d\d?:\d\d|(?<=:\d\d):\d\d|(?<=:\d\d\.)\d+")
_LONGEST = 70
_RUNS_ON = 10
_FEWEST_SWAPPED = 3


def format_of(text: str) -> str | None:
    """The format that a stripped text seems to be in, with the day before the month."""
    form = _format_of_shape(text.translate(_SHAPE)) if len(text) <= _LONGEST else None
    if form is None:
        return "%Y%m%dT%H%M%S" if _COMPACT.fullmatch(text) else None
    return form if "%d" in form or "%y" in form or _LIKELY_YEAR.search(text) else None


@lru_cache(maxsize=4096)
def _format_of_shape(shape: str) -> str | None:
    if "11" not in shape or "%" in shape:
        return None
    form = " ".join(shape.split())
    for pattern, code in _CODES.items():
        form = re.sub(pattern, code, form, count=1, flags=re.IGNORECASE)
    day = _BESIDE_DAY.sub("", form).strip()
    for layout, letters in _LAYOUTS.items():
        if re.fullmatch(layout, day):
            for letter in letters:
                form = re.sub("11?", f"%{letter}", form, count=1)
            return form
    return None


def looks_like_date(text: str) -> bool:
    """Whether a stripped text has the shape of a date. It may still be none, like 31/31/2024."""
    return format_of(text) is not None


def fits(form: str, text: str) -> bool:
    """Whether the text is a date in this very format."""
    try:
        parse_date(text, form)
    except (ValueError, OverflowError):
        return False
    return True


def swapped(form: str) -> str:
    """The format with day and month in each other's place, where people write both."""
    before_year = re.split("%[Yy]", form)[0]
    if "%d" not in before_year or "%m" not in before_year:
        return form
    return re.sub("%[dm]", lambda code: "%m" if code[0] == "%d" else "%d", form)


def in_one_century(dates: dict[str, datetime], formats: tuple[str, ...]) -> dict[str, datetime]:
    """Where years of two digits run on from 68 to 69, they begin after their longest break."""
    short = {text: at for text, at in dates.items() if lacks_century(text, at, formats)}
    years = sorted({moment.year for moment in short.values()})
    if not years or (across := years[0] + 100 - years[-1]) > _RUNS_ON:
        return dates
    pause, last = max((later - year, year) for year, later in pairwise(years))
    moved = (text for text, moment in short.items() if pause > across and moment.year > last)
    return dates | {text: century_earlier(short[text]) for text in moved}


@dataclass
class DateSurvey:
    """Reads a column's texts day first and month first, to learn which of them fits."""

    _day_first: dict[str, None] = field(default_factory=dict)
    _month_first: dict[str, None] = field(default_factory=dict)
    _either: str | None = None
    _only_day_first: str | None = None
    _only_month_first: str | None = None
    _short: dict[tuple[int, int], str] = field(default_factory=dict)
    _plain_days: set[tuple[int, int]] = field(default_factory=set)
    """The months and days of the dates that are stored as such, or in ISO 8601."""
    _has_stored: bool = False
    _seen: set[str] = field(default_factory=set)

    def add(self, cells: Iterable[object]) -> None:
        # One moment of each day shows as much as all of them.
        days: dict[str, str] = {}
        for cell in dict.fromkeys(cell for cell in cells if isinstance(cell, str | date)):
            if isinstance(cell, str):
                days.setdefault(_CLOCK.sub(":", cell), cell.strip())
            else:
                self._plain_days.add((cell.month, cell.day))
                self._has_stored = True
        for day, text in days.items():
            if day not in self._seen and (form := format_of(text)):
                self._seen.add(day)
                self._add(text, form)

    def _add(self, text: str, form: str) -> None:
        if moment := to_datetime(text):
            self._plain_days.add((moment.month, moment.day))
            return
        one, other = to_datetime(text, (form,)), to_datetime(text, (swapped(form),))
        if one:
            self._day_first[form] = None
        if other:
            self._month_first[swapped(form)] = None
        if short := _SHORT.match(text):
            self._short.setdefault((int(short[1]), int(short[3])), text)
        if one == other:
            return
        if other is None:
            self._only_day_first = self._only_day_first or text
        elif one is None:
            self._only_month_first = self._only_month_first or text
        elif "%d." not in form:  # Those who write points put the day first.
            self._either = self._either or text

    @property
    def formats(self) -> tuple[str, ...]:
        """The formats beside ISO 8601 that the texts need. They hold if there is no `ambiguity`."""
        return tuple(self._month_first if self._only_month_first else self._day_first)

    def contradiction(self, form: str) -> str | None:
        """A text that is a date only with day and month the other way round from this format."""
        if form == swapped(form):
            return None
        is_day_first = form.index("%d") < form.index("%m")
        return self._only_month_first if is_day_first else self._only_day_first

    @property
    def corruption(self) -> tuple[str, str] | None:
        """A text, and why the dates beside it cannot be trusted in any format.

        A spreadsheet that expects the other order swaps the dates that it can, and leaves the rest.
        """
        text = self._only_day_first or self._only_month_first
        if not text or self._either or any(day > 12 for _, day in self._plain_days):
            return None
        swappable = sum(month != day for month, day in self._plain_days)
        if swappable < (1 if self._has_stored else _FEWEST_SWAPPED):
            return None
        return text, (
            f"{quoted(text)} is text, and the dates beside it all fall in a month's first twelve "
            "days, so a spreadsheet has probably swapped their days and months. Use the file that "
            "it opened, or import that again with the column as text."
        )

    @property
    def ambiguity(self) -> tuple[str, str] | None:
        """A text that leaves the order open, and a sentence or two on it."""
        one, other = self._only_day_first, self._only_month_first
        if not other and (text := self._year_first()):
            forms = (text[2].join(codes) for codes in (("%y", "%m", "%d"), ("%d", "%m", "%y")))
            return text, f"{quoted(text)} could have the year first or last. {_choice(*forms)}"
        if one and other:
            return other, (
                f"{quoted(other)} has the month first, but {quoted(one)} has the day first. "
                "Spell them alike."
            )
        if self._either and not (one or other):
            form = str(format_of(self._either))
            ambiguity = f"{quoted(self._either)} could have the day or the month first."
            return self._either, f"{ambiguity} {_choice(form, swapped(form))}"
        return None

    def _year_first(self) -> str | None:
        """A text like 24/01/31, if the last numbers could be days and vary more than the first."""
        if not self._short:
            return None
        firsts, lasts = zip(*self._short, strict=True)
        varies_more = max(lasts) - min(lasts) > max(firsts) - min(firsts)
        are_days = min(lasts) >= 1 and max(lasts) <= 31
        return next(iter(self._short.values())) if are_days and varies_more else None


def _choice(one: str, other: str) -> str:
    return f"Give --date-format '{one}' or --date-format '{other}'."
