"""Brings the files of an older format up to the current one, as they are read.

An upgrade changes parsed JSON and arrays in place, so the rest of the code knows one format. The
files on disk stay as they are.
"""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fitserve.schema.columns import Schema
from fitserve.schema.example import public_example
from fitserve.schema.spellings import NUMBER

Json = dict[str, Any]

FORMAT = 3

_YEAR = re.compile(r"(?i)(\b|_)(year|yr|jahr|anno)(\b|_)")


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
            # A number that marks a gap is now one in JSON too, which changes a probe that holds it.
            marks = [float(gap) for gap in column["gaps"] if NUMBER.fullmatch(gap)]
            probes = manifest["probes"]
            probes[:] = [probe for probe in probes if probe["row"][column["name"]] not in marks]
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


def _plan_from_2(plan: Json, arrays: dict[str, NDArray[Any]]) -> None:
    """Every plan of format 2 is one of format 3."""


# The first of each takes format 1 to format 2, and so on.
MANIFEST_UPGRADES: list[Callable[[Json], None]] = [_manifest_from_1, _manifest_from_2]
PLAN_UPGRADES = [_plan_from_1, _plan_from_2]
