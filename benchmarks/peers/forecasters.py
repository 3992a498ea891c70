"""Forecasts a table with statsforecast and mlforecast, in an environment that has no fitserve.

    python forecasters.py TRAIN.csv HORIZON SEASON OUT.csv

The table's last two columns are the date and the target, and the others name the series. OUT has
each series' forecasts in order, with a column for each peer.
"""

import sys

import pandas as pd
from lightgbm import LGBMRegressor
from mlforecast import MLForecast
from mlforecast.target_transforms import Differences, LocalStandardScaler
from statsforecast import StatsForecast
from statsforecast.models import AutoETS, AutoTheta, SeasonalNaive

JOBS = 2


def local(model, rows, horizon, season, jobs):
    models = [model(season_length=season, alias="y")]
    fallback = SeasonalNaive(season)
    return StatsForecast(models, 1, jobs, fallback).forecast(horizon, rows)


def boosted(transforms, rows, horizon, season, jobs):
    lags = sorted({*range(1, min(max(season, 4), 14) + 1), season})
    trees = {"y": LGBMRegressor(verbose=-1, n_jobs=jobs)}
    model = MLForecast(trees, 1, lags, target_transforms=[*transforms, LocalStandardScaler()])
    return model.fit(rows.rename(columns={"y": "z"}), target_col="z", dropna=False).predict(horizon)


def forecasts(rows, horizon, season, jobs):
    """Each peer's name, and its forecasts by series and period."""
    peers = {
        "AutoETS": (local, AutoETS),
        "AutoTheta": (local, AutoTheta),
        "mlforecast": (boosted, []),
        "Differenced": (boosted, [Differences([season])]),
    }
    for name, (run, kind) in peers.items():
        answers = run(kind, rows, horizon, season, jobs).sort_values(["unique_id", "ds"])
        yield name, answers["y"].to_numpy()


def main(train, horizon, season, out):
    table = pd.read_csv(train)
    *keys, date, target = table.columns
    periods = table[date].rank(method="dense").astype(int)
    series = table.groupby(keys).ngroup() if keys else 0
    rows = pd.DataFrame({"unique_id": series, "ds": periods, "y": table[target].astype(float)})
    pd.DataFrame(dict(forecasts(rows, int(horizon), int(season), JOBS))).to_csv(out, index=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
