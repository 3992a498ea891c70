"""Compiles the count and TF-IDF vectorizers."""

from typing import Any

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer, TfidfVectorizer

from fitserve.compiler.builder import Block, Builder
from fitserve.compiler.refusals import misplaced, refusal
from fitserve.scoring.text import Text


def counts(builder: Builder, step: Any, block: Block) -> Block:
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
    return Block([text], sparse=True)


def weighted(builder: Builder, step: Any, block: Block) -> Block:
    match block.wires:
        case [Text(sublinear=False, idf=None, norm=None, scale=None) as text]:
            idf = np.asarray(step.idf_, dtype=np.float64) if step.use_idf else None
            weighting = {"sublinear": bool(step.sublinear_tf), "idf": idf, "norm": step.norm}
            return Block([text.model_copy(update=weighting)], sparse=True)
    raise misplaced(step, "on anything but one CountVectorizer's output")


def tfidf(builder: Builder, step: Any, block: Block) -> Block:
    return weighted(builder, step, counts(builder, step, block))


TRANSFORMERS = {CountVectorizer: counts, TfidfTransformer: weighted, TfidfVectorizer: tfidf}
