"""The model description that `/models` and `--json` give."""

from typing import Any

from fitserve.store.manifest import Manifest

_AS_SAVED = {
    *("task_name", "target", "rows", "estimator", "classes", "positive_class", "threshold", "key"),
    *("dropped", "example", "operating_points", "credit", "libraries", "created", "compiled"),
    *("miss_cost", "threshold_rule"),
}


def describe(name: str, version: int, manifest: Manifest) -> dict[str, Any]:
    return {
        "name": name,
        "version": version,
        **manifest.model_dump(mode="json", include=_AS_SAVED),
        "features": [column.describe() for column in manifest.inputs.columns],
        **manifest.scores.model_dump(mode="json"),
    }
