import csv
import random
import re
from contextlib import ExitStack

import numpy as np
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import fitserve
from fitserve.schema.columns import CategoryColumn, NumberColumn, Schema
from tests.browser import KEY, LABELS, launched, prefix_proxy
from tests.processes import Server
from tests.serving.fitted import add_fitted, add_margin, add_votes

# Firefox reports these as it does a throw: its own request for an icon, and a script's 404.
NO_FAULT = re.compile("favicon.ico|disallowed MIME type")


@pytest.fixture(scope="session", params=["chromium", "firefox"])
def browser(request):
    with launched(request.param) as browser:
        yield browser


@pytest.fixture
def new_tab(browser):
    """The test fails if a script throws, a policy is broken or another host is asked."""
    faults = []

    def opened(**options):
        context = browser.new_context(permissions=["clipboard-read", "clipboard-write"], **options)
        page = contexts.enter_context(context).new_page()
        page.on("pageerror", lambda error: NO_FAULT.search(error.message) or faults.append(error))
        page.on("console", lambda line: "Content Security" in line.text and faults.append(line))
        page.on("request", lambda r: re.match(r"http(?!://127\.)", r.url) and faults.append(r))
        return page

    with ExitStack() as contexts:
        yield opened
    assert not faults


@pytest.fixture
def page(new_tab):
    return new_tab()


@pytest.fixture(scope="session")
def keyed(tmp_path_factory):
    """The URL, behind a prefix and a key, of a classifier with hostile names and a regression."""
    folder, chance = tmp_path_factory.mktemp("playground"), random.Random(0)
    with (folder / "odd.csv").open("w", newline="", encoding="utf-8") as file:
        table = csv.writer(file)
        table.writerow(["<b>x</b>", "年龄", "__proto__", "member", "joined", "price", "label"])
        for _ in range(120):
            size, day = round(chance.uniform(0, 10), 2), f"2024-03-{chance.randint(10, 28)}"
            kind, member = chance.choice(["<u>a</u>", "o'b"]), chance.choice(["true", "false"])
            price, label = (
                round(size * 3 + chance.gauss(0, 4), 2),
                LABELS[size + chance.gauss(0, 2) > 5],
            )
            table.writerow([size, chance.randint(18, 80), kind, member, day, price, label])
    options = {"models": folder / "models", "effort": "quick", "progress": False}
    fitserve.train(folder / "odd.csv", "label", **options)
    # Swagger UI loses a key named __proto__, so the model that it tries has none.
    fitserve.train(folder / "odd.csv", "price", name="prices", drop=["__proto__"], **options)
    server = Server("--models", folder / "models", env={"FITSERVE_API_KEYS": KEY})
    with server, prefix_proxy(server, "/ml") as url:
        yield url


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    """A server of models unlike the examples. `bills` has the classes 0 and 1."""
    folder = tmp_path_factory.mktemp("shapes")
    add_votes(folder)
    add_margin(folder)
    towns = [f"town {n}" for n in range(30)]
    columns = [
        NumberColumn(name="total", low=-16130.000049, high=8684.8000051, fillable=False),
        NumberColumn(name="monthly", low=0.1, high=118.75, fillable=False),
        CategoryColumn(name="town", categories=towns, closed=True, public=(0, 1)),
    ]
    values = [np.linspace(0, 8000, 60), np.linspace(1, 118, 60), np.arange(60) % 30]
    encode = (OneHotEncoder(handle_unknown="ignore"), ["town"])
    pipeline = make_pipeline(
        make_column_transformer(encode, remainder="passthrough"), LogisticRegression()
    )
    add_fitted(folder, "bills", pipeline, Schema(columns=columns), values, np.arange(60) // 30)
    with Server("--models", folder) as server:
        yield server.url
