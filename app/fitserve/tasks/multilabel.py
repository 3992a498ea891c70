"""A target that is any number of labels, each with a probability and a threshold of its own.

A row's truth and its prediction have a boolean for each label.
"""

import json
import re
import sys
from ast import literal_eval
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitserve.schema.cells import Coded, Lists
from fitserve.schema.spellings import (
    MISSING_SPELLINGS,
    PRINTED_MISSING,
    category_key,
    joined_labels,
)
from fitserve.scoring.decision import Decision, Thresholds
from fitserve.tasks.base import Label, LabelReader, Task
from fitserve.tasks.metrics import Floats, Integers, Scored, log_losses, share, summed

_MOST_EXPLAINED = 10
_UNLEARNT = 0.001
"""The probability of a label that a version lacks. With 0, one such row would decide a log loss."""
_LIST = re.compile(
    r"""(?sx) (?![^'"]*[\]}].) [\[{] (.*) [\]}]  # But not [bug], [ui].
    | frozenset\(\{ (.*) \}\)
    | c?\( (['"].* | np\..* | [\d\s,]*) \)
    | (?:frozen)?set\(\) | character\(0\)"""
)
_ITEM = re.compile(
    r"""(?sx) \s* (?: (?:np\.str_\()? ("(?:[^"\\]|\\.)*" | '(?:[^'\\]|\\.)*') \)?
    | np\.\w+\( ([\d.-]+) \)
    | ([^,]+) )"""
)
_NUMBERS = re.compile(r"[\d.\s]+")


def is_list(text: str) -> bool:
    """Whether a cell is a list as JSON, Python, NumPy, R or PostgreSQL prints one."""
    return bool(_LIST.fullmatch(text))


def parse_labels(cell: str | None) -> list[str]:
    """The labels in a list or in comma-separated text, each once and without stray spaces."""
    text = (cell or "").strip()
    if found := _LIST.fullmatch(text):
        items = [*_items("".join(found.groups("")))]
    else:
        items = [] if _is_missing(text) else text.split(",")
    return [*filter(None, dict.fromkeys(map(str.strip, items)))]


def _items(text: str) -> Iterator[str]:
    for quoted, number, bare in _ITEM.findall(text):
        if quoted:
            yield _unquoted(quoted)
        elif number or _NUMBERS.fullmatch(bare):
            yield from (number or bare).split()  # NumPy prints an array with no commas.
        elif not (_is_missing(bare) or bare.strip() in PRINTED_MISSING):
            yield bare


def _unquoted(item: str) -> str:
    with suppress(ValueError, SyntaxError):
        if "\\" in item:
            text = str(json.loads(item) if item[0] == '"' else literal_eval(item))
            return text.encode().decode()  # A lone surrogate stays escaped, since no file holds it.
    return item[1:-1]


def _is_missing(text: str) -> bool:
    return text.strip().casefold() in MISSING_SPELLINGS


class ListReader(LabelReader):
    """An empty cell is a row with no labels, so no cell is missing."""

    def __init__(
        self, labels: Sequence[Label], renamed: Mapping[str, Label], missing: Iterable[str]
    ) -> None:
        self._places = {str(label): at for at, label in enumerate(labels)}
        self._alike = {category_key(label): label for label in self._places}
        self._names = {category_key(old): str(new) for old, new in renamed.items()}
        self._missing = set(map(category_key, missing))
        self._spelt = cache(self._spelling)

    def names(self, cell: str | None) -> list[str]:
        """A cell's labels, spelt as the task's own where it has them."""
        return [*filter(None, dict.fromkeys(map(self._spelt, parse_labels(cell))))]

    def read(self, cells: Sequence[str | None]) -> Floats:
        """A label that the task lacks leaves no trace here. `unlearnt` counts those."""
        truth = np.zeros((len(cells), len(self._places)))
        for row, names in enumerate(map(cache(self.names), cells)):
            truth[row, [self._places[name] for name in names if name in self._places]] = 1
        return truth

    def can_read(self, cells: Sequence[str | None]) -> NDArray[np.bool_]:
        return np.array([cell is not None for cell in cells], bool)

    def outcomes(self, cells: Sequence[str | None]) -> list[Any]:
        """Labels that the task lacks are kept, for a retrain."""
        return [*map(cache(lambda cell: sorted(self.names(cell))), cells)]

    def unlearnt(self, cells: Sequence[str | None]) -> Floats:
        count = cache(lambda cell: sum(name not in self._places for name in self.names(cell)))
        return np.fromiter(map(count, cells), np.float64, len(cells))

    def is_missing(self, cell: str | None) -> bool:
        return False

    def _spelling(self, name: str) -> str:
        name = self._names.get(category_key(name), name)
        if (key := category_key(name)) in self._missing:
            return ""
        return name if name in self._places else self._alike.get(key, name)


