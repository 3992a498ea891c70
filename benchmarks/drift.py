"""False alarms on rows held out of the arena's tables, faults found in them, and verdicts.

Drift needs only a profile, so no model is fitted for it: the labels stand in for the predictions.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
from scipy.stats import fisher_exact
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.model_selection import KFold, cross_validate

from fitserve.monitoring.drift import measure_drift
from fitserve.monitoring.profiling import make_profile
from fitserve.monitoring.record.entries import new_id
from fitserve.monitoring.scores import Labelled, real_scores
from fitserve.monitoring.subject import Subject
from fitserve.schema.columns import CategoryColumn, Column, NumberColumn, Schema
from fitserve.store.manifest import ModelCard, Scores
from fitserve.store.profile import Profile
from fitserve.tables.reading import read_table
from fitserve.training.preparation.prepare import prepare
from fitserve.training.recipe.reading import checked
from tests.public_data import FOLDER

TARGETS = {
    "bank": "deposit",
    "credit": "Status",
    "satellite": "Class",
    "midwest": "Census_Region",
    "houses": "SalePrice",
    "california": "MedHouseVal",
    "salaries": "current_annual_salary",
    "banking77": "category",
}
SPLITS = 10
SIZES = {50: 10, 200: 10, 1000: 5, 10_000: 1}
"""How many samples of each size, for each split. One larger than the held-out rows repeats them."""
FAULTY_ROWS, MOST_ALARMS = 500, 0.02
REPEATED = "rows that repeat"
MANY_VALUES = 100
OUTCOMES, GROWTHS = (50, 250), (1, 1.5, 2)


class Table:
    def __init__(self, name: str) -> None:
        path = FOLDER / "arena" / f"{name}.train.csv"
        keys = {"name": name, "target": TARGETS[name], "independent": True, "data": {"path": path}}
        data, _ = prepare(read_table(path), checked(keys, "the benchmark"))
        self.data = data

    def split(self, random: np.random.Generator) -> None:
        """Profile three quarters of the rows, with only the categories that those have."""
        data, held = self.data, random.random(len(self.data)) < 0.25
        kept = np.flatnonzero(~held)
        pairs = map(lambda c, x: c.fitted_on(x, kept), data.schema.columns, data.columns)
        fitted, values = zip(*pairs, strict=True)
        self.columns, self.truth = [each[kept] for each in values], data.target.truth[kept]
        self.held_out = [each[held] for each in (*values, data.target.truth)]
        self.card = ModelCard(
            task_name=data.task.name,
            classes=data.task.classes or None,
            target=None,
            rows=len(kept),
            estimator="",
            inputs=Schema(columns=fitted).published(self.columns),
            scores=Scores(method="none", metrics={}),
        )
        answers, weights = data.task.ideal_answers(self.truth), [1 / len(fitted)] * len(fitted)
        self.profile: Profile = make_profile(self.card, self.columns, answers, weights)

    def sample(self, rows: int, random: np.random.Generator) -> list[np.ndarray]:
        """The columns, and then the labels."""
        held = len(self.held_out[0])
        chosen = random.choice(held, rows, replace=rows > held)
        return [values[chosen] for values in self.held_out]

    def flagged(self, sample: list[np.ndarray]) -> list[str]:
        *columns, truth = sample
        counts = self.profile.count(columns, truth)
        drift, predictions = measure_drift(self.profile, counts, len(truth))
        return [each.feature for each in (*drift, predictions) if each.drifted]

    def is_beyond_chance(self, at: int, code: int, changed: np.ndarray) -> bool:
        """By Fisher's exact test of a rise, the most powerful one, with all of the 2% to spend."""
        histogram = self.profile.columns[at].histograms[0]
        place = histogram.codes[code]
        before, now = histogram.bins[place].rows, histogram.count(changed)[place]
        counts = [[now, len(changed) - now], [before, self.profile.rows - before]]
        return fisher_exact(counts, "greater").pvalue < MOST_ALARMS / self.profile.size


