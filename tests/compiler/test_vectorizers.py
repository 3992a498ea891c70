import pytest
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from tests.pipelines import (
    assert_parity,
    fitted,
    text_only,
)

VECTORIZERS = [
    CountVectorizer(binary=True, lowercase=False),
    CountVectorizer(ngram_range=(1, 3), stop_words="english", strip_accents="ascii"),
    TfidfVectorizer(ngram_range=(2, 2), token_pattern=r"(\w+)!?", norm="l1", smooth_idf=False),
    TfidfVectorizer(analyzer="char", ngram_range=(1, 3), strip_accents="unicode", use_idf=False),
    TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), min_df=2, sublinear_tf=True),
    TfidfVectorizer(analyzer="char_wb", ngram_range=(4, 6), norm=None, max_features=30),
    TfidfVectorizer(analyzer="char_wb", ngram_range=(1, 2), binary=True, sublinear_tf=True),
    CountVectorizer(analyzer="char_wb", ngram_range=(2, 3), vocabulary=["e  ", "f", "fr", "free"]),
]


@pytest.mark.parametrize("vectorizer", VECTORIZERS, ids=lambda step: " ".join(repr(step).split()))
def test_each_vectorizer_gives_scikit_learns_answers(vectorizer):
    assert_parity(fitted("two", text_only(vectorizer), LogisticRegression()))
