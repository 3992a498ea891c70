"""An uncompiled model gives the answers that it gives on its user's frame, or it is refused."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from fitserve.errors import CannotCompile, UsageError
from fitserve.importing.data import Data
from fitserve.tables.options import ReadOptions
from tests.importing.made_up import notes_of, records
from tests.importing.test_uncompiled import kept, rule

LEVELS = ["low", "medium", "high"]
CODES_IF_ANY = "X.store.cat.codes if X.store.dtype == 'category' else X.store"


@pytest.fixture
def typed():
    random, size = np.random.default_rng(0), 60
    return pd.DataFrame(
        {
            "level": pd.Categorical(random.choice(LEVELS, size), LEVELS, ordered=True),
            "store": pd.Categorical(random.choice([3, 17, 101], size)),
            "zip": pd.Categorical(random.choice(["10115", "90210"], size)),
            "member": pd.Categorical(random.random(size) < 0.5),
            "code": random.choice(["101", "999"], size),
            "region": random.choice(["NA", "EU"], size),
            "price": [Decimal(int(cents)) / 100 for cents in random.integers(999, size=size)],
            "when": pd.date_range("2024-01-01", periods=size, freq="7h", tz="UTC"),
        }
    )


def given(frame, kind, folder):
    if kind == "frame":
        return frame
    getattr(frame, f"to_{kind}")(path := folder / f"rows.{kind}", index=False)
    return path


@pytest.mark.parametrize("kind", ["parquet", pytest.param("frame", marks=pytest.mark.slow)])
def test_the_datas_own_types_reach_the_model(typed, imported, tmp_path, kind):
    model = rule(
        "X.level.cat.codes + 3.0 * X.store.cat.codes + 9 * X.zip.cat.codes + X.price.astype(float)"
        " + 18 * X.member.cat.codes + 36.0 * X.code.isin(['101']) + 72.0 * (X.region == 'NA')"
        " + 144.0 * X.when.dt.tz_convert('Asia/Tokyo').dt.hour"
    )
    saved, own = kept(imported, model, given(typed, kind, tmp_path))
    expected = pytest.approx(model.predict(typed).tolist())
    assert own.predict(typed).prediction.tolist() == expected
    abroad = typed.assign(when=typed.when.dt.tz_convert("America/Lima"))
    assert own.predict(abroad).prediction.tolist() == expected
    assert ("'store', 'member', and the categories" in notes_of(saved)) == (kind == "parquet")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "expression"), [("level", "X.level.cat.codes"), ("store", CODES_IF_ANY)]
)
def test_codes_that_a_text_file_does_not_tell_need_parquet(
    typed, imported, tmp_path, name, expression
):
    model, rows = rule(expression), typed[[name]]
    with pytest.raises(UsageError, match=f"hang on whether '{name}'.*Parquet"):
        kept(imported, model, given(rows, "csv", tmp_path))
    own = kept(imported, model, given(rows, "parquet", tmp_path))[1]
    assert own.predict(rows).prediction.tolist() == model.predict(rows).tolist()


@pytest.mark.slow
def test_codes_of_numbers_need_parquet_that_shows_every_category(typed, imported, tmp_path):
    rows = typed.loc[typed.store != 3, ["store"]]
    with pytest.raises(UsageError, match="a row of every category"):
        kept(imported, rule(CODES_IF_ANY), given(rows, "parquet", tmp_path))


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["frame", "csv"])
def test_intervals_are_not_passed_off_as_their_text(frame, imported, tmp_path, kind):
    rows = frame[["grade"]].assign(band=pd.cut(frame.income, [-1, 3, 6, 9]))
    pipeline = make_pipeline(OneHotEncoder(handle_unknown="ignore"), KNeighborsRegressor())
    with pytest.raises(CannotCompile, match=r"(own|in) 'band'\W.*pd\.cut"):
        kept(imported, pipeline.fit(rows, frame.spend), given(rows, kind, tmp_path))


@pytest.mark.slow
def test_the_proof_covers_the_rows_that_a_sample_misses(imported, monkeypatch):
    monkeypatch.setattr("fitserve.importing.uncompiled.calling._ROWS", 20)
    rows = pd.DataFrame({"size": np.arange(90.0), "tag": pd.Series(["a"] * 90, dtype=object)})
    rows.loc[1, "tag"] = None
    with pytest.raises(CannotCompile, match="own 'tag' otherwise"):
        kept(imported, rule("X['size'] + [tag is None for tag in X.tag]"), rows)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["frame", "csv"])
def test_a_column_that_seldom_or_never_matters_in_the_data_is_kept(
    imported, monkeypatch, tmp_path, kind
):
    monkeypatch.setattr("fitserve.importing.uncompiled.calling._ROWS", 20)
    rows = pd.DataFrame({"size": np.arange(90.0), "debt": np.arange(90), "vip": 0, "spare": 0})
    rows.loc[1, "debt"] = 1000
    model = rule("X['size'] + (X.get('debt', 0) > 500) + (X.get('vip', 0) == 1)")
    saved, own = kept(imported, model, given(rows, kind, tmp_path))
    assert own.predict(records(rows.assign(debt=900, vip=1))[0])["prediction"] == 2
    assert "otherwise without 'spare', so" in notes_of(saved)


@pytest.mark.slow
def test_infinities_and_an_empty_column_leave_numbers_as_numbers(frame, imported, tmp_path):
    rows = pd.DataFrame({"ratio": frame.income / (frame.id % 50), "empty": np.nan})
    model = rule("X.ratio.clip(0, 5) + X['empty'].fillna(1)")
    own = kept(imported, model, given(rows, "csv", tmp_path))[1]
    assert own.predict({"ratio": 2, "empty": None})["prediction"] == 3


def test_parquet_whose_columns_changed_after_pandas_noted_them_is_read(tmp_path):
    noted = pa.Table.from_pandas(pd.DataFrame({"size": pd.array([1, 2], "Int64")})).schema.metadata
    pq.write_table(pa.table({"size": ["S", "L"]}, metadata=noted), tmp_path / "rows.parquet")
    data = Data.read(tmp_path / "rows.parquet", ReadOptions(), ())
    assert data.frame["size"].tolist() == ["S", "L"]
