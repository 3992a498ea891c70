"""A row gets one answer and the same warnings by every way in, alone or beside any other rows."""

import csv
import io
import json
import math
import struct

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fitserve
from fitserve.batch.scoring import score_file
from fitserve.serving.model import Model
from fitserve.serving.request import Options
from fitserve.store.folder import ModelFolder
from fitserve.tables.options import ReadOptions
from tests.processes import Server
from tests.processes import fitserve as command

pytestmark = pytest.mark.slow

REFUSED = "refused"
GAPS = [None, math.nan, "", "NA", "n/a", "NaN", "null", "?"]
MARKERS = [-9999, -9999.0, "-9999", "-9999.0", " -9999 ", "-9.999e3"]
NO_DATES = ["soon", *GAPS, "-9999"]
# For each column: values as training saw them, and then others that it may take, warn of or refuse.
VALUES = {
    "dose": ([0.5, 2.25, 7.75], ["2.25", " 3 ", 3, -4.5, 1e6, "abc", *GAPS, *MARKERS]),
    "visits": ([0, 3, 11], ["3", 3.0, 2.5, 400, "many", *GAPS, *MARKERS]),
    "weight": (["61.5 kg", "80 kg"], [70, "70", "70kg", "70 lb", "300 kg", *GAPS, *MARKERS]),
    "member": (["yes", "no"], [True, False, 1, 0, "YES", "true", "perhaps", *GAPS, *MARKERS]),
    "plan": (["basic", "Pro", "NA"], ["pro", " basic ", "gold", *GAPS, *MARKERS]),
    "town": (["town 1", "town 2"], ["TOWN 1", "Nowhere", "07", *GAPS, *MARKERS]),
    "floor": ([1, 2, 3], ["2", 2.0, "2.0", 9, *GAPS, *MARKERS]),
    "seen": (
        ["2024-03-05T09:30:00+09:00", "2024-06-20T18:00:00+09:00"],
        ["2024-03-05", "2024-03-05T09:30:00", "2024-03-05T09:30:00Z", "1990-01-01", *NO_DATES],
    ),
    "note": (
        ["late again, sorry", "all good"],
        [None, "NA", "None", 'a "b",\nc', "很好 😀", "-9999"],
    ),
}
NAMES = list(VALUES)


def training_table(size=150):
    random = np.random.default_rng(0)
    words = ["late", "again", "sorry", "all", "good", "thanks", "parcel", "broken", "quick", "call"]
    table = {name: random.choice(seen, size).astype(object) for name, (seen, _) in VALUES.items()}
    table |= {
        "dose": random.uniform(0, 9, size).round(2).astype(object),
        "visits": random.integers(0, 30, size).astype(object),
        "weight": [f"{kg:.1f} kg" for kg in random.uniform(50, 99, size)],
        "town": [f"town {n}" for n in random.integers(0, 14, size)],
        "seen": [
            f"2024-{n % 7 + 1:02}-{n % 28 + 1:02}T{n % 24:02}:30:00+09:00" for n in range(size)
        ],
        "note": [" ".join(random.choice(words, 6)) for _ in range(size)],
    }
    risk = table["dose"] + 4 * (table["plan"] == "Pro") + random.normal(0, 3, size)
    frame = pd.DataFrame(table).assign(outcome=np.where(risk > 6, "bad", "fine"))
    for offset, name in enumerate(["dose", "weight", "member", "plan", "town", "seen"]):
        frame.loc[offset::13, name] = "-9999"
    return frame


