import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from threadpoolctl import threadpool_limits

from fitserve.compiler.compile import compile_pipeline
from fitserve.scoring.decision import Decision
from fitserve.training.selection import blends, search
from fitserve.training.selection.blends import Blend, best_blend
from fitserve.training.selection.columns import correlated_groups, may_be_codes
from fitserve.training.selection.fitting import Fitter
from fitserve.training.selection.workers import Workers
from fitserve.training.validation.splitters import Fold, random_folds
from tests.processes import fitserve
from tests.training.made_up import customers, prepared, recipe, trained

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(autouse=True)
def _one_thread():
    with threadpool_limits(1):
        yield


def curved(kind, rows=600):
    """Missing values, a category, a date and codes, with a target that no linear model fits."""
    random = np.random.default_rng(0)
    a, b, noise = random.normal(size=(3, rows)).round(3)
    town, shop = random.integers(15, size=(2, rows))
    score = 2 * a * b + random.normal(size=15)[town] + random.normal(size=15)[shop] + noise / 3
    targets = {
        "amount": np.exp(score / 4).round(3),
        "two": score > 0,
        "three": np.array([100, 7, 30])[np.digitize(score, [-1, 1])],
    }
    return {
        "a": a,
        "b": np.where(np.arange(rows) % 20, b, None),
        "town": [f"t{n}x" for n in town],
        "stall": shop * 37,
        "born": (np.datetime64("1980") + random.integers(4000, size=rows).astype("m8[D]")).astype(
            str
        ),
        "y": targets[kind],
    }


def short_members(data):
    """One of each family that a normal effort tries, cut down to a few iterations."""
    firsts = [family[0] for family in search.Trials.of(data, recipe()).families]
    return [
        each
        if each.is_linear
        else replace(each, model=each.model.model_copy(update={"iterations": 4}))
        for each in firsts
    ]


@pytest.mark.parametrize("kind", ["amount", "three", pytest.param("two", marks=pytest.mark.slow)])
def test_a_blend_is_scored_in_folds_as_it_is_saved_and_that_compiles_and_explains(kind):
    data = prepared(curved(kind), independent=True).data
    fitter, members = Fitter(data), short_members(data)
    weights = tuple(np.linspace(0.1, 0.3, len(members)))
    blend = Blend(tuple(members), weights, None if kind == "amount" else 1.4)
    fold = Fold(np.arange(450), np.arange(450, 600))
    pipeline = fitter.joined(blend, [fitter.fitted(m, fold.train).pipeline for m in members])
    in_folds = blend.answers([fitter.held_out(member, fold) for member in members])
    assert in_folds == pytest.approx(fitter.answers(pipeline, fold.test), abs=1e-4)

    columns = [values[fold.test] for values in data.columns]
    scorer = compile_pipeline(pipeline, data.schema, columns).scorer
    answers, classes = scorer.predict(columns, Decision())
    assert answers == pytest.approx(in_folds, abs=1e-4)
    why = scorer.explain(columns, classes)
    assert why.baseline + why.contributions.sum(axis=1) == pytest.approx(why.score)


