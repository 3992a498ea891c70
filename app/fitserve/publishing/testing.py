"""`--test`: scores a new version and the live one on the same rows, which neither was made from."""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fitserve.batch.evaluating import Evaluation, ScoredRows, evaluate_source
from fitserve.checks import Finding
from fitserve.errors import BadTable, DamagedModel, NotFound, UsageError, listed, quoted, suggestion
from fitserve.evaluation.comparison import compare
from fitserve.publishing.context import LIMITS
from fitserve.publishing.scores import Paired, as_scores
from fitserve.publishing.seen import Overlap, comparable, keys_of, read_seen, repeated
from fitserve.report.evidence import ModelReport
from fitserve.schema.spellings import find_column
from fitserve.serving.model import Model
from fitserve.serving.request import Options
from fitserve.store.folder import ModelFolder
from fitserve.store.manifest import TestScores
from fitserve.store.version import RECIPE, Version
from fitserve.tables.locations import Location
from fitserve.tables.opening import open_table
from fitserve.tables.options import ReadOptions
from fitserve.tables.source import Source
from fitserve.tasks.metrics import Scored


@dataclass(frozen=True)
class TestSet:
    source: Source
    reading: ReadOptions
    sha256: str

    @classmethod
    def open(
        cls, location: Location, reading: ReadOptions, target: str | None, names: Sequence[str] = ()
    ) -> Self:
        """Before any fitting, so that a wrong file costs no time. `names` are a recipe's own."""
        if target is None:
            raise UsageError("--test needs --target, which names its column of labels.")
        alike = {*ReadOptions.model_fields} - {"sql", "sheet"}
        reading = ReadOptions(**reading.model_dump(include=alike))
        source = open_table(location, reading, [target])
        if len(names) == len(source.names) and find_column(target, source.names) is None:
            source = replace(source, headings=names, has_header=True)
        if find_column(target, source.names) is None:
            raise UsageError(
                f"--test needs labels, and {source.title} has no column {quoted(target)}. "
                + suggestion(target, source.names)
            )
        return cls(source, reading, source.sha256())

    def require(self, inputs: Iterable[str]) -> None:
        missing = [name for name in inputs if find_column(name, self.source.names) is None]
        if missing and self.source.has_header:
            raise UsageError(
                f"{self.source.title} lacks {listed(missing)}, which --test needs to score the "
                "model. Add or rename the columns."
            )

    def scores(self, new: ModelReport, recipe: str | None, folder: ModelFolder) -> TestScores:
        """Beside the live version's, if that can answer enough of the same rows."""
        with tempfile.TemporaryDirectory() as draft:
            (Path(draft) / RECIPE).write_text(recipe or "", encoding="utf-8")  # For its labels.
            ours = Model(Version(new.name, 0, Path(draft), new.manifest, new.scorer, ""))
            with suppress(DamagedModel, NotFound, BadTable, UsageError):
                live = Model(folder.open(new.name))
                if ours.task.can_replace(live.task):
                    scores = self._scores(new, [live, ours])
                    if scores.metrics or scores.seen:
                        return scores.model_copy(update={"live": live.version})
            return self._scores(new, [ours])

    def _scores(self, new: ModelReport, models: Sequence[Model]) -> TestScores:
        parts: list[ScoredRows] = []
        found = evaluate_source(
            models, self.source, self.reading, Options(fill=True), observe=parts.append
        )
        if found.file.target is None:
            raise BadTable(f"{self.source.title} has no labels. Give it a header that names them.")
        rows = _Rows.of(found, parts)
        is_new = np.full(found.rows, all(m.manifest.data_sha256 != self.sha256 for m in models))
        for overlap in _overlaps_with(new, rows):
            is_new &= ~(overlap.matches & overlap.is_significant)
        scores = rows.scores(is_new, new)
        seen = read_seen(models[0].path) if models[1:] else None
        if seen and (theirs := seen.overlap(rows.columns[0], rows.groups)) and scores.metrics:
            certain = rows.scores(is_new & ~theirs.matches, new)
            if theirs.take(is_new).is_significant or _is_flattered(new, scores, certain):
                scores = certain
        counts = {"seen": found.rows - scores.rows, "unscored": found.file.left_out.total()}
        return scores.model_copy(update={"sha256": self.sha256, **counts})


def left_out(test: TestScores) -> Iterator[Finding]:
    total = test.rows + test.seen + test.unscored
    for code, count, cause in (
        ("test_seen", test.seen, "this version or the live one may have been trained on"),
        ("test_unscored", test.unscored, "have no label, or which a version refuses"),
    ):
        if count:
            yield Finding(code, f"Left out {count:,} of the {total:,} test rows, which {cause}.")


@dataclass(frozen=True)
class _Rows:
    """The labelled rows that all versions answered. `columns` are as each of them reads them."""

    found: Evaluation
    scored: list[Scored]
    columns: list[dict[str, NDArray[Any]]]
    keys: NDArray[Any]
    groups: list[str] | None

    @classmethod
    def of(cls, found: Evaluation, parts: Sequence[ScoredRows]) -> Self:
        columns = [
            {name: np.concatenate([part[name] for part in own]) for name in own[0]}
            for own in zip(*(part.columns for part in parts), strict=True)
        ]
        scored = [*map(Scored.joined, zip(*(part.scored for part in parts), strict=True))]
        groups = [group for part in parts for group in part.groups] or None
        return cls(found, scored, columns, np.concatenate([part.keys for part in parts]), groups)

    def scores(self, rows: NDArray[np.bool_], new: ModelReport) -> TestScores:
        if rows.sum() < LIMITS.fewest_tested:
            return TestScores(rows=int(rows.sum()))
        scored, found = [own.take(rows) for own in self.scored], self.found
        tasks = [replace(new.task, classes=found.file.task.classes)] * len(scored)
        return as_scores(compare(scored, tasks, found.validation.dependence, self.keys[rows]))


def _overlaps_with(new: ModelReport, rows: _Rows) -> list[Overlap]:
    """The new version's rows are at hand, so they are matched exactly, as are its groups."""
    if not new.task.answers_own_rows:
        return []
    ours, theirs = [*new.columns], [*rows.columns[-1].values()]
    if new.truth is not None:
        ours.append(_one_a_row(new.truth))
        theirs.append(_one_a_row(rows.scored[-1].truth))
    own, tested = _hashes(ours), _hashes(theirs)
    overlaps = [Overlap(tested, np.isin(tested, own), repeated(own))]
    known, groups = (keys_of((), {}, each) for each in (new.groups, rows.groups))
    if known is not None and groups is not None:
        overlaps.append(Overlap(groups, np.isin(groups, known), 0))
    return overlaps


def _one_a_row(truth: NDArray[Any]) -> NDArray[Any]:
    """Several labels are counted, since two versions may place them differently."""
    return np.asarray(truth.sum(axis=tuple(range(1, truth.ndim))))


def _hashes(columns: Sequence[NDArray[Any]]) -> NDArray[np.uint64]:
    frame = pd.DataFrame(dict(enumerate(map(comparable, columns))))
    return np.asarray(pd.util.hash_pandas_object(frame, index=False))


def _is_flattered(new: ModelReport, scores: TestScores, certain: TestScores) -> bool:
    """Whether the live version wins, but by under half as much on rows certainly new to it.

    So a few of its own rows, too few for the filter to show, do not decide either.
    """
    on_all, on_new = (Paired.on_test(new.task, each) for each in (scores, certain))
    name = on_all.worse_by
    return name is not None and name in on_new.judged and on_new.loss(name) < on_all.loss(name) / 2
