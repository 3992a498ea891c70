"""/invocations, as MLflow's and SageMaker's callers use it."""

import json

import numpy as np
import pandas as pd
import pytest

from tests.processes import Server
from tests.rows import FLOWER
from tests.web.protocols.messages import FLOWERS, GAPS, PASSENGERS, SPECIES, native_probabilities

FRAME = pd.DataFrame(PASSENGERS)
BACKWARDS = FRAME[FRAME.columns[::-1]]
ATTRIBUTES = "X-Amzn-SageMaker-Custom-Attributes"
HEADER = ",".join(FLOWER)
ROW = "5.1,3.5,1.4,0.2"


def send_csv(http, body, query="", **headers):
    headers = {"Content-Type": headers.pop("media", "text/csv")} | headers
    return http.post(f"/invocations{query}", content=body, headers=headers)


def refusal(response, status=400):
    assert response.status_code == status, response.text
    assert list(response.json()) == ["error_code", "message"]
    return response.json()["message"]


def test_ping_and_version_answer(http):
    assert http.get("/ping").status_code == 200
    assert http.get("/version").text == http.get("/v2").json()["version"]


@pytest.mark.parametrize(
    "body",
    [
        {"dataframe_split": BACKWARDS.to_dict("split")},
        {"dataframe_split": {"data": FRAME.to_numpy().tolist()}},
        {"dataframe_split": pd.DataFrame(FRAME.to_numpy()).to_dict("split")},
        {"dataframe_records": BACKWARDS.to_dict("records")},
        {"instances": PASSENGERS},
        {"inputs": BACKWARDS.to_dict("list")},
    ],
)
def test_every_json_form_gives_the_native_probabilities(titanic_server, body):
    content = json.dumps(body | {"params": {"predict_method": "predict_proba"}})  # With bare NaN.
    answer = titanic_server.http.post("/invocations", content=content).json()
    expected = native_probabilities(titanic_server.http, "titanic", PASSENGERS)
    assert np.array(answer["predictions"]) == pytest.approx(expected, abs=1e-12)
    assert answer["warnings"] == GAPS


@pytest.mark.parametrize(
    "body",
    [
        BACKWARDS.to_csv(index=False),
        BACKWARDS.to_csv(),
        FRAME.to_csv(index=False, header=False),
        FRAME.assign(survived=1).to_csv(index=False),
        "\ufeff" + FRAME.to_csv(index=False, lineterminator="\r\n\r\n"),
        FRAME.to_csv(index=False).replace(",", ", ", 6),
    ],
)
def test_csv_gives_the_native_probabilities_with_or_without_a_header(titanic_server, body):
    answer = send_csv(titanic_server.http, body, "?predict_method=predict_proba").json()
    expected = native_probabilities(titanic_server.http, "titanic", PASSENGERS)
    assert np.array(answer["predictions"]) == pytest.approx(expected, abs=1e-12)
    assert answer["warnings"] == GAPS


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"inputs": FLOWERS, "instances": FLOWERS}, "exactly one of"),
        (FLOWERS, "exactly one of"),
        ({"dataframe_split": {"data": FLOWERS, "colums": list(FLOWER)}}, "'columns'"),
        ({"dataframe_split": {"data": FLOWERS, "columns": [3, 2, 1, 0]}}, "no such field"),
        ({"dataframe_split": {"data": FLOWERS, "columns": ["petal_width"] * 4}}, "twice"),
        ({"dataframe_split": {"data": [[1]], "columns": list(FLOWER)}}, "Row 0"),
        ({"dataframe_records": FLOWERS}, "keyed by column name"),
        ({"inputs": FLOWERS, "params": {"predict_metod": "predict_proba"}}, "'predict_method'"),
    ],
)
def test_json_that_cannot_be_trusted_is_refused(http, body, cause):
    assert cause in refusal(http.post("/invocations", json=body))


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (f"{HEADER.replace('petal_width', 'petal_widht')}\n{ROW}", "Did you mean 'petal_width'"),
        (f"{HEADER.upper()}\n{ROW}", "misspelt header"),
        (f"{HEADER},species,hue,size\n{ROW},a,b,c", "field 'hue'"),
        (f"a,b,c,d\n{ROW}", "Expected a number"),
        (f"0,1,2,3\n{ROW}", "header=present"),
        (f"{ROW},1", "has 5 values"),
        (ROW.replace(",", ";"), "has 1 values"),
        (f"{ROW}\n1,2,3", "Row 1 has 3 values"),
        (f"{ROW}\n1,2,3,", "row 1, field 'petal_width'"),
        (f'{ROW}\n1,2,3,"4', "Line 2"),
        (b"1,2,3,\xff", "UTF-8"),
        ("\r\n", "empty"),
    ],
)
def test_csv_that_cannot_be_trusted_is_refused(http, body, cause):
    assert cause in refusal(send_csv(http, body))


