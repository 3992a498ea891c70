"""Made-up messages. Half of the words are common and half are new, so no cache can hold them."""

import random

_COMMON = ["to", "you", "the", "call", "now", "free", "home", "prize", "later", "sorry", "£100"]


def message(source: random.Random, length: int) -> str:
    """A message of this many characters."""
    pairs = (
        f"{source.choice(_COMMON)} {source.getrandbits(40):010x}" for _ in range(length // 13 + 1)
    )
    return " ".join(pairs)[:length]