class Multilabel(Task):
    name = "multilabel"
    class_counts = range(2, sys.maxsize)
    dtype = np.bool_
    usual, baseline_title = "the commonest labels", "commonest labels"
    expected = "a list of labels"
    loss_metric, loss_power = "log_loss", 1.0
    skill_metric = "f1_micro"
    judged_by = ("f1_micro", "f1_macro")
    answers_each_class = True

    @property
    def outputs(self) -> int:
        return self.width

    def reader(
        self, renamed: Mapping[str, Label] | None = None, missing: Iterable[str] = ()
    ) -> ListReader:
        return ListReader(self.classes, renamed or {}, missing)

    def label(self, truth: Any) -> list[Label]:
        return [*compress(self.classes, np.broadcast_to(truth, self.width).tolist())]

    def labels(self, truth: NDArray[Any]) -> NDArray[Any]:
        lists = Lists(np.count_nonzero(truth, axis=1), Coded(truth.nonzero()[1], self.classes))
        return np.fromiter(lists.tolist(), object, len(truth))

    def strata(self, truth: NDArray[Any]) -> Integers:
        """Each row's rarest label, so that every fold gets its share of those."""
        order = np.append(np.argsort(truth.sum(axis=0), kind="stable"), self.width)
        first = truth[:, order[:-1]].argmax(axis=1)
        return np.asarray(order[np.where(truth.any(axis=1), first, -1)])

    def tallies(self, predicted: NDArray[Any]) -> tuple[Integers, Integers]:
        """A row with no label has the class `width`."""
        rows, codes = np.column_stack([predicted, ~predicted.any(axis=1)]).nonzero()
        return rows, codes

    def measures(self, truth: NDArray[Any]) -> Iterable[NDArray[Any]]:
        return iter(truth.T)

    def decision(self, threshold: float | None = None, strict: bool = False) -> Decision:
        return Thresholds(each=np.full(self.width, 0.5 if threshold is None else threshold))

    def predicted(self, answers: Floats, chosen: NDArray[Any]) -> NDArray[Any]:
        return chosen.astype(bool, copy=False)

    def column(self, predicted: NDArray[Any]) -> Coded:
        return Coded(np.arange(len(predicted)), self.labels(predicted).tolist())

    def lone_label(self, answers: Sequence[float], chosen: Any) -> list[Label]:
        return [*compress(self.classes, chosen)]

    def as_text(self, prediction: Any) -> str:
        return joined_labels(prediction)

    def explained(self, answers: Floats, chosen: Any, top: int | None) -> tuple[Any, Integers]:
        """The `top` likeliest labels. By default the predicted ones, or else the likeliest."""
        ranks = answers + (0 if top else chosen)
        order = np.argsort(-ranks, axis=1, kind="stable")[:, : self.most_explained(top)]
        counts = np.maximum(chosen.sum(axis=1, keepdims=True), top or 1)
        kept = np.arange(order.shape[1]) < counts
        return kept.nonzero()[0], order[kept]

    def most_explained(self, top: int | None) -> int:
        return min(top or _MOST_EXPLAINED, self.width)

    @property
    def prediction_type(self) -> type:
        return tuple

    @property
    def prediction_schema(self) -> dict[str, Any]:
        return {"type": "array", "items": {"enum": list(self.classes)}}

    def losses(self, truth: NDArray[Any], answers: Floats) -> Floats:
        return np.asarray(_log_losses(truth, answers).mean(axis=1))

    def sums(self, scored: Scored, origin: float, units: Integers | None = None) -> Floats:
        """What is counted once for a row, and not for each label, lies with the first label."""
        truth, said, width = scored.truth, scored.predicted, self.width
        units = np.zeros(len(truth), np.intp) if units is None else units
        unlearnt = np.zeros(len(truth)) if scored.unlearnt is None else scored.unlearnt
        cells, counts = (units[:, None] * width + np.arange(width)).ravel(), scored.counts
        of_labels = [truth, said, truth & said, _log_losses(truth, scored.answers)]
        of_rows = [1, (truth == said).all(axis=1) & (unlearnt == 0), unlearnt]
        terms = [(cells, (term * counts[:, None]).ravel()) for term in of_labels]
        terms += [(units * width, term * counts) for term in of_rows]
        return summed(terms, units.max() + 1, width)

    @np.errstate(all="ignore")
    def from_sums(self, totals: Floats) -> dict[str, Any]:
        actual, said, right, losses, rows, exact, unlearnt = np.moveaxis(totals.sum(-1), -1, 0)
        sizes, calls, hits = np.moveaxis(totals[..., :3, :], -2, 0)
        judged = (sizes > 0) & ~np.isin(np.arange(self.width), self.unscored)
        return {
            "f1_micro": share(2 * right, actual + unlearnt + said),
            "f1_macro": share((share(2 * hits, sizes + calls) * judged).sum(-1), judged.sum(-1)),
            "precision": share(right, said),
            "recall": share(right, actual + unlearnt),
            "exact_match": exact / rows,
            "log_loss": losses / rows / self.width,
        }

    def cases(self, metric: str, totals: Floats) -> float:
        actual, said, _, _, rows, *_ = totals.sum(-1)
        return float(min(rows, {"exact_match": rows, "precision": said}.get(metric, actual)))

    def rates(self, scored: Scored) -> dict[str, tuple[Any, Any]]:
        actual, said, right = (
            each.sum(axis=1)
            for each in (scored.truth, scored.predicted, scored.truth & scored.predicted)
        )
        actual = actual if scored.unlearnt is None else actual + scored.unlearnt
        return {
            "labels_given": (said, 1),
            "labels_true": (actual, 1),
            "precision": (right, said),
            "recall": (right, actual),
        }

    def flat(self, scored: Scored) -> Scored:
        """Every row gets as many of the commonest labels as give the best micro F1."""
        answers = np.tile(np.average(scored.truth, 0, scored.weights), (len(scored.truth), 1))
        shares = np.sort(answers[0])[::-1]
        f1 = shares.cumsum() / (np.arange(1, self.width + 1) + shares.sum())
        return replace(scored, answers=answers, predicted=answers >= shares[f1.argmax()])

    def baseline_metrics(self, totals: Floats, sample: Scored) -> dict[str, float]:
        return self.measure(self.flat(sample))

    def _correlation(self, scored: Scored, is_lower: bool) -> float:
        """Within each label, so that knowing which labels are common counts for nothing."""
        truth, answers = (own - own.mean(axis=0) for own in (scored.truth, scored.answers))
        return float(
            (truth * answers).sum() / (np.sqrt((truth**2).sum() * (answers**2).sum()) or 1)
        )

    def is_comparable(self, other: Task) -> bool:
        return super().is_comparable(other) and not {*self.classes}.isdisjoint(other.classes)

    def can_replace(self, other: Task) -> bool:
        """An answer names its labels, so the two may differ in some."""
        return self.is_comparable(other)

    def agreement(self, one: Any, other: Any) -> tuple[bool, float]:
        return {*one} == {*other}, 0

    def for_rows(self, truth: NDArray[Any], fewest: int) -> "Multilabel":
        return replace(self, unscored=tuple(np.flatnonzero(truth.sum(axis=0) < fewest).tolist()))

    def scored(
        self, truth: NDArray[Any], answers: Floats, chosen: NDArray[Any], own: Task | None = None
    ) -> Scored:
        """A label that only `own` has is left out, and one that it lacks is never given."""
        places = {label: at for at, label in enumerate((own or self).classes)}
        at = np.array([places.get(label, -1) for label in self.classes])
        answers = np.where(at < 0, _UNLEARNT, answers[:, at])
        return super().scored(truth, answers, (at >= 0) & chosen[:, at])


def _log_losses(truth: NDArray[Any], answers: Floats) -> Floats:
    return log_losses(np.where(truth, answers, 1 - answers))
