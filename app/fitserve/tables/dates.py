"""Works out how a column spells its dates, and whether the day or the month comes first."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from itertools import pairwise

from fitserve.errors import quoted
from fitserve.schema.spellings import century_earlier, days_since_1970, lacks_century

_CLOCKS = ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p")
_ZONED = ("%H:%M:%S %z", "%H:%M:%S.%f %z", "%H:%M:%S %Z")
_TIMES = tuple(gap + clock for gap in (" ", ", ") for clock in (*_CLOCKS, *_ZONED))
_MONTH_NAMES = ("%d {} %Y", "%d-{}-%Y", "%d-{}-%y", "%d {} %y", "%d/{}/%Y", "{} %d, %Y", "{} %d %Y")
_ONE_WAY = (
    *("%Y/%m/%d", "%Y.%m.%d", "%Y-%m-%d", "%Y-%m", "%Y年%m月%d日", "%b %Y", "%B %Y", "%d%b%Y"),
    *(form.format(month) for form in _MONTH_NAMES for month in ("%b", "%B")),
)
_DAY_FIRST = tuple(f"%d{mark}%m{mark}{year}" for mark in "/-." for year in ("%Y", "%y"))
_SHAPE = re.compile(
    r"(?:(?:19|20)\d\d-\d\d|\d{4}-\d\d?-\d\d?|\d{4}[/.年]\d\d?[/.月]\d\d?日?"
    r"|\d\d?[/-]\d\d?[/-]\d\d(?:\d\d)?|\d\d?\.\d\d?\.\d{4}|\d\d\.\d\d\.\d\d"
    r"|\d\d?[ /-][a-z]{3,9}[ /-]\d\d(?:\d\d)?|[a-z]{3,9} (?:\d\d?,? )?\d{4}|\d\d[a-z]{3}\d{4})"
    r"(?:,?[T ]+\d\d?:\d\d[\d:.,+ -]*(?:[ap]m|z|utc)?)?"
    r"|(?:19|20)\d{6}T\d{4}[\d:.,+-]*z?",
    re.IGNORECASE,
)
_RUNS_ON = 10
_SHORT = re.compile(r"(\d\d)([/.-])(?:0[1-9]|1[0-2])\2(\d\d)\b")
_CLOCK = re.compile(r"\d\d?:\d\d|(?<=:\d\d):\d\d|(?<=:\d\d\.)\d+")


def looks_like_date(text: str) -> bool:
    """Whether a stripped text has the shape of a date. It may still be none, like 31/31/2024."""
    return len(text) < 50 and _SHAPE.fullmatch(text) is not None


def fits(form: str, text: str) -> bool:
    """Whether the text is a date in this very format."""
    try:
        datetime.strptime(text, form)
    except ValueError:
        return False
    return True


def swapped(form: str) -> str:
    """The format with day and month in each other's place, where people write both."""
    if not form.startswith(("%d", "%m")) or "%d" not in form or "%m" not in form:
        return form
    return re.sub("%[dm]", lambda code: "%m" if code[0] == "%d" else "%d", form)


def in_one_century(dates: dict[str, datetime], formats: tuple[str, ...]) -> dict[str, datetime]:
    """Where years of two digits run on from 68 to 69, they begin after their longest void."""
    short = {text: at for text, at in dates.items() if lacks_century(text, at, formats)}
    years = sorted({moment.year for moment in short.values()})
    if not years or (across := years[0] + 100 - years[-1]) > _RUNS_ON:
        return dates
    void, last = max((later - year, year) for year, later in pairwise(years))
    moved = (text for text, moment in short.items() if void > across and moment.year > last)
    return dates | {text: century_earlier(short[text]) for text in moved}


@dataclass
class Reading:
    """The dates of a column under one order of day and month."""

    days: tuple[str, ...]
    formats: tuple[str, ...] = ()

    def add(self, text: str) -> float | None:
        """The date, in days since 1970. A new spelling joins `formats`."""
        value = days_since_1970(text, self.formats)
        if value is None:
            for form in _candidates(self.days, re.sub(r"\d", "1", text)):
                if (value := days_since_1970(text, (form,))) is not None:
                    self.formats += (form,)
                    break
        return value


@dataclass
class DateSurvey:
    """Reads a column's texts day first and month first, to learn which of them fits."""

    day_first: Reading = field(default_factory=lambda: Reading(_DAY_FIRST))
    month_first: Reading = field(default_factory=lambda: Reading(tuple(map(swapped, _DAY_FIRST))))
    _either: str | None = None
    _only_day_first: str | None = None
    _only_month_first: str | None = None
    _short: dict[tuple[int, int], str] = field(default_factory=dict)

    def add(self, texts: Iterable[str]) -> None:
        # One moment of each day shows as much as all of them.
        dates = filter(looks_like_date, dict.fromkeys(texts))
        days: dict[str, str] = {}
        for text in dates:
            days.setdefault(_CLOCK.sub(":", text), text)
        for text in days.values():
            one, other = self.day_first.add(text), self.month_first.add(text)
            if short := _SHORT.match(text):
                self._short.setdefault((int(short[1]), int(short[3])), text)
            if one == other:
                continue
            if other is None:
                self._only_day_first = self._only_day_first or text
            elif one is None:
                self._only_month_first = self._only_month_first or text
            elif not re.match(r"\d+\.", text):  # Those who write points put the day first.
                self._either = self._either or text

    @property
    def formats(self) -> tuple[str, ...]:
        """The formats beside ISO 8601 that the texts need. They hold only if there is no doubt."""
        return (self.month_first if self._only_month_first else self.day_first).formats

    def contradiction(self, form: str) -> str | None:
        """A text that is a date only with day and month the other way round from this format."""
        if form == swapped(form):
            return None
        return self._only_month_first if form.startswith("%d") else self._only_day_first

    @property
    def doubt(self) -> tuple[str, str] | None:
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
            form = next(form for form in self.day_first.formats if fits(form, self._either))
            doubt = f"{quoted(self._either)} could have the day or the month first."
            return self._either, f"{doubt} {_choice(form, swapped(form))}"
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


@lru_cache(maxsize=1024)
def _candidates(days: tuple[str, ...], shape: str) -> list[str]:
    """The formats that can read a text of this shape, which has a 1 for every digit."""
    times = _TIMES if ":" in shape else ("",)
    forms = (day + time for day in (*days, *_ONE_WAY) for time in times)
    return [form for form in forms if fits(form, shape)]
