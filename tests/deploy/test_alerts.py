"""deploy/alerts.yml, against promtool and against what a real server exports."""

import re
import shutil
from collections import defaultdict
from pathlib import Path

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from fitserve.store.examples import EXAMPLES
from tests.deploy.programs import DEPLOY, run
from tests.processes import ROOT, Server, eventually

pytestmark = pytest.mark.deploy

ALERTS = DEPLOY / "alerts.yml"
CASES = Path(__file__).with_name("alert_cases.yml")
RULES = yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]
TARGET_LABELS = {"job", "instance", "app_kubernetes_io_name"}  # Prometheus adds these.


def test_promtool_accepts_the_rules():
    assert f"{len(RULES)} rules found" in run("promtool", "check", "rules", ALERTS).stdout


def test_each_alert_fires_on_its_fault_and_none_on_a_healthy_server():
    assert "SUCCESS" in run("promtool", "test", "rules", CASES).stdout
    cases = yaml.safe_load(CASES.read_text())["tests"]
    fired = {test["alertname"] for case in cases for test in case.get("alert_rule_test", [])}
    assert fired == {rule["alert"] for rule in RULES}


def test_each_alert_is_documented():
    page = (ROOT / "docs" / "deploying.md").read_text()
    assert set(re.findall(r"`(Fitserve\w+)`", page)) == {rule["alert"] for rule in RULES}


@pytest.mark.parametrize("workers", [1, 2])
def test_a_server_exports_every_metric_and_label_that_the_rules_name(tmp_path, workers):
    shutil.copytree(EXAMPLES / "iris", tmp_path / "iris")
    with Server("--models", tmp_path, "--workers", workers) as server:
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
