import pytest

from fitserve.store.folder import EXAMPLES
from tests.rows import FLOWER, MAN


@pytest.mark.parametrize("prefix", ["", "/models/iris", "/models/iris/versions/1"])
def test_each_form_of_the_route_gives_the_contracts_answer(http, prefix):
    best = http.post(f"{prefix}/predict", json=FLOWER).json()
    every = http.post(f"{prefix}/predict_proba", json=FLOWER).json()
    assert list(every["probabilities"]) == ["setosa", "versicolor", "virginica"]
    assert sum(every["probabilities"].values()) == pytest.approx(1)
    probability = every["probabilities"]["setosa"]
    assert best == {
        "model": "iris",
        "version": 1,
        "prediction": "setosa",
        "probability": probability,
    }


def test_a_batch_is_answered_in_order(http):
    texts = ["WINNER! Txt CLAIM to 80000 for your free £900 prize", "see you at lunch", ""]
    body = http.post("/models/spam/predict", json=[{"text": text} for text in texts]).json()
    assert (body["model"], body["version"]) == ("spam", 1)
    assert [result["prediction"] for result in body["results"]] == ["spam", "ham", "ham"]


def test_an_empty_batch_has_empty_results(http):
    for operation in ("predict", "predict_proba", "explain"):
        assert http.post(f"/{operation}", json=[]).json()["results"] == []


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("name", ["iris", "titanic", "spam"])
def test_the_served_answers_are_those_of_the_saved_pipeline(http, name):
    import joblib
    import pandas as pd

    description = http.get(f"/models/{name}").json()
    row = description["example"]
    categories = {f["name"]: str for f in description["features"] if f["type"] == "category"}
    pipeline = joblib.load(EXAMPLES / name / "1/model.joblib")
    expected = pipeline.predict_proba(pd.DataFrame([row]).astype(categories))[0]
    served = http.post(f"/models/{name}/predict_proba", json=row).json()["probabilities"]
    assert served == pytest.approx(dict(zip(pipeline.classes_, expected, strict=True)), abs=1e-9)


@pytest.mark.parametrize("body", [MAN, [MAN]])
def test_the_positive_class_is_predicted_when_it_reaches_the_threshold(http, body):
    def ask(operation, **query):
        answer = http.post(f"/models/titanic/{operation}", json=body, params=query).json()
        return answer.get("results", [answer])[0]

    # A lone row's sum may differ in its last bit, so at a threshold it gets a batch's answer.
    [result] = http.post("/models/titanic/predict_proba", json=[MAN]).json()["results"]
    chance = result["probabilities"]["survived"]
    assert ask("predict_proba")["probabilities"]["survived"] == pytest.approx(chance, abs=1e-15)
    assert ask("predict", threshold=chance) == {
        **ask("predict"),
        "prediction": "survived",
        "probability": chance,
    }
    assert ask("predict", threshold=chance + 1e-9)["prediction"] == "died"


@pytest.mark.parametrize(
    "query",
    [
        "threshold=2",
        "threshold=nan",
        "threshold=",
        "treshold=0.9",
        "missing=yes",
        "threshold=0&threshold=1",
    ],
)
def test_a_bad_option_is_refused_rather_than_ignored(http, query):
    response = http.post(f"/models/titanic/predict?{query}", json=MAN)
    assert (response.status_code, response.json()["detail"][0]["loc"][0]) == (422, "query")


def test_a_threshold_needs_two_classes(http):
    response = http.post("/predict?threshold=0.5", json=FLOWER)
    assert (response.status_code, "two classes" in response.json()["detail"]) == (400, True)


def test_a_gap_is_filled_only_where_allowed_and_always_with_a_warning(http):
    path = "/models/titanic/predict"
    assert http.post(path, json=MAN | {"age": None}).json()["warnings"][0].startswith("age: ")
    assert http.post(path, json=MAN | {"fare": None}).status_code == 422
    filled = http.post(f"{path}?missing=fill&tracking=1", json=MAN | {"fare": None, "sex": None})
    assert [warning.split(":")[0] for warning in filled.json()["warnings"]] == ["sex", "fare"]


def test_the_target_and_dropped_columns_are_ignored(http):
    whole = MAN | {"survived": 1, "alive": "yes", "deck": ["anything"]}
    path = "/models/titanic/predict"
    assert http.post(path, json=whole).json() == http.post(path, json=MAN).json()


def test_an_explanation_adds_up_and_comes_largest_first(http):
    body = http.post("/models/titanic/explain", json=MAN | {"sex": "Male", "age": None}).json()
    shares = [entry["contribution"] for entry in body["contributions"]]
    assert body["baseline"] + sum(shares) == pytest.approx(body["score"], abs=1e-9)
    assert shares == sorted(shares, key=abs, reverse=True)
    assert {e["feature"]: e["value"] for e in body["contributions"]} == MAN | {"age": None}


def test_a_long_batch_of_explanations_keeps_each_warning_with_its_row(http):
    rows = [MAN | {"age": None if number % 501 == 0 else 30} for number in range(1100)]
    results = http.post("/models/titanic/explain", json=rows).json()["results"]
    assert [row for row, result in enumerate(results) if "warnings" in result] == [0, 501, 1002]


def test_a_texts_explanation_has_its_words(http):
    body = http.post("/models/spam/explain", json={"text": "hi, txt 80000 for a prize"}).json()
    assert {"txt", "prize"} <= {entry["word"] for entry in body["contributions"][0]["words"]}


@pytest.mark.parametrize(
    ("method", "path", "status", "words"),
    [
        ("POST", "/models/irs/predict", 404, "'iris'"),
        ("POST", "/models/iris/versions/99/predict", 404, "no version 99"),
        ("POST", "/models/iris/versions/x/predict", 404, "no version 'x'"),
        ("POST", "/models/%2E%2E/versions/1/predict", 404, "no model named '..'"),
        ("GET", "/models/..%2Fmodels%2Firis/report", 404, "no route"),
        ("GET", "/models/%00", 404, "no model"),
        ("GET", "/predict", 405, "POST"),
        ("DELETE", "/models/iris", 405, "GET"),
    ],
)
def test_a_wrong_address_says_what_there_is(http, method, path, status, words):
    response = http.request(method, path, json=FLOWER)
    assert response.status_code == status
    assert words in response.json()["detail"]


def test_a_description_holds_what_the_contract_lists(http):
    described = {model["name"]: model for model in http.get("/models").json()["models"]}["titanic"]
    assert described == http.get("/models/titanic").json()
    assert [feature["name"] for feature in described["features"]] == list(MAN)
    assert described["metrics"].keys() >= {"accuracy", "log_loss", "f1", "mcc", "roc_auc"}
    assert (described["task"], described["target"], described["rows"]) == (
        "classification",
        "survived",
        891,
    )
    assert (described["positive_class"], described["threshold"]) == ("survived", 0.5)
    assert "alive" in [column["name"] for column in described["dropped"]]


def test_the_report_is_served_so_that_it_can_run_no_script(http):
    response = http.get("/models/iris/report")
    assert response.headers["content-type"].startswith("text/html")
    assert "default-src 'none'" in response.headers["content-security-policy"]


def test_the_root_is_a_page_for_browsers_and_json_for_the_rest(http):
    assert http.get("/").json() == {"status": "alive"}
    assert "<html" in http.get("/", headers={"Accept": "text/html"}).text
