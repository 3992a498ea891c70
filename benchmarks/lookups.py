"""What a lookup table of a million keys costs, beside a model whose callers join it themselves."""

import tempfile
import time
import timeit

import numpy as np
import pandas as pd

import fitserve

KEYS, TRAINED, SCORED = 1_000_000, 5_000, 200_000


def tables() -> tuple[pd.DataFrame, pd.DataFrame]:
    random = np.random.default_rng(0)
    keys = np.char.add("customer-", random.permutation(KEYS).astype(str))
    customers = pd.DataFrame({"customer": keys, "segment": random.choice([*"ABCDEFGH"], KEYS)})
    customers[["age", "visits"]] = random.integers(18, 90, (KEYS, 2))
    customers[["income", "balance"]] = random.lognormal(8, 1, (KEYS, 2)).round(2)
    orders = pd.DataFrame({"customer": random.choice(keys, SCORED)})
    orders["paid"] = random.uniform(5, 200, SCORED).round(2)
    whole = orders.merge(customers, how="left")
    risk = whole.paid / 50 - whole.age / 30 + (whole.segment < "D") * (whole.income > 3000)
    orders["returned"] = random.logistic(size=SCORED) < risk
    return orders, customers


def best(job, number=1, repeat=5) -> float:
    return min(timeit.repeat(job, number=number, repeat=repeat)) / number


def main() -> None:
    orders, customers = tables()
    joined = orders.merge(customers, how="left").drop(columns="customer")
    options = {"independent": True, "effort": "quick", "progress": False}
    print("| | Train | Load | One row | 200,000 rows |\n| --- | ---: | ---: | ---: | ---: |")
    answers = []
    for title, table, more in [
        ("Joined by the caller", joined, {}),
        ("With `--lookup`", orders, {"lookup": {"customer": customers}}),
    ]:
        with tempfile.TemporaryDirectory() as models:
            start = time.perf_counter()
            fitserve.train(table[:TRAINED], "returned", name="m", models=models, **options, **more)
            training = time.perf_counter() - start
            loading = best(lambda: fitserve.load("m", models), repeat=3)
            model, frame = fitserve.load("m", models), table.drop(columns="returned")
        rows = frame[:2000].to_dict("records")
        one = best(lambda model=model, rows=rows: [*map(model.predict, rows)]) / len(rows)
        many = best(lambda model=model, frame=frame: model.predict(frame), repeat=3)
        answers.append(model.predict(frame)["probability"])
        print(
            f"| {title} | {training:.1f} s | {loading:.2f} s | {one * 1e6:.1f} µs | {many:.2f} s |"
        )
    assert np.abs(answers[0] - answers[1]).mean() < 0.01


if __name__ == "__main__":
    main()
