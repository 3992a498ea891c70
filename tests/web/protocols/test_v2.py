"""The Open Inference Protocol."""

import gzip
import json
import struct
import zlib

import numpy as np
import pytest

from tests.rows import FLOWER, MAN
from tests.web.protocols.messages import (
    FLOWERS,
    GAPS,
    LENGTH,
    PASSENGERS,
    SPECIES,
    by_column,
    in_binary,
    in_json,
    native_probabilities,
    outputs,
    passenger_tensors,
    refusal,
    tensor,
    v2_warnings,
)

IRIS = "/v2/models/iris/infer"
MATRIX = tensor("anything", "FP64", FLOWERS)
POLICY = {"dose": 5.3, "release": 2.3, "cover": "None", "member": True}
BOTH_ENCODINGS = pytest.mark.parametrize("encode", [in_json, in_binary])


def test_the_server_says_what_it_is_and_that_it_is_ready(http):
    assert http.get("/v2").json() == http.get("/v2/").json()
    assert http.get("/v2").json()["extensions"] == ["binary_tensor_data"]
    assert http.get("/v2/health/live").json() == {"live": True}
    assert http.get("/v2/health/ready").json() == {"live": True, "ready": True}
    assert http.get("/v2/models/iris/versions/1/ready").json() == {"name": "iris", "ready": True}


def test_metadata_names_the_columns_and_the_classes(http):
    model = http.get("/v2/models/titanic").json()
    assert [entry["name"] for entry in model["inputs"]] == list(MAN)
    assert model["inputs"][1] == {"name": "sex", "datatype": "BYTES", "shape": [-1, 1]}
    assert [entry["shape"] for entry in model["outputs"]] == [[-1, 1], [-1, 2]]
    assert json.loads(model["outputs"][1]["parameters"]["classes"]) == ["died", "survived"]


def test_a_version_in_the_path_is_the_one_that_answers(others):
    assert others.get("/v2/models/line").json()["versions"] == ["1", "2"]
    for path, version in (("line", 2), ("line/versions/1", 1)):
        response = others.post(f"/v2/models/{path}/infer", **in_json(tensor("x", "FP64", [3])))
        assert outputs(response) == {"predict": pytest.approx(3 * version)}
        assert response.json()["model_version"] == str(version)
    assert "1, 2" in refusal(others.get("/v2/models/line/versions/3/ready"), 404)


@BOTH_ENCODINGS
def test_a_matrix_gets_the_native_answers_and_its_id_back(http, encode):
    response = http.post(IRIS, **encode(MATRIX, id="é 1", model_name="iris"))
    expected = native_probabilities(
        http, "iris", [dict(zip(FLOWER, f, strict=True)) for f in FLOWERS]
    )
    assert outputs(response)["predict"].tolist() == [[name] for name in SPECIES]
    assert outputs(response)["predict_proba"] == pytest.approx(expected, abs=1e-12)
    assert response.json()["id"] == "é 1"


@BOTH_ENCODINGS
def test_columns_are_matched_by_name_and_their_gaps_are_reported(http, encode):
    target = tensor("survived", "INT8", [0, 1, 1])
    response = http.post("/v2/models/titanic/infer", **encode(target, *passenger_tensors()[::-1]))
    expected = native_probabilities(http, "titanic", PASSENGERS)
    assert outputs(response)["predict_proba"] == pytest.approx(expected, abs=1e-12)
    assert v2_warnings(response) == GAPS


def test_a_flat_tensor_is_one_row_unless_the_model_has_one_feature(http, others):
    one = outputs(http.post(IRIS, **in_json(tensor("in", "FP64", FLOWERS[0]))))
    assert one["predict"].tolist() == [["setosa"]]
    three = others.post("/v2/models/line/infer", **in_json(tensor("in", "FP64", [1, 2, 3])))
    assert outputs(three)["predict"].ravel() == pytest.approx([2, 4, 6])
    wide = others.post("/v2/models/line/infer", **in_json(tensor("in", "FP64", [[1, 2, 3]])))
    assert "takes 1" in refusal(wide)


