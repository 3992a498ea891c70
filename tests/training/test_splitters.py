import numpy as np

from fitserve.training.validation.splitters import random_folds, sample_rows

RANDOM = np.random.default_rng(0)


def split(columns, strata=None):
    rows = np.arange(len(columns[0]))
    return random_folds(columns, np.zeros_like(rows) if strata is None else strata, rows)


def test_each_class_is_spread_evenly_even_when_the_rows_are_sorted():
    strata = np.repeat([0, 1, 2], [100, 50, 5])
    folds = split([np.arange(155.0)], strata)
    assert [np.bincount(strata[fold.test]).tolist() for fold in folds.folds()] == [[20, 10, 1]] * 5


def test_copies_of_a_row_share_a_fold_even_when_most_rows_are_copies():
    numbers = np.where(RANDOM.random((2, 100)) < 0.1, np.nan, RANDOM.random((2, 100)))
    texts = np.array([f"text {n}" for n in range(100)], dtype=object)
    for columns in ([*numbers], [texts]):
        folds = split([np.tile(column, 3) for column in columns])
        assert "equal rows" in folds.method
        assert (folds.part.reshape(3, 100) == folds.part[:100]).all()


def test_rows_that_repeat_because_the_columns_are_coarse_are_spread():
    folds = split([RANDOM.integers(0, 4, 1000), RANDOM.integers(0, 60, 1000)])
    assert "equal rows" not in folds.method


def test_a_sample_keeps_the_rows_of_a_small_class():
    strata = np.repeat([0, 1], [20_000, 30])
    rows = sample_rows(np.arange(20_030), 1000, strata)
    fold = split([np.arange(20_030.0)], strata).folds()[0].among(rows)
    assert 900 < len(rows) == len(fold.train) + len(fold.test) < 1200
    assert strata[rows].sum() == 30
