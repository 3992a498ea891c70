"""The C kernels against plain Python, on made-up and damaged plans and odd texts."""

import io
import json
import math
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer

from fitserve.compiler.nodes import Tree, joined
from fitserve.schema.columns import NumberColumn, Schema, TextColumn
from fitserve.scoring.linear import Linear
from fitserve.scoring.links import Float32Link, Link
from fitserve.scoring.plan import Outputs, Plan
from fitserve.scoring.scorer import Scorer
from fitserve.scoring.text import Text, Vectorizer
from fitserve.scoring.threads import all_cores, threads_for
from fitserve.scoring.trees import Cross

SCHEMA = Schema(
    columns=(*(NumberColumn(name=name, low=0, high=9) for name in "abc"), TextColumn(name="text"))
)
ODD_NUMBERS = [math.nan, math.inf, -math.inf, 1e300, -1e300, -0.0, -0.5, 2.5, 64, 2**31, 2**63]
LETTERS = "ab A\0\t\u00a0é\u0301İß很\ud800\udcff\uffff😀\U0010ffff"
TEXTS = ["", " ", "ab a", "a" * 300, LETTERS, LETTERS[::-1] * 9]
M = 0x4906BA494954CB65


def text_step(**changes):
    fields = {"analyzer": "char_wb", "sizes": (1, 3), "terms": ("a", " a", "é", "ab ", "😀")}
    fields |= {"lowercase": True, "strip_accents": None, "token_pattern": None, "stop_words": ()}
    return Text(sources=(3,), **(fields | {"binary": False} | changes))


def key_of(parts):
    key = 0
    for part in parts:
        key = M * (key + M * part) % 2**64
    return key - 2**64 * (key >= 2**63)


def made_up_tree(random, inputs, width, symmetric, depth=None):
    depth = depth or random.integers(5)
    by_level = random.integers(inputs, size=depth + 1), random.integers(-1, 5, depth + 1)
    levels, left = [0], []
    for level in levels:
        splits = level < depth and (symmetric or random.random() < 0.8)
        left.append(len(levels) if splits else -1)
        levels += [level + 1] * 2 * bool(splits)
    size, left = len(left), np.array(left)
    by_node = random.integers(inputs, size=size), random.integers(-1, 5, size)
    tested, threshold = (own[levels] for own in by_level) if symmetric else by_node
    on_categories = np.flatnonzero(random.random(size) < (0 if symmetric else 0.2))
    return Tree(
        input=tested,
        threshold=threshold,
        gap_left=np.full(size, depth % 2) if symmetric else random.random(size) < 0.5,
        left=left,
        right=left + 1,
        value=random.normal(size=(size, width)).astype(np.float32),
        weight=random.integers(4, size=size),
        subsets={
            at: random.choice([0, 1, 2, 3, 64, 200], random.integers(1, 4)) for at in on_categories
        },
    )


def made_up_plan(seed, count=None, depth=None, symmetric=0.4):
    """Trees on three numbers, five terms and a cross of two values."""
    random = np.random.default_rng(seed)
    groups, width = [(1, 1), (3, 1), (1, 3), (2, 2)][seed % 4]
    outputs = [
        [
            made_up_tree(random, 10, width, random.random() < symmetric, depth)
            for _ in range(count or random.integers(1, 20))
        ]
        for _ in range(groups)
    ]
    keys = np.sort(
        [key_of([whole, inside]) for whole in (-1, 0, 2) for inside in (0, 1)][seed % 7 :]
    )
    values = random.integers(5, size=(len(keys) + 1, 2)).astype(float)
    cross = Cross(inputs=(0, 2), ranges=(None, (1, 3)), keys=keys.astype(np.int64), values=values)
    options = {"float32": True} if seed % 3 else {"divisor": 4, "missing": (-0.5, 0)}
    bias = random.normal(size=groups * width).astype(np.float32)
    trees = joined(outputs, bias, sources=(0, 1, 2, 4), crosses=(cross,), **options)
    text = text_step(idf=np.ones(5), scale=np.ones(5))
    kind = "value" if len(bias) == 1 else "probabilities"
    return Plan(columns=4, steps=(text, trees), outputs=Outputs(kind=kind, answers=5, score=5))


