"""Requests that have caught other model servers."""

import csv
import gzip
import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.processes import Server, fitserve
from tests.rows import FLOWER, MAN

CUSTOMER = {"age": 41, "income": 52_000.5, "city": "NA", "zip": "01234", "member": True}
ODD_NAMES = ["model_config", "_id", "schema", "petal width (cm)", "年龄", "<b>x</b>"]


def train(folder, name, header, rows):
    with (folder / f"{name}.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
    done = fitserve("train", f"{name}.csv", "--target", header[-1], cwd=folder)
    assert done.returncode == 0, done.stderr


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    folder, draw = tmp_path_factory.mktemp("hard"), random.Random(0)
    customers = []
    for _ in range(200):
        city, code = draw.choice(["NA", "Oslo", "Lima", ""]), draw.choice(["01234", "1234", "AB1"])
        age, income = draw.randint(18, 80), round(draw.uniform(1e4, 9e4), 2)
        score = (city == "NA") + (code == "01234") + age / 50 + draw.gauss(0, 0.5)
        customers.append(
            [age, income, city, code, draw.random() < 0.5, "pro" if score > 1.5 else "free"]
        )
    train(folder, "plans", [*CUSTOMER, "plan"], customers)
    numbers = [[round(draw.gauss(0, 1), 1) for _ in ODD_NAMES] for _ in range(120)]
    train(folder, "odd", [*ODD_NAMES, "y"], [[*row, int(sum(row) > 0)] for row in numbers])
    train(
        folder, "single", ["x", "y"], [[row[0], round(row[0] * 3 + row[1], 3)] for row in numbers]
    )
    with Server("--models", folder / "models") as server:
        yield server.http


def strict(response):
    return json.loads(response.content.decode(), parse_constant=pytest.fail)


def test_key_order_and_number_spellings_do_not_matter(own):
    forms = [dict(reversed(CUSTOMER.items())), CUSTOMER | {"age": 41.0}, CUSTOMER | {"age": "41"}]
    expected = own.post("/predict", json=CUSTOMER).raise_for_status().json()
    assert [own.post("/predict", json=form).json() for form in forms] == [expected] * 3


def test_a_misspelt_field_is_refused_with_the_nearest_name(own):
    row = {"incom" if name == "income" else name: value for name, value in CUSTOMER.items()}
    [problem] = own.post("/predict", json=[CUSTOMER, row]).json()["detail"]
    assert problem["loc"] == ["body", 1, "incom"]
    assert "Did you mean 'income'?" in problem["msg"]


def test_codes_and_na_stay_text_whatever_is_beside_them(own):
    def chance(*rows):
        result = own.post("/predict_proba", json=rows).json()["results"][0]
        return pytest.approx(result["probabilities"]["pro"], abs=1e-12), "warnings" in result

    alone = own.post("/predict_proba", json=CUSTOMER).json()["probabilities"]["pro"]
    assert chance(CUSTOMER) == (alone, False)
    assert chance(CUSTOMER, CUSTOMER | {"zip": "AB1"}) == (alone, False)
    assert chance(CUSTOMER | {"zip": "1234"}) != (alone, False)
    assert chance(CUSTOMER | {"city": None})[0] != alone


def test_null_is_a_gap_and_never_a_category(own):
    assert (
        "city: Missing"
        in own.post("/predict", json=CUSTOMER | {"city": None}).json()["warnings"][0]
    )
    for spelling in ("None", "nan"):
        assert own.post("/predict", json=CUSTOMER | {"city": spelling}).status_code == 422


def test_a_model_with_one_feature_gives_one_answer_a_row(own):
    for count in (1, 3):
        body = own.post("/models/single/predict", json=[{"x": 0.5}] * count).json()
        assert [list(result) for result in body["results"]] == [["prediction"]] * count


def test_a_regression_says_why_it_has_no_probabilities(own):
    response = own.post("/models/single/predict_proba", json={"x": 0.5})
    assert (response.status_code, "regression" in response.json()["detail"]) == (400, True)


def test_any_column_name_is_served_and_shown_as_it_is(own):
    answer = own.post("/models/odd/predict", json=dict.fromkeys(ODD_NAMES, 1)).json()
    assert repr(answer["prediction"]) == "1"
    row = own.get("/openapi.json").json()["components"]["schemas"]["odd.Row"]
    assert list(row["properties"]) == ODD_NAMES


def test_a_category_in_another_case_is_the_same_category(http):
    path = "/models/titanic/predict"
    assert http.post(path, json=MAN | {"sex": "Male"}).json() == http.post(path, json=MAN).json()


@pytest.mark.parametrize(
    ("field", "value"), [("sex", None), ("sex", "x"), ("age", -500), ("pclass", 3.7), ("age", True)]
)
def test_a_bad_value_is_refused_by_its_field(http, field, value):
    response = http.post("/models/titanic/predict", json=MAN | {field: value})
    assert response.status_code == 422
    assert [problem["loc"] for problem in response.json()["detail"]] == [["body", field]]


def with_age(age):
    return json.dumps(MAN | {"age": "AGE"}).replace('"AGE"', age)


def test_bare_nan_is_a_gap(http):
    answers = [
        http.post("/models/titanic/predict", content=with_age(gap)) for gap in ("NaN", "null")
    ]
    assert strict(answers[0].raise_for_status()) == strict(answers[1])


@pytest.mark.parametrize(
    "body",
    [
        *map(with_age, ["Infinity", "-Infinity", "1e999", "9" * 400, "9" * 9000, '"\\ud800"']),
        *["[" * 10_000 + "]" * 10_000, "", "{", "null", "[1]", "[[]]", '{"\\udc00": 1}', b"\xff"],
        json.dumps({"x" * 100_000: "y" * 100_000}),
    ],
    ids=lambda body: repr(body[-50:]),
)
def test_a_hostile_body_is_a_short_422_in_strict_json(http, body):
    response = http.post("/models/titanic/predict", content=body)
    assert response.status_code == 422
    assert strict(response)["detail"][0].keys() == {"loc", "msg", "type"}
    assert len(response.content) < 500


@pytest.mark.parametrize("operation", ["predict", "explain"])
def test_numbers_too_large_to_compute_with_are_refused(http, operation):
    row = MAN | {"fare": 1e308, "sibsp": 1e308, "parch": 1e308}
    for body in (row, [row]):
        assert http.post(f"/models/titanic/{operation}", json=body).status_code == 422


@pytest.mark.parametrize("row", [MAN | {"sex": "x" * 200}, {"wrong": 1}, {}, 7])
def test_ten_thousand_bad_rows_give_a_small_error(http, row):
    response = http.post("/models/titanic/predict", json=[row] * 10_000)
    assert (response.status_code, len(response.json()["detail"])) == (422, 20)
    assert len(response.content) < 5000


def test_a_50_mb_body_is_refused_with_or_without_its_length(http):
    megabytes = [b" " * 1_000_000] * 50
    for content in (b"".join(megabytes), iter(megabytes)):
        assert http.post("/predict", content=content).status_code == 413


def test_the_body_limit_holds_after_decompression(http):
    def send(content):
        return http.post("/predict", content=content, headers={"Content-Encoding": "gzip"})

    flower = gzip.compress(json.dumps(FLOWER).encode())
    assert send(flower).json()["prediction"] == "setosa"
    assert send(flower[:-9]).status_code == 400
    assert send(gzip.compress(bytes(11 * 2**20))).status_code == 413


def test_x_gzip_is_gzip(http):
    content, headers = gzip.compress(json.dumps(FLOWER).encode()), {"Content-Encoding": "x-gzip"}
    assert http.post("/predict", content=content, headers=headers).json()["prediction"] == "setosa"


def test_the_row_and_text_limits_are_exact(http):
    def status(body):
        return http.post("/models/spam/predict", json=body).status_code

    assert [status([{"text": ""}] * rows) for rows in (50_000, 50_001)] == [200, 413]
    assert [status({"text": "a" * length}) for length in (100_000, 100_001)] == [200, 422]


def test_explanations_of_texts_have_a_lower_row_limit(http):
    response = http.post("/models/spam/explain", json=[{"text": ""}] * 5001)
    assert (response.status_code, "at most 5,000 rows" in response.text) == (413, True)


def test_millions_of_empty_objects_are_refused_but_braces_in_a_text_are_not(http):
    assert http.post("/predict", content=b'{"a":[%b{}]}' % (b"{}," * 1_000_000)).status_code == 413
    rows = [{"text": '\\"{' * 30_000}] * 6
    assert http.post("/models/spam/predict", json=rows).status_code == 200


@pytest.mark.parametrize("headers", [{}, {"Content-Type": "application/x-www-form-urlencoded"}])
def test_json_is_read_without_its_content_type(http, headers):
    assert http.post("/predict", content=json.dumps(FLOWER), headers=headers).status_code == 200


JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(st.characters(), max_size=5),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2)
    ),
    max_leaves=3,
)


@settings(max_examples=150)
@given(
    changes=st.dictionaries(st.sampled_from(list(MAN)), JSON, max_size=2),
    operation=st.sampled_from(["predict", "predict_proba", "explain"]),
    as_batch=st.booleans(),
)
def test_any_value_in_any_field_is_answered_or_refused(
    examples_server, changes, operation, as_batch
):
    body = json.dumps([MAN | changes] if as_batch else MAN | changes)
    response = examples_server.http.post(f"/models/titanic/{operation}", content=body)
    assert response.status_code in (200, 422)
    assert ("detail" in strict(response)) == (response.status_code == 422)
