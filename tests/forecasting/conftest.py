import pytest

import fitserve
from tests.forecasting.made_up import sales, split


@pytest.fixture(scope="session")
def shops(tmp_path_factory):
    """A model folder with the forecast `shops`, the rows that it saw, and its six months."""
    folder = tmp_path_factory.mktemp("forecasts")
    rows, later = split(sales(periods=48, promotions=True), 6)
    options = {"target": "sales", "time": "day", "series": "shop", "horizon": 6}
    fitserve.train(rows, name="shops", models=folder, **options)
    return folder, rows, later
