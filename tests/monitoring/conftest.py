import csv
import io
import shutil

import pytest

from tests.monitoring.loans import command, loans, serving, train


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """`loans` 1 is live, 2 is worse and 3 needs another field. `price` is a regression."""
    models, table = tmp_path_factory.mktemp("trained") / "models", loans(2000)
    train(table, models)
    train(table.assign(amount=loans(2000, 9).amount), models, promote=False)
    train(table.assign(years=loans(2000, 9).age), models, promote=False)
    priced = table.drop(columns="status").assign(price=table.amount / 10 + loans(2000, 9).age)
    for rows in (priced, priced[:100]):
        train(rows, models, len(rows) > 100, name="price", target="price", model={"kind": "linear"})
    return models


@pytest.fixture
def models(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "models")


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.postgres)])
def record(request, tmp_path):
    """What --record takes, for an empty database of each kind."""
    is_file = request.param == "sqlite"
    return str(tmp_path / "record.db") if is_file else request.getfixturevalue("postgres_url")


@pytest.fixture
def history(trained, record):
    def rows(*options, name="loans"):
        text = command("history", name, "--record", record, "--models", trained, *options)
        return list(csv.DictReader(io.StringIO(text)))

    return rows


@pytest.fixture
def http(trained, record):
    with serving(trained, record=record) as client:
        yield client