def test_a_lone_text_column_never_has_its_header_scored_or_its_lines_shifted():
    with Server("--examples", "--default-model", "spam", "--max-text", 200_000) as server:

        def count(body, media="text/csv"):
            return len(send_csv(server.http, body, media=media).json()["predictions"])

        assert count('text\nhello\n"hello,\nagain"\n') == count("hello\nagain\n") == 2
        assert count("text\nhello", "text/csv; header=absent") == 2
        for slip in ("txet", "texts", "text_1"):
            assert "misspelt header" in refusal(send_csv(server.http, f"{slip}\nhello"))
        assert [count(f"{word}\nhello") for word in ("test", "next", "tent")] == [2, 2, 2]
        assert count("a" * 200_000) == 1
        assert "limit is 200,000" in refusal(send_csv(server.http, "a" * 200_001))
        assert "row 1" in refusal(send_csv(server.http, "hello\n\nagain"))
        assert "row 0" in refusal(send_csv(server.http, "\nhello"))


def test_the_content_type_can_say_that_numbers_are_a_header(http):
    response = send_csv(http, f"0,1,2,3\n{ROW}", media='Text/CSV; a*0=1; a*=2; header="present"')
    assert response.json() == {"predictions": ["setosa"]}


@pytest.mark.parametrize("media", ["application/x-npy", "text/csv; charset=latin-1", "csv"])
def test_another_content_type_is_refused(http, media):
    assert media in refusal(send_csv(http, ROW, media=media), 415)


def test_csv_past_the_row_limit_is_refused_before_the_rest_is_read(others):
    rows = "1,1.1,Full,true\n" * 100
    assert len(send_csv(others, rows).json()["predictions"]) == 100
    assert "100 rows" in refusal(send_csv(others, rows + '1,1.1,Full,true\n"broken'), 413)


def test_sagemaker_gets_one_answer_a_line_in_the_type_it_accepts(http):
    body = "\n".join(",".join(map(str, flower)) for flower in FLOWERS)
    lines = send_csv(http, body, media="text/csv;label_size=0", Accept="text/csv")
    assert (lines.text, lines.headers["content-type"]) == (
        "setosa\nversicolor\nvirginica\n",
        "text/csv; charset=utf-8",
    )
    lines = send_csv(http, body, Accept="application/jsonlines").text.splitlines()
    assert [*map(json.loads, lines)] == SPECIES
    assert (
        send_csv(http, body, Accept="application/json, text/csv").json()["predictions"] == SPECIES
    )


def test_custom_attributes_carry_the_choices_in_and_the_warnings_out(titanic_server):
    headers = {"Accept": "text/csv", ATTRIBUTES: "trace=7; predict_method=predict_proba"}
    body = FRAME.to_csv(index=False, header=False) * 20
    response = send_csv(titanic_server.http, body, **headers)
    expected = native_probabilities(titanic_server.http, "titanic", PASSENGERS * 20)
    assert np.loadtxt(response.text.split(), delimiter=",") == pytest.approx(expected, abs=1e-12)
    summary = json.loads(response.headers[ATTRIBUTES])
    assert (summary["warning_count"], summary["warnings"][:2]) == (40, GAPS)
    assert len(response.headers[ATTRIBUTES]) <= 1024


def test_a_label_is_never_a_formula_in_csv(others):
    response = send_csv(others, "1,1.1,None,true\n5,1.1,None,true", Accept="text/csv")
    assert response.text == '-1\n"\'=1+1, or so"\n'
