"""Seeded tables whose rows come in groups, in time, merely sorted, or independent."""

import numpy as np


def days(numbers):
    return (np.datetime64("2023-01-01") + np.asarray(numbers).astype("m8[D]")).astype(str)


def taken(table, rows):
    return {name: np.asarray(cells)[rows] for name, cells in table.items()}


def shuffled(table, seed=0):
    return taken(table, np.random.default_rng(seed).permutation(len(table["y"])))


def sorted_by(table, name):
    return taken(table, np.argsort(table[name], kind="stable"))


def without(table, *names):
    return {name: cells for name, cells in table.items() if name not in names}


def independent(rows=240, seed=0):
    random = np.random.default_rng(seed)
    x, born = random.normal(size=rows).round(3), random.integers(-15_000, -7_000, rows)
    zips = random.integers(0, 15, rows)
    y = 2 * x + born / 3000 + random.normal(size=15)[zips] + random.normal(size=rows)
    return {"x": x, "birth_date": days(born), "zip": [f"0{n + 1200}" for n in zips], "y": y}


def visits(patients=40, each=6, seed=0, own=3.0):
    """Each patient has a level of their own, which their age and weight let a model recall."""
    random = np.random.default_rng(seed)
    who = np.repeat(np.arange(patients), each)
    x = random.normal(size=len(who)).round(3)
    return {
        "patient": who + 1,
        "age": random.integers(20, 90, patients)[who],
        "weight": random.normal(80, 12, patients).round(1)[who],
        "x": x,
        "y": x + own * random.normal(size=patients)[who] + 0.5 * random.normal(size=len(who)),
    }


def coin_tosses(seed=0):
    """A label for each case that nothing predicts."""
    table = visits(50, 5, seed)
    labels = np.random.default_rng(seed + 100).choice(["won", "lost"], 50)[table["patient"] - 1]
    codes = [f"K{number:03}" for number in table["patient"]]
    return {"file": codes} | without(table, "patient") | {"y": labels}


def series(rows=240, seed=0, wander=0.6):
    """A level that wanders from day to day."""
    random = np.random.default_rng(seed)
    x = random.normal(size=rows).round(3)
    y = x + wander * random.normal(size=rows).cumsum() + 0.5 * random.normal(size=rows)
    return {"when": days(np.arange(rows)), "x": x, "y": y}


def shops(count=12, each=20, seed=0, wander=0.0):
    """Each day's sales of the same shops."""
    random = np.random.default_rng(seed)
    shop, day = np.tile(np.arange(count), each), np.repeat(np.arange(each), count)
    x = random.normal(size=len(shop)).round(3)
    level = 3 * random.normal(size=count)[shop] + wander * random.normal(size=each).cumsum()[day]
    return {
        "when": days(day),
        "shop": [f"S{number:02}" for number in shop],
        "floor_space": random.integers(50, 900, count)[shop],
        "x": x,
        "y": x + level + 0.5 * random.normal(size=len(shop)),
    }
