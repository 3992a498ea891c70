"""What may be shown of the training data to someone who does not own it.

Descriptions, OpenAPI, messages, the example and the report all ask the columns, which ask here.
"""

import math
from collections.abc import Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Context

FEWEST_ROWS = 5
"""A word or category is named only if this many rows share it: a rarer one may identify them."""
MOST_SHOWN = 10
"""Of a column's categories, only so many of the commonest are named."""
MOST_COMPARED = 30
"""The values of a column with more may be identifiers, so no report says how each fares."""
LONG_NUMBER = 1e8
"""A number of nine digits may be a phone's or an account's, so only its first three are shown."""


def shared_codes(counts: Sequence[int]) -> tuple[int, ...]:
    """The categories that are no one person's, given how many rows have each."""
    return tuple(code for code, count in enumerate(counts) if count >= FEWEST_ROWS)


def public_codes(counts: Sequence[int]) -> tuple[int, ...]:
    """The categories that may be named, commonest first."""
    return tuple(sorted(shared_codes(counts), key=lambda code: -counts[code])[:MOST_SHOWN])


def public_number(number: float, *, up: bool = False) -> float:
    """The number, rounded down or up if it is long."""
    if abs(number) < LONG_NUMBER:
        return number
    context = Context(prec=3, rounding=ROUND_CEILING if up else ROUND_FLOOR)
    rounded = float(context.create_decimal(str(number)))
    return rounded if math.isfinite(rounded) else number
