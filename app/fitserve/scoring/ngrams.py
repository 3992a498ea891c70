"""Finds a vocabulary's character n-grams in whole arrays of code points.

The vocabulary is a trie with one hash table for each depth. A key is a state and the next
character, and it is compared in full, so that a collision never gives a wrong term.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from fitserve.scoring.steps import Integers

_CODE_BITS = 21
_EMPTY = -1
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)

BREAK = (1 << _CODE_BITS) - 1
"""No character has this code, so no n-gram reaches across it."""


def code_points(text: str) -> NDArray[np.uint32]:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), dtype="<u4")


class _Depth:
    """The trie's edges at one depth, with linear probing. An edge's slot is the next state."""

    def __init__(self, keys: Integers) -> None:
        bits = (3 * len(keys)).bit_length()
        self._shift = np.uint64(64 - bits)
        homes = self._home(keys)
        order, ranks = homes.argsort(), np.arange(len(keys))
        slots = np.maximum.accumulate(homes[order] - ranks) + ranks
        self._keys = np.full(max(1 << bits, slots[-1] + 2), _EMPTY)
        self._keys[slots] = keys[order]
        self.terms = np.full(len(self._keys), _EMPTY, dtype=np.int32)

    def _home(self, keys: Integers) -> Integers:
        return (keys.view(np.uint64) * _GOLDEN_RATIO >> self._shift).view(np.int64)

    def find(self, keys: Integers) -> tuple[Integers, Integers]:
        """Which keys are edges, and the states that those lead to."""
        slots = self._home(keys)
        held = self._keys.take(slots)
        pending = np.flatnonzero((held != keys) & (held != _EMPTY))
        while len(pending):
            slots[pending] = moved = slots.take(pending) + 1
            held[pending] = now = self._keys.take(moved)
            pending = pending[(now != keys.take(pending)) & (now != _EMPTY)]
        found = np.flatnonzero(held == keys)
        return found, slots.take(found)


class Trie:
    """Terms by their code points. An empty term is never found."""

    def __init__(self, terms: Sequence[str]) -> None:
        codes = code_points("".join(terms))
        sizes = np.fromiter(map(len, terms), np.intp, len(terms))
        starts = sizes.cumsum() - sizes
        alive = np.flatnonzero(sizes)
        states = np.zeros(len(alive), dtype=np.int64)
        self._depths: list[_Depth] = []
        while len(alive):
            keys = states << _CODE_BITS | codes[starts[alive] + len(self._depths)]
            ordered = np.sort(keys)
            depth = _Depth(ordered[np.append(True, ordered[1:] != ordered[:-1])])
            self._depths.append(depth)
            states = depth.find(keys)[1]
            ended = sizes[alive] == len(self._depths)
            depth.terms[states[ended]] = alive[ended]
            alive, states = alive[~ended], states[~ended]

    def search(self, codes: NDArray[np.uint32]) -> Iterator[tuple[int, Integers, Integers]]:
        """For each size: the size, the terms found and their starts. `codes` end with a BREAK."""
        starts = np.arange(len(codes))
        states = np.zeros(len(codes), dtype=np.int64)
        for size, depth in enumerate(self._depths, 1):
            found, states = depth.find(states << _CODE_BITS | codes[size - 1 :].take(starts))
            starts = starts.take(found)
            terms = depth.terms.take(states)
            whole = np.flatnonzero(terms != _EMPTY)
            yield size, terms.take(whole), starts.take(whole)
