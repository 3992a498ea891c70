"""A boosted model as plain data, and what the three libraries' front ends share."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fitserve.compiler.boosters import exports
from fitserve.compiler.builder import (
    Block,
    Builder,
    Given,
    Misplaced,
    Prediction,
    Refusal,
    Wire,
    has_terms,
    widths,
)
from fitserve.compiler.dispatch import steps_of
from fitserve.scoring.linear import Linear
from fitserve.scoring.links import Float32Link, Link, LinkName
from fitserve.scoring.trees import Trees

Json = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Booster:
    """What `exports.export` gives. It can stand in a pipeline, in place of the library's object."""

    library: str
    name: str
    saved: Json
    classes: list[Any] | None
    names: list[str] | None
    count: int
    hashes: Callable[[Sequence[str]], list[int]] = exports.category_hashes
    offsets: Sequence[float | Wire] = ()
    """What was added to its margins in fitting: one for them all, or one for each."""

    def __post_init__(self) -> None:
        # scikit-learn's conventions go by which attributes there are.
        fitted = {"classes_": self.classes, "feature_names_in_": self.names}
        vars(self).update({key: np.array(own) for key, own in fitted.items() if own is not None})
        vars(self).update(n_features_in_=self.count)

    def refusal(self, what: str) -> Refusal:
        return Refusal([f"{self.name} {what}"])

    def misplaced(self, where: str) -> Misplaced:
        return Misplaced([f"{self.name} {where}"])

    def wires_of(self, block: Block, positions: Iterable[int]) -> dict[int, int]:
        """The places of the wires behind these columns of the block's matrix."""
        places = np.arange(len(block.wires)).repeat(widths(block)).tolist()
        wanted = {position: places[position] for position in positions}
        if has_terms(Block([block.wires[at] for at in wanted.values()])):
            raise self.misplaced("with a text's terms as categories")
        return wanted

    def codes(self, builder: Builder, wire: Wire, categories: "pd.Index[Any]") -> int:
        """The slot of each value's place among a pandas column's categories. Any other is NaN."""
        if not isinstance(wire, Given):
            raise self.misplaced("on pandas categories that another step has made")
        # A boolean column's own order is fixed.
        own = categories.sort_values() if categories.dtype == bool else categories
        places = np.append(categories.get_indexer(own), [-1, -1])
        levels = builder.native(wire, pd.Categorical.from_codes(places, categories))
        places = categories.get_indexer(pd.Index(levels, dtype=object))
        return builder.table(wire.column, np.where(places < 0, np.nan, places))

    def margins(self, builder: Builder, head: Trees, block: Block) -> int:
        """The slot of the trees' sums and the offsets. XGBoost's take the place of its bias."""
        if not self.offsets:
            return builder.head(self, head, block)
        count, is_xgboost = len(head.bias), self.library == "xgboost"
        if len(self.offsets) not in (1, count):
            raise self.refusal(f"with {len(self.offsets)} offsets, where it takes {count},")
        offsets = [*self.offsets] * (count // len(self.offsets))
        kind: Any = np.float64 if self.library == "lightgbm" else np.float32
        constants = np.array([own if isinstance(own, float) else 0 for own in offsets], kind)
        bias = (np.zeros(count) if is_xgboost else head.bias) + constants
        sums = builder.head(self, head.model_copy(update={"bias": bias}), block)
        wires = {at: own for at, own in enumerate(offsets) if not isinstance(own, float)}
        if not wires:
            return sums
        slots = [builder.number(self, wire) for wire in wires.values()]
        slots = [*map(builder.rounded, slots)] if kind is np.float32 else slots
        each = np.eye(count)
        added = Linear(bias=np.zeros(count), weights=each[:, [*wires]], means=np.zeros(len(wires)))
        return builder.affine([sums, builder.head(self, added, Block(slots))], np.c_[each, each])

    def linked(self, builder: Builder, raw: int, link: LinkName, objective: str) -> Prediction:
        """The prediction of a wrapper, which may have been given the other task's objective."""
        gives_classes = link in ("logistic", "softmax")
        if (self.classes is not None) != gives_classes and link != "logistic":
            raise self.refusal(f"with objective={objective!r}")
        if link == "identity":
            return builder.linked(raw, link)
        step = Float32Link if self.library == "xgboost" else Link
        answers = builder.add(step(sources=(raw,), function=link))
        if self.classes is not None:
            return Prediction("probabilities", answers, raw)
        return builder.linked(
            builder.affine([answers], [[0, 1]]) if gives_classes else answers, "identity"
        )


def fitted_inputs(step: Any) -> tuple[Sequence[str] | None, int | None]:
    """The names of the columns that a step was fitted on, if they had any, and their number."""
    # An ensemble takes both from its members, so it has neither if they are CatBoost's.
    if not hasattr(step, "feature_names_in_"):
        folds = [fold.estimator for fold in getattr(step, "calibrated_classifiers_", ())]
        inner = [getattr(step, name, None) for name in ("estimator_", "regressor_")]
        for member in (*folds, *getattr(step, "named_estimators_", {}).values(), *inner):
            if member is not None and (found := fitted_inputs(steps_of(member)[0]))[1]:
                return found
    return exports.fitted_inputs(step)
