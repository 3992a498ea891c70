"""The checks on a proven import. A finding is a note, or holds the version back."""

from fitserve.checks import Check
from fitserve.importing.checks import inputs, labels, offsets, splits
from fitserve.importing.imported import Imported

CHECKS: tuple[Check[Imported], ...] = (
    inputs.rows_left_out,
    inputs.unseen_categories,
    inputs.assumptions,
    inputs.categories_as_codes,
    splits.other_missing_value,
    splits.numbers_as_codes,
    splits.other_scale,
    offsets.missing_offset,
    labels.below_baseline,
    inputs.proof,
    labels.score_on_data,
)
