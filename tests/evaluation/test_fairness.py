"""The results for each group of a protected column."""

import numpy as np
import pytest

from fitserve.evaluation.fairness import GroupTally, band_edges
from fitserve.store.manifest import Protected
from fitserve.tasks import task_of
from fitserve.tasks.metrics import Scored

TASK = task_of(["no", "yes"])


def scored(rows, seed=0, **more):
    random = np.random.default_rng(seed)
    chances = random.random(rows)
    truth, answers = (random.random(rows) < chances).astype(int), np.c_[1 - chances, chances]
    return Scored(truth, answers, (chances > 0.5).astype(int), **more)


def groups(cells, rows=None, task=TASK, keys=None, edges=()):
    tally = GroupTally(task, Protected(name="group", edges=edges))
    tally.add(cells, rows or scored(len(cells)), keys)
    return {each.value: each for each in tally.groups()}


def sizes(**counts):
    cells = [value for value, count in counts.items() for _ in range(count)]
    return {name: group.rows for name, group in groups(cells).items()}


def test_small_groups_are_pooled_and_no_pool_is_small():
    assert sizes(a=50, b=30, c=12, d=9) == {"a": 50, "b": 30, "other values": 21}
    assert sizes(a=50, b=30, c=1) == {"a": 50, "b and other values": 31}
    assert sizes(a=50, b=3) == {}
    assert sizes(a=50, A=5, **{f"v{n}": 1 for n in range(900)}) == {"a": 55, "other values": 900}


def test_a_rate_of_a_few_people_is_not_shown():
    rows = scored(60)
    rows.truth[:30] = np.arange(30) < 2
    found = groups(["a"] * 30 + ["b"] * 30, rows)
    assert ["false_negative_rate" in found[name].metrics for name in "ab"] == [False, True]


def test_numbers_and_dates_are_banded_and_codes_are_not():
    ages = [str(18 + n % 50) for n in range(500)] + [None] * 25
    assert (edges := band_edges(ages)) == (30, 45, 55)
    bands = ["under 30", "30 to under 45", "45 to under 55", "55 or more", "(missing)"]
    assert [*groups(ages, edges=edges)] == bands
    assert band_edges([f"{1950 + n % 50}-03-01" for n in range(500)]) == (1965, 1975, 1990)
    assert band_edges([str(n % 6) for n in range(500)]) == ()


def test_a_weight_of_2_is_the_row_twice_and_chunks_add_up():
    cells, weights = ["a", "b"] * 50, 1.0 + (np.arange(100) < 40)
    tally = GroupTally(TASK, Protected(name="group"))
    for rows in (slice(100), slice(40)):
        tally.add(cells[rows], scored(100).take(rows))
    weighted = groups(cells, scored(100, weights=weights))
    assert [weighted[each.value].metrics for each in tally.groups()] == [
        pytest.approx(each.metrics) for each in tally.groups()
    ]


@pytest.mark.parametrize("copies", [1, 5])
def test_the_intervals_cover_the_true_rates(copies):
    true, covered = {"selection_rate": 0.5, "false_negative_rate": 0.25, "calibration_gap": 0}, []
    for seed in range(60):
        people = np.repeat(np.arange(200), copies)
        found = groups(
            np.array(["a", "b"], object)[people % 2], scored(200, seed).take(people), keys=people
        )
        ends = [(each.intervals[name], true[name]) for each in found.values() for name in true]
        covered += [low < value < high for (low, high), value in ends]
    assert 0.91 < np.mean(covered) < 0.98


def test_a_regression_and_many_classes_have_figures_of_their_own():
    truth, cells = np.arange(60.0), ["a", "b"] * 30
    said = truth + 3 * (truth % 2)
    found = groups(cells, Scored(truth, said[:, None], said), task_of(None))
    assert found["b"].metrics == {"mean_prediction": 33, "mean_actual": 30, "mae": 3, "bias": 3}
    first = Scored(np.arange(60) % 3, np.tile([0.5, 0.3, 0.2], (60, 1)), np.zeros(60, int))
    metrics = groups(cells, first, task_of([*"xyz"]))["a"].metrics
    assert (metrics["selection_rate:x"], metrics["false_negative_rate:y"]) == (1, 1)
    assert metrics["calibration_gap"] == pytest.approx(0.5 - 1 / 3)
