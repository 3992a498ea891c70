"""Tickets and orders with any number of labels."""

import numpy as np
import pandas as pd

WORDS = {"card": "my card", "fee": "this fee", "loan": "the loan", "pin": "a new pin"}
FILLERS = "hello please today again thanks about help with asking wondering could you".split()  # noqa: SIM905


def tickets(rows, seed=0):
    """A label's words are in its texts, but one answer in twenty is wrong."""
    random = np.random.default_rng(seed)
    said = random.random((rows, len(WORDS))) < [0.4, 0.3, 0.2, 0.15]
    has = said ^ (random.random(said.shape) < 0.05)
    texts = (
        random.permutation([*np.compress(row, [*WORDS.values()]), *random.choice(FILLERS, 6)])
        for row in said
    )
    tags = [np.compress(row, [*WORDS]).tolist() for row in has]
    plan = random.choice(["basic", "pro"], rows)
    return pd.DataFrame({"text": [*map(" ".join, texts)], "plan": plan, "tags": tags})


def orders(rows, seed=0):
    """No line tells `odd`. The second result is each label's true probability."""
    random = np.random.default_rng(seed)
    a, b, c = random.normal(size=(3, rows)).round(3)
    odds = {"big": 2 * a - 1, "late": b - c - 2, "odd": np.where(a * b > 0, 2, -3)}
    chances = 1 / (1 + np.exp(-pd.DataFrame(odds)))
    has = random.random(chances.shape) < chances.to_numpy()
    tags = [",".join(np.compress(row, [*odds])) for row in has]
    return pd.DataFrame({"a": a, "b": b, "c": c, "tags": tags}), chances


def indicator(lists, labels):
    return np.array([[label in own for label in labels] for own in lists])
