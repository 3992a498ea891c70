import pandas as pd
import pytest

import fitserve
from fitserve.errors import NotFound
from fitserve.store.folder import EXAMPLES


@pytest.fixture(scope="module")
def titanic():
    return fitserve.load("titanic", EXAMPLES)


@pytest.mark.parametrize("operation", ["predict", "predict_proba", "explain"])
def test_a_loaded_model_answers_as_the_server_does(titanic, http, operation):
    row = titanic.description["example"] | {"age": None}
    path = f"/models/titanic/{operation}"
    assert getattr(titanic, operation)(row) == http.post(path, json=row).json()
    assert getattr(titanic, operation)([row]) == http.post(path, json=[row]).json()["results"]


def test_a_frame_gives_a_frame_with_its_index(titanic):
    row = titanic.description["example"]
    rows = [row, row | {"sex": "male", "age": None, "embarked": None}]
    frame = pd.DataFrame(rows, index=["b", "a"]).convert_dtypes().assign(unread=object())
    answers = titanic.predict_proba(frame)
    assert answers.index.tolist() == ["b", "a"]
    assert answers["probability_died"].tolist() == [
        result["probabilities"]["died"] for result in titanic.predict_proba(rows)
    ]
    assert answers["warnings"].map(len).tolist() == [0, 2]


def test_pandas_own_gaps_and_narrow_floats_are_read_as_they_were_meant(titanic):
    row = titanic.description["example"] | {"age": 0.42}
    assert titanic.predict(row | {"age": pd.NA}) == titanic.predict(row | {"age": None})
    narrow = titanic.predict(pd.DataFrame([row]).astype({"age": "float32"}))
    assert narrow.iloc[0].tolist() == titanic.predict(pd.DataFrame([row])).iloc[0].tolist()


def test_a_frame_must_have_every_feature(titanic):
    frame = pd.DataFrame([titanic.description["example"]]).drop(columns="age")
    with pytest.raises(fitserve.InvalidInput, match="field 'age'"):
        titanic.predict(frame)


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(NotFound, match=r"'iris'.*'spam'.*'titanic'"):
        fitserve.load("../models/iris", EXAMPLES)
