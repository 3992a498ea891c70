"""Brings the files of an older format up to the current one, as they are read.

An upgrade changes parsed JSON and arrays in place, so the rest of the code knows one format. The
files on disk stay as they are. Formats 1 and 2 held values that few rows share, which are hidden.
"""

import re
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitserve.schema.columns import Column, DateColumn, NumberColumn, Schema, public_example
from fitserve.schema.privacy import FEWEST_ROWS
from fitserve.schema.spellings import NUMBER
from fitserve.store.manifest import Manifest
from fitserve.store.profile import (
    Histogram,
    Profile,
    bin_label,
    outer_edges,
    spelling,
    without_common_warnings,
)

Json = dict[str, Any]

FORMAT = 3

_YEAR = re.compile(r"(?i)(\b|_)(year|yr|jahr|anno)(\b|_)")
_OUTLYING = 10
"""An end is an outlier if it lies so many times further out than the middle bins are wide, or
so many times nearer to zero than they begin."""
_PLOT_OF_ROWS = re.compile(
    r'(<figure class="plot">\s*<h3>(?:Predicted against actual|Residuals|Size of the errors|'
    r"Scatter matrix|Decision regions|The effect of [^<]*)</h3>).*?(</figure>)",
    re.DOTALL,
)
_NO_PLOT = (
    '<p class="aside">This plot shows where single rows lie, so it is only in report.html in the '
    "model folder. A version that is trained or imported again has one that anyone may see.</p>"
)


def _manifest_from_1(manifest: Json) -> None:
    """A field that format 2 adds needs no line here if its default suits a format-1 model."""
    scores = manifest["scores"]
    if scores["metrics"]:
        is_split = scores["method"].startswith("a fixed split")
        scores["validation"] = {"kind": "split" if is_split else "random"}
    for column in manifest["inputs"]["columns"]:
        if column["type"] == "category":
            # Only a recipe closed so long a list in a trained model.
            is_long = len(column["categories"]) > 10
            column["declared"] = column["closed"] and is_long and bool(scores["metrics"])
        elif column["type"] in ("integer", "number"):
            is_year = (
                column["type"] == "integer" and 1900 <= column["low"] <= column["high"] <= 2100
            )
            column["rising"] = is_year and bool(_YEAR.search(column["name"]))
            # A sentinel value is now missing in JSON too, which changes a probe that holds it.
            sentinels = [float(word) for word in column["gaps"] if NUMBER.fullmatch(word)]
            probes = manifest["probes"]
            probes[:] = [probe for probe in probes if probe["row"][column["name"]] not in sentinels]
    # An example could hold a person's value, such as a phone number.
    manifest["example"] = public_example(Schema(**manifest["inputs"]), manifest["example"])


def _plan_from_1(plan: Json, arrays: dict[str, NDArray[Any]]) -> None:
    """Format 1 had features, texts, one head and one link, each under a key of its own."""
    steps, inputs, link = plan.pop("features"), plan.pop("inputs"), plan.pop("link")

    def add(step: Json) -> int:
        steps.append(step)
        return int(plan["columns"]) + len(steps) - 1

    for text in plan.pop("texts"):
        inputs.append(add({"kind": "text", "sources": [text.pop("column")], **text}))
    is_single = len(arrays[plan["head"]["bias"]]) == 1
    if plan["head"]["kind"] == "trees":
        # A node had a row of `subsets`, which marked its members. With none, no number goes left.
        subset, subsets = (arrays[plan["head"].pop(name)] for name in ("subset", "subsets"))
        nodes = np.flatnonzero(subset >= 0)
        owners, members = subsets[subset[nodes]].nonzero()
        arrays["members"], plan["head"]["members"] = np.c_[nodes[owners], members], "members"
        arrays[plan["head"]["threshold"]][nodes] = -np.inf
    head = add({"sources": inputs, **plan.pop("head")})
    answers = add({"kind": "link", "sources": [head], "function": link})
    plan["steps"] = steps
    plan["outputs"] = {
        "kind": "value" if link in ("identity", "exp") else "probabilities",
        "answers": answers,
        "score": answers if link == "exp" or (link == "share" and is_single) else head,
    }


