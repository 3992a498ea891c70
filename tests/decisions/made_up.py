"""Tables whose noise is known."""

import numpy as np
import pandas as pd

from tests.monitoring import loans


def deliveries(rows, seed=0):
    """Errors grow with the distance, and are three times as large by ferry."""
    random = np.random.default_rng(seed)
    distance = random.uniform(0, 10, rows).round(3)
    route = random.choice(["road", "rail", "ferry"], rows, p=[0.5, 0.3, 0.2])
    noise = (0.5 + 0.3 * distance) * np.where(route == "ferry", 3, 1) * random.normal(size=rows)
    hours = np.abs(1 + 4 * distance + noise).round(3)
    return pd.DataFrame({"distance": distance, "route": route, "hours": hours})


def fruit(rows, seed=0):
    random = np.random.default_rng(seed)
    kind = random.integers(4, size=rows)
    weight, sugar = (random.normal(2.0 * each).round(3) for each in (kind, kind % 2))
    return pd.DataFrame({"weight": weight, "sugar": sugar, "kind": kind})


def train(frame, models, name, **keys):
    """A linear model of the last column."""
    target = frame.columns[-1]
    return loans.train(frame, models, **{"name": name, "target": target} | keys)
