"""Compiles the steps that turn categories and texts into numbers: encoders and vectorizers.

An encoder is shown every value that can reach it, and its answers become lookups. So its rules for
dropped, infrequent, unknown and missing categories are never written a second time.
"""

import copy
import math
from typing import Any

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer, TfidfVectorizer
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, TargetEncoder

from fitserve.compiler import internals
from fitserve.compiler.builder import (
    Block,
    Builder,
    Given,
    Selection,
    Wire,
    misplaced,
    refusal,
    refuse_terms,
)
from fitserve.compiler.frames import unseen_among
from fitserve.scoring.features import Lookup
from fitserve.scoring.text import Text


def _one_hot(builder: Builder, step: Any, block: Block) -> Block:
    tolerant = copy.deepcopy(step).set_params(sparse_output=True)
    if step.handle_unknown == "error":
        tolerant.set_params(handle_unknown="ignore")
    values = _reachable(builder, step, block)
    answers = _answers(tolerant, values).tocsc()
    owners = np.arange(len(values)).repeat(internals.one_hot_widths(step)).tolist()
    wires = []
    for owner, start, end in zip(owners, answers.indptr, answers.indptr[1:], strict=False):
        column = np.zeros(answers.shape[0])
        column[answers.indices[start:end]] = answers.data[start:end]
        wires.append(_lookup(builder, step, block.wires[owner], values[owner], column))
    return Block(wires, step.sparse_output)


def _ordinal(builder: Builder, step: Any, block: Block) -> Block:
    tolerant = copy.deepcopy(step).set_params(dtype=np.float64)
    if step.handle_unknown == "error":
        tolerant.set_params(handle_unknown="use_encoded_value", unknown_value=math.nan)
    values = _reachable(builder, step, block)
    columns = zip(block.wires, values, _answers(tolerant, values).T, strict=True)
    return Block([_lookup(builder, step, *column) for column in columns])


def _target(builder: Builder, step: Any, block: Block) -> Block:
    values = _reachable(builder, step, block)
    answers = _answers(copy.deepcopy(step), values).T
    # With more than two classes, a column gives one number for each.
    owners = np.arange(len(values)).repeat(len(answers) // len(values)).tolist()
    columns = zip(owners, answers, strict=True)
    return Block([_lookup(builder, step, block.wires[at], values[at], own) for at, own in columns])


def _reachable(builder: Builder, step: Any, block: Block) -> list[list[Any]]:
    """For each column: the values that it can hold. The last two are unseen and missing."""
    refuse_terms(step, block)
    reachable = []
    for position, categories in enumerate(step.categories_):
        levels = builder.levels(block.wires[position], step, position)
        if levels is None:
            # A plan cannot refuse a computed value. A lookup's few values are tried in the proof.
            source = builder.steps.get(builder.number(step, block.wires[position]))
            is_strict = getattr(step, "handle_unknown", None) == "error"
            if is_strict and not isinstance(source, Lookup):
                raise misplaced(step, "with handle_unknown='error', on computed numbers,")
            known = sorted(float(value) for value in categories if not pd.isna(value))
            levels = [*known, unseen_among(known or [0.0]), math.nan]
        reachable.append(levels)
    return reachable


def _answers(encoder: Any, values: list[list[Any]]) -> Any:
    rows = np.empty((max(map(len, values)), len(values)), dtype=object)
    for column, own in zip(rows.T, values, strict=True):
        column[:] = own + own[:1] * (len(rows) - len(own))
    if hasattr(encoder, "feature_names_in_"):
        del encoder.feature_names_in_
    return encoder.set_output(transform="default").transform(rows)


def _lookup(builder: Builder, step: Any, wire: Wire, values: list[Any], answers: Any) -> Wire:
    answers = answers[: len(values)]
    if isinstance(wire, Given) and builder.is_category(wire):
        slot = builder.table(wire.column, answers)
    else:
        other, missing = answers[-2:]
        differing = np.flatnonzero(answers[:-2] != other)
        keys, found = [values[at] for at in differing], answers[differing].tolist()
        sources = (builder.number(step, wire),)
        lookup = Lookup(sources=sources, keys=keys, values=found, other=other, gap=missing)
        slot = builder.then(lookup)
    if np.dtype(getattr(step, "dtype", None)) == np.float32:
        builder.float32.add(slot)
    return slot


def _counts(builder: Builder, step: Any, block: Block) -> Block:
    for option in ("analyzer", "preprocessor", "tokenizer", "strip_accents"):
        if callable(getattr(step, option)):
            raise refusal(step, f"with a function as its {option}")
    if step.input != "content":
        raise refusal(step, f"with input={step.input!r}")
    if np.dtype(step.dtype) not in (np.float64, np.int64, np.int32):
        raise refusal(step, f"with dtype={np.dtype(step.dtype)}")
    if step.ngram_range[0] < 1:
        raise refusal(step, f"with ngram_range={step.ngram_range}")
    by_words = step.analyzer == "word"
    text = Text(
        sources=(builder.text(step, block),),
        analyzer=step.analyzer,
        sizes=step.ngram_range,
        lowercase=step.lowercase,
        strip_accents=step.strip_accents or None,
        token_pattern=step.token_pattern if by_words else None,
        stop_words=sorted(step.get_stop_words() or ()) if by_words else (),
        terms=sorted(step.vocabulary_, key=step.vocabulary_.get),
        binary=step.binary,
    )
    return Block([Selection.of(text)], sparse=True)


def _weighted(builder: Builder, step: Any, block: Block) -> Block:
    match block.wires:
        case [Selection(Text(sublinear=False, idf=None, norm=None, scale=None) as text)]:
            idf = np.asarray(step.idf_, dtype=np.float64) if step.use_idf else None
            weighting = {"sublinear": bool(step.sublinear_tf), "idf": idf, "norm": step.norm}
            return Block([Selection.of(text.model_copy(update=weighting))], sparse=True)
    raise misplaced(step, "on anything but one CountVectorizer's output")


TRANSFORMERS = {
    OneHotEncoder: _one_hot,
    OrdinalEncoder: _ordinal,
    TargetEncoder: _target,
    CountVectorizer: _counts,
    TfidfTransformer: _weighted,
    TfidfVectorizer: lambda builder, step, block: _weighted(
        builder, step, _counts(builder, step, block)
    ),
}