def test_one_member_learns_from_the_rare_values_that_a_linear_model_lumps_together():
    random = np.random.default_rng(0)
    job = random.permutation(np.arange(600) // 4)
    table = {"job": [f"job {n}" for n in job], "y": random.normal(size=150)[job] + job % 2}
    data = prepared(table, independent=True, columns={"job": {"type": "category"}}).data
    fitter, fold = Fitter(data), Fold(np.arange(450), np.arange(450, 600))
    member = next(
        f[-1] for f in search.Trials.of(data, recipe()).families if "rare" in f[0].name(data)
    )
    columns, truth = [data.columns[0][fold.test]], data.target.truth[fold.test]
    pipeline = fitter.fitted(member, fold.train).pipeline
    answers = compile_pipeline(pipeline, data.schema, columns).scorer.many(columns)
    assert np.std(answers[:, 0] - truth) < 0.5 * truth.std()


def test_trees_follow_the_difference_of_two_columns_and_are_proven_beside_a_copy():
    random = np.random.default_rng(0)
    opened, margin, heat, idle = random.integers(40, size=(4, 600))
    table = {"opened": 9 * opened, "closed": 9 * opened + margin, "idle": idle, "y": margin / 2}
    table |= {"celsius": heat, "kelvin": heat + 273.15}
    data = prepared(
        table, independent=True, columns={name: {} for name in table if name != "y"}
    ).data
    assert correlated_groups(data) == [["celsius", "kelvin"], ["opened", "closed"]]
    fitter, fold = Fitter(data), Fold(np.arange(450), np.arange(450, 600))
    trees = short_members(data)[0]
    trees = replace(trees, model=trees.model.model_copy(update={"iterations": 60}))
    pipeline = fitter.fitted(trees, fold.train).pipeline
    answers = compile_pipeline(pipeline, data.schema, data.columns).scorer.many(data.columns)
    assert np.std((answers[:, 0] - data.target.truth)[fold.test]) < 0.35 * data.target.truth.std()


@pytest.mark.slow
@pytest.mark.parametrize("target", ["y", "spent"])
def test_every_member_takes_a_text_an_empty_column_and_a_fold_of_zeros(target):
    table, late = curved("three"), np.arange(600) >= 450
    words = np.random.default_rng(0).choice(["the", "parcel", "came", "late", "box"], (600, 9))
    table |= {"note": [" ".join(row) for row in words], "new": np.where(late, table["a"], None)}
    table["spent"] = late * np.exp(table["a"] / 2).round(3)
    kept = {"note": {"type": "text"}, "new": {}}
    loss = {"loss": "squared"} if target == "spent" else {}  # No other is fitted on zeros alone.
    data = prepared(table, target=target, independent=True, columns=kept, **loss).data
    fitter, fold = Fitter(data), Fold(np.flatnonzero(~late), np.flatnonzero(late))
    for member in (each for each in short_members(data) if each.has_chances):
        pipeline = fitter.fitted(member, fold.train).pipeline
        columns = [values[fold.test] for values in data.columns]
        scorer = compile_pipeline(pipeline, data.schema, columns).scorer
        assert scorer.many(columns) == pytest.approx(fitter.held_out(member, fold), abs=0.02)


def test_the_weights_and_the_temperature_are_those_that_made_the_labels(monkeypatch):
    data = prepared(curved("three"), independent=True).data
    random, members = np.random.default_rng(0), short_members(data)[:3]
    answers = dict(zip(members, softmax(2 * random.normal(size=(3, 9000, 3)), axis=2), strict=True))
    chances = Blend(tuple(members), (0.7, 0.3, 0), 2).answers([*answers.values()])
    truth = (chances.cumsum(axis=1) < random.random((9000, 1))).sum(axis=1)
    found = best_blend(answers, replace(data.target, truth=truth), data, "normal")
    assert found.members == tuple(members[:2])
    assert (*found.weights, found.sharpness) == pytest.approx((0.7, 0.3, 2), rel=0.1)

    monkeypatch.setitem(blends._MICROSECONDS, "normal", 1)
    assert best_blend(answers, replace(data.target, truth=truth), data, "normal") == Blend(
        (members[0],)
    )
    assert best_blend(answers, replace(data.target, truth=truth), data, "thorough") == found


def test_a_slow_member_that_is_fast_enough_alone_beats_a_quick_and_worse_one(monkeypatch):
    data = prepared(curved("amount"), independent=True).data
    slow, quick = short_members(data)[0], short_members(data)[-1]
    truth = data.target.truth[:, None]
    errors = np.random.default_rng(0).normal(size=(2, *truth.shape))
    answers = {slow: truth + errors[0], quick: truth + 1.3 * errors[1]}
    monkeypatch.setattr(type(slow), "microseconds", lambda self, data: 40)
    assert best_blend(answers, data.target, data, "thorough").members == (slow, quick)
    assert best_blend(answers, data.target, data, "normal").members == (slow,)


def test_a_folds_blend_never_depends_on_that_folds_labels():
    data = prepared({k: v for k, v in curved("two").items() if k != "born"}, independent=True).data
    rows = np.arange(len(data))
    folds = random_folds(data.columns, data.target.strata, rows)
    flipped = np.where(folds.part == 2, 1 - data.target.truth, data.target.truth)
    other = replace(data, target=replace(data.target, truth=flipped))
    trials = search.Trials([(each,) for each in short_members(data)[::3]], len(data), blends=True)
    first, second = (
        search.choose(Fitter(each), trials, folds, rows, [1, 2], Workers(print))
        for each in (data, other)
    )
    assert first[1] == second[1]
    assert first[0] != second[0]


def test_whole_numbers_are_codes_when_their_order_tells_nothing():
    random = np.random.default_rng(0)
    age, kind, idle = random.integers(30, size=(3, 2000))
    y = age / 10 + random.normal(size=30)[kind] + random.normal(size=2000)
    table = {"age": age, "kind": kind, "idle": idle, "y": y}
    assert may_be_codes(prepared(table, independent=True).data) == ["kind"]


@pytest.mark.parametrize("as_classes", [False, True])
def test_an_id_that_recurs_is_kept_as_a_code_if_it_predicts_the_target(as_classes):
    random = np.random.default_rng(0)
    manager, desk = random.integers(150, size=(2, 900))
    y = random.normal(size=150)[manager] + (x := random.normal(size=900))
    table = {"MGR_ID": manager * 41, "DESK_ID": desk * 41, "x": x, "y": y > 0 if as_classes else y}
    data = prepared(table, independent=True).data
    assert may_be_codes(data) == ["MGR_ID"]
    assert "DESK_ID" in data.schema.ignored


def test_a_text_of_many_classes_gets_an_svm_with_true_probabilities(monkeypatch):
    monkeypatch.setattr("fitserve.training.selection.candidates._MOST_ANSWERS_FOR_LOGISTIC", 0)
    random = np.random.default_rng(0)
    topic = random.integers(10, size=400)
    said = np.where(random.random((6, 400)) < 0.35, topic, random.integers(10, size=(6, 400)))
    texts = [" ".join(f"{'abcdefghij'[n] * 3}ing" for n in row) for row in said.T]
    found = trained({"text": texts, "y": topic}, columns={"text": {"type": "text"}})
    held, evidence = found.evidence.held_out, found.evidence
    assert found.card.estimator == "linear SVM"
    sureness = held.answers.max(axis=1).mean()
    assert sureness == pytest.approx(found.card.scores.metrics["accuracy"], abs=0.07)
    scorer = compile_pipeline(found.pipeline, found.card.inputs, evidence.columns).scorer
    assert scorer.many(evidence.columns).max(axis=1).mean() == pytest.approx(sureness, abs=0.1)


@pytest.mark.slow
def test_a_linear_model_is_preferred_to_a_blend_that_adds_nothing():
    found = trained(customers(600), effort="normal")
    assert found.card.estimator == "logistic regression"
    assert len(found.evidence.leaderboard) >= 5


@pytest.mark.slow
def test_a_blend_repeats_on_any_number_of_cores_and_opens_without_fitserve(tmp_path):
    pd.DataFrame(curved("two")).to_csv(tmp_path / "t.csv", index=False)
    for cores in "12":
        options = ["train", "t.csv", "--target", "y", "--models"]
        done = fitserve(*options, cores, cwd=tmp_path, env={"LOKY_MAX_CPU_COUNT": cores})
        assert "t version 1: a blend of" in done.stdout, done.stderr
    for name in ("plan.json", "weights.npz"):
        one, two = ((tmp_path / cores / "t/1" / name).read_bytes() for cores in "12")
        assert one == two
    script = "import sys, joblib; sys.modules['fitserve'] = None; joblib.load(sys.argv[1]).classes_"
    subprocess.run([sys.executable, "-c", script, tmp_path / "1/t/1/model.joblib"], check=True)