@BOTH_ENCODINGS
@pytest.mark.parametrize("datatype", ["FP16", "FP32"])
@pytest.mark.parametrize("rows", [1, 3])
def test_a_narrow_float_is_the_number_that_was_meant(others, encode, datatype, rows):
    narrow = np.dtype(datatype.replace("FP", "float")).type
    meant = [POLICY, POLICY | {"dose": 0.7}, POLICY | {"release": 1.1}][:rows]
    sent = [row | {n: float(narrow(row[n])) for n in ("dose", "release")} for row in meant]
    tensors = by_column(sent, dose=datatype, release=datatype, member="BOOL")
    response = others.post("/v2/models/policy/infer", **encode(*tensors))
    expected = native_probabilities(others, "policy", meant)
    assert outputs(response)["predict_proba"] == pytest.approx(expected, abs=1e-12)
    assert v2_warnings(response) == []


def test_json_keeps_the_digits_that_a_narrow_datatype_could_not(others):
    response = others.post("/v2/models/line/infer", **in_json(tensor("x", "FP16", [1.23456789])))
    assert outputs(response)["predict"] == pytest.approx(2.46913578, abs=1e-12)


@BOTH_ENCODINGS
def test_the_text_of_a_null_is_a_gap_unless_it_is_a_category(others, encode):
    rows = [POLICY | {"cover": text} for text in ("None", "nan", "<NA>", "")]
    response = others.post("/v2/models/policy/infer", **encode(*by_column(rows)))
    assert [warning["row"] for warning in v2_warnings(response)] == [1, 2, 3]


def test_the_text_of_a_null_is_never_a_gap_in_a_text_column(http):
    texts = ["None", "nan", "", "£500 prize"]
    response = http.post("/v2/models/spam/infer", **in_binary(tensor("in", "BYTES", texts)))
    expected = native_probabilities(http, "spam", [{"text": text} for text in texts])
    assert outputs(response)["predict_proba"] == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ([tensor("in", "FP64", [[5.1, True, 1.4, 0.2]])], "element 1 is not"),
        ([tensor("in", "FP64", [*FLOWERS * 20, [5.1, True, 1.4, 0.2]])], "element 241 is not"),
        ([tensor("in", "FP64", [[5.1, "3.5", 1.4, 0.2]])], "element 1 is not"),
        ([tensor("in", "INT32", FLOWERS)], "element 0 is not"),
        ([tensor("in", "BOOL", [[True] * 4] * 2)], "Expected a number"),
        ([tensor("in", "UINT8", [[5, 3, 1, 256]])], "does not fit"),
        ([tensor("in", "FP64", [[5, 3, 1, 10**400]])], "does not fit"),
        ([tensor("in", "FP32", [[5, 3, 1, float("inf")]] * 2)], "finite"),
        ([tensor("in", "FP64", [[5, 3, 1, None]] * 2)], "row 0, field 'petal_width'"),
        ([tensor("in", "FP64", [[1, 2, 3]])], "'sepal_length', 'sepal_width'"),
        ([tensor("in", "FP64", [1] * 8)], "has 8 values"),
        ([tensor("in", "FP64", [[1], [2], [3], [4]])], "has 1 values"),
        ([tensor("in", "FP64", [[1, 2, 3], [4, 5, 6, 7, 8]], [2, 4])], "another length"),
        ([tensor("in", "FP64", FLOWERS, [2, 4])], "12 elements"),
        ([tensor("in", "FP64", FLOWERS, [-1, 4])], "inputs.0.shape.0"),
        ([tensor("in", "FP64", [FLOWERS])], "inputs.0.shape"),
        ([tensor("in", "FLOAT", FLOWERS)], "'FP32'"),
        ([tensor("in", "BYTES", ["NS4x"] * 4, content_type="base64")], "content_type"),
        ([tensor("sepal_length", "FP64", FLOWERS[0])], "'sepal_width': A value is required"),
        ([*by_column([FLOWER]), tensor("petal_width", "FP64", [2])], "given twice"),
        ([*by_column([FLOWER]), tensor("petal_widht", "FP64", [2])], "mean 'petal_width'"),
        ([*by_column([FLOWER])[:3], tensor("petal_width", "FP64", [1, 2])], "same length"),
        ([*by_column([FLOWER])[:3], tensor("petal_width", "FP64", [[1, 2]])], "[N, 1]"),
        ([], "inputs"),
    ],
)
def test_a_tensor_that_cannot_be_trusted_is_refused(http, inputs, cause):
    assert cause in refusal(http.post(IRIS, **in_json(*inputs)))


