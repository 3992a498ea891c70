"""Scores versions on a labelled file, a chunk at a time and as `predict` would answer its rows."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitserve.batch.answers import predict_batch
from fitserve.batch.chunks import ChunkValidator
from fitserve.batch.labelled import LabelledFile
from fitserve.batch.overlap import overlapped
from fitserve.errors import BadTable, UsageError, quoted
from fitserve.evaluation.comparison import SAMPLE_CELLS, ClassScores, Comparison, Tally
from fitserve.evaluation.fairness import GroupTally
from fitserve.monitoring.drift import Drift, measure_drift
from fitserve.report.fairness import GroupTable
from fitserve.schema.cells import coded
from fitserve.schema.remarks import Remarks
from fitserve.schema.spellings import category_key, find_column
from fitserve.schema.validator import Batch
from fitserve.serving.model import Model
from fitserve.serving.prediction import Prediction
from fitserve.serving.request import Options
from fitserve.store.manifest import RANDOM, Validation
from fitserve.tables.options import ReadOptions
from fitserve.tables.source import Chunk, Source
from fitserve.tasks.metrics import Floats, Integers, Scored

MAX_SLICES = 200


@dataclass(frozen=True)
class Evaluation:
    file: LabelledFile
    rows: int
    """Those that every version answered and that, if the file has the target, have a label."""
    whole: Comparison
    slices: dict[str, Comparison]
    validation: Validation
    """What the intervals allow for."""
    drift: tuple[list[Drift], Drift] | None
    """Of the columns and the predictions, from the first version's profile if it has one."""
    weight: str | None
    """The file's column by which each row counted."""
    groups: list[list[GroupTable]]
    """For each protected column that the file has, each version's results."""
    labels: list[list[ClassScores]]
    """Where a row has several, each version's scores for each."""


@dataclass(frozen=True)
class ScoredRows:
    """The labelled rows of one chunk: each version's answers, and its inputs by name."""

    scored: list[Scored]
    columns: list[dict[str, NDArray[Any]]]
    keys: NDArray[Any]
    groups: list[str]
    """Each row's group as written, if the versions are for new groups and the file has them."""


def evaluate_source(
    models: Sequence[Model],
    source: Source,
    reading: ReadOptions,
    options: Options,
    *,
    target: str | None = None,
    by: str | None = None,
    weight: str | None = None,
    observe: Callable[[ScoredRows], None] | None = None,
) -> Evaluation:
    """`target` and `weight` name their columns, where the versions do not or the file differs."""
    validators = [ChunkValidator(source, model.manifest, reading) for model in models]
    file = LabelledFile(source, [model.subject for model in models], target)
    tallies = _Tallies(file, models, file.column(by) if by else None, observe)
    trained = (find_column(m.manifest.weight, source.names) for m in models if m.manifest.weight)
    weight = file.column(weight) if weight else next(filter(None, trained), None)
    profile, rows, counted = models[0].subject.profile, 0, 0
    bins = np.zeros(profile.size if profile else 0)
    for chunk, batches, predictions in _predicted(source, models, validators, options):
        answered = _answered(file, chunk, predictions)
        weights = file.weights(chunk, weight) if weight else None
        answered = answered if weights is None else answered[weights[answered] > 0]
        if file.target:
            rows += tallies.add(chunk, answered, batches, predictions, weights)
        else:
            rows += len(answered)
        if profile and len(answered):
            drawn, each = _by_weight(answered, weights)
            columns = [values[drawn] for values in batches[0].columns]
            answers = np.asarray(predictions[0].answers)[drawn]
            _, decided = models[0].task.tallies(models[0].task.decide(answers, models[0].decision))
            bins += each * profile.count(columns, decided)
            counted += len(answered)
    if not rows:
        reasons = "".join(f" See {first}" for first in file.first.values())
        raise BadTable(f"{source.title} has no row that can be scored.{reasons}")
    largest_first = sorted(tallies.slices.values(), key=lambda each: -each[1].rows)
    slices = {value: tally.comparison() for value, tally in largest_first}
    drift = None
    if profile:
        mean_weight = bins[: len(profile.columns[0].histograms[0].bins)].sum() / counted
        drift = measure_drift(profile, np.rint(bins / mean_weight).astype(np.intp), counted)
    whole = tallies.whole.comparison()
    groups = [[GroupTable(t.protected, t.groups()) for t in own] for own in tallies.groups.values()]
    labels = tallies.whole.by_class() if file.task.answers_each_class else []
    return Evaluation(file, rows, whole, slices, tallies.validation, drift, weight, groups, labels)


def _by_weight(rows: Integers, weights: Floats | None) -> tuple[Integers, float]:
    """As many rows, each drawn in proportion to its weight, and the weight that one stands for."""
    if weights is None:
        return rows, 1
    ends = weights[rows].cumsum()
    each = ends[-1] / len(rows)
    return rows[np.searchsorted(ends, (np.arange(len(rows)) + 0.5) * each)], each


def _predicted(
    source: Source, models: Sequence[Model], validators: list[ChunkValidator], options: Options
) -> Iterator[tuple[Chunk, list[Batch], list[Prediction]]]:
    def predict(read: tuple[Chunk, list[Batch]]) -> tuple[Chunk, list[Batch], list[Prediction]]:
        return *read, [*map(predict_batch, models, read[1], repeat(options))]

    checked = ((c, [each.check(c, options.fill) for each in validators]) for c in source.chunks())
    return overlapped(predict, checked)


