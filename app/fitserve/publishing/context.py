"""What the checks of promotion look at: the champion, which is live, and its challenger."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitserve.checks import Finding
from fitserve.publishing.seen import Overlap, read_seen
from fitserve.report.evidence import Evidence
from fitserve.schema.columns import NumberColumn
from fitserve.schema.validator import Validator
from fitserve.store.manifest import RANDOM, Manifest, Validation
from fitserve.store.profile import Profile
from fitserve.store.storage import StoredPath
from fitserve.store.version import AnyScorer, SavedRecipe, read_profile
from fitserve.tasks.metrics import Integers, Scored


@dataclass(frozen=True)
class Thresholds:
    """Every number that decides a promotion. The manual's page on versions explains them."""

    # The rows that the live version is asked about
    most_rows: int = 20_000
    most_cells: int = 2_000_000

    # Labels and units
    false_alarms: float = 0.002  # How often mere guessing may be taken for worse than chance.
    false_alarms_in_part: float = 0.0002
    other_unit: float = 4  # The ratio from which numbers are taken to be in another unit.
    same_growth: float = 3  # Within this ratio, a typical value and a range grew alike.
    still_ranked: float = 0.5  # A rank correlation.
    fewest_appended: int = 20
    least_appended: float = 0.05
    fewest_expected: int = 15  # With fewer rows of other classes due, luck may leave nearly none.
    vanished: float = 0.2  # The share of the expected rows up to which they count as gone.
    lost_labels: float = 0.02  # The share of all tags that rare labels may take away with them.

    # Columns. Influence is a share of the model's, and scores are MCC or R².
    near_perfect: float = 0.9
    leap: float = 0.75  # The share of the way to a perfect score.
    far_below: float = 0.15
    least_influence: float = 0.05
    much_influence: float = 0.2
    faded: float = 1 / 3
    fewest_varied: int = 20

    # Scores. A margin is a share of a score's room: its lead over the baseline or, if that is
    # less, its distance from a perfect one.
    least_room: float = 0.04  # Of the way from the baseline to a perfect score.
    allowance: float = 0.05  # For the rows that a fold's model lacks.
    test_allowance: float = 0.02
    doubtful_loss: float = 0.15  # If not significant, such a loss shows that rows are too few.
    broken_promise: float = 0.5
    fewest_tested: int = 20
    mostly_new: float = 0.2  # The share of the rows that the live version may have seen.


LIMITS = Thresholds()


def hold_back(code: str, reason: str, column: str | None = None) -> Finding:
    """`reason` completes "It is not live: …"."""
    return Finding(code, reason, column, action="hold back")


def validation_of(manifest: Manifest) -> Validation:
    """A fixed split, like random folds, gives the score for rows like these."""
    validation = manifest.scores.validation
    return validation if validation and validation.dependence else RANDOM


@dataclass(frozen=True)
class Replay:
    """The live version's answers for some of the new version's rows."""

    rows: Integers
    live: Scored
    keys: NDArray[Any]
    """Each row's group, or its place in time."""
    in_range: NDArray[np.bool_]
    """Whether the row's numbers are such as the live version was trained on."""
    overlap: Overlap | None
    """With the rows that the live version was made from, if that can be told."""

    def take(self, part: NDArray[np.bool_]) -> "Replay":
        live, overlap = self.live.take(part), self.overlap and self.overlap.take(part)
        return Replay(self.rows[part], live, self.keys[part], self.in_range[part], overlap)


@dataclass(frozen=True)
class Context:
    """Two manifests are enough. A check passes over what it is not given."""

    live: Manifest
    new: Manifest
    live_path: StoredPath
    live_scorer: AnyScorer | None = None
    recipe: SavedRecipe = field(default_factory=SavedRecipe)
    profile: Profile | None = None
    evidence: Evidence = field(default_factory=lambda: Evidence(columns=[]))
    """The new version's, as are the recipe and the profile."""

    @property
    def validation(self) -> Validation:
        return validation_of(self.new)

    @property
    def is_stricter(self) -> bool:
        """Whether the new version alone holds out by some group or by time."""
        return self.validation not in (RANDOM, validation_of(self.live))

    @property
    def has_same_data(self) -> bool:
        return self.new.data_sha256 == self.live.data_sha256

    @cached_property
    def columns(self) -> dict[str, NDArray[Any]]:
        return dict(zip(self.new.inputs.names, self.evidence.columns, strict=False))

    @cached_property
    def live_profile(self) -> Profile | None:
        return read_profile(self.live_path)

    @cached_property
    def rows(self) -> Integers:
        return np.arange(len(self.evidence.columns[0]) if self.columns else 0)

    @cached_property
    def tested(self) -> Integers:
        """The rows with held-out answers. In time the last fold's, as the others had few rows."""
        if (held := self.evidence.held_out) is None:
            return self.rows[:0]
        if self.validation.by_time:
            return np.asarray(held.rows[held.fold == held.fold.max()])
        return held.rows

    def replay(self, rows: Integers) -> Replay | None:
        """For a sample of `rows` or of `tested`, less what the live version refuses."""
        if self._replay is None:
            return None
        replay = self._replay.take(np.isin(self._replay.rows, self._sample(rows)))
        return replay if len(replay.rows) > 1 else None

    def _sample(self, rows: Integers) -> Integers:
        """By one draw for all samples, so that they share as many rows as they can."""
        most = min(LIMITS.most_rows, LIMITS.most_cells // len(self.live.inputs.columns))
        draws = np.random.default_rng(0).random(len(self.rows))
        return rows[np.argsort(draws[rows])[:most]]

    @cached_property
    def _replay(self) -> Replay | None:
        truth, groups, schema = self.evidence.truth, self.evidence.groups, self.live.inputs
        if self.live_scorer is None or truth is None or not len(self.tested):
            return None
        samples = map(self._sample, (self.rows, self.tested))
        keys = rows = np.unique(np.concatenate([*samples]))
        cells: dict[str, Any] = {
            column.name: list(map(column.show, self.columns[column.name][rows].tolist()))
            for column in self.new.inputs.columns
        }
        name = self.validation.column
        if name and groups is not None:
            cells[name] = [groups[row] for row in rows]
            keys = np.unique([group or "" for group in cells[name]], return_inverse=True)[1]
        elif name in self.columns:
            keys = self.columns[name][rows]
        asked = {name: cells.get(name, [None] * len(rows)) for name in schema.names}
        batch = Validator(schema).columns(asked, fill=True, keep_going=True)
        taken = np.setdiff1d(np.arange(len(rows)), [problem.row or 0 for problem in batch.problems])
        if not len(taken):
            return None
        columns = [values[taken] for values in batch.columns]
        answers, chosen = self.live_scorer.predict(columns, self.live.decision)
        in_range = np.ones(len(taken), dtype=bool)
        for column, values in zip(schema.columns, columns, strict=True):
            if isinstance(column, NumberColumn):
                high = column.ceiling if column.rising else column.high
                in_range &= ~((values < column.low) | (values > high))
        scored = self.new.task.scored(truth[rows[taken]], answers, chosen, self.live.task)
        weights = self.evidence.weights
        exposures = self.columns.get(self.new.exposure or "")
        scored = replace(
            scored,
            weights=None if weights is None else weights[rows[taken]],
            exposures=None if exposures is None else exposures[rows[taken]],
        )
        seen, typed = read_seen(self.live_path), dict(zip(schema.names, columns, strict=True))
        groups = groups and [groups[row] for row in rows[taken]]
        overlap = seen.overlap(typed, groups) if seen else None
        return Replay(rows[taken], scored, keys[taken], in_range, overlap)
