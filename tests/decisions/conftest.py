import pytest

from tests.decisions.made_up import deliveries, fruit, train
from tests.monitoring.loans import loans, serving
from tests.serving.fitted import add_votes, add_wide


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    """`votes` gives labels only, and `wide` is a regression that was not trained here."""
    models = tmp_path_factory.mktemp("decisions") / "models"
    train(deliveries(1500), models, "deliveries")
    train(fruit(300), models, "fruit")
    train(loans(1000), models, "loans", threshold={"positive": "bad", "miss_cost": 5})
    add_votes(models)
    add_wide(models, 2)
    return models


@pytest.fixture(scope="session")
def http(models):
    with serving(models) as client:
        yield client
