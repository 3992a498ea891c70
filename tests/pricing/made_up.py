"""Policies whose true rate of claims is known."""

import numpy as np
import pandas as pd

FEATURES = ["age", "power", "zone"]


def policies(rows=3000, seed=0, frequency=0.3):
    """`rate` is the true one. `cost` adds up each policy's claims."""
    random = np.random.default_rng(seed)
    age, power = random.integers(18, 80, rows), random.normal(80, 20, rows).round(1)
    zone, years = random.integers(3, size=rows), random.uniform(0.05, 1, rows).round(3)
    rate = frequency * np.exp((50 - age) / 40 + (power - 80) / 60 + 0.4 * (zone - 1))
    claims = random.poisson(rate * years)
    return pd.DataFrame(
        {
            "age": age,
            "power": power,
            "zone": np.array(["country", "town", "city"])[zone],
            "years": years,
            "rate": rate,
            "claims": claims,
            "cost": random.gamma(2 * claims, 600).round(2),
            "size": random.gamma(2, 2000 * rate).round(2),
        }
    )
