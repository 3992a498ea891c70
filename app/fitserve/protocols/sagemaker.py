"""What SageMaker adds to MLflow's protocol: one answer a line, and custom attributes."""

import csv
import io
import json
import re
from typing import Any

import numpy as np
import orjson

from fitserve.formulas import FORMULA
from fitserve.protocols.endpoint import PARAMETERS, listed_warnings
from fitserve.schema.spellings import NUMBER
from fitserve.serving.prediction import Prediction

_ATTRIBUTES_LENGTH = 1024
_ATTRIBUTE = re.compile(rf"(?:^|[\s,;&])({'|'.join(PARAMETERS)})=([^\s,;&]*)")


def decode_attributes(attributes: str) -> dict[str, str]:
    """The parameters among a request's custom attributes, such as `threshold=0.9`."""
    return dict(_ATTRIBUTE.findall(attributes))


def encode_attributes(prediction: Prediction) -> bytes:
    """The number of warnings and the first few, as JSON in ASCII."""
    warnings = listed_warnings(prediction)
    shown = warnings[:10]
    summary: dict[str, Any] = {"warning_count": len(warnings), "warnings": shown}
    while len(text := json.dumps(summary)) > _ATTRIBUTES_LENGTH:
        shown.pop()
    return text.encode()


def encode_json_lines(prediction: Prediction) -> bytes:
    whole_rows = prediction.operation == "predict_proba"
    rows = np.asarray(prediction.answers).tolist() if whole_rows else prediction.labels
    return b"".join(orjson.dumps(row) + b"\n" for row in rows)


def encode_csv(prediction: Prediction) -> bytes:
    if prediction.operation == "predict_proba" or not prediction.model.classes:
        rows = np.asarray(prediction.answers).tolist()
    else:
        cells = [[_inert(name)] for name in prediction.model.class_names]
        rows = [cells[chosen] for chosen in prediction.chosen]
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()


def _inert(label: str) -> str:
    """The label, after an apostrophe if a spreadsheet would run it as a formula."""
    return f"'{label}" if FORMULA.match(label) and not NUMBER.fullmatch(label) else label
