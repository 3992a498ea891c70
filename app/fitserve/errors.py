"""Every error that fitserve raises on purpose, and the phrases that their messages share.

A message names the thing, the cause and the next step. The command line prints it without a
traceback, and the server sends it with the error's `status`.
"""

import difflib
import heapq
import shlex
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

MAX_PROBLEMS = 20
_SHORTLIST = 20


class FitserveError(Exception):
    """The work failed, for a reason that the message gives."""

    status = 400


class UsageError(FitserveError):
    """The options of a command contradict each other or name something that is not there."""


@dataclass(frozen=True, slots=True)
class Choice:
    """An answer to a question: what it is for, and its options, such as `{"time": "year"}`."""

    purpose: str
    options: Mapping[str, str | bool | int | list[str]]

    def __str__(self) -> str:
        keywords = ", ".join(f"{name}={value!r}" for name, value in self.options.items())
        return f"{self.purpose}: {keywords}"


class ChoiceRequired(UsageError):
    """The data cannot tell what its user wants. Run again with the options of one of `choices`."""

    def __init__(self, question: str, choices: Sequence[Choice]) -> None:
        super().__init__(question, tuple(choices))
        self.question, self.choices = question, tuple(choices)

    def __str__(self) -> str:
        return "\n  ".join([self.question, *map(str, self.choices)])


class MissingExtra(FitserveError):
    """An optional dependency is not installed."""


class BadTable(FitserveError):
    """A file cannot be read as a table, or can be read in more than one way."""


class CannotTrain(FitserveError):
    """The recipe or its data cannot give a trustworthy model."""


class CannotCompile(FitserveError):
    """A fitted pipeline has no plan that is proven equal to it."""


class BadRequest(FitserveError):
    """A request is malformed, or asks for something that its model cannot give."""


class NotFound(FitserveError):
    """No model or version has that name."""

    status = 404


class Unauthorized(FitserveError):
    """A request has no valid API key."""

    status = 401


class UploadStalled(FitserveError):
    """A request took too long to arrive."""

    status = 408


class TooLarge(FitserveError):
    """A request is past a stated limit."""

    status = 413


class UnsupportedMedia(FitserveError):
    """A body's type or compression is not one that the route reads."""

    status = 415


class Unavailable(FitserveError):
    """The server cannot take the request now, and the caller should try again."""

    status = 503


class StoreError(Unavailable):
    """The bucket that holds the models cannot be reached, or refuses."""


class DamagedModel(FitserveError):
    """A saved version fails its checks. `kind` is one word for the check, fit for a label."""

    status = 409

    def __init__(self, message: str, kind: str = "malformed") -> None:
        super().__init__(message)
        self.kind = kind


@dataclass(frozen=True, slots=True)
class Problem:
    """Why one value, row or body was refused. Rows count from 0."""

    message: str
    kind: str
    row: int | None = None
    field: str | None = None

    def __str__(self) -> str:
        row = [] if self.row is None else [f"row {self.row}"]
        field = [] if self.field is None else [f"field {quoted(self.field)}"]
        place = ", ".join(row + field)
        return f"{place}: {self.message}" if place else self.message


class InvalidInput(FitserveError, ValueError):
    """Rows break the model's schema. `problems` holds the first few reasons."""

    status = 422

    def __init__(self, problems: Sequence[Problem]) -> None:
        self.problems = tuple(problems[:MAX_PROBLEMS])
        super().__init__(self.problems)

    def __str__(self) -> str:
        return " ".join(map(str, self.problems))


class InvalidOption(InvalidInput):
    """An option of a request, such as its threshold, is not valid."""


def missing_extra(feature: str, extra: str) -> MissingExtra:
    """The error for a feature whose optional dependency is not installed."""
    return MissingExtra(
        f"{feature} needs fitserve's extra {extra!r}. In fitserve's source folder, run: "
        f"{shlex.quote(sys.executable)} -m pip install '.[{extra}]'"
    )


def shortened(text: str, limit: int = 60) -> str:
    """A user's text, cut to a length that is safe to echo and made valid Unicode."""
    cut = text if len(text) <= limit else text[: limit - 1] + "…"
    return cut.encode(errors="replace").decode()


def quoted(text: str) -> str:
    """A user's text in quotes, shortened, with control characters escaped."""
    return repr(shortened(text))


def listed(names: Iterable[str], limit: int = 12) -> str:
    """The first few names, quoted and joined by commas."""
    shown = [quoted(name) for name in islice(names, limit + 1)]
    return ", ".join(shown[:limit]) + (" and more" if len(shown) > limit else "")


def nearest(name: str, known: Iterable[str], likeness: float = 0.6) -> str | None:
    """The known name that is most like this one, if any is enough like it."""
    by_fold = {candidate.casefold(): candidate for candidate in known}
    name = name[:100].casefold()
    pairs = {name[at : at + 2] for at in range(len(name) - 1)}

    def overlap(candidate: str) -> float:
        return sum(map(candidate.__contains__, pairs)) / (1 + len(name) + len(candidate))

    # difflib is too slow to be asked about each of a thousand columns.
    found = difflib.get_close_matches(
        name, heapq.nlargest(_SHORTLIST, by_fold, overlap), 1, likeness
    )
    return by_fold[found[0]] if found else None


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or lists them when none is near."""
    names = list(known)
    if (meant := nearest(name, names)) is not None:
        return f"Did you mean {quoted(meant)}?"
    return f"Choose from {listed(names)}."
