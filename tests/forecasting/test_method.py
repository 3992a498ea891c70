"""Forecasts and backtests, on arrays."""

from dataclasses import replace

import numpy as np
import pytest

from fitserve.training.forecasting.backtests import run_backtests, weights_at
from fitserve.training.forecasting.effects import fit_effects
from fitserve.training.forecasting.ensemble import MEMBERS, Ensemble, Panel
from fitserve.training.forecasting.local import local_forecasts
from fitserve.training.forecasting.seasons import season_in

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def waves(series=6, periods=48, season=12, noise=1.0):
    random = np.random.default_rng(0)
    usual = 50 + 10 * np.sin(2 * np.pi * np.arange(periods) / season) + np.zeros((series, 1))
    return usual + random.normal(0, noise, usual.shape)


def panel_of(values, seasons=(12,)):
    return Panel(values, np.empty((len(values), 0, values.shape[1])), seasons)


def test_nothing_after_an_origin_reaches_its_forecast():
    random, horizon, origins = np.random.default_rng(1), 4, [30, 33, 36, 40]
    inputs = random.normal(size=(6, 1, 48))
    panel = Panel(waves() + 5 * inputs[:, 0], inputs, (12,))
    sound = run_backtests(panel, horizon, origins)
    for at, origin in [(1, 33), (2, 36)]:
        values, inputs = panel.values.copy(), panel.inputs.copy()
        values[:, origin:] = random.normal(-500, 300, values[:, origin:].shape)
        values[0, origin:] = np.nan
        # Inputs are known ahead, but only for the periods that are forecast.
        inputs[..., origin + horizon :] = 99
        spoilt = run_backtests(replace(panel, values=values, inputs=inputs), horizon, origins)
        for field in ("forecast", "seasonal_naive", "last_value", "naive_errors"):
            assert np.array_equal(getattr(sound[at], field), getattr(spoilt[at], field))
        assert np.array_equal(sound[at].outlook.scale, spoilt[at].outlook.scale)
        assert not np.allclose(sound[at + 1].forecast, spoilt[at + 1].forecast)


def test_later_rows_neither_show_a_backtest_the_season_nor_excuse_an_outlier():
    values = waves(periods=90, season=7)
    values[0, 28] = 1e5
    other = values.copy()
    other[:, 30:] = 1e4 * waves(periods=60, season=5)
    panels = [replace(panel_of(own, season_in(own)), has_calendar=False) for own in (values, other)]
    assert panels[0].seasons != panels[1].seasons
    one, two = (run_backtests(replace(p, keeps_outliers=False), 3, [30])[0] for p in panels)
    assert np.array_equal(one.forecast, two.forecast)
    assert one.forecast.max() < 100


def test_backtests_give_the_weight_to_a_member_that_is_never_wrong():
    values = waves(noise=5)
    values[:, 30:] = values[:, 29:30]
    backtests = run_backtests(panel_of(values), 3, [34, 37, 40, 43])
    assert dict(zip(MEMBERS, weights_at(48, backtests), strict=True))["the last value"] > 0.9
    assert weights_at(backtests[0].outlook.origin, backtests) == pytest.approx([*MEMBERS.values()])


def test_a_peak_that_was_seen_once_comes_again_if_the_rest_of_the_year_did():
    values = waves(periods=90, season=52, noise=0.5)
    values[:, 46] += 60
    local = local_forecasts(values[None], (52,), 13)
    assert local.forecast[0].argmax(axis=1).tolist() == [46 + 52 - 90] * 6
    assert (local.forecast[0].max(axis=1) > values[:, 46] - 10).all()


def test_noise_is_not_taken_for_a_season():
    values = np.random.default_rng(0).normal(100, 10, (1, 20, 110))
    assert local_forecasts(values, (52,), 52).forecast.std(axis=-1).mean() < 2.5


def test_short_new_ended_flat_and_mostly_zero_series_get_sound_forecasts():
    values = waves(series=9, periods=150)
    values[0, :-1] = values[1, :-5] = values[2, 100:] = values[3, 10:] = values[4, ::3] = np.nan
    values[5], values[6] = 7, 0
    values[7] = np.random.default_rng(0).poisson(0.2, 150)
    outlook = Ensemble(panel := panel_of(values), 6).outlook(panel)
    forecasts = np.tensordot(weights_at(0, []), outlook.members, 1)
    assert (np.abs(forecasts[:5] - 50) < 20).all()
    assert forecasts[5:8] == pytest.approx(np.array([[7], [0], [0.1]]) + np.zeros(6), abs=0.25)
    assert (outlook.scale > 0).all()
    assert outlook.distance[:4, 0].tolist() == [1, 1, 51, 141]


def test_an_input_gets_its_own_effect_and_none_for_a_trend_that_it_shares():
    random, time = np.random.default_rng(0), np.arange(60)
    flag = (random.random((8, 60)) < 0.3).astype(float)
    rising = time + random.normal(0, 0.3, (8, 60))
    lifts = np.array([[6], [6], [6], [6], [-6], [-6], [12], [12]])
    values = waves(8, 60) + time + lifts * flag
    slopes = fit_effects(values, np.stack([flag, rising], axis=1), 12).slopes
    assert slopes[:, 0] == pytest.approx(lifts[:, 0], abs=1.5)
    assert np.abs(slopes[:, 1]).max() < 0.2


@pytest.mark.parametrize("season", [4, 7, 13])
def test_counted_periods_show_their_season(season):
    assert season_in(waves(3, 120, season, noise=4) + np.arange(120) / 10) == (season,)


def test_random_walks_show_none():
    assert season_in(np.random.default_rng(0).normal(size=(10, 80)).cumsum(axis=1)) == ()