def made_up_rows(seed, count):
    random = np.random.default_rng(seed)
    numbers = random.choice([*ODD_NUMBERS, *range(-1, 5), *range(5)], (3, count))
    return [*numbers, np.array([TEXTS[at] for at in random.integers(6, size=count)], dtype=object)]


def walked(plan, row):
    """A row's outputs, as docs/reference/format.md defines them."""
    text, trees = plan.steps
    found = Vectorizer(text).many([row[3]])
    inputs = [*row[:3], *np.bincount(found.terms, found.values, len(text.terms))]
    for cross in trees.crosses:
        parts = [
            int(bounds[0] < x <= bounds[1]) if bounds else int(x) if abs(x) < 2**31 else 0
            for x, bounds in zip([inputs[at] for at in cross.inputs], cross.ranges, strict=True)
        ]
        inputs += [
            *dict(zip(cross.keys, cross.values, strict=False)).get(key_of(parts), cross.values[-1])
        ]
    sums = (trees.bias * trees.divisor).reshape(len(trees.starts), -1)
    sums = sums.astype(np.float32 if trees.float32 else np.float64)
    for tree, node in enumerate(trees.roots):
        while trees.input[node] >= 0:
            x, members = inputs[trees.input[node]], trees.members[trees.members[:, 0] == node, 1]
            low, high = trees.missing if trees.missing and not len(members) else (1, 0)
            goes_left = np.floor(x) in members if len(members) else x <= trees.threshold[node]
            if math.isnan(x) or low <= x <= high:
                goes_left = trees.gap_left[node]
            node = (trees.left if goes_left else trees.right)[node]
        sums[(trees.starts <= tree).sum() - 1] += trees.value[node].astype(sums.dtype)
    return (sums.ravel().astype(np.float64) / trees.divisor).tolist()


@pytest.mark.parametrize("seed", range(12))
def test_trees_give_the_bits_of_a_plain_walk_alone_and_in_any_batch(seed):
    plan, columns = made_up_plan(seed), made_up_rows(seed, 150)
    scorer = Scorer(SCHEMA, plan)
    rows = list(zip(*(column.tolist() for column in columns), strict=True))
    answers = scorer.many(columns).tolist()
    assert answers[:40] == [walked(plan, row) for row in rows[:40]]
    assert answers == [*map(scorer.one, rows)]
    assert scorer.many([np.tile(column, 9) for column in columns]).tolist() == answers * 9
    for shap in (False, True):
        why = scorer.explain(columns, chosen := np.argmax(answers, axis=1), shap)
        total = why.baseline + why.contributions.sum(axis=1)
        np.testing.assert_allclose(total, why.score, atol=1e-12)
        alone = scorer.explain([column[-1:] for column in columns], chosen[-1:], shap)
        assert alone.contributions[0].tolist() == why.contributions[-1].tolist()


@pytest.mark.parametrize(
    ("seed", "count", "depth", "symmetric"),
    [
        pytest.param(1, 45, 10, 0.4, id="too many leaves for masks"),
        pytest.param(4, 70, 6, 0.9, id="as many leaves as a mask has bits"),
        pytest.param(2, 3, 11, 0, id="more leaves than a byte counts"),
        pytest.param(6, 3, 9, 1, id="symmetric, with more leaves than a byte counts"),
        pytest.param(0, 40, None, 1, id="symmetric"),
        pytest.param(3, 5, 8, 1, id="symmetric and deep, with several values a leaf"),
        pytest.param(9, 9, None, 1, id="symmetric, with trees for each output"),
    ],
)
def test_each_way_through_trees_gives_the_bits_of_a_plain_walk(seed, count, depth, symmetric):
    plan, columns = made_up_plan(seed, count, depth, symmetric), made_up_rows(seed, 613)
    scorer = Scorer(SCHEMA, plan)
    rows = list(zip(*(column.tolist() for column in columns), strict=True))
    answers = scorer.many(columns).tolist()
    assert answers == [*map(scorer.one, rows)]
    assert answers[::300] == [walked(plan, row) for row in rows[::300]]


