"""Compiles what CatBoost makes of categories: one-hot tests, and tables of counts on crosses.

A model has only the hashes of its categories, so their names come from the data.
"""

import math
import re
from collections.abc import Collection, Iterable
from dataclasses import replace
from itertools import groupby, product
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd

from fitserve.compiler.boosters.booster import Booster, Json
from fitserve.compiler.builder import Block, Builder, Given
from fitserve.compiler.frames import unseen_among
from fitserve.compiler.nodes import at_most
from fitserve.schema.spellings import NUMBER, PANDAS_MISSING
from fitserve.scoring.features import Lookup
from fitserve.scoring.trees import MULTIPLIER, Cross

_MOST_TRIES = 2_000_000
_FREE_BUCKET = -1
# CatBoost takes no missing category. These are what `astype(str)` and `fillna("")` make of one.
_SPELT_MISSING = ("nan", "None", "<NA>", "")
# Where the model knows no spelling of a missing value, any value that it does not know will do.
_UNKNOWN_MISSING = -(2**53)


class Counts:
    """`tests` holds the input and the border of each split on categories, in CatBoost's order."""

    def __init__(self, booster: Booster) -> None:
        info = booster.saved["features_info"]
        categorical = info.get("categorical_features", [])
        self.positions = [own["flat_feature_index"] for own in categorical]
        self._numbers = [own["flat_feature_index"] for own in info.get("float_features", [])]
        self.crosses: list[Cross] = []
        self.tests: list[tuple[int, float]] = []
        self._next_input = len(self.positions) + len(self._numbers)
        for position, own in zip(self.positions, categorical, strict=True):
            if hashes := own.get("values"):
                self.tests += [(self._next_input + at, 0.5) for at in range(len(hashes))]
                self._add(
                    [(position, None)], _keys(np.c_[hashes]), np.eye(len(hashes) + 1, len(hashes))
                )
        # Counts of several kinds and priors can share a cross, and then stand together.
        for elements, group in groupby(info.get("ctrs", []), itemgetter("elements")):
            ctrs = list(group)
            for at, ctr in enumerate(ctrs):
                self.tests += [(self._next_input + at, border) for border in ctr["borders"]]
            self._add([*map(self._part, elements)], *_table(booster, ctrs))

    def known(self, position: int) -> set[int] | None:
        """The hashes for which an input is not just unseen, or None if they cannot be told."""
        reading = [cross for cross in self.crosses if position in cross.inputs]
        for cross in sorted(reading, key=lambda cross: (len(cross.inputs), len(cross.keys))):
            choices = [
                (0,) if at == position and not bounds else (0, 1) if bounds else self._alone(at)
                for at, bounds in zip(cross.inputs, cross.ranges, strict=True)
            ]
            if 0 < math.prod(map(len, choices)) * len(cross.keys) <= _MOST_TRIES:
                return _solved(cross, cross.inputs.index(position), choices)
        return None if reading else set()

    def _alone(self, position: int) -> Collection[int]:
        alone = (cross for cross in self.crosses if cross.inputs == (position,))
        return next((_solved(cross, 0, [(0,)]) for cross in alone), ())

    def _part(self, element: Json) -> tuple[int, tuple[float, float] | None]:
        if element["combination_element"] == "float_feature":
            border = float(at_most(element["border"]))
            return self._numbers[element["float_feature_index"]], (border, math.inf)
        exact = element.get("value")
        bounds = None if exact is None else (exact - 0.5, exact)
        return self.positions[element["cat_feature_index"]], bounds

    def _add(self, parts: list[Any], keys: Any, values: Any) -> None:
        (inputs, ranges), order = zip(*parts, strict=True), keys.argsort()
        values = values[np.append(order, -1)]
        self.crosses.append(Cross(inputs=inputs, ranges=ranges, keys=keys[order], values=values))
        self._next_input += values.shape[1]