def _answered(file: LabelledFile, chunk: Chunk, predictions: list[Prediction]) -> Integers:
    """The rows that no version refuses."""
    notes = [note for each in predictions if each.refusals for note in each.refusals.notes]
    refusals = Remarks(len(chunk.lines), notes)
    if len(rows := np.flatnonzero(refusals.rows)):
        said = dict.fromkeys(refusals.coded()[rows[0]])
        file.leave_out(chunk, rows, "refused", " ".join(said))
    return np.flatnonzero(~refusals.rows)


class _Tallies:
    """One for the whole file, and one for each slice beside its value as first written."""

    def __init__(
        self,
        file: LabelledFile,
        models: Sequence[Model],
        by: str | None,
        observe: Callable[[ScoredRows], None] | None,
    ) -> None:
        self._file, self._models, self._by, self._observe = file, models, by, observe
        self.validation = _dependence(models, file.source.names)
        self.whole = self._tally()
        self.slices: dict[str, tuple[str, Tally]] = {}
        self.groups = {
            heading: [GroupTally(task, protected) for task in file.tasks]
            for model in models
            for protected in model.manifest.protected
            if file.target and (heading := find_column(protected.name, file.source.names))
        }

    def add(
        self,
        chunk: Chunk,
        rows: Integers,
        batches: list[Batch],
        predictions: list[Prediction],
        weights: Floats | None,
    ) -> int:
        """Counts in those of the rows that have a label, and returns how many they are."""
        rows, cells = self._file.labels(chunk, rows)
        reader, texts = self._file.reader, [*cells.values]
        truth, unlearnt = reader.read(texts)[cells.codes], reader.unlearnt(texts)
        exposures = (
            batch.columns[model.schema.names.index(name)][rows]
            for model, batch in zip(self._models, batches, strict=True)
            if (name := model.manifest.exposure) in model.schema.names
        )
        shared: dict[str, Any] = {
            "weights": None if weights is None else weights[rows],
            "exposures": next(exposures, None),
            "unlearnt": None if unlearnt is None else unlearnt[cells.codes],
            **self._models[0].manifest.yardsticks([values[rows] for values in batches[0].columns]),
        }
        scored = [replace(self._scored(each, truth, rows), **shared) for each in predictions]
        keys = self._keys(chunk, rows, batches)
        self.whole.add(scored, keys)
        for tally, own in self._by_slice(chunk, rows):
            tally.cells = min(SAMPLE_CELLS, 2 * SAMPLE_CELLS // len(self.slices))
            tally.add([each.take(own) for each in scored], keys[own])
        by_groups = self.validation.by_groups
        for name, tallies in self.groups.items():
            cells = self._file.cells(chunk, name)[rows]
            for each, answers in zip(tallies, scored, strict=True):
                each.add(cells, answers, keys if by_groups else None)
        if self._observe:
            columns = [
                {name: own[rows] for name, own in zip(m.schema.names, batch.columns, strict=True)}
                for m, batch in zip(self._models, batches, strict=True)
            ]
            column = self.validation.column
            written = [*self._file.cells(chunk, column)[rows]] if column and by_groups else []
            self._observe(ScoredRows(scored, columns, keys, written))
        return len(rows)

    def _by_slice(self, chunk: Chunk, rows: Integers) -> list[tuple[Tally, Integers]]:
        if self._by is None:
            return []
        cells = self._file.cells(chunk, self._by)[rows].used()
        keys = coded([*map(category_key, cells.values)])
        codes = keys.codes[cells.codes]
        order = np.argsort(codes, kind="stable")
        parts = np.split(order, np.bincount(codes).cumsum()[:-1]) if len(rows) else []
        members = dict(zip(keys.values, parts, strict=True))
        if len(members.keys() | self.slices.keys()) > MAX_SLICES:
            raise UsageError(
                f"--by takes a column of at most {MAX_SLICES} values, and {quoted(self._by)} has "
                "more. Add a column of bands, and name that."
            )
        for key, own in members.items():
            if key not in self.slices:
                self.slices[key] = cells[own[0]], self._tally()
        return [(self.slices[key][1], own) for key, own in members.items()]

    def _scored(self, prediction: Prediction, truth: Floats, rows: Integers) -> Scored:
        model, answers = prediction.model, np.asarray(prediction.answers)[rows]
        if model.classes and not model.has_probabilities:
            answers = np.full_like(answers, np.nan)
        chosen = np.asarray(prediction.chosen)[rows]
        return self._file.task.scored(truth, answers, chosen, model.manifest.task)

    def _keys(self, chunk: Chunk, rows: Integers, batches: list[Batch]) -> NDArray[Any]:
        """Each row's group, or its place in time."""
        name = self.validation.column
        if name and self.validation.by_groups:
            cells = self._file.cells(chunk, name)
            keys = [zlib.crc32(ascii(category_key(cell)).encode()) for cell in cells.values]
            return np.asarray(np.take(keys, cells.codes[rows]))
        for model, batch in zip(self._models, batches, strict=True):
            if name in model.schema.names:
                return batch.columns[model.schema.names.index(name)][rows]
        return self.whole.rows + np.arange(len(rows))

    def _tally(self) -> Tally:
        return Tally(self._file.tasks, self.validation.dependence)


def _dependence(models: Sequence[Model], headings: Sequence[str]) -> Validation:
    """That of any version. Without its column, neighbouring rows are taken to belong together."""
    for model in models:
        validation = model.manifest.scores.validation
        if validation and validation.by_groups:
            column = find_column(validation.column or "", headings)
            return Validation(kind="group" if column else "time", column=column)
        if validation and validation.by_time:
            return (
                validation if validation.column in model.schema.names else Validation(kind="time")
            )
    return RANDOM
