import numpy as np
import pytest

from fitserve.store.manifest import Validation
from fitserve.training.dataset import Structure
from fitserve.training.validation.splitters import random_folds, sample_rows, splitter_for
from tests.training.made_up import customers, prepared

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


def structured(kind, keys):
    data = prepared(customers(len(keys)), independent=True).data
    return splitter_for(data, Structure(Validation(kind=kind), np.asarray(keys)))


def every_fold(splitter):
    """Each fold, with the rows that it must not touch."""
    for number, outer in enumerate(splitter.folds()):
        yield outer, []
        for few in (False, True):
            inner = splitter.inner_folds(number, few=few)
            assert inner
            yield from ((fold, outer.test) for fold in inner)


@pytest.mark.parametrize("count", [3, 7, 60])
def test_no_group_is_on_both_sides_of_any_fold(count):
    groups = RANDOM.integers(0, count, 200)
    splitter = structured("group", groups)
    assert sorted(np.concatenate([fold.test for fold in splitter.folds()])) == list(range(200))
    for fold, hidden in every_fold(splitter):
        assert len(fold.train)
        assert not set(groups[fold.train]) & set(groups[fold.test])
        assert not set(groups[hidden]) & {*groups[fold.train], *groups[fold.test]}


@pytest.mark.parametrize("count", [5, 30, 1000])
def test_every_forward_fold_is_fitted_on_the_past_alone(count):
    times = RANDOM.integers(0, count, 200)
    for fold, hidden in every_fold(structured("time", times)):
        assert times[fold.train].max() < times[fold.test].min()
        assert all(times[fold.test].max() < times[hidden])
