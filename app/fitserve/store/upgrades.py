"""Brings the files of an older format up to the current one, as they are read.

An upgrade changes parsed JSON and arrays in place, and uses none of today's classes, so the rest of
the code knows one format. The files on disk stay as they are.
"""

from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

Json = dict[str, Any]

FORMAT = 2


def _manifest_from_1(manifest: Json) -> None:
    """A field that format 2 adds needs no line here if its default suits a format-1 model."""
    scores = manifest["scores"]
    if scores["metrics"]:
        is_split = scores["method"].startswith("a fixed split")
        scores["validation"] = {"kind": "split" if is_split else "random"}


def _plan_from_1(plan: Json, arrays: dict[str, NDArray[Any]]) -> None:
    """Format 1 had features, texts, one head and one link, each under a key of its own."""
    steps, inputs, link = plan.pop("features"), plan.pop("inputs"), plan.pop("link")

    def add(step: Json) -> int:
        steps.append(step)
        return int(plan["columns"]) + len(steps) - 1

    for text in plan.pop("texts"):
        inputs.append(add({"kind": "text", "sources": [text.pop("column")], **text}))
    is_single = len(arrays[plan["head"]["bias"]]) == 1
    head = add({"sources": inputs, **plan.pop("head")})
    answers = add({"kind": "link", "sources": [head], "function": link})
    plan["steps"] = steps
    plan["outputs"] = {
        "kind": "value" if link in ("identity", "exp") else "probabilities",
        "answers": answers,
        "score": answers if link == "exp" or (link == "share" and is_single) else head,
    }


# The first of each takes format 1 to format 2, and so on.
MANIFEST_UPGRADES: list[Callable[[Json], None]] = [_manifest_from_1]
PLAN_UPGRADES = [_plan_from_1]
