"""The way of a large table, on small ones that are taken for large."""

import numpy as np
import pandas as pd
import pytest

from fitserve.training.selection import large
from fitserve.training.validation import holdout
from tests.pricing.made_up import FEATURES, policies
from tests.training.made_up import customers, prepared, trained
from tests.training.test_constraints import ASKED, assert_monotonic, table


@pytest.fixture(autouse=True)
def small_is_large(monkeypatch):
    for name, value in {
        "_LARGE_ROWS": 1_000,
        "_MOST_TREES": 100,
        "_LEAST_ROUNDS": 100,
        "_LEAST_PASSES": 10_000,
        "_ENCODED_CELLS": 2_000,
        "_CHUNK_CELLS": 2_000,
    }.items():
        monkeypatch.setattr(large, name, value)
    monkeypatch.setattr(holdout, "_TESTED_ROWS", 200)
    monkeypatch.setattr(holdout, "_TESTED_EVENTS", 20)
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")


def parts(columns, **keys):
    data = prepared(columns, **keys).data
    found = holdout.hold_out(data, data.structure, np.arange(len(data)))
    return found, np.concatenate([fold.test for fold in found.tested])


def test_the_rows_that_score_neither_fit_nor_choose():
    found, tested = parts(customers(3_000), independent=True)
    assert sorted([*tested, *found.choosing.train, *found.choosing.test]) == [*range(3_000)]
    assert np.array_equal(found.served, found.choosing.train)
    assert 200 <= len(tested) < 230


def test_a_model_is_fitted_again_where_much_was_held_out():
    assert len(parts(customers(1_200), independent=True)[0].served) == 1_200


def test_groups_stay_whole_and_a_class_of_one_row_is_learnt():
    columns = customers(3_000) | {"shop": np.arange(3_000) // 5}
    columns["y"] = np.array(["odd", *columns["y"][1:]])
    found, tested = parts(columns, group="shop")
    assert not {*(tested // 5)} & {*(found.choosing.train // 5), *(found.choosing.test // 5)}
    assert 0 in found.choosing.train


def test_few_groups_are_each_held_out_in_turn():
    found, tested = parts(customers(2_000) | {"shop": np.arange(2_000) % 8}, group="shop")
    assert sorted(tested) == [*range(2_000)]
    assert all({*(fold.train % 8)}.isdisjoint(fold.test % 8) for fold in found.tested)


def test_in_time_the_last_rows_score_and_all_are_served():
    found, tested = parts(customers(2_000), time="rows")
    assert found.choosing.train.max() < found.choosing.test.min()
    assert found.choosing.test.max() == found.tested[0].train.max() < tested.min()
    assert len(found.served) == 2_000


def test_each_member_is_fitted_once_and_the_scores_are_the_served_models(monkeypatch):
    fits, fit = [], large.LargeFitter._fit
    monkeypatch.setattr(large.LargeFitter, "_fit", lambda *own: (fits.append(own[1]), fit(*own)))
    columns = customers(3_000)
    model = trained(columns, "normal", independent=True)
    assert len(fits) == len(set(fits)) == 3
    held, frame = model.evidence.held_out, pd.DataFrame(columns)
    served = model.pipeline.predict_proba(frame.iloc[held.rows, :2])
    assert served == pytest.approx(held.answers)
    assert model.card.scores.method == f"{len(held.rows)} held-out rows"
    assert model.card.scores.metrics["roc_auc"] > 0.8


@pytest.mark.slow
@pytest.mark.parametrize("loss", ["squared", "absolute", "poisson", "gamma", "tweedie"])
def test_constraints_hold_under_every_loss(loss, monkeypatch):
    monkeypatch.setattr("fitserve.training.trainer._Trainer.metrics", lambda _: {})  # For speed.
    assert_monotonic(trained(table(1_200, classes=False), independent=True, loss=loss, **ASKED))


@pytest.mark.slow
@pytest.mark.parametrize("keys", [{"time": "rows", "weight": "w"}, {"split": {"test": 0.1}}])
def test_many_classes_and_a_text_are_learnt_under_any_validation(keys):
    random = np.random.default_rng(0)
    kind, x = random.integers(0, 2, 1_500), random.normal(size=1_500).round(3)
    words = [
        f"{'we love' if k else 'they hate'} the one on row {n} of this long list"
        for n, k in enumerate(kind)
    ]
    columns = {"x": np.where(random.random(1_500) < 0.05, None, x), "review": words}
    columns |= {"w": random.integers(1, 4, 1_500)}
    columns["y"] = np.array(["a", "b", "c", "d"])[2 * kind + (x > 0)]
    model = trained(columns, "normal", columns={"review": {"type": "text"}}, **keys)
    assert model.card.scores.metrics["accuracy"] > 0.9


@pytest.mark.slow
@pytest.mark.parametrize(
    ("loss", "target"),
    [("absolute", "size"), ("poisson", "claims"), ("tweedie", "cost"), ("gamma", "size")],
)
def test_constraints_hold_with_each_loss_an_exposure_and_weights(loss, target):
    rows, weights = policies(1500), 1 + np.arange(1500) % 3
    columns = {**rows[[*FEATURES, "years"]].to_dict("list"), "y": rows[target], "w": weights}
    keys = {"exposure": "years", "weight": "w", "increasing": ["age", "power"], "loss": loss}
    model = trained(columns, "normal", independent=True, **keys)
    assert_monotonic(model)
    said, halved = map(model.pipeline.predict, (rows, rows.assign(years=rows.years / 2)))
    assert said == pytest.approx(2 * halved)
    if loss != "absolute":
        assert weights @ said == pytest.approx(weights @ rows[target], rel=0.02)
