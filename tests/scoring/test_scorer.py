"""Properties that hold for any row: both forms equal scikit-learn, and explanations add up."""

import math
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import PolynomialFeatures

from tests.pipelines import (
    WORDS,
    as_columns,
    compiled,
    expected,
    fitted,
    prepared,
    table,
    text_only,
)

PIPELINES = {
    "pairs": lambda: fitted("two", prepared(), PolynomialFeatures(), LogisticRegression()),
    "against the rest": lambda: fitted(
        "three", prepared(), OneVsRestClassifier(LogisticRegression())
    ),
    "counts": lambda: fitted("value", prepared(), PoissonRegressor()),
    "inside words": lambda: fitted(
        "three",
        prepared(text=TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)),
        LogisticRegression(),
    ),
    "characters": lambda: fitted(
        "two",
        text_only(TfidfVectorizer(analyzer="char", ngram_range=(1, 3), strip_accents="unicode")),
        LogisticRegression(),
    ),
    "forest with words": lambda: fitted(
        "two",
        prepared(text=TfidfVectorizer(ngram_range=(1, 2), strip_accents="ascii")),
        RandomForestClassifier(8, random_state=0),
    ),
    "boosting": lambda: fitted("value", prepared(), HistGradientBoostingRegressor(max_iter=8)),
}

gap = st.just(math.nan)
pieces = st.sampled_from([*WORDS, " ", "  ", "\n", "\0", "\u2028"]) | st.text(max_size=4)
texts = st.lists(pieces, max_size=12).map("".join)
rows = st.tuples(
    st.integers(-50, 200) | gap,
    st.floats(-1000, 1000) | gap,
    st.sampled_from([0.0, 1.0, math.nan]),
    st.integers(0, 6),
    st.sampled_from([0, 1, 2, 4]),
    st.integers(-(10**9), 4 * 10**9).map(lambda seconds: seconds / 86400) | gap,
    texts | texts.map(lambda text: text * 30),
)
batches = st.lists(rows, min_size=1, max_size=6)
ROW = (40, 50.0, 1.0, 1, 2, 19000.0, "free lunch")


@cache
def model(name):
    pipeline = PIPELINES[name]()
    return pipeline, compiled(pipeline)


@pytest.mark.parametrize("name", PIPELINES)
@settings(max_examples=25)
@given(batch=batches)
def test_any_rows_get_scikit_learns_answers_and_an_explanation_that_adds_up(name, batch):
    pipeline, scorer, columns = model(name)[0], model(name)[1].scorer, as_columns(batch)
    answers = expected(pipeline, columns)
    np.testing.assert_allclose(scorer.many(columns), answers, rtol=1e-9, atol=1e-9)
    np.testing.assert_allclose([*map(scorer.one, batch)], answers, rtol=1e-9, atol=1e-9)
    why = scorer.explain(columns, answers.argmax(axis=1))
    total = why.baseline + why.contributions.sum(axis=1)
    np.testing.assert_allclose(total, why.score, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("name", PIPELINES)
def test_an_answer_has_the_same_bits_whatever_the_other_rows(name, monkeypatch):
    scorer, columns = model(name)[1].scorer, table()[0]
    whole = scorer.many(columns)
    for row in range(0, len(whole), 23):
        assert (scorer.many([column[row : row + 1] for column in columns]) == whole[row]).all()
    why = scorer.explain(columns, whole.argmax(axis=1))
    monkeypatch.setattr("fitserve.scoring.scorer._CHUNK_CELLS", 1)
    assert (scorer.many(columns) == whole).all()
    in_chunks = scorer.explain(columns, whole.argmax(axis=1))
    np.testing.assert_allclose(in_chunks.contributions, why.contributions, atol=1e-12)
    assert [*map(len, in_chunks.words.get(6, []))] == [*map(len, why.words.get(6, []))]


@pytest.mark.parametrize("name", PIPELINES)
def test_no_rows_get_no_answers(name):
    scorer, columns = model(name)[1].scorer, [column[:0] for column in table()[0]]
    assert scorer.many(columns).shape == (0, len(scorer.one(ROW)))
    assert scorer.explain(columns, []).contributions.shape == (0, len(columns))


@pytest.mark.parametrize("name", ["pairs", "counts"])
def test_an_overflow_gives_no_finite_answer_and_no_warning(name):
    scorer = model(name)[1].scorer
    row = (1e308, *ROW[1:])
    assert not np.isfinite(scorer.one(row)).any()
    assert not np.isfinite(scorer.many(as_columns([row]))).any()
    assert not np.isfinite(scorer.explain(as_columns([row]), [0]).score).any()


@pytest.mark.parametrize("name", ["inside words", "forest with words"])
def test_threads_that_share_a_scorer_get_the_same_answers(name):
    scorer, columns = model(name)[1].scorer, table()[0]
    batches = [[column[start:] for column in columns] for start in range(20)]
    with ThreadPoolExecutor(4) as threads:
        for start, answers in enumerate(threads.map(scorer.many, batches)):
            assert (answers == scorer.many(columns)[start:]).all()


def test_a_text_of_one_very_long_word_is_scored():
    pipeline, own = model("inside words")
    row = (*ROW[:-1], "freeprize" * 3000)
    assert own.scorer.one(row) == pytest.approx(expected(pipeline, as_columns([row]))[0], abs=1e-9)
    words = own.scorer.explain(as_columns([row]), [0]).words[6][0]
    assert 0 < max(len(word) for word, _ in words) <= 60
