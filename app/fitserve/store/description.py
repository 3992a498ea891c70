"""The model description that `/models` and `--json` give."""

from typing import Any

from fitserve.schema.columns import CategoryColumn, Column, DateColumn, NumberColumn
from fitserve.store.manifest import Manifest

_AS_SAVED = {
    *("task", "target", "rows", "estimator", "classes", "positive_class", "threshold"),
    *("dropped", "example", "operating_points", "credit", "libraries", "created"),
}


def describe(name: str, version: int, manifest: Manifest) -> dict[str, Any]:
    return {
        "name": name,
        "version": version,
        **manifest.model_dump(mode="json", include=_AS_SAVED),
        "features": [_feature(column) for column in manifest.inputs.columns],
        **manifest.scores.model_dump(mode="json"),
    }


def _feature(column: Column) -> dict[str, Any]:
    shown = {"name", "type", "nullable", "description", "minimum", "maximum", "above", "below"}
    feature = column.model_dump(include=shown | {"closed", "formats", "unit"}, exclude_none=True)
    if isinstance(column, NumberColumn | DateColumn):
        feature["training_range"] = [column.show(column.low), column.show(column.high)]
    if isinstance(column, CategoryColumn):
        feature["categories"] = list(column.choices)
    return feature
