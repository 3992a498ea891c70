"""Embeds a table's texts before its fits, or says that embeddings would help."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fitserve.checks import Finding
from fitserve.compiler.scikit_learn.embeddings import SentenceVectors
from fitserve.errors import UsageError
from fitserve.progress import Progress, bar
from fitserve.scoring.embeddings import SentenceModel
from fitserve.training.dataset import Dataset
from fitserve.training.pretrained import EXAMPLE

_FEW_ROWS_A_CLASS = 50
_TEXTS_AT_ONCE = 2_000
_SPREAD = 1.0
"""The vectors' root mean square distance from their centre, where a text's terms have length 1."""


def embedded(data: Dataset, model: SentenceModel | None, progress: Progress) -> Dataset:
    """Call it while `remembering`, so that no later step embeds these texts again."""
    if model is None:
        return replace(data, notes=(*data.notes, *_few_rows(data)))
    texts = [*{text: None for _, values in data.of_type("text") for text in values if text}]
    if not texts:
        raise UsageError(
            "--embeddings is for text columns, and no feature is one. Leave it out, or give "
            "--type COLUMN=text."
        )
    progress(f"Embedding {len(texts):,} texts with {model.name}")
    known = model.embed([])
    with bar(progress, len(texts), known.__len__):
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            known |= model.embed(texts[start : start + _TEXTS_AT_ONCE])
    vectors = np.array([known[text] for text in texts])
    centre, spread = vectors.mean(axis=0, dtype=np.float64), np.sqrt(vectors.var(axis=0).sum())
    scale = _SPREAD / (float(spread) or 1)
    step = SentenceVectors(model.digest, known, centre, scale)
    return replace(data, embeddings=step, notes=(*data.notes, *_assumed(model)))


def _assumed(model: SentenceModel) -> Iterator[Finding]:
    if model.assumed:
        yield Finding(
            "assumed_pooling",
            f"No modules.json, of {model.name} or of a base model within reach, says how it is "
            f"pooled. So it takes the mean of up to {model.max_tokens} tokens, as "
            "sentence-transformers would. To change that, put the modules.json, 1_Pooling and "
            "sentence_bert_config.json of its original into its folder.",
        )


def _few_rows(data: Dataset) -> Iterator[Finding]:
    if data.task.classes and data.of_type("text"):
        rows = np.median([own.sum() for own in data.task.measures(data.target.truth)])
        if rows < _FEW_ROWS_A_CLASS:
            yield Finding(
                "try_embeddings",
                "With so few rows of each class, a pretrained model often reads the texts better. "
                f"Try --embeddings {EXAMPLE}, which needs the extra 'text'.",
            )
