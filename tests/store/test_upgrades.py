import json
from pathlib import Path

import pytest

from fitserve.store.manifest import Manifest
from fitserve.store.upgrades import MANIFEST_UPGRADES
from fitserve.store.version import describe


@pytest.fixture
def fields():
    return json.loads((Path(__file__).parent / "format-1/late/1/manifest.json").read_bytes())


def upgraded(fields):
    for upgrade in MANIFEST_UPGRADES[fields.pop("format") - 1 :]:
        upgrade(fields)
    return Manifest.model_validate(fields)


def first(fields, *types):
    return next(column for column in fields["inputs"]["columns"] if column["type"] in types)


def test_a_format_1_example_gives_away_no_open_categorys_value(fields):
    column = first(fields, "category")
    column |= {"closed": False, "categories": [f"ann{n}@example.org" for n in range(40)]}
    fields["example"][column["name"]] = "ann7@example.org"
    assert "@example.org" not in json.dumps(describe("late", 1, upgraded(fields), ""), default=str)


def test_a_format_1_probe_that_holds_a_sentinel_is_dropped(fields):
    column, count = first(fields, "number", "integer"), len(fields["probes"])
    column["gaps"] = ["?", "-999"]
    fields["probes"][0]["row"][column["name"]] = -999
    assert len(upgraded(fields).probes) == count - 1
