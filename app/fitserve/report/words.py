"""The words that weigh most, chosen from those common enough to give no row away."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np

from fitserve.report.classes import class_names, largest_classes
from fitserve.report.findings import Findings
from fitserve.report.influence import raw_scores
from fitserve.report.rows import shuffled, typical_rows
from fitserve.report.wording import named
from fitserve.schema.columns import TextColumn
from fitserve.schema.privacy import FEWEST_ROWS
from fitserve.schema.scripts import IDEOGRAPHIC

_CANDIDATES = 1000
_SHOWN = 12

# Chinese and Japanese have no spaces, so their "words" are pairs of characters.
_PAIR = re.compile(f"(?=([{IDEOGRAPHIC}]{{2}}))")
_BETWEEN_WORDS = re.compile(f"[\\s{IDEOGRAPHIC}\u3000-\u303f\uff00-\uff20]+")
_MARKS = "\"'.,;:!?()[]…“”‘’«»¿¡"
_NO_WORD = re.compile(r"[\d\x00-/:-@\[-`{-\x7f]")
"""A digit or sign inside a token marks a phone number, an address, a link or a code."""


@dataclass(frozen=True)
class WordList:
    column: str
    towards: str
    words: list[tuple[str, float]]


def strongest_words(findings: Findings, ranking: list[int]) -> list[WordList]:
    """Each word is scored as a text of its own, which suits character n-grams and trees too."""
    schema, names = findings.manifest.inputs, class_names(findings)
    texts = [place for place in ranking if isinstance(schema.columns[place], TextColumn)]
    aims = [(f"“{names[i]}”", i, 1) for i in largest_classes(findings, 6)] if names else []
    lists = []
    for position in [] if findings.scorer.unexplained else texts[:2]:
        words = _common_words(findings, position)
        rows = typical_rows(findings, len(words) + 1)
        rows[position][1:] = words
        for towards, index, sign in aims or [("a higher value", 0, 1), ("a lower value", 0, -1)]:
            scores = sign * raw_scores(findings, rows, index)
            weights = scores[1:] - scores[0]
            best = [i for i in np.argsort(-weights, kind="stable")[:_SHOWN] if weights[i] > 1e-9]
            if best:
                found = [(words[i], float(weights[i])) for i in best]
                lists.append(WordList(named(schema.names[position]), towards, found))
    return lists


def _common_words(findings: Findings, position: int) -> list[str]:
    texts = findings.columns[position]
    # A text that is repeated counts once: its words are no less its own.
    distinct = dict.fromkeys(text[:1000].lower() for text in texts[shuffled(len(texts))[:6000]])
    counts: Counter[str] = Counter()
    for text in distinct:
        tokens = {token.strip(_MARKS) for token in _BETWEEN_WORDS.split(text)}
        counts.update(tokens.union(_PAIR.findall(text)))
    fewest = max(FEWEST_ROWS, len(distinct) // 500)
    common = [
        word
        for word, count in counts.items()
        if count >= fewest and 2 <= len(word) <= 20 and not _NO_WORD.search(word)
    ]
    return sorted(common, key=lambda word: (-counts[word], word))[:_CANDIDATES]
