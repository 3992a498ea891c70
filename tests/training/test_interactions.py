from dataclasses import replace

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from fitserve.compiler.compile import compile_pipeline
from fitserve.training.selection.fitting import Fitter
from fitserve.training.selection.interactions import Interactions
from fitserve.training.selection.members import Boosting, EveryValue, members
from tests.training.made_up import prepared

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ROWS = 1_500
TRAIN, TEST = np.split(np.arange(ROWS), [1_200])


def requests(interacting=True):
    """The target hangs on a code, on a pair of a code and a category, and on a ratio."""
    random = np.random.default_rng(0)
    boss, (role, site) = random.integers(80, size=ROWS), random.integers(12, size=(2, ROWS))
    debt, income = np.exp(random.normal(size=(2, ROWS))).round(3)
    y = random.normal(size=80)[boss] + random.normal(size=12)[role] + random.normal(size=ROWS) / 3
    if interacting:
        y += 1.5 * random.normal(size=(12, 12))[role, site] + 2 * (abs(np.log(debt / income)) < 1)
    table = {
        "boss": np.where(boss == 0, None, boss * 41),
        "role": role * 977,
        "site": [f"s{n}x" if n else None for n in site],
        "debt": np.where(np.arange(ROWS) % 50, debt, None),
        "income": income,
    }
    return prepared(table | {"y": y}, independent=True, columns={name: {} for name in table})


def test_the_pairs_that_interact_are_found_and_an_additive_table_has_none():
    found = Interactions(requests().data, ["boss", "role"])
    assert [*map(set, found.crosses())] == [{"role", "site"}]
    ratio = found.formulas()[0]
    assert (set(ratio.names), ratio.sign) == ({"debt", "income"}, -1)
    assert ratio.floor > 0
    found = Interactions(requests(interacting=False).data, ["boss", "role"])
    assert found.crosses() == found.formulas() == []


@pytest.mark.parametrize("kind", [Boosting, EveryValue])
def test_a_member_gains_by_them_and_still_compiles_and_explains(kind):
    data, recipe = requests()
    tried = members(data, recipe.features, recipe.model, "normal")
    member = next(family[1] for family in tried if isinstance(family[0], kind))
    if member.trees:
        quick = member.model.model_copy(update={"iterations": 25, "learning_rate": 0.2})
        member = replace(member, model=quick)
    fitter, columns = Fitter(data), [values[TEST] for values in data.columns]
    with threadpool_limits(1):
        plain = next(fitter.path((replace(member, combines=False),), TRAIN, TEST))
        compiled = compile_pipeline(fitter.fitted(member, TRAIN).pipeline, data.schema, columns)
    losses = data.target.take(TEST).losses
    assert losses(compiled.scorer.many(columns)).mean() < 0.7 * losses(plain).mean()
    # A step for each code would make a request many times slower.
    assert len(compiled.plan.steps) < 50
    why = compiled.scorer.explain(columns, np.zeros(len(TEST), np.intp))
    assert why.baseline + why.contributions.sum(axis=1) == pytest.approx(why.score)
    assert np.abs(why.contributions).mean(axis=0)[:3].min() > 0.2


def test_trees_whose_thresholds_lie_on_a_sums_own_values_are_proven():
    random = np.random.default_rng(0)
    porch, deck = random.integers(900, size=(2, ROWS)) * (random.random((2, ROWS)) < 0.6)
    table = {"porch": porch, "deck": deck, "y": np.sin((porch + deck) / 150)}
    data, recipe = prepared(table, independent=True, columns={"porch": {}, "deck": {}})
    assert Interactions(data, []).formulas()[0].floor is None
    trees = members(data, recipe.features, recipe.model, "normal")[0][0]
    with threadpool_limits(1):
        pipeline = Fitter(data).fitted(trees, np.arange(ROWS)).pipeline
    plan = compile_pipeline(pipeline, data.schema, data.columns).plan
    # A threshold that was moved off a whole number would send its next float the wrong way.
    (head,) = (step for step in plan.steps if step.kind == "trees")
    on_sums = head.threshold[head.input == len(head.sources) - 1]
    assert len(on_sums) > 0
    assert np.array_equal(on_sums, on_sums.round(3))


def test_a_combination_that_one_row_has_is_not_kept():
    data, recipe = requests()
    trees = members(data, recipe.features, recipe.model, "normal")[0][0]
    trees = replace(trees, model=trees.model.model_copy(update={"iterations": 1}))
    rows = np.arange(500)
    encoder = Fitter(data).fitted(trees, rows).pipeline[0].named_transformers_["crosses"][-1]
    counts = np.unique(data.columns[1][rows] + data.columns[2][rows], return_counts=True)[1]
    assert len(encoder.encodings_[0]) == (counts > 1).sum() < len(counts)
