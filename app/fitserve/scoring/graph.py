"""Follows the links between a plan's steps."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import itemgetter
from typing import Any

from fitserve.scoring.steps import Runner, Step


def needed(steps: Mapping[int, Step] | Mapping[int, Runner], wanted: Iterable[int]) -> list[int]:
    """The wanted slots and all that they take, columns too, each after its sources."""
    found: dict[int, None] = {}
    waiting = [(slot, False) for slot in reversed([*wanted])]
    while waiting:
        slot, has_sources = waiting.pop()
        if has_sources or slot not in steps:
            found[slot] = None
        elif slot not in found:
            waiting += [(slot, True), *((at, False) for at in reversed(steps[slot].sources))]
    return list(found)


def columns_behind(steps: Mapping[int, Step], slot: int) -> list[int]:
    return [source for source in needed(steps, [slot]) if source not in steps]


def renumbered(columns: int, slots: Iterable[int]) -> dict[int, int]:
    """New numbers for the columns and for these slots, once all others are left out."""
    return {slot: place for place, slot in enumerate(dict.fromkeys([*range(columns), *slots]))}


def picker(places: Sequence[int]) -> Callable[[Sequence[Any]], Sequence[Any]]:
    """`itemgetter`, but it gives a sequence for one place or none as well."""
    if len(places) > 1:
        return itemgetter(*places)
    return itemgetter(slice(places[0], places[0] + 1) if places else slice(0))
