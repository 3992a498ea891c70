"""The words that weigh most, chosen from those common enough to give no row away."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from fitserve.evaluation.metrics import Floats
from fitserve.report.classes import class_title, largest_classes
from fitserve.report.evidence import ModelReport
from fitserve.report.influence import raw_scores
from fitserve.report.rows import Columns, sample, typical_rows
from fitserve.report.wording import named
from fitserve.schema.columns import TextColumn
from fitserve.schema.words import common_words

_CANDIDATES = 1000
_SHOWN = 12
_TEXTS = 6000


@dataclass(frozen=True)
class WordList:
    column: str
    towards: str
    words: list[tuple[str, float]]


def strongest_words(report: ModelReport, ranking: list[int]) -> list[WordList]:
    """Each word is scored as a text of its own, which suits character n-grams and trees too."""
    schema = report.manifest.inputs
    texts = [place for place in ranking if isinstance(schema.columns[place], TextColumn)]
    aims = [(class_title(report, i), i, 1) for i in largest_classes(report, 6)]
    lists = []
    for position in [] if report.scorer.unexplained else texts[:2]:
        some = report.columns[position][sample(report, _TEXTS)]
        words = common_words(some)[:_CANDIDATES]
        rows = typical_rows(report, len(words) + 1)
        rows[position][1:] = words
        for towards, index, sign in aims or [("a higher value", 0, 1), ("a lower value", 0, -1)]:
            scores = sign * _scores(report, rows, index)
            weights = scores[1:] - scores[0]
            best = [i for i in np.argsort(-weights, kind="stable")[:_SHOWN] if weights[i] > 1e-9]
            if best:
                found = [(words[i], float(weights[i])) for i in best]
                lists.append(WordList(named(schema.names[position]), towards, found))
    return lists


def _scores(report: ModelReport, rows: Columns, index: int) -> Floats:
    """Log-odds where there are any. As probabilities, words for a large class all weigh nothing."""
    if report.manifest.classes and report.scorer.has_probabilities:
        return np.asarray(logit(report.scorer.many(rows)[:, index].clip(1e-15, 1 - 1e-15)))
    return raw_scores(report, rows, index)
