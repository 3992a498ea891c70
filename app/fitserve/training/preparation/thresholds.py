"""The numbers that decide which columns are dropped, and when rows count as dependent."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ScreeningThresholds:
    p_value: float = 1e-4
    nearly_empty: float = 0.05
    """The share of rows that have a value."""
    fewest_rows: int = 30
    """That have a value, for a column to be judged on them."""
    fewest_to_stand_out: int = 10
    """That have a value, for a column to be judged on whether a row has one."""
    nearly_unique: float = 0.95
    rows_a_category: int = 20
    """With fewer, many values under a name such as `customerID` are an identifier's."""
    short_text: int = 40
    """Characters."""
    decisive_gain: float = 0.15
    """The share of the loss that a doubtful column must save."""
    least_gain: float = 0.05
    """What is enough for a short text, if the other columns together save no more."""
    leak_p_value: float = 1e-6
    leak_slips: float = 0.02
    """The share of rows in which a copy of the classes may differ from them."""
    suspect_slips: float = 0.1
    sum_rounding: float = 3e-3
    """In the target's standard deviations."""
    sum_rows: float = 0.9
    """The share of rows in which parts must add up to the target."""


@dataclass(frozen=True)
class StructureThresholds:
    """A cost is how many times a quick model's error grows when rows are held out by a column.

    The less that the column's own values show, the more it must cost.
    """

    regular_cost: float = 1.01
    """For groups of one size or with a row at each time, and for a time that ticks evenly."""
    likely_cost: float = 1.05
    """For dates of a few years, and groups with both signs below. It earns a second score."""
    described_cost: float = 1.1
    """For groups that have a measurement of their own, as a patient has a weight."""
    plain_cost: float = 1.3
    """For many groups of like size, and for dates that span a lifetime."""
    order_cost: float = 1.75
    """For the bare order of the rows."""
    standard_errors: float = 2.7
    fewest_rows: int = 30
    fewest_groups: int = 6
    many_groups: int = 20
    like_sizes: float = 1.2
    """The groups' sizes' standard deviation over their mean."""
    equal_sizes: float = 0.3
    """Their variance over their mean, which is 1 if rows fall into groups by chance."""
    rows_a_value: float = 1.5
    """The least, on average, for a group or a period."""
    crossed_rows: float = 0.9
    """The share of rows with a pair of values of their own, where two columns are crossed."""
    crossed_pairs: float = 0.4
    """The share of all possible pairs that then occur."""
    shared: float = 0.95
    """How often two rows of a group agree on a measurement that is the group's own."""
    smooth: float = 0.3
    """How much neighbouring numbers differ, as a share of how much any two do."""
    few_years: float = 25
    missing_times: float = 0.1
    most_probed: int = 3
    many_missing: float = 0.25
    most_missing: float = 0.8
    """With more, folds by a column would be random ones under another name."""


SCREENING, STRUCTURE = ScreeningThresholds(), StructureThresholds()