def test_no_rows_get_no_answers(http):
    found = outputs(http.post(IRIS, **in_binary(tensor("in", "FP32", [], [0, 4]))))
    assert [array.shape for array in found.values()] == [(0, 1), (0, 3)]


def test_outputs_are_chosen_by_name(http, others):
    named = http.post(IRIS, **in_json(MATRIX, outputs=[{"name": "predict_proba"}]))
    assert list(outputs(named)) == ["predict_proba"]
    marked = http.post(IRIS, **in_json(MATRIX, parameters={"content_type": "np"}))
    assert list(outputs(marked)) == ["predict"]
    unknown = http.post(IRIS, **in_json(MATRIX, outputs=[{"name": "transform"}]))
    assert "predict_proba" in refusal(unknown)
    request = in_json(tensor("x", "FP64", [1]), outputs=[{"name": "predict_proba"}])
    assert "regression" in refusal(others.post("/v2/models/line/infer", **request))


@pytest.mark.parametrize(
    ("name", "datatype", "data"),
    [("policy", "BYTES", ["=1+1, or so"]), ("numbered", "INT64", [1]), ("truth", "BOOL", [True])],
)
def test_a_label_keeps_its_type(others, name, datatype, data):
    response = others.post(f"/v2/models/{name}/infer", **in_json(*by_column([POLICY])))
    found = response.json()["outputs"][0]
    assert (found["datatype"], repr(found["data"])) == (datatype, repr(data))


def test_an_output_is_binary_when_the_request_or_its_own_parameter_says_so(http):
    wanted = [{"name": "predict_proba", "parameters": {"binary_data": False}}, {"name": "predict"}]
    request = in_json(MATRIX, outputs=wanted, parameters={"binary_data_output": True})
    response = http.post(IRIS, **request)
    length = int(response.headers[LENGTH])
    probabilities, labels = json.loads(response.content[:length])["outputs"]
    raw = b"".join(struct.pack("<I", len(name)) + name.encode() for name in SPECIES)
    assert (response.content[length:], labels["parameters"]["binary_data_size"]) == (raw, len(raw))
    assert (len(probabilities["data"]), "data" in labels) == (9, False)


def test_threshold_and_missing_come_from_the_query_or_the_parameters(http):
    def predicted(row, query="", **parameters):
        request = in_json(*by_column([row]), parameters=parameters)
        return http.post(f"/v2/models/titanic/infer{query}", **request)

    assert outputs(predicted(MAN, "?threshold=0"))["predict"] == "survived"
    assert outputs(predicted(MAN, "?threshold=0", threshold=1))["predict"] == "died"
    assert "'threshold'" in refusal(predicted(MAN, treshold=0))
    assert "from 0 to 1" in refusal(predicted(MAN, threshold=2))
    assert "required" in refusal(predicted(MAN | {"fare": "nan"}))
    assert len(v2_warnings(predicted(MAN | {"fare": "nan"}, missing="fill"))) == 1


@pytest.mark.parametrize(
    ("name", "compress"), [("gzip", gzip.compress), ("deflate", zlib.compress)]
)
def test_the_size_limit_counts_decompressed_bytes(others, name, compress):
    def send(**extra):
        request = in_binary(tensor("x", "FP64", [1, 2]), **extra)
        headers = request["headers"] | {"Content-Encoding": name}
        content = compress(request["content"])
        return others.post("/v2/models/line/infer", content=content, headers=headers)

    assert outputs(send())["predict"].ravel() == pytest.approx([2, 4])
    assert "100,000 bytes" in refusal(send(id="a" * 100_000), 413)


@BOTH_ENCODINGS
@pytest.mark.parametrize("name", ["x", "in"])
def test_the_row_limit_holds(others, encode, name):
    response = others.post("/v2/models/line/infer", **encode(tensor(name, "FP64", [1] * 101)))
    assert "101 rows" in refusal(response, 413)


def test_what_is_not_served_is_refused_in_the_protocols_shape(http):
    assert "'iris'" in refusal(http.post("/v2/models/rose/infer", **in_json(MATRIX)), 404)
    assert "/infer" in refusal(http.get("/v2/models/iris/config"), 404)
    assert "no route" in refusal(http.post("/v2/repository/index"), 404)
    for response in (http.get(IRIS), http.delete(IRIS)):
        assert "takes POST" in refusal(response, 405)
        assert response.headers["allow"] == "POST"
