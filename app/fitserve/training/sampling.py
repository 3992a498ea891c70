"""Keeps a table within memory: samples its rows as they are read, or refuses it at the start."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fitserve.checks import Finding
from fitserve.errors import Choice, ChoiceRequired
from fitserve.tables import arrays
from fitserve.tables.source import Chunk, Source

_FEWEST_GROUPS = 200
"""With fewer in a sample, some rows of every group teach more than all the rows of those."""

# What training takes at its peak, in bytes: at the least, and for each row and each of its cells.
_LIBRARIES, _ROW, _CELL = 400e6, 150, 32
_SHORT_CELL, _CHARACTER = 24, 10
"""A cell's length past which it is a text, and what each further character takes."""
_ALWAYS_TRIED = 100e6
_CGROUPS, _OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")

_Keep = Callable[[Chunk, int], NDArray[np.bool_]]
"""Which of a chunk's rows to keep, given how many rows came before it."""


def sampled(source: Source, size: int, groups: Sequence[int] = (), whole: bool = False) -> Source:
    """So many rows, in their order, or about so many in whole groups. It reads the table twice.

    `groups` are the positions of the columns that name a row's group. Where the groups are few
    they are not kept `whole`, unless that is asked for.
    """
    total, first_draws = 0, np.zeros(0)
    for chunk in source.chunks():
        total += len(chunk.lines)
        if groups:
            first_draws = np.union1d(first_draws, _draws(chunk, groups, total))[:_FEWEST_GROUPS]
    if total <= size:
        return source
    share = max(size / total, first_draws[0] if whole else 0)
    by_groups = bool(groups) and (whole or np.count_nonzero(first_draws <= share) == _FEWEST_GROUPS)
    rows = np.sort(np.random.default_rng(0).choice(total, size, replace=False))

    def keep(chunk: Chunk, before: int) -> NDArray[np.bool_]:
        after = before + len(chunk.lines)
        if by_groups:
            return _draws(chunk, groups, after) <= share
        return np.isin(np.arange(before, after), rows[slice(*rows.searchsorted([before, after]))])

    how = "whole groups" if by_groups else "rows"
    message = f"Trained on a random sample of {how}, {share:.2%} of the {total:,} rows."
    source.notes.append(Finding("sample", message))
    return replace(source, chunks=lambda: _kept(source, keep), estimated_rows=size)


def _draws(chunk: Chunk, groups: Sequence[int], seed: int) -> NDArray[np.float64]:
    """A number from 0 to 1 that all rows of a group share. A row with no group has its own."""
    texts = [arrays.texts_of(chunk.columns[at]).fill_null("").to_pandas() for at in groups]
    names = pd.concat(texts, axis=1, ignore_index=True)
    draws = pd.util.hash_pandas_object(names, index=False).to_numpy() / 2**64
    alone = np.random.default_rng(seed).random(len(draws))
    return np.where((names == "").all(axis=1), alone, draws)


def _kept(source: Source, keep: _Keep) -> Iterator[Chunk]:
    before = 0
    for chunk in source.chunks():
        rows = np.flatnonzero(keep(chunk, before))
        before += len(chunk.lines)
        if chunk.faults:
            yield chunk
        elif len(rows):
            lines = [chunk.lines[row] for row in rows.tolist()]
            yield Chunk(lines, [arrays.taken(cells, rows) for cells in chunk.columns])


def within_memory(source: Source, counted: Callable[[int], None]) -> Source:
    """The source, which raises as soon as its rows show that training on them would not fit."""

    def chunks() -> Iterator[Chunk]:
        rows, needed, limit = 0, 0.0, memory_limit()
        for chunk in source.chunks():
            rows, needed = rows + len(chunk.lines), needed + _needed(chunk)
            total, each = max(rows, source.estimated_rows or 0), needed / max(rows, 1)
            if total * each > max(limit - _LIBRARIES, _ALWAYS_TRIED):
                raise _too_large(source.title, total, each, limit)
            counted(rows)
            yield chunk

    return replace(source, chunks=chunks)


def _needed(chunk: Chunk) -> float:
    rows = len(chunk.lines)
    lengths = (len(arrays.content(cells)) for cells in chunk.columns if arrays.is_text(cells))
    characters = sum(max(0, length - _SHORT_CELL * rows) for length in lengths)
    return rows * (_ROW + _CELL * len(chunk.columns)) + _CHARACTER * characters


def _too_large(title: str, rows: int, each: float, limit: float) -> ChoiceRequired:
    fitting = int(float(f"{0.6 * max(limit - _LIBRARIES, _ALWAYS_TRIED) / each:.1g}"))
    return ChoiceRequired(
        f"{title} is too large for this memory. Training on {float(f'{rows:.2g}'):,.0f} rows or "
        f"more takes about {(_LIBRARIES + rows * each) / 1e9:.1f} GB, and the limit here is "
        f"{limit / 1e9:.1f} GB.",
        [Choice(f"To train on a random sample of {fitting:,} rows", {"sample": fitting})],
    )


def memory_limit() -> float:
    """In bytes, the least of the machine's memory, the container's limit and that of `ulimit`."""
    if sys.platform == "win32":
        return np.inf
    import resource

    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), *_cgroup_limits()]
    limits += [resource.getrlimit(each)[0] for each in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    return min(limit for limit in limits if limit > 0)


def _cgroup_limits() -> Iterator[int]:
    """Of this process's control group and those above it, in either version of Linux's."""
    for line in _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else ():
        _, controller, path = line.split(":", 2)
        name = "memory.limit_in_bytes" if controller else "memory.max"
        own = Path(path.lstrip("/"))
        for folder in (own, *own.parents) if controller in ("", "memory") else ():
            with suppress(OSError, ValueError):
                yield int((_CGROUPS / controller / folder / name).read_text())
