"""Names CatBoost's categories. A model has only their hashes, so the names come from the data."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from fitserve.compiler.boosters.booster import Booster
from fitserve.compiler.boosters.catboost_counts import Counts
from fitserve.compiler.builder import Block, Builder, Given
from fitserve.compiler.frames import unseen_among
from fitserve.schema.missing import PANDAS_MISSING
from fitserve.schema.spellings import NUMBER
from fitserve.scoring.features import Lookup

# CatBoost takes no gap in a category. These are what `astype(str)` and `fillna("")` make of one.
_SPELT_GAPS = ("nan", "None", "<NA>", "")
# Where the model knows no spelling of a gap, any value that it does not know will do for one.
_UNKNOWN_GAP = -(2**53)


def with_hashes(builder: Builder, booster: Booster, block: Block, counts: Counts) -> Block:
    """The block with the hash of each category in place of the category."""
    wires = list(block.wires)
    for position, at in booster.wires_of(block, counts.positions).items():
        wire = wires[at]
        if isinstance(wire, Given):
            levels = _levels(builder, booster, wire, counts.known(position))
            wires[at] = builder.table(wire.column, _hashes(booster, map(_spelt, levels)))
        elif isinstance(wire, int) and isinstance(source := builder.steps.get(wire), Lookup):
            codes = sorted({x for x in (*source.values, source.other, source.gap) if pd.notna(x)})
            hashes = _hashes(booster, map(_spelt, codes)).tolist()
            wires[at] = builder.then(Lookup(sources=(wire,), keys=codes, values=hashes))
        else:
            raise booster.misplaced("with cat_features that are computed, but not by an encoder,")
    return replace(block, wires=wires)


def _levels(builder: Builder, booster: Booster, wire: Given, known: set[int] | None) -> list[Any]:
    """A column's levels, spelt as the model knows them."""
    spellings = {cell: _spellings(cell) for cell in builder.observed(wire)}
    fillings = [_spelt(value) for _, value in wire.fills]
    tried = [*_SPELT_GAPS, *fillings, *(each for own in spellings.values() for each in own)]
    hashes = dict(zip(tried, _hashes(booster, tried).tolist(), strict=True))
    recognised = {name for name in tried if hashes[name] in (known or ())}
    gap: Any = next((name for name in _SPELT_GAPS if name in recognised), None)
    names = {
        next((name for name in own if name in recognised), cell)
        for cell, own in spellings.items()
        if cell in recognised or cell.casefold() not in PANDAS_MISSING
    } - {gap}
    # A category that the model knows and the data lacks must not pass for an unseen one.
    closed = known is None or not known <= {hashes.get(name) for name in (*names, *fillings, gap)}
    if gap is None and not closed and not fillings:
        gap = _UNKNOWN_GAP
    categories: list[Any] = sorted(names)
    if {cell.casefold() for cell in spellings} <= {"true", "false"} and names & {"0", "1"}:
        categories = [False, True]
    elif all(re.fullmatch("0|-?[1-9][0-9]{0,14}", name) for name in names):
        categories = sorted(map(int, names))
    levels = pd.Index([*categories, unseen_among(categories), gap], dtype=object)
    return builder.native(wire, pd.Categorical(levels, levels.dropna()), closed=closed)


def _spellings(cell: str) -> list[str]:
    """What a cell may have been in the frame that the model was fitted on."""
    if cell.casefold() in ("true", "false"):
        return [cell, cell.capitalize(), str(int(cell.casefold() == "true"))]
    if NUMBER.fullmatch(cell) and float(cell).is_integer():
        return [cell, str(int(float(cell))), str(float(cell))]
    return [cell]


def _spelt(level: Any) -> str:
    """A level as CatBoost spells it. It refuses a gap, so any spelling will do for one."""
    return level if isinstance(level, str) else "" if pd.isna(level) else str(int(level))


def _hashes(booster: Booster, spellings: Iterable[str]) -> Any:
    return np.array(booster.hashes([*spellings]), dtype=np.uint32).view(np.int32)
