"""--increasing and --decreasing hold on the compiled plan, for rows like none in training."""

import numpy as np
import pytest

from fitserve.compiler.compile import compile_pipeline
from fitserve.errors import UsageError
from fitserve.options import TrainOptions
from fitserve.report.wording import constraints
from fitserve.training.recipe.options import _changed
from tests.training.made_up import prepared, recipe, trained

ASKED = {"increasing": ["up", "code", "day"], "decreasing": ["down", "flag"]}


def table(rows, classes=True):
    """Every constrained column has an effect that bends, or that runs the wrong way."""
    random = np.random.default_rng(0)
    up, down = random.normal(size=(2, rows)).round(3)
    code, day = random.integers(0, 15, rows), random.integers(0, 700, rows)
    flag, plan = random.random(rows) < 0.5, random.choice(["basic", "plus", "pro"], rows)
    y = up + 2 * np.sin(3 * up) - down * np.where(plan == "pro", -1, 2) + flag + np.sin(code * 7)
    y = y + (day % 7 == 0) + random.normal(size=rows)
    return {
        "up": np.where(random.random(rows) < 0.1, None, up),
        "twin": (up + random.normal(size=rows) / 3).round(3),
        "down": down,
        "code": code * 100,
        "day": (np.datetime64("2020-01-01") + day.astype("m8[D]")).astype(str),
        "flag": np.where(flag, "true", "false"),
        "plan": plan,
        "y": np.where(y > 1, "a", "b") if classes else np.exp(y / 4).round(3),
    }


def assert_monotonic(model):
    card, columns, random = model.card, model.evidence.columns, np.random.default_rng(1)
    scorer = (model.compiled or compile_pipeline(model.pipeline, card.inputs, columns)).scorer
    output = card.task.positive or 0
    moved = 0
    for name in (*card.increasing, *card.decreasing):
        at = card.inputs.names.index(name)
        seen = columns[at][~np.isnan(columns[at])]
        sweep = np.unique([*random.choice(seen, 60), *np.linspace(-20, 20, 21) * np.ptp(seen)])
        # Each of the other columns is drawn alone, and its numbers are often far out or missing.
        others = [random.choice(values, 40) for values in columns]
        for other, values in zip(card.inputs.names, others, strict=True):
            if values.dtype.kind == "f" and other != card.exposure:
                values *= random.choice([1, 1, 1, -3, 10, np.nan], len(values))
        rows = [np.repeat(values, len(sweep)) for values in others]
        rows[at] = np.tile(sweep, 40)
        steps = np.diff(scorer.many(rows)[:, output].reshape(40, -1))
        assert (steps * (1 if name in card.increasing else -1)).min() >= 0, name
        moved += steps.any()
    assert moved


@pytest.mark.parametrize(
    "keys",
    [
        {"model": {"kind": "linear", "C": 100}, "threshold": {"positive": "a"}},
        {"model": {"kind": "sgd", "iterations": 5}, "threshold": {"positive": "b"}},
        {"model": {"kind": "boosting", "iterations": 10, "leaves": 8}, "split": {"test": 0.2}},
    ],
)
def test_a_named_model_keeps_the_constraints_for_either_positive_class(keys):
    assert_monotonic(trained(table(300), independent="split" not in keys, **ASKED, **keys))


@pytest.mark.slow
@pytest.mark.parametrize("classes", [True, False])
def test_a_blend_keeps_the_constraints_and_says_what_they_cost(classes):
    model = trained(table(600, classes), "normal", split={"test": 0.3}, **ASKED)
    assert_monotonic(model)
    scores, loss = model.card.scores, "log_loss" if classes else "rmse"
    assert scores.unconstrained[loss] < scores.metrics[loss]
    *rules, cost = constraints(model.card)
    assert rules[1].endswith("never rises as “down” or “flag” rises.")
    assert f"{scores.metrics[loss]:.3f} against {scores.unconstrained[loss]:.3f}" in cost


def test_a_sentinel_value_stays_a_number_in_a_constrained_column():
    columns = table(200)
    columns["down"][:5] = -9999
    for keys, gaps in (({}, ("-9999.0",)), ({"decreasing": ["down"]}, ())):
        schema = prepared(columns, independent=True, **keys).data.schema
        assert schema.columns[schema.names.index("down")].gaps == gaps


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"increasing": ["plan"]}, "'plan' cannot be --increasing: it is a category"),
        ({"decreasing": ["plan"], "columns": {"plan": {"type": "text"}}}, "'plan' .* a text"),
        ({"increasing": ["up"], "target": "plan"}, "'up' .* has 3 classes"),
        ({"increasing": ["up"], "features": {"polynomial": 2}}, "'up' .* 'features.polynomial'"),
        ({"increasing": ["up"], "decreasing": ["UP"]}, "'up' is --increasing, so it cannot"),
        ({"increasing": ["up"], "drop": ["up"]}, "'up' is dropped, so it cannot"),
        ({"increasing": ["y"]}, "'y' is the target"),
        ({"increasing": ["upp"]}, "Did you mean 'up'"),
    ],
)
def test_a_constraint_that_cannot_be_kept_is_refused_by_name(keys, message):
    with pytest.raises(UsageError, match=message):
        prepared(table(60), **keys)


def test_options_add_to_the_constraints_of_a_recipe():
    options = TrainOptions(increasing=("d",), decreasing=("b",), drop=("c",))
    changed = _changed(recipe(increasing=["a", "b", "c"]), options)
    assert (changed.increasing, changed.decreasing) == (("a", "d"), ("b",))
