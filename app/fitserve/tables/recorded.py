"""Reads back the CSV that `fitserve history` writes, with each text as its caller sent it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from fitserve.schema.spellings import FORMULA
from fitserve.tables.options import ReadOptions
from fitserve.tables.source import Chunk, Source

BEFORE_INPUTS = ("id", "time", "version")
AFTER_INPUTS = ("prediction", "probability", "warnings")
"""The target follows these."""
AS_WRITTEN = ReadOptions(header=True, separator=",", decimal=".")
"""A recipe's options tell of the training file, and would misread a history."""


def is_history(headings: Sequence[str]) -> bool:
    names = [name.removeprefix("fitserve_") for name in headings]
    return (*names[:3], *names[-4:-1]) == BEFORE_INPUTS + AFTER_INPUTS


def unguarded(source: Source) -> Source:
    """Without the apostrophes that keep a spreadsheet from running a text such as @car."""

    def chunks() -> Iterator[Chunk]:
        for chunk in source.chunks():
            yield replace(chunk, columns=list(map(_unguarded, chunk.columns)))

    return replace(source, headings=_unguarded(source.headings), chunks=chunks)


def _unguarded(texts: Sequence[str]) -> list[str]:
    return [text[1:] if text[:1] == "'" and FORMULA.match(text, 1) else text for text in texts]
