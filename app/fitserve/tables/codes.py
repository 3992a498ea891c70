"""Tells digits that name things, as a postcode or a part number does, from quantities."""

import re
from collections.abc import Collection, Mapping

_POSTAL_NAME = re.compile(
    r"(?i:(?:\b|_)(?:zip5?|zcta5?|postal|postale|plz|cep|fips|postleitzahl|postnummer|postnr)"
    r"|(?:zip|post|postal|pin)[\W_]?(?:code|cd)|郵便番号|邮编|우편번호)$|[a-z]Zip$"
)
_CODE_NAME = re.compile(r"(?i:(?:\b|_)(?:code|sku))$|[a-z]Code$")
_UNSIGNED = re.compile(r"[0-9]+(?:\.[0-9]+|[eE][0-9]+)?")
# Programs write an exponent after one digit, and a capital one with a point or a sign.
_NO_EXPONENT = re.compile(r"[0-9]+E[0-9]+|[0-9]{2,}e[0-9]+")


def are_codes(name: str, counts: Mapping[str, int], numbers: Collection[str]) -> bool:
    """`counts` has all of a column's values, and `numbers` those that could be numbers."""
    if not numbers or not all(map(_UNSIGNED.fullmatch, numbers)):
        return False
    if any(map(_NO_EXPONENT.fullmatch, numbers)) and not any("." in text for text in numbers):
        return True
    padded = any(re.match("0[0-9]", text) and text.strip("0.") for text in numbers)
    if not all(map(str.isdigit, numbers)):
        # An instrument pads its readings too, but to one length, and they seldom repeat.
        are_even = len({(len(text), text.find(".")) for text in numbers}) == 1
        return padded and not (are_even and len(counts) > sum(counts.values()) / 2)
    shortest, longest = min(map(len, numbers)), max(map(len, numbers))
    if padded or shortest > 15 or (_POSTAL_NAME.search(name) and longest >= 4):
        return True
    others = [text for text in counts if text not in numbers]
    lettered = len(others) > 1 and all(re.fullmatch(r"[\w-]*\d[\w-]*", text) for text in others)
    return shortest == longest >= 4 and (lettered or bool(_CODE_NAME.search(name)))


def may_be_codes(counts: Mapping[str, int]) -> bool:
    """Whether a few numbers recur and either have one great length or differ as 1.1 and 1.10 do."""
    if len(counts) > sum(counts.values()) / 4:
        return False
    fractions = [text for text in counts if "." in text.rstrip("0").removesuffix(".")]
    if len({text.rstrip("0") for text in fractions}) < len(fractions):
        return True
    round_ones = sum(text.endswith("0") for text in counts)
    is_one_length = all(map(str.isdigit, counts)) and len(set(map(len, counts))) == 1
    return is_one_length and len(min(counts)) >= 5 and round_ones < len(counts) / 2
