import numpy as np

from fitserve.training.folds import FOLDS, deal

RANDOM = np.random.default_rng(0)


def dealt(columns, strata=None):
    rows = np.arange(len(columns[0]))
    return deal(columns, np.zeros_like(rows) if strata is None else strata, rows)


def test_each_class_is_spread_evenly_even_when_the_rows_are_sorted():
    strata = np.repeat([0, 1, 2], [100, 50, 5])
    folds = dealt([np.arange(155.0)], strata)
    for fold in range(FOLDS):
        assert np.bincount(strata[folds.inside(fold)]).tolist() == [20, 10, 1]


def test_copies_of_a_row_share_a_fold_even_when_most_rows_are_copies():
    numbers = np.where(RANDOM.random((2, 100)) < 0.1, np.nan, RANDOM.random((2, 100)))
    texts = np.array([f"text {n}" for n in range(100)], dtype=object)
    for columns in ([*numbers], [texts]):
        folds = dealt([np.tile(column, 3) for column in columns])
        assert folds.grouped
        assert (folds.fold.reshape(3, 100) == folds.fold[:100]).all()


def test_rows_that_repeat_because_the_columns_are_coarse_are_spread():
    assert not dealt([RANDOM.integers(0, 4, 1000), RANDOM.integers(0, 60, 1000)]).grouped


def test_a_sample_keeps_the_rows_of_a_small_class():
    strata = np.repeat([0, 1], [20_000, 30])
    rows, folds = dealt([np.arange(20_030.0)], strata).sample(1000, strata)
    assert 900 < len(rows) == len(folds.rows) < 1200
    assert strata[rows].sum() == 30