@pytest.fixture(scope="module")
def ways(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ways")
    training_table().to_csv(folder / "all.csv", index=False)
    options = "--target outcome --gap -9999 --type floor=category --type note=text"
    done = command("train", "all.csv", *options.split(), cwd=folder)
    assert done.returncode == 0, done.stderr
    with Server("--models", folder / "models") as server:
        yield Ways(folder, server.http)


def as_text(value):
    """As pandas writes a cell, and as clients write an element of a BYTES tensor."""
    return "" if value is None or value != value else str(value)


def as_csv(rows):
    text = io.StringIO()
    csv.writer(text).writerows([NAMES, *([as_text(row[n]) for n in NAMES] for row in rows)])
    return text.getvalue()


class Ways:
    """Each way gives, for each row, its class, the probability of `bad` and its warnings.

    One that refuses the rows as a whole gives `REFUSED`.
    """

    def __init__(self, folder, http):
        self.folder, self.http = folder, http
        self.local = fitserve.load("all", folder / "models")
        self.model = Model(ModelFolder(folder / "models").open("all"))

    def alone(self, row, missing):
        try:
            return self._native(self.local.predict_proba(row, missing=missing))
        except fitserve.InvalidInput:
            return REFUSED

    def dicts(self, rows, missing):
        try:
            return [*map(self._native, self.local.predict_proba(rows, missing=missing))]
        except fitserve.InvalidInput:
            return REFUSED

    def frame(self, rows, missing):
        try:
            answers = self.local.predict_proba(pd.DataFrame(rows), missing=missing)
        except fitserve.InvalidInput:
            return REFUSED
        return [*answers[["prediction", "probability_bad", "warnings"]].itertuples(False, None)]

    def json(self, rows, missing):
        body = self._post("/predict_proba", rows if len(rows) > 1 else rows[0], missing)
        return body if body is REFUSED else [*map(self._native, body.get("results", [body]))]

    def v1_objects(self, rows, missing):
        return self._predictions("/v1/models/all:predict", {"instances": rows}, missing)

    def v1_columns(self, rows, missing):
        columns = {name: [row[name] for row in rows] for name in NAMES}
        return self._predictions("/v1/models/all:predict", {"inputs": columns}, missing)

    def mlflow_split(self, rows, missing):
        names = NAMES[::-1]
        frame = {"columns": names, "data": [[row[name] for name in names] for row in rows]}
        return self._predictions("/invocations", {"dataframe_split": frame}, missing)

    def positions(self, rows, missing):
        values = [[row[name] for name in NAMES] for row in rows]
        return self._predictions("/invocations", {"instances": values}, missing)

    def csv_body(self, rows, missing):
        headers = {"Content-Type": "text/csv"}
        return self._predictions("/invocations", as_csv(rows).encode(), missing, headers)

    def v2_json(self, rows, missing):
        def tensor(name):
            data = [row[name] for row in rows]
            are_numbers = {*map(type, data)} <= {int, float}
            datatype = "FP64" if are_numbers else "BYTES"
            return {"name": name, "datatype": datatype, "shape": [len(rows)], "data": data}

        return self._v2({"inputs": [*map(tensor, NAMES)]}, missing)

    def v2_binary(self, rows, missing):
        def packed(name):
            texts = [str(row[name]).encode() for row in rows]
            return b"".join(struct.pack("<I", len(text)) + text for text in texts)

        tensor = {"datatype": "BYTES", "shape": [len(rows), 1]}
        inputs = [
            tensor | {"name": name, "parameters": {"binary_data_size": len(packed(name))}}
            for name in NAMES
        ]
        head = json.dumps({"inputs": inputs}).encode()
        headers = {"Inference-Header-Content-Length": str(len(head))}
        return self._v2(head + b"".join(map(packed, NAMES)), missing, headers)

    def csv_file(self, rows, missing):
        return self._file("rows.csv", as_csv(rows), missing)

    def json_lines_file(self, rows, missing):
        return self._file("rows.jsonl", "\n".join(map(json.dumps, rows)), missing)

    def _native(self, result):
        return result["prediction"], result["probabilities"]["bad"], result.get("warnings", [])

    def _post(self, path, body, missing, headers=None, **query):
        content = body if isinstance(body, bytes) else json.dumps(body)
        query |= {"missing": missing} if missing else {}
        response = self.http.post(path, content=content, params=query, headers=headers)
        return REFUSED if response.status_code in (400, 422) else response.raise_for_status().json()

    def _predictions(self, path, body, missing, headers=None):
        if (labels := self._post(path, body, missing, headers)) is REFUSED:
            return REFUSED
        chances = self._post(path, body, missing, headers, predict_method="predict_proba")
        first = [row[0] for row in chances["predictions"]]
        return self._joined(labels["predictions"], first, labels.get("warnings", []))

    def _v2(self, body, missing, headers=None):
        if (answer := self._post("/v2/models/all/infer", body, missing, headers)) is REFUSED:
            return REFUSED
        labels, chances = (output["data"] for output in answer["outputs"])
        warnings = json.loads(answer.get("parameters", {}).get("warnings", "[]"))
        return self._joined(labels, chances[::2], warnings)

    def _joined(self, labels, chances, warnings):
        by_row = [[w["message"] for w in warnings if w["row"] == n] for n in range(len(labels))]
        return [*zip(labels, chances, by_row, strict=True)]

    def _file(self, name, content, missing):
        path, out = self.folder / name, self.folder / "scored.jsonl"
        path.write_text(content, encoding="utf-8", newline="")
        score_file(self.model, path, out, ReadOptions(), Options(fill=bool(missing)))
        return [
            REFUSED if r["error"] else (r["prediction"], r["probability_bad"], r["warnings"] or [])
            for r in map(json.loads, out.read_bytes().splitlines())
        ]


WHOLE = ["dicts", "frame", "json", "v1_objects", "v1_columns", "mlflow_split", "positions"]
WHOLE += ["v2_json", "csv_body"]
BY_ROW = ["json_lines_file", "csv_file"]


def comparable(answer):
    return (
        answer if answer is REFUSED else (answer[0], pytest.approx(answer[1], abs=1e-9), answer[2])
    )


def check(ways, rows, missing):
    expected = [comparable(ways.alone(row, missing)) for row in rows]
    for way in BY_ROW:
        assert getattr(ways, way)(rows, missing) == expected, (way, rows)
    # A binary tensor has no null, and 'None' is as good a text as any.
    for way in WHOLE + ([] if any(row["note"] is None for row in rows) else ["v2_binary"]):
        whole = REFUSED if REFUSED in expected else expected
        assert getattr(ways, way)(rows, missing) == whole, (way, rows)


def test_the_model_has_every_type_of_column(ways):
    types = [feature["type"] for feature in ways.local.description["features"]]
    assert types == ["number", "integer", "number", "boolean", *["category"] * 3, "date", "text"]


USUAL = {name: seen[0] for name, (seen, _) in VALUES.items()}


@pytest.mark.parametrize(
    ("name", "value"), [(name, value) for name, (_, odd) in VALUES.items() for value in odd]
)
def test_each_odd_value_alone_and_beside_a_usual_row(ways, name, value):
    for rows in ([USUAL | {name: value}], [USUAL, USUAL | {name: value}]):
        check(ways, rows, "fill")


@st.composite
def any_row(draw):
    row = {name: draw(st.sampled_from(seen)) for name, (seen, _) in VALUES.items()}
    odd = draw(st.lists(st.sampled_from(NAMES), max_size=3))
    return row | {name: draw(st.sampled_from(VALUES[name][1])) for name in odd}


@settings(max_examples=30)
@given(st.lists(any_row(), min_size=1, max_size=3), st.sampled_from([None, "fill"]))
def test_a_row_gets_one_answer_by_every_way_whatever_is_beside_it(ways, rows, missing):
    check(ways, rows, missing)