def _manifest_from_2(manifest: Json) -> None:
    """A field that format 3 adds needs no line here if its default suits a format-2 model."""
    for column in manifest["inputs"]["columns"]:
        if column["type"] == "date":
            column["midpoint"] = (column["low"] + column["high"]) / 2


def _plan_from_2(plan: Json, arrays: dict[str, NDArray[Any]]) -> None:
    """Every plan of format 2 is one of format 3."""


def public_version(manifest: Manifest, profile: Profile | None) -> tuple[Manifest, Profile | None]:
    """Of formats 1 and 2, with public ranges and a round example, and with fewer warnings."""
    columns, example, counted = [], dict(manifest.example), [*profile.columns] if profile else []
    for at, old in enumerate(manifest.inputs.columns):
        new: Column = old
        if isinstance(old, NumberColumn | DateColumn):
            histogram = counted[at].histograms[0] if counted else Histogram()
            new = old.published(_known_values(old, histogram))
            if counted:
                moved = (_with_ends(histogram, old, new),)
                counted[at] = counted[at].model_copy(update={"histograms": moved})
            if old.type != "number" and isinstance(value := old.read(example.get(old.name)), float):
                example[old.name] = old.show(old.round_values(value)[0])
        columns.append(new)
    schema = manifest.inputs.with_columns(columns)
    if profile:
        profile = Profile(
            rows=profile.rows, columns=tuple(counted), predictions=profile.predictions
        )
        schema = without_common_warnings(schema, profile)
    return manifest.model_copy(update={"inputs": schema, "example": example}), profile


def _known_values(column: NumberColumn | DateColumn, histogram: Histogram) -> NDArray[np.float64]:
    """A column's two ends, each repeated if its profile shows that many rows shared it."""
    shared = {each.label for each in histogram.bins if each.rows >= FEWEST_ROWS}
    ends, inner = np.array([column.low, column.high]), histogram.edges[1:-1]
    counts = [FEWEST_ROWS if spelling(column)(end) in shared else 1 for end in ends.tolist()]
    if len(inner) >= FEWEST_ROWS:
        reach = _OUTLYING * (inner[-1] - inner[0])
        least = max(inner[0] - reach, inner[0] / _OUTLYING if column.low > 0 else -np.inf)
        ends = np.where(np.equal(counts, 1), ends.clip(least, inner[-1] + reach), ends)
    return np.repeat(ends, counts)


def _with_ends(
    histogram: Histogram, old: NumberColumn | DateColumn, new: NumberColumn | DateColumn
) -> Histogram:
    """The bins keep their number and order, since a prediction log holds counts for them."""
    moved = dict(zip(outer_edges(old), outer_edges(new), strict=True))
    edges = sorted(moved.get(edge, edge) for edge in histogram.edges)
    was, now = (pairwise([None, *each, None]) for each in (histogram.edges, edges))
    bins = [
        each
        if before == after
        else each.model_copy(update={"label": bin_label(*after, spelling(new))})
        for each, before, after in zip(histogram.bins, was, now, strict=False)
    ]
    return Histogram(
        bins=(*bins, histogram.bins[-1]), edges=tuple(edges), clustering=histogram.clustering
    )


def public_report(page: str) -> str:
    """Of formats 1 and 2, without the plots from whose drawing an extreme value can be read."""
    return _PLOT_OF_ROWS.sub(rf"\1{_NO_PLOT}\2", page)


# The first of each takes format 1 to format 2, and so on.
MANIFEST_UPGRADES: list[Callable[[Json], None]] = [_manifest_from_1, _manifest_from_2]
PLAN_UPGRADES = [_plan_from_1, _plan_from_2]
