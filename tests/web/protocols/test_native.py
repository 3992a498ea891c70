import numpy as np
import orjson
import pytest

from fitserve.protocols.native import encode_records
from fitserve.serving.model import Model
from fitserve.serving.prediction import predict_batch
from fitserve.serving.request import Records, Request
from fitserve.serving.results import is_plain, results
from fitserve.store.folder import ExampleFolder
from fitserve.tasks import task_of


@pytest.mark.parametrize("classes", [("5%b", 'a,"b"\\', "很%"), (0, 1, 2.5), (True, False, "%%")])
def test_a_plain_batch_is_written_as_its_results_are_whatever_the_classes(classes):
    model = Model(ExampleFolder().open("iris"))
    model.classes, model.task = classes, task_of(classes)
    columns = model.schema.columns
    rows = np.random.default_rng(0).uniform(
        *zip(*((c.low, c.high) for c in columns), strict=True), (99, 4)
    )
    records = [dict(zip(model.schema.names, row, strict=True)) for row in rows.tolist()]
    prediction = predict_batch(model, Request(Records(records)), model.validator.records(records))
    assert is_plain(prediction)
    assert {*prediction.chosen} == {0, 1, 2}
    expected = {"model": "iris", "version": 1, "results": next(results(prediction))}
    assert encode_records(prediction) == orjson.dumps(expected)
