"""Shops' sales, whose season, growth and promotions are known."""

import numpy as np
import pandas as pd

LIFT = 0.4
"""What a promotion adds, as a share of a shop's level."""


def sales(shops=8, periods=60, frequency="MS", season=12, seed=0, promotions=False):
    """Shop `s3` sells about four times what `s0` does. `usual` is the sales without the noise."""
    random = np.random.default_rng(seed)
    shop, step = np.repeat(np.arange(shops), periods), np.tile(np.arange(periods), shops)
    level = 100 * (1 + shop % 50)
    promotion = (random.random(len(shop)) < 0.2) & promotions
    wave = np.sin(2 * np.pi * step / season + shop % 3)
    usual = level * (1 + 0.3 * wave + 0.2 * step / periods + LIFT * promotion)
    return pd.DataFrame(
        {
            "shop": pd.Categorical.from_codes(shop, [f"s{n}" for n in range(shops)]).astype(str),
            "day": pd.date_range("2019-01-01", periods=periods, freq=frequency)[step],
            **({"promotion": promotion} if promotions else {}),
            "sales": (usual + level * random.normal(0, 0.03, len(shop))).round(2),
            "usual": usual,
        }
    )


def split(table, horizon):
    """The rows to train on, without `usual`, and those of the last so many periods."""
    is_late = table["day"] >= np.unique(table["day"])[-horizon]
    return table[~is_late].drop(columns="usual"), table[is_late].reset_index(drop=True)
