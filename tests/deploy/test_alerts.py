"""deploy/alerts.yml, against promtool and against what a real server exports."""

import re
import shutil
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from fitserve.store.folder import EXAMPLES
from tests.deploy.programs import DEPLOY, run
from tests.monitoring.loans import ask, drifted, loans, serving, state, train
from tests.processes import Server, eventually

pytestmark = pytest.mark.deploy

ALERTS = DEPLOY / "alerts.yml"
CASES = Path(__file__).with_name("alert_cases.yml")
RULES, DRIFT_RULES = (group["rules"] for group in yaml.safe_load(ALERTS.read_text())["groups"])
NAMES = {rule["alert"] for rule in RULES + DRIFT_RULES if "alert" in rule}
TARGET_LABELS = {"job", "instance", "app_kubernetes_io_name"}  # Prometheus adds these.


def test_promtool_accepts_the_rules():
    found = run("promtool", "check", "rules", ALERTS).stdout
    assert f"{len(RULES + DRIFT_RULES)} rules found" in found


def test_each_alert_fires_on_its_fault_and_none_on_a_healthy_server():
    assert "SUCCESS" in run("promtool", "test", "rules", CASES).stdout
    cases = yaml.safe_load(CASES.read_text())["tests"]
    fired = {test["alertname"] for case in cases for test in case.get("alert_rule_test", [])}
    assert fired == NAMES


def test_each_alert_says_what_it_means():
    explained = [rule for rule in RULES + DRIFT_RULES if rule.get("annotations", {}).get("summary")]
    assert {rule["alert"] for rule in explained} == NAMES


@pytest.mark.parametrize("workers", [1, 2])
def test_a_server_exports_every_metric_and_label_that_the_rules_name(tmp_path, workers):
    shutil.copytree(EXAMPLES / "iris", tmp_path / "iris")
    options = ("--workers", workers, "--record", tmp_path / "record.db")
    with Server("--models", tmp_path, *options) as server:
        flower = server.http.get("/models/iris").json()["example"]
        server.http.post("/predict", json=flower | {"petal_width": 90})
        server.http.post("/predict", json=flower | {"petal_width": "wide"})
        (tmp_path / "iris" / "live.txt").write_text("not a version")

        def scrape():
            text = server.http.get("/metrics").text
            return text if "fitserve_reload_failing{" in text else None

        text = eventually(scrape)
    run("promtool", "check", "metrics", input=text)
    exported = defaultdict(set)
    for family in text_string_to_metric_families(text):
        for sample in family.samples:
            exported[sample.name] |= set(sample.labels)
    for rule in RULES:
        metrics = set(re.findall(r"fitserve_\w+", rule["expr"]))
        assert metrics <= set(exported), rule["alert"]
        lists = re.findall(r"(?:by|on) \((.*?)\)", rule["expr"])
        labels = {*re.findall(r"\w+", " ".join(lists)), *re.findall(r'(\w+)[=!~]+"', rule["expr"])}
        assert labels <= TARGET_LABELS.union(*(exported[name] for name in metrics)), rule["alert"]


def dated(rows, seed, year):
    days = np.random.default_rng(seed).integers(0, 365, rows).astype("m8[D]")
    table = loans(rows, seed)
    table.insert(1, "applied", (np.datetime64(f"{year}-01-01") + days).astype(str))
    return table


def scraped(models, table, instance):
    """The series of a replica that has answered these rows."""
    with serving(models) as http:
        ask(http, table)
        text = http.get("/metrics").text
    run("promtool", "check", "metrics", input=text)
    for family in text_string_to_metric_families(text):
        for name, labels, value, *_ in family.samples if "drift" in family.name else ():
            pairs = labels | {"job": "fitserve", "instance": instance}
            selector = ", ".join(f'{label}="{text}"' for label, text in pairs.items())
            yield {"series": f"{name}{{{selector}}}", "values": f"{value:.17f}x20"}


def test_the_drift_alert_flags_what_one_server_would_that_saw_every_replicas_rows(tmp_path):
    train(dated(2000, 0, 2024), models := tmp_path / "models")
    new = dated(1200, 1, 2025)
    boats = new.assign(purpose=new.purpose.mask(new.index % 7 == 0, "boat"))
    cases = {
        "each sees one age": [new[new.age < 45], new[new.age >= 45]],
        "none sees enough": [boats[start::12] for start in range(12)],
        "one has gone wrong": [new[:800], new[800:].assign(income=None, applied="1970-01-01")],
        "a value has gone": [new[new.purpose != "study"]],
        "a class has gone": [new[new.amount < 1200]],
        **{f"a shift of {by}": [new.assign(income=new.income + by)] for by in range(60, 300, 30)},
    }
    tests, found = [], {}
    for name, parts in cases.items():
        with serving(models) as http:
            ask(http, pd.concat(parts))
            whole = state(http)
        found[name] = drifted(whole) + ["(prediction)"] * whole["prediction_drift"]["drifted"]
        firing = 'count by (feature) (ALERTS{alertname="FitserveDrift", alertstate="firing"})'
        samples = [{"labels": f'{{feature="{feature}"}}', "value": 1} for feature in found[name]]
        series = [each for at, part in enumerate(parts) for each in scraped(models, part, at)]
        check = {"expr": firing, "eval_time": "18m", "exp_samples": samples}
        tests += [{"name": name, "input_series": series, "promql_expr_test": [check]}]
    assert (found["each sees one age"], found["none sees enough"]) == ([], ["purpose"])
    assert {"income", "applied"} <= {*found["one has gone wrong"]}
    assert (found["a shift of 60"], found["a shift of 270"]) == ([], ["income"])
    tests = [test | {"interval": "1m"} for test in tests]
    (file := tmp_path / "cases.yml").write_text(
        yaml.safe_dump({"rule_files": [str(ALERTS)], "tests": tests})
    )
    assert "SUCCESS" in run("promtool", "test", "rules", file).stdout
