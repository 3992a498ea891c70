import hashlib
import json
import shutil

import numpy as np
import pandas as pd
import pytest

import fitserve
from fitserve.errors import BadRequest, DamagedModel
from fitserve.scoring.decision import Intervals
from fitserve.scoring.plan import Plan
from tests.decisions.made_up import deliveries, train
from tests.monitoring.loans import command
from tests.processes import ROOT
from tests.publishing.runs import patients

NEW = deliveries(4000, seed=1)
ROW = {"distance": 5.0, "route": "road"}


def inside(found, truth):
    return (found.lower <= truth) & (truth <= found.upper)


@pytest.mark.parametrize("level", [0.5, 0.8, 0.9, 0.975])
def test_an_interval_covers_its_share_of_new_rows(models, level):
    found = fitserve.load("deliveries", models).predict(NEW, interval=level)
    assert inside(found, NEW.hours).mean() == pytest.approx(level, abs=0.03)


def test_intervals_widen_where_errors_are_larger_and_stop_at_zero(models):
    found = fitserve.load("deliveries", models).predict(NEW, interval=0.9)
    widths, ferry = found.upper - found.lower, NEW.route == "ferry"
    assert widths[ferry].mean() > 2 * widths[~ferry].mean()
    noise = (0.5 + 0.3 * NEW.distance) * np.where(ferry, 3, 1)
    assert inside(found, NEW.hours)[noise > noise.quantile(0.75)].mean() > 0.84
    assert found.lower.min() == 0


def test_the_description_gives_the_measured_coverage(http):
    coverage = {each["level"]: each for each in http.get("/models/deliveries").json()["coverage"]}
    assert coverage[0.9]["covered"] == pytest.approx(0.9, abs=0.02)
    assert coverage[0.5]["width"] < coverage[0.9]["width"]


def test_coverage_is_measured_on_later_rows_than_set_the_widths(tmp_path):
    random = np.random.default_rng(0)
    x, noise = random.normal(size=(2, 600))
    frame = pd.DataFrame({"x": x, "y": 1000 * x + noise * 1.015 ** np.arange(600)})
    saved = train(frame, tmp_path / "models", "m", independent=False, time="rows")
    [measured] = [each for each in saved.manifest.scores.coverage if each.level == 0.9]
    assert measured.covered < 0.75
    assert fitserve.load("m", tmp_path / "models").predict({"x": -3}, interval=0.9)["lower"] < 0


@pytest.mark.parametrize("keys", [{}, {"split": {"first": 22}}])
def test_a_tiny_table_of_every_type_has_intervals_and_says_when_it_guesses(tmp_path, keys):
    frame = deliveries(24)
    frame.insert(0, "day", np.random.default_rng(0).permutation(pd.date_range("2024", periods=24)))
    frame.insert(0, "urgent", np.arange(24) % 3 == 0)
    frame.insert(0, "load", [1.5, 2.5, *[np.nan] * 22])
    frame.insert(0, "note", [f"leave it at door {n % 5} if it is {n % 7}" for n in range(24)])
    types = {"note": {"type": "text"}, "load": {"type": "number"}}
    train(frame, tmp_path / "models", "m", columns=types, **keys)
    model = fitserve.load("m", tmp_path / "models")
    usual, far = (model.predict(frame.head(1), interval=at).iloc[0] for at in (0.5, 0.999))
    assert usual.lower < usual.upper < far.upper
    assert not any("extrapolated" in text for text in usual.warnings)
    assert "extrapolated" in far.warnings[-1]


def test_every_way_in_gives_the_same_bounds(http, models, tmp_path):
    lone = http.post("/models/deliveries/predict?interval=0.9", json=ROW).json()
    bounds = lone["lower"], lone["upper"]
    assert bounds[0] < lone["prediction"] < bounds[1]
    [explained] = http.post("/models/deliveries/explain?interval=0.9", json=[ROW]).json()["results"]
    assert (explained["lower"], explained["upper"]) == bounds
    assert fitserve.load("deliveries", models).predict(ROW, interval=0.9) == lone
    pd.DataFrame([ROW]).to_csv(file := tmp_path / "rows.csv", index=False)
    head, line = command(
        "predict", "deliveries", file, "--interval", 0.9, "--models", models
    ).split()
    assert head == "distance,route,prediction,lower,upper,warnings,error"
    assert tuple(map(float, line.split(",")[3:5])) == bounds
    assert "lower" not in http.post("/models/deliveries/predict", json=ROW).json()


def test_a_version_whose_error_model_has_changed_is_refused(models, tmp_path):
    path = shutil.copytree(models / "deliveries", tmp_path / "deliveries") / "1"
    plan = Plan.from_files({file.name: file.read_bytes() for file in path.iterdir()})
    outputs = plan.outputs.model_copy(update={"error_size": plan.outputs.answers})
    checksums = json.loads((path / "checksums.json").read_text())
    for name, content in plan.model_copy(update={"outputs": outputs}).to_files().items():
        (path / name).write_bytes(content)
        checksums[name] = hashlib.sha256(content).hexdigest()
    (path / "checksums.json").write_text(json.dumps(checksums))
    with pytest.raises(DamagedModel, match="does not give the answers"):
        fitserve.load("deliveries", tmp_path)


def test_a_format_1_model_says_why_it_has_none():
    model = fitserve.load("price", ROOT / "tests/store/format-1")
    with pytest.raises(BadRequest, match="has no intervals"):
        model.predict(model.description["example"], interval=0.9)


def test_a_higher_level_is_always_wider():
    intervals = Intervals(levels=(0.25, 0.5, 0.75), factors=(1, 2, 3))
    factors = [intervals.factor(level) for level in (1e-9, 0.25, 0.6, 0.75, 0.9, 1 - 1e-12)]
    assert factors[1:4:2] == pytest.approx([1, 3])
    assert np.all(np.diff(factors) > 0)
    with pytest.raises(ValueError, match="rise together"):
        Intervals(levels=(0.25, 0.5), factors=(2, 1))


def test_a_model_for_new_groups_has_intervals_that_hold_for_new_groups(tmp_path):
    def visits(first, count):
        table = patients(first, count, seed=first)
        return table[["patient_id", "x", "z", "y"]]

    train(visits(0, 60), tmp_path / "models", "m", independent=False, group="patient_id")
    new = visits(100, 200)
    found = fitserve.load("m", tmp_path / "models").predict(new, interval=0.9)
    assert inside(found, new.y).mean() == pytest.approx(0.9, abs=0.05)
