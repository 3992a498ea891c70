import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fitserve.scoring.ngrams import BREAK, Trie, code_points

LETTERS = "ab \0é很\U0010ffff"


@given(st.lists(st.text(LETTERS, max_size=4), unique=True), st.text(LETTERS, max_size=60))
def test_the_trie_finds_each_occurrence_of_each_term_and_nothing_else(terms, text):
    codes = np.append(code_points(text), np.uint32(BREAK))
    found = [
        (term, start)
        for _, own, starts in Trie(terms).search(codes)
        for term, start in zip(own.tolist(), starts.tolist(), strict=True)
    ]
    assert sorted(found) == [
        (place, start)
        for place, term in enumerate(terms)
        for start in range(len(text))
        if term and text.startswith(term, start)
    ]
