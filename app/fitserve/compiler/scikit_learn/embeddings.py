"""The transformer by which a trained pipeline reads a text's vector, and how it is compiled."""

from dataclasses import dataclass, field
from typing import Any, Self

from sklearn.base import BaseEstimator, TransformerMixin

from fitserve.compiler.builder import Block, Builder, Selection
from fitserve.scoring.embeddings import IN_MEMORY, Embedding, Known, centred
from fitserve.scoring.steps import Floats


@dataclass(eq=False, repr=False)
class SentenceVectors(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Gives an `Embedding`'s features. It names its model, which a child process never needs.

    The training texts are `known`, so a pipeline with this step is never saved.
    """

    digest: str
    known: Known = field(repr=False)
    centre: Floats
    scale: float

    def __sklearn_clone__(self) -> Self:
        return self

    def fit(self, texts: Any, labels: Any = None) -> Self:
        return self

    def transform(self, texts: Any) -> Floats:
        texts, known = [*texts], self.known
        if any(text not in known for text in texts if text):
            known = IN_MEMORY[self.digest].embed(filter(None, texts))
        return centred(texts, known, self.centre, self.scale)


def _embedding(builder: Builder, step: SentenceVectors, block: Block) -> Block:
    sources, model = (builder.text(step, block),), IN_MEMORY[step.digest]
    own = Embedding(sources=sources, model=model, centre=step.centre, scale=step.scale)
    return Block([Selection.of(own)])


TRANSFORMERS = {SentenceVectors: _embedding}
