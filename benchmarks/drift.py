"""False alarms on the arena's held-out rows, and faults found in 500 of them.

Only the profile is made, and no model is fitted, so no table takes long.
"""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.stats import fisher_exact

from fitserve.batch.chunks import ChunkValidator
from fitserve.monitoring.drift import measure_drift
from fitserve.monitoring.profiling import make_profile
from fitserve.schema.columns import CategoryColumn, Column, NumberColumn
from fitserve.store.manifest import ModelCard, Scores
from fitserve.store.profile import Profile
from fitserve.tables.opening import open_table
from fitserve.tables.options import ReadOptions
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
SIZES = {50: 100, 200: 100, 1000: 50, 10_000: 10, 100_000: 3}
"""How many samples of each size. One larger than the held-out rows repeats them."""
FAULTY_ROWS, MOST_ALARMS = 500, 0.02


class Table:
    def __init__(self, name: str) -> None:
        path = FOLDER / "arena" / f"{name}.train.csv"
        keys = {"name": name, "target": TARGETS[name], "independent": True, "data": {"path": path}}
        data, _ = prepare(read_table(path), checked(keys, "the benchmark"))
        scores = Scores(method="none", metrics={})
        self.card = card = ModelCard(
            task="regression", target=None, rows=0, estimator="", inputs=data.schema, scores=scores
        )
        columns, weights = data.columns, [1.0] * len(data.columns)
        if name == "banking77":  # Its authors' test set is no random sample: its texts are shorter.
            held = np.random.default_rng(0).random(len(data)) < 0.25
            columns, self.held_out = ([each[rows] for each in columns] for rows in (~held, held))
        else:
            source = open_table(path.with_name(f"{name}.test.csv"))
            validator = ChunkValidator(source, card, ReadOptions())
            batches = [validator.check(chunk, fill=True).columns for chunk in source.chunks()]
            self.held_out = [np.concatenate(parts) for parts in zip(*batches, strict=True)]
        self.profile: Profile = make_profile(card, columns, np.zeros((9, 1)), weights)

    def sample(self, rows: int, random: np.random.Generator) -> list[np.ndarray]:
        held = len(self.held_out[0])
        chosen = random.choice(held, rows, replace=rows > held)
        return [values[chosen] for values in self.held_out]

    def flagged(self, columns: list[np.ndarray]) -> list[str]:
        rows = len(columns[0])
        counts = self.profile.count(columns, np.zeros((rows, 1)), self.card.decision)
        return [d.feature for d in measure_drift(self.profile, counts, rows)[0] if d.drifted]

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
    for code, share in enumerate(shares):
        if 0.02 <= share < 0.15:
            others = np.flatnonzero(values != code)[: round(share * len(values))]
            band = "2 to 5%" if share < 0.05 else "5 to 10%" if share < 0.1 else "10 to 15%"
            changed = np.where(np.isin(np.arange(len(values)), others), code, values)
            yield f"a category of {band} doubled", changed, code


def measure(_: Path) -> bool:
    random = np.random.default_rng(0)
    alarms, tried, found, allowed = Counter(), Counter(), Counter(), Counter()
    print(f"| Checks that flag a column | {' | '.join(f'{size:,} rows' for size in SIZES)} |")
    for name in TARGETS:
        table, cells = Table(name), []
        for size, checks in SIZES.items():
            count = sum(bool(table.flagged(table.sample(size, random))) for _ in range(checks))
            alarms[size] += count
            cells.append(f"{count} of {checks}")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
        for at, column in enumerate(table.card.inputs.columns):
            columns = table.sample(FAULTY_ROWS, random)
            for fault, changed, code in faults(column, columns[at], table.held_out[at]):
                tried[fault] += 1
                if code is not None:
                    allowed[fault] += table.is_beyond_chance(at, code, changed)
                found[fault] += column.name in table.flagged(
                    [*columns[:at], changed, *columns[at + 1 :]]
                )
    for fault in sorted(tried):
        most = f"; chance allows {allowed[fault]}" * (fault in allowed)
        print(f"{fault}: found in {found[fault]} of {tried[fault]}{most}")
    return all(alarms[size] < MOST_ALARMS * SIZES[size] * len(TARGETS) for size in SIZES)