def faults(
    column: Column, values: np.ndarray, every: np.ndarray
) -> Iterator[tuple[str, np.ndarray, int | None]]:
    """Those that change at least a twentieth of the rows, but for a category's, with its code."""
    changes = {
        "gone empty": np.full_like(values, column.missing_value),
        "stuck": np.full_like(values, values[0]),
    }
    if isinstance(column, NumberColumn):
        changes |= {"unit × 2.2": values * 2.2, "unit ÷ 1000": values / 1000}
    for name, changed in changes.items():
        if ((changed != values) & (column.filled(values) | column.filled(changed))).mean() >= 0.05:
            yield name, changed, None
    shares = np.bincount(every) / len(every) if isinstance(column, CategoryColumn) else []
    if len(shares) > MANY_VALUES:
        rare = np.flatnonzero(shares[: column.unseen_code] < 0.003)
        for code in rare[:: len(rare) // 20]:
            for share in (0.05, 0.1):
                changed = np.where(np.arange(len(values)) < share * len(values), code, values)
                yield f"one of many rare values surged to {share:.0%}", changed, None
    for code, share in enumerate(shares):
        if 0.02 <= share < 0.15:
            others = np.flatnonzero(values != code)[: round(share * len(values))]
            band = "2 to 5%" if share < 0.05 else "5 to 10%" if share < 0.1 else "10 to 15%"
            changed = np.where(np.isin(np.arange(len(values)), others), code, values)
            yield f"a category of {band} doubled", changed, code


def vanished(table: Table, random: np.random.Generator) -> Iterator[tuple[str, bool]]:
    """Whether each class is missed when 2,000 rows have none of it."""
    shares = np.bincount(table.truth) / len(table.truth) if table.card.classes else []
    for code, share in enumerate(shares):
        sample = table.sample(4000, random)
        rows = np.flatnonzero(sample[-1] != code)[:2000]
        band = "under 1%" if share < 0.01 else "1 to 2%" if share < 0.02 else "over 2%"
        yield (
            f"a class of {band} vanished",
            "prediction" in table.flagged([x[rows] for x in sample]),
        )


def verdicts(table: Table, random: np.random.Generator) -> Iterator[tuple[int, float, str]]:
    """On samples of a quick model's held-out errors, each made so many times as large."""
    model = HistGradientBoostingRegressor(max_iter=40, learning_rate=0.2)
    rows, scoring = np.transpose(table.columns), {"rmse": "neg_root_mean_squared_error"}
    scoring["mae"] = "neg_mean_absolute_error"
    folds = KFold(shuffle=True, random_state=0)
    found = cross_validate(model, rows, table.truth, scoring=scoring, cv=folds)
    metrics = {name: -found[f"test_{name}"].mean() for name in scoring}
    spread = {name: found[f"test_{name}"].std() for name in scoring}
    scores = Scores(method="", metrics=metrics, spread=spread)
    subject = Subject("", 1, Path(), table.card.model_copy(update={"scores": scores}))
    *columns, truth = table.held_out
    errors = truth - model.fit(rows, table.truth).predict(np.transpose(columns))
    for size, growth, _ in product(OUTCOMES, GROWTHS, range(20)):
        some = (growth * random.choice(errors, size, replace=False)).tolist()
        labelled = Labelled(size, [(new_id(0), each, {"prediction": 0.0}) for each in some])
        yield size, growth, real_scores(subject, labelled).standing


def measure(_: Path) -> bool:
    random = np.random.default_rng(0)
    alarms, tried, found, allowed, standings = (Counter() for _ in range(5))
    for name in TARGETS:
        table = Table(name)
        for _ in range(SPLITS):
            table.split(random)
            columns = table.card.inputs.columns
            many = {c.name for c in columns if len(getattr(c, "categories", ())) > MANY_VALUES}
            for size, checks in SIZES.items():
                kind = f"{size:,} rows" if size <= len(table.held_out[0]) else REPEATED
                for flagged in (table.flagged(table.sample(size, random)) for _ in range(checks)):
                    tried.update([kind, *["many"] * len(many)])
                    alarms.update([kind] * bool(flagged) + ["many"] * len(many & {*flagged}))
        for at, column in enumerate(columns):
            sample = table.sample(FAULTY_ROWS, random)
            for fault, changed, code in faults(column, sample[at], table.held_out[at]):
                tried[fault] += 1
                if code is not None:
                    allowed[fault] += table.is_beyond_chance(at, code, changed)
                flagged = table.flagged([*sample[:at], changed, *sample[at + 1 :]])
                found[fault] += column.name in flagged
        for fault, is_found in vanished(table, random):
            tried[fault] += 1
            found[fault] += is_found
        standings.update(() if table.card.classes else verdicts(table, random))
    kinds = [*(f"{size:,} rows" for size in SIZES if size < max(SIZES)), REPEATED]
    for kind in kinds:
        print(f"False alarms in {kind}: {alarms[kind]} of {tried[kind]}")
    print(f"In a column of many values: {alarms['many']} of {tried['many']}")
    for fault in sorted(found):
        most = f"; chance allows {allowed[fault]}" * (fault in allowed)
        print(f"{fault}: found in {found[fault]} of {tried[fault]}{most}")
    for size, growth in product(OUTCOMES, GROWTHS):
        said = {key: standings[size, growth, key] for key in ("holding", "unknown", "fallen")}
        print(f"{size} outcomes with errors × {growth}: {said}")
    return all(alarms[kind] <= MOST_ALARMS * tried[kind] for kind in kinds)
