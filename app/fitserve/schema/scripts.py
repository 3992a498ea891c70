"""The scripts that are not written as words between spaces, as ranges for a character class."""

IDEOGRAPHIC = "\u3040-\u30ff\u3400-\u9fff"
"""Chinese and Japanese, where a character or two make a word."""

UNSPACED = f"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff{IDEOGRAPHIC}"
"""Those, with Thai, Lao, Burmese and Khmer."""

DENSE = f"{UNSPACED}\u2e80-\u33ff\uac00-\ud7af"
"""Those, with their punctuation and Korean: the scripts that short runs of characters suit."""
