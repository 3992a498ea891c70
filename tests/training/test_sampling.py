"""--sample, and the refusal of a table that memory cannot hold."""

import numpy as np
import pandas as pd
import pytest

from fitserve.errors import ChoiceRequired
from fitserve.progress import silent
from fitserve.training import sampling
from fitserve.training.sources import load
from tests.training.made_up import recipe

ROWS = 30_000


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    rows, folder = np.arange(ROWS), tmp_path_factory.mktemp("sampling")
    frame = pd.DataFrame({"row": rows, "shop": rows % 3_000, "land": rows % 4, "y": rows % 2})
    frame.to_csv(folder / "t.csv", index=False)
    frame.to_parquet(folder / "t.parquet", row_group_size=7_000)
    return folder


def read(path, sample=None, **keys):
    own = recipe(data={"path": path}, rows={"sample": sample}, **keys)
    return load(own.data, ["y"], silent, recipe=own)[0]


def test_a_sample_is_the_same_rows_in_their_order_from_the_whole_table(folder):
    table = read(folder / "t.csv", 1_000, time="row")
    rows = table.columns["row"].numbers
    assert len(rows) == 1_000
    assert (np.diff(rows) > 0).all()
    assert np.histogram(rows, 5, (0, ROWS))[0].min() > 150
    assert table.place(0) == f"line {rows[0] + 2:.0f}"
    assert np.array_equal(rows, read(folder / "t.parquet", 1_000).columns["row"].numbers)
    assert "3.33% of the 30,000 rows" in table.notes[-1].message


def test_many_groups_are_sampled_whole_and_few_are_all_kept(folder):
    table = read(folder / "t.csv", 5_000, group="Shop")
    assert {*table.columns["shop"].counts.values()} == {10}
    assert 4_300 < len(table) < 5_700
    assert read(folder / "t.csv", 5_000, group="land").columns["land"].distinct == 4


def test_a_forecast_keeps_whole_series_however_few(folder):
    table = read(folder / "t.csv", 5_000, time="row", series=["land"], horizon=2)
    assert {*table.columns["land"].counts.values()} == {ROWS // 4}


def test_a_table_that_cannot_fit_is_refused_with_a_sample_that_does(folder, monkeypatch):
    monkeypatch.setattr(sampling, "_ALWAYS_TRIED", 0)
    monkeypatch.setattr(sampling, "memory_limit", lambda: sampling._LIBRARIES + 2e6)
    with pytest.raises(ChoiceRequired, match="too large for this memory") as raised:
        read(folder / "t.csv")
    size = raised.value.choices[0].options["sample"]
    assert len(read(folder / "t.csv", size)) == size


@pytest.mark.parametrize(
    ("own", "file"),
    [("0::/pod/box", "pod/memory.max"), ("4:memory:/box", "memory/memory.limit_in_bytes")],
)
def test_the_limit_of_a_container_counts(tmp_path, monkeypatch, own, file):
    (tmp_path / "own").write_text(own)
    (tmp_path / file).parent.mkdir()
    (tmp_path / file).write_text("123456789\n")
    (tmp_path / "memory.max").write_text("max\n")
    monkeypatch.setattr(sampling, "_CGROUPS", tmp_path)
    monkeypatch.setattr(sampling, "_OWN_CGROUPS", tmp_path / "own")
    assert sampling.memory_limit() == 123456789


def test_groups_and_series_that_are_named_by_position_are_sampled_whole(folder):
    assert {*read(folder / "t.csv", 5_000, group="2").columns["shop"].counts.values()} == {10}
    table = read(folder / "t.csv", 5_000, time="row", series=["3"], horizon=2)
    assert {*table.columns["land"].counts.values()} == {ROWS // 4}
