"""The scripts that are not written as words between spaces, and the words that may be shown."""

import re
from collections import Counter
from collections.abc import Iterable

from fitserve.schema.privacy import FEWEST_ROWS

IDEOGRAPHIC = "\u3040-\u30ff\u3400-\u9fff"
"""Chinese and Japanese, where a character or two make a word. For a character class."""

UNSPACED = f"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff{IDEOGRAPHIC}"
"""Those, with Thai, Lao, Burmese and Khmer."""

DENSE = f"{UNSPACED}\u2e80-\u33ff\uac00-\ud7af"
"""Those, with their punctuation and Korean: the scripts that short runs of characters suit."""


# Chinese and Japanese have no spaces, so their "words" are pairs of characters.
_PAIR = re.compile(f"(?=([{IDEOGRAPHIC}]{{2}}))")
_BETWEEN_WORDS = re.compile(f"[\\s{IDEOGRAPHIC}\u3000-\u303f\uff00-\uff20]+")
_MARKS = "\"'.,;:!?()[]…“”‘’«»¿¡"
_NO_WORD = re.compile(r"[\d\x00-/:-@\[-`{-\x7f]")
"""A digit or sign inside a token marks a phone number, an address, a link or a code."""


def common_words(texts: Iterable[str]) -> list[str]:
    """Those that are common enough to give no row away, in lower case, commonest first."""
    # A text that is repeated counts once: its words are no less its own.
    distinct = dict.fromkeys(text[:1000].lower() for text in texts)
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
    return sorted(common, key=lambda word: (-counts[word], word))


def made_up_text(texts: Iterable[str], length: int) -> str:
    """So many of the commonest words, with spaces between them where their script has those."""
    text = ""
    for word in common_words(texts):
        is_pair = bool(_PAIR.match(word))
        if length and not (is_pair and any(character in text for character in word)):
            text += word if is_pair else f" {word} "
            length -= 1
    return " ".join(text.split())