@pytest.mark.parametrize(("function", "size"), [("exp", 1), ("logistic", 1), ("softmax", 3)])
def test_a_link_in_float32_is_near_the_exact_one_and_its_slopes_add_up(function, size):
    link = Float32Link(sources=(0,), function=function)
    raw = np.random.default_rng(0).normal(0, 3, (20, size)).astype(np.float32).astype(float)
    answers = link.many(raw)
    exact = Link(sources=(0,), function=function).many(raw)
    np.testing.assert_allclose(answers, exact, rtol=1e-6, atol=1e-6)
    assert answers.tolist() == [link.one(0)([row]) for row in raw.tolist()]
    weights = np.eye(answers.shape[1])[[-1] * len(raw)]
    total = np.vecdot(link.slopes(raw, raw[:1], weights), raw - raw[:1])
    np.testing.assert_allclose(total, answers[:, -1] - answers[0, -1], rtol=1e-12, atol=1e-12)
    assert not np.isfinite(link.many(np.full((1, size), math.inf))).any()
    with pytest.raises(ValueError, match="do not fit"):
        link.size(0 if function == "softmax" else 2)


@settings(max_examples=150)
@given(
    analyzer=st.sampled_from(["word", "char", "char_wb"]),
    pattern=st.sampled_from([r"\w+", r"[^\t]+", r"(a)?\S", r"a*"]),
    sizes=st.lists(st.integers(1, 5), min_size=2, max_size=2).map(sorted),
    known=st.text(st.sampled_from(LETTERS), max_size=30),
    never_made=st.lists(st.text(st.sampled_from(LETTERS), max_size=4), min_size=1, max_size=4),
    texts=st.lists(st.text(st.sampled_from(LETTERS), max_size=40), max_size=3),
)
def test_terms_are_counted_as_scikit_learn_counts_them(
    analyzer, pattern, sizes, known, never_made, texts
):
    options = {"analyzer": analyzer, "token_pattern": pattern}
    cut = CountVectorizer(ngram_range=tuple(sizes), **options).build_analyzer()
    # A plan is JSON, so it holds no lone surrogate.
    terms = sorted({t for t in [*cut(known), *never_made, "a"] if not {*t} & {"\ud800"}})
    vectorizer = Vectorizer(text_step(sizes=sizes, terms=terms, **options))
    found = vectorizer.many([known, *texts])
    for row, text in enumerate([known, *texts]):
        expected = {at: count for at, term in enumerate(terms) if (count := cut(text).count(term))}
        in_batch = found.terms[found.rows == row], found.values[found.rows == row]
        for places, counts in (in_batch, vectorizer.one(0)([text])):
            assert list(zip(places, counts, strict=True)) == list(expected.items())
        assert all(map(math.isfinite, vectorizer.credit_words(text, *in_batch).values()))


def test_a_large_vocabulary_gives_a_linear_head_the_same_bits_alone_and_in_a_batch():
    random = np.random.default_rng(0)
    terms = [f"{number:05}" for number in random.permutation(70_000)]
    options = {"sublinear": True, "norm": "l2", "idf": random.uniform(1, 9, len(terms))}
    text = text_step(analyzer="char", sizes=(5, 5), terms=terms, **options)
    weights = random.normal(size=(3, len(terms)))
    head = Linear(sources=(4,), bias=np.ones(3), weights=weights, means=np.zeros(0))
    plan = Plan(columns=4, steps=(text, head), outputs=Outputs(kind="probabilities", answers=5))
    texts = ["".join(random.choice([*"0123456789"], size)) * 2 for size in (0, 2, 9, 300, 9000)]
    found, scorer = Vectorizer(text).many(texts), Scorer(SCHEMA, plan)
    assert (np.diff(found.rows * len(terms) + found.terms) > 0).all()
    answers = scorer.many([*np.zeros((3, 5)), np.array(texts, dtype=object)])
    assert answers.tolist() == [scorer.one([0, 0, 0, text]) for text in texts]
    sums = [np.bincount(found.rows, own[found.terms] * found.values, 5) for own in weights]
    np.testing.assert_allclose(answers, 1 + np.transpose(sums), rtol=1e-12)


