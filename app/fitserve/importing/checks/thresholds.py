"""The numbers by which an import is held back."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Thresholds:
    # Labels
    labelled_rows: int = 10
    mcc: float = 0.2
    accuracy_gain: float = 0.02
    accuracy_loss: float = 0.05
    reckless_loss: float = 8
    """With the `accuracy_loss`, the multiple of the baseline's loss that no class weights cause."""
    rank_correlation: float = 0.5
    transformed_r2: float = 0.1
    # Splits. A distance is the squared difference of two shares, in standard errors of one row.
    trees: int = 20
    rows: int = 2_000
    closer: float = 3
    """How many times closer to the training rows another reading must bring the data's."""
    evidence: float = 15
    """The least by which it must lower the distance, times the rows."""
    usual_distance: float = 0.02
    """What weights and chance leave between the data's shares and those in training."""
    fitting_distance: float = 0.15
    """The most at which codes count as fitting."""
    codes: int = 100
    sentinel_rows: int = 3
    scale_rows: int = 50
    beyond: float = 0.9
    other_size: float = 5
    # Offsets
    first_step: float = 2
    """The gain of the first tree's mean, as a multiple of its splits' mean gain."""
    root_error: float = 0.05
    """The share by which a penalty may move the first tree's mean."""
    first_gain: float = 2.5
    """The first tree's fall in loss, as a multiple of what the second tree's suggests."""
    shift: float = 0.5
    """In log-odds, in logarithms, or in the target's standard deviations."""
    standard_errors: float = 3


LIMITS = Thresholds()
