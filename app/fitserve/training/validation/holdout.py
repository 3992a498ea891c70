"""A recipe's `[split]`: one fixed fold, whose training part is all that the served model sees."""

import numpy as np
from sklearn.model_selection import train_test_split

from fitserve.errors import CannotTrain, quoted
from fitserve.training.dataset import MIN_ROWS, Target
from fitserve.training.recipe.sections import Split
from fitserve.training.validation.splitters import Fold


def fixed_split(target: Target, split: Split) -> Fold:
    rows = np.arange(len(target.truth))
    if split.first:
        train, test = rows[: split.first], rows[split.first :]
    else:
        strata = target.strata if split.stratify else None
        try:
            train, test = train_test_split(
                rows, test_size=split.test, random_state=split.seed, stratify=strata
            )
        except ValueError as error:
            raise CannotTrain(f"The [split] cannot be made. {error}") from None
    if len(train) < MIN_ROWS or len(test) < 2:
        raise CannotTrain(
            f"The [split] leaves {len(train):,} rows to fit and {len(test):,} to test, and they "
            f"must be at least {MIN_ROWS} and 2. Change its size."
        )
    if target.classes and (absent := set(range(len(target.classes))) - set(target.truth[train])):
        label = quoted(str(target.classes[min(absent)]))
        raise CannotTrain(
            f"The [split] leaves no row of the class {label} to fit on. "
            "Give 'test' with stratify = true."
        )
    return Fold(train, test)