@cache
def files_of(seed):
    files = made_up_plan(seed).to_files()
    return files["plan.json"], dict(np.load(io.BytesIO(files["weights.npz"])))


def damaged_arrays(array):
    yield from (array[:-1], array[:0], array[::-1], array[None], array.ravel()[:1].reshape(-1))
    yield from (np.concatenate([array, array]), array[..., :0], np.zeros_like(array), np.array(1))
    yield from (
        np.nan_to_num(array, neginf=0).astype(dtype) for dtype in (np.bool_, np.int8, np.float32)
    )
    for value in (-(2**63), -2, -1, 0, 1, 10, len(array), 2**31 - 1, 2**31, 2**32, 2**62):
        for at in {0, array.size // 2, array.size - 1} if array.size else ():
            changed = array.copy()
            changed.flat[at] = value
            yield changed


DAMAGED_FIELDS = {
    "sizes": [[0, 3], [3, 1], [-5, -1], [1, 10**30], [10**30, 10**30], [9, 9]],
    "terms": [[], [""] * 5, ["a"] * 5, ["a"], ["a" * 5000] * 5, [*"abcdefgh"]],
    "token_pattern": ["(", "(a)(b)", ""],
    "sources": [[], [0], [3], [4, 4], [0, 1, 2], [0, 4], [0, 1, 2, 4, 4]],
    "missing": [["NaN", "NaN"], ["Infinity", "-Infinity"]],
    "divisor": [0, "NaN", "Infinity"],
    "inputs": [[], [0], [0, 3], [-1, 0], [0, 2**70]],
    "ranges": [[], [None], [["NaN", 1], None]],
    "crosses": [[]],
}


def is_refused(plan, arrays):
    """If a plan opens, this runs every kernel on it."""
    weights, columns = io.BytesIO(), made_up_rows(0, 51)
    np.savez(weights, **arrays)
    try:
        scorer = Scorer(
            SCHEMA, Plan.from_files({"plan.json": plan, "weights.npz": weights.getvalue()})
        )
    except ValueError:
        return True
    answers = scorer.many(columns)
    np.testing.assert_array_equal(scorer.one([column[0] for column in columns]), answers[0])
    for shap in (False, True):
        scorer.explain([column[:2] for column in columns], [0, 0], shap, words=False)
    return False


@pytest.mark.parametrize("seed", [1, pytest.param(6, marks=pytest.mark.slow)])
def test_a_plan_with_a_damaged_array_is_refused_or_stays_in_bounds(seed):
    plan, arrays = files_of(seed)
    assert not is_refused(plan, arrays)
    for name, array in arrays.items():
        assert sum(is_refused(plan, arrays | {name: own}) for own in damaged_arrays(array)) >= 3


@pytest.mark.parametrize("name", DAMAGED_FIELDS)
def test_a_plan_with_a_damaged_field_is_refused_or_stays_in_bounds(name):
    refusals = []
    for value in DAMAGED_FIELDS[name]:
        for part in range(3):
            plan = json.loads(files_of(1)[0])
            text, trees = plan["steps"]
            text["analyzer"] = "word" if name == "token_pattern" else text["analyzer"]
            if name in (record := (text, trees, trees["crosses"][0])[part]):
                record[name] = value
                refusals.append(is_refused(json.dumps(plan).encode(), files_of(1)[1]))
    assert any(refusals) == (name != "missing")


def test_a_batch_that_is_shared_among_the_cores_has_the_same_bits(monkeypatch):
    monkeypatch.setattr("fitserve.scoring.threads.usable_cpus", lambda: 3)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    scorer, columns = Scorer(SCHEMA, made_up_plan(1)), made_up_rows(1, 900)
    scorer.work = 1000
    alone = scorer.many(columns)
    assert threads_for(1e6) == 1
    with all_cores():
        assert (threads_for(1e6), threads_for(100)) == (3, 1)
        assert scorer.many(columns).tolist() == alone.tolist()
        monkeypatch.setenv("OMP_NUM_THREADS", "2")
        assert threads_for(1e6) == 2
