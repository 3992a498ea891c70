"""What may be shown of the training data to someone who does not own it."""

FEWEST_ROWS = 5
"""A word or category is named only if this many rows share it: a rarer one may identify them."""
MOST_CATEGORIES = 30
"""The values of a column with more categories may be identifiers, and are never named."""
