"""A folder in format 2, which every later release must open. It is never written again.

Its data is made up. Each `answer` is that of the library that fitted the model, and the rest is
what the release that wrote the folder gave.
"""

import json
import re
from pathlib import Path
from typing import get_args

import numpy as np
import pytest
from pydantic import TypeAdapter

import fitserve
from fitserve.pickles.scorer import Calling
from fitserve.publishing.seen import SeenRows, read_seen
from fitserve.scoring.plan import AnyStep, Plan
from fitserve.store.folder import Trial
from fitserve.store.manifest import Manifest
from fitserve.store.profile import Profile
from fitserve.store.version import read_profile
from tests.processes import ROOT

FOLDER = Path(__file__).with_name("format-2")
RECORDED = json.loads(FOLDER.with_name("format-2-answers.json").read_bytes())


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=pytest.mark.slow) if n == "uncompiled" else n for n in RECORDED]
)
def test_a_format_2_model_gives_its_recorded_answers(name):
    model, cases = fitserve.load(name, FOLDER, trust_pickles=name == "uncompiled"), RECORDED[name]
    bound = 1e-6 if name.startswith("xgboost") else 1e-9

    def answers(operation, **options):
        rows, call = [case["row"] for case in cases], getattr(model, operation)
        alone = [call(row, **options) for row in rows]
        return zip(alone + call(rows, **options), cases * 2, strict=True)

    def near(expected):
        return pytest.approx(expected, rel=bound, abs=bound)

    for result, case in answers("predict"):
        is_value = len(case["answer"]) == 1
        assert result["prediction"] == (near(*case["answer"]) if is_value else case["prediction"])
    if len(cases[0]["answer"]) > 1 and name != "labels":
        for result, case in answers("predict_proba"):
            assert [*result["probabilities"].values()] == near(case["answer"])
    if "interval" in cases[0]:
        for result, case in answers("predict", interval=0.9):
            assert [result["lower"], result["upper"]] == near(case["interval"])
    if "explained" in cases[0]:
        for result, case in answers("explain"):
            parts = {entry["feature"]: entry["contribution"] for entry in result["contributions"]}
            assert {"baseline": result["baseline"], **parts} == near(case["explained"])


def test_the_folder_holds_each_kind_of_step():
    plans = [json.loads(file.read_bytes()) for file in FOLDER.rglob("plan.json")]
    kinds = {step.model_fields["kind"].default for step in get_args(AnyStep)}
    later = {"embedding", "forecasts", "multiply"}  # They came with format 3.
    assert {step["kind"] for plan in plans for step in plan["steps"]} == kinds - later


@pytest.mark.parametrize("name", ["trained-class", "trained-value"])
def test_a_format_2_profile_and_filter_are_read(name):
    assert read_profile(FOLDER / name / "1").rows == 300
    seen = read_seen(FOLDER / name / "1")
    new_rows = dict.fromkeys(seen.columns, np.arange(1000.0))
    assert 0.2 < seen.overlap(new_rows, None).matches.mean() < 0.8


@pytest.mark.parametrize("stored", [Manifest, Plan, Calling, Profile, SeenRows, Trial])
def test_every_stored_key_is_described_in_its_class_or_the_manual(stored):
    schema = TypeAdapter(stored).json_schema(mode="serialization")
    manual = "".join(
        (ROOT / "docs/reference" / page).read_text(encoding="utf-8")
        for page in ("format.md", "api.md")
    )
    unexplained = []
    for record in (schema, *schema.get("$defs", {}).values()):
        code = re.findall(r"`([^`\n]+)`", manual + record.get("description", ""))
        named = re.findall(r"\w+", " ".join(code))
        for key, field in record.get("properties", {}).items():
            if "description" not in field and key not in named:
                unexplained.append(f"{record['title']}.{key}")
            if key == "kind" and "const" in field and f"`{field['const']}`" not in manual:
                unexplained.append(field["const"])
    assert not unexplained, " ".join(unexplained)