def _table(booster: Booster, ctrs: list[Json]) -> tuple[Any, Any]:
    """The keys of a cross, and each statistic's value for each key and then for any other."""
    tables = booster.saved["ctr_data"]
    counts = {name: _counts(tables[name]) for name in {ctr["identifier"] for ctr in ctrs}}
    keys = np.unique(np.concatenate([own.index for own in counts.values()]))
    columns = []
    for ctr in ctrs:
        name, at = ctr["identifier"], ctr["target_border_idx"]
        own = counts[name].reindex([*keys, _FREE_BUCKET], fill_value=0).to_numpy()
        match ctr["ctr_type"]:
            case "Borders":
                count, total = own[:, at + 1 :].sum(axis=1), own.sum(axis=1)
            case "Buckets":
                count, total = own[:, at], own.sum(axis=1)
            case "Counter" | "FeatureFreq":
                count, total = own[:, 0], tables[name]["counter_denominator"]
            case "BinarizedTargetMeanValue" | "FloatTargetMeanValue":
                count, total = own.T
            case other:
                raise booster.refusal(f"with counts of the type {other!r}")
        names = "prior_numerator", "prior_denomerator", "shift", "scale"
        prior, prior_total, shift, scale = (np.float32(ctr[name]) for name in names)
        share = (np.float32(count) + prior) / (np.float32(total) + prior_total)
        columns.append((share + shift) * scale)
    return keys, np.column_stack(columns)


def _counts(table: Json) -> pd.DataFrame:
    """A table's counts, by key."""
    cells = np.array(table["hash_map"], dtype=object).reshape(-1, table["hash_stride"])
    keys = np.array([*map(int, cells[:, 0])], dtype=np.uint64).view(np.int64)
    used = keys != _FREE_BUCKET
    return pd.DataFrame(cells[used, 1:].astype(np.float64), index=keys[used])


def _keys(parts: Any) -> Any:
    """The key of each row of parts."""
    powers = [pow(MULTIPLIER, power + 1, 2**64) for power in range(len(parts[0]), 0, -1)]
    return np.array(parts, dtype=np.int64) @ np.array(powers, dtype=np.uint64).view(np.int64)


def _solved(cross: Cross, place: int, choices: list[Collection[int]]) -> set[int]:
    """The values that one part has in a cross's keys, given those that the others may have.

    A key is linear in its parts. With wrong values for the others, it gives none of 32 bits.
    """
    rests = cross.keys[:, None] - _keys([*product(*choices)])
    inverse = pow(MULTIPLIER, place - len(choices) - 1, 2**64)
    parts = rests * np.uint64(inverse).view(np.int64)
    return set(parts[parts == parts.astype(np.int32)].tolist())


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
    tried = [*_SPELT_MISSING, *fillings, *(each for own in spellings.values() for each in own)]
    hashes = dict(zip(tried, _hashes(booster, tried).tolist(), strict=True))
    recognised = {name for name in tried if hashes[name] in (known or ())}
    missing: Any = next((name for name in _SPELT_MISSING if name in recognised), None)
    names = {
        next((name for name in own if name in recognised), cell)
        for cell, own in spellings.items()
        if cell in recognised or cell.casefold() not in PANDAS_MISSING
    } - {missing}
    # A category that the model knows and the data lacks must not pass for an unseen one.
    closed = known is None or not known <= {
        hashes.get(name) for name in (*names, *fillings, missing)
    }
    if missing is None and not closed and not fillings:
        missing = _UNKNOWN_MISSING
    categories: list[Any] = sorted(names)
    if {cell.casefold() for cell in spellings} <= {"true", "false"} and names & {"0", "1"}:
        categories = [False, True]
    elif all(re.fullmatch("0|-?[1-9][0-9]{0,14}", name) for name in names):
        categories = sorted(map(int, names))
    levels = pd.Index([*categories, unseen_among(categories), missing], dtype=object)
    return builder.native(wire, pd.Categorical(levels, levels.dropna()), closed=closed)


def _spellings(cell: str) -> list[str]:
    """What a cell may have been in the frame that the model was fitted on."""
    if cell.casefold() in ("true", "false"):
        return [cell, cell.capitalize(), str(int(cell.casefold() == "true"))]
    if NUMBER.fullmatch(cell) and float(cell).is_integer():
        return [cell, str(int(float(cell))), str(float(cell))]
    return [cell]


def _spelt(level: Any) -> str:
    """A level as CatBoost spells it. It refuses a missing one, so any spelling will do."""
    return level if isinstance(level, str) else "" if pd.isna(level) else str(int(level))


def _hashes(booster: Booster, spellings: Iterable[str]) -> Any:
    return np.array(booster.hashes([*spellings]), dtype=np.uint32).view(np.int32)
