import io
import json
import re
import zipfile

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer

from fitserve.schema.columns import CategoryColumn, NumberColumn, Schema
from fitserve.scoring.plan import Plan
from fitserve.scoring.scorer import Scorer
from fitserve.store.upgrades import PLAN_UPGRADES
from tests.pipelines import compiled, fitted, prepared
from tests.processes import ROOT


@pytest.fixture(scope="module")
def files():
    forest = RandomForestClassifier(2, random_state=0)
    return compiled(fitted("two", prepared(text=TfidfVectorizer()), forest)).plan.to_files()


def packed(**arrays):
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    return buffer.getvalue()


def test_a_plan_is_strict_json_and_its_bytes_hold_no_time(files):
    json.loads(files["plan.json"], parse_constant=pytest.fail)
    assert Plan.from_files(files).to_files() == files
    members = zipfile.ZipFile(io.BytesIO(files["weights.npz"])).infolist()
    assert {member.date_time[0] for member in members} == {1980}


def scorer_of(plan, *upgrades, **arrays):
    columns = [
        NumberColumn(name="x", low=0, high=9),
        CategoryColumn(name="c", categories=("a", "b"), closed=True),
    ]
    files = {"plan.json": json.dumps(plan).encode(), "weights.npz": packed(**arrays)}
    return Scorer(Schema(columns=columns), Plan.from_files(files, *upgrades))


def test_format_1_keeps_its_meaning():
    plan = {
        "columns": 2,
        "features": [
            {"kind": "scale", "sources": [0], "subtract": 1, "divide": 2, "gap": 0.5},
            {"kind": "lookup", "sources": [1], "keys": [1], "values": [3]},
            {"kind": "product", "sources": [2, 3]},
        ],
        "inputs": [2, 4],
        "texts": [],
        "head": {"kind": "linear", "bias": "b", "weights": "w", "means": "m"},
        "link": "identity",
    }
    scorer = scorer_of(plan, *PLAN_UPGRADES, b=[100.0], w=[[1.0, 10.0]], m=[0.0, 0.0])
    assert [scorer.one(row) for row in ([5, 0], [5, 1], [np.nan, 1])] == [[102], [162], [115.5]]


def test_the_manuals_plan_of_three_heads_gives_its_answer_and_explanation():
    manual = (ROOT / "docs/reference/format.md").read_text()
    plan, arrays = map(json.loads, re.findall(r"```json\n(.*?)```", manual, re.DOTALL))
    scorer, columns = scorer_of(plan, **arrays), [np.array([5.0]), np.array([1])]
    assert scorer.one([5, 1]) == scorer.many(columns)[0].tolist() == [28]
    why = scorer.explain(columns, [0])
    assert (why.baseline[0], why.contributions[0].tolist(), why.score[0]) == (2, [20, 6], 28)


@pytest.mark.parametrize("name", ["plan.json", "weights.npz"])
@pytest.mark.parametrize("length", [0, 3, 200, -30])
def test_a_file_that_was_cut_short_is_refused(files, name, length):
    with pytest.raises(ValueError, match=r"."):
        Plan.from_files(files | {name: files[name][:length]})


def test_a_pickle_among_the_weights_is_not_opened(files):
    with pytest.raises(ValueError, match="allow_pickle"):
        Plan.from_files(files | {"weights.npz": packed(array_0=np.array([{}], dtype=object))})


def test_a_feature_that_reads_a_later_slot_is_refused(files):
    plan = json.loads(files["plan.json"])
    plan["steps"][0]["sources"] = [plan["columns"]]
    with pytest.raises(ValueError, match="a slot that is not there"):
        Plan.from_files(files | {"plan.json": json.dumps(plan).encode()})


def test_a_tree_with_a_loop_is_refused(files):
    arrays = dict(np.load(io.BytesIO(files["weights.npz"])))
    (trees,) = (step for step in json.loads(files["plan.json"])["steps"] if step["kind"] == "trees")
    arrays[trees["left"]][0] = 0
    with pytest.raises(ValueError, match="do not fit"):
        Plan.from_files(files | {"weights.npz": packed(**arrays)})


@pytest.mark.parametrize(
    "step",
    [
        {"kind": "scale", "sources": [-1]},
        {"kind": "element", "sources": [-1], "position": 2},
        {"kind": "element", "sources": [0], "position": 0},
        {"kind": "link", "sources": [0], "function": "exp"},
        {"kind": "average", "sources": [-1, -2], "weights": [1, 1]},
    ],
)
def test_a_step_whose_sources_have_another_shape_is_refused(files, step):
    plan = json.loads(files["plan.json"])
    slots = plan["columns"] + len(plan["steps"])
    plan["steps"].append(step | {"sources": [source % slots for source in step["sources"]]})
    with pytest.raises(ValueError, match="do not fit"):
        Plan.from_files(files | {"plan.json": json.dumps(plan).encode()})
