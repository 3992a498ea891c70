"""Each recipe in examples/textbook gives its known figures when a real server is asked."""

from contextlib import ExitStack

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris
from sklearn.metrics import log_loss, matthews_corrcoef
from sklearn.model_selection import train_test_split

from fitserve.options import TrainOptions
from fitserve.store.folder import ModelFolder
from fitserve.training.recipe.options import recipe_for
from fitserve.training.run import run_recipe
from tests.processes import ROOT, Server

pytestmark = pytest.mark.slow

IRIS = load_iris()
FLOWERS = pd.DataFrame(
    IRIS.data, columns=["sepal_length", "sepal_width", "petal_length", "petal_width"]
).assign(species=IRIS.target_names[IRIS.target])
THREE_FLOWERS = [(5.8, 2.8, 5.1, 2.4), (5.5, 4.2, 1.4, 0.2), (7.3, 2.9, 6.3, 1.8)]


class Served:
    """A recipe, trained and then served."""

    def __init__(self, saved, http):
        self.saved, self.http = saved, http

    def ask(self, rows):
        if not isinstance(rows, pd.DataFrame):
            rows = pd.DataFrame(rows, columns=self.saved.manifest.inputs.names)
        url = f"/models/{self.saved.name}/predict_proba"
        return (
            self.http.post(url, json=rows.to_dict("records")).raise_for_status().json()["results"]
        )

    def chances(self, rows):
        return np.array([[*result["probabilities"].values()] for result in self.ask(rows)])

    def predictions(self, rows):
        return [result["prediction"] for result in self.ask(rows)]

    def accuracy(self, rows):
        return np.mean(rows[self.saved.manifest.target] == self.predictions(rows))


@pytest.fixture
def served(tmp_path):
    def serve(name, **settings):
        recipe = recipe_for(ROOT / "examples/textbook" / f"{name}.toml", TrainOptions())
        recipe = recipe.model_copy(update={"model": recipe.model.model_copy(update=settings)})
        saved = run_recipe(recipe, ModelFolder(tmp_path), print)
        return Served(saved, servers.enter_context(Server("--models", tmp_path)).http)

    with ExitStack() as servers:
        yield serve


def test_softmax_on_unscaled_iris(served):
    model = served("iris-softmax")
    fitted, tested = train_test_split(FLOWERS, test_size=0.25, random_state=42)
    assert model.accuracy(fitted) == pytest.approx(0.9642857, abs=3e-4)
    assert model.accuracy(tested) == model.saved.manifest.scores.metrics["accuracy"] == 1
    assert model.predictions([(6, 2.5, 4, 1.5)]) == ["versicolor"]
    expected = [0.01372466, 0.91809317, 0.06818217]
    assert model.chances([(6, 2.5, 4, 1.5)])[0] == pytest.approx(expected, abs=3e-4)


def test_standardised_petals(served):
    chances = served("iris-petals").chances([(5.4, 2.3), (1.7, 0.4), (1.4, 0.3)])
    expected = [[0, 0.000385, 0.999615], [0.993561, 0.006439, 0], [0.998655, 0.001345, 0]]
    assert chances == pytest.approx(np.array(expected), abs=2e-4)


def test_gradient_descent_row_by_row(served):
    model = served("iris-sgd")
    fitted, tested = train_test_split(FLOWERS[:100], test_size=0.3, random_state=4)
    sepals = fitted[["sepal_length", "sepal_width"]].to_numpy()
    steps = np.array([[0, 0], [1, 0], [0, 1]])
    chances = model.chances(sepals.mean(axis=0) + steps * sepals.std(axis=0))
    intercept, *stepped = np.log(chances[:, 1] / chances[:, 0])
    assert intercept == pytest.approx(0.51135898, abs=1e-6)
    assert stepped - intercept == pytest.approx([3.0776768, -3.14456113], abs=1e-6)
    assert model.accuracy(tested) == 29 / 30
    assert log_loss(tested.species, model.chances(tested)) == pytest.approx(0.084018, abs=1e-6)
    losses = model.saved.report.epoch_losses
    assert len(losses) == 100
    assert losses[0] > losses[-1] == pytest.approx(log_loss(fitted.species, model.chances(fitted)))
    assert "epoch" in model.http.get("/models/iris-sgd/report").text.lower()


def test_one_against_the_rest(served):
    model = served("iris-ovr")
    expected = [[0, 0.088220, 0.911780], [0.985946, 0.014054, 0], [0, 0.387070, 0.612930]]
    assert model.chances(THREE_FLOWERS) == pytest.approx(np.array(expected), abs=5e-4)
    _, tested = train_test_split(FLOWERS, test_size=0.3, random_state=0)
    assert model.accuracy(tested) == pytest.approx(0.9556, abs=5e-4)


def test_multinomial_with_no_penalty(served):
    model = served("iris-multinomial")
    assert model.predictions(THREE_FLOWERS) == ["virginica", "setosa", "virginica"]
    _, tested = train_test_split(FLOWERS, test_size=0.3, random_state=0)
    assert model.accuracy(tested) == pytest.approx(0.9556, abs=5e-4)


def test_cubic_features_curve_the_boundary(served):
    """With straight boundaries, the log-odds would be linear along any line."""
    model = served("iris-curved")
    line = model.predictions([(length, 3.0) for length in np.linspace(4.3, 7.9, 5)])
    assert (line[0], line[-1]) == ("setosa", "virginica")
    chances = model.chances([(5.0, 2.5), (6.0, 3.0), (7.0, 3.5)])
    odds = np.log(chances[:, 1] / chances[:, 2])
    assert abs(odds[1] - (odds[0] + odds[2]) / 2) > 0.1
    assert "Decision regions" in model.http.get("/models/iris-curved/report").text


@pytest.mark.parametrize(("iterations", "loss"), [(100, 0.411157), (10_000, 0.40062)])
def test_titanic_passengers_with_no_gap(served, data_file, iterations, loss):
    passengers = pd.read_csv(data_file("titanic.csv")).dropna()
    _, tested = train_test_split(passengers, test_size=0.3, random_state=0)
    model = served("titanic-complete", iterations=iterations)
    assert model.saved.manifest.rows == 182
    assert log_loss(tested.survived, model.chances(tested)) == pytest.approx(loss, abs=2e-4)
    assert any("not converged" in note.message for note in model.saved.report.notes) == (
        iterations == 100
    )


@pytest.mark.parametrize(
    ("name", "accuracy", "mcc", "within"),
    [("spam-words", 0.9508, 0.7676, 1e-3), ("spam-characters", 0.9872, 0.9426, 2e-3)],
)
def test_spam_on_a_split_in_order(served, data_file, name, accuracy, mcc, within):
    lines = data_file("SMSSpamCollection").read_text(encoding="utf-8").rstrip("\n").split("\n")
    tested = pd.DataFrame([line.split("\t", 1) for line in lines[1674:]], columns=["label", "text"])
    said = served(name).predictions(tested)
    assert len(said) == 3900
    assert np.mean(tested.label == said) == pytest.approx(accuracy, abs=within)
    assert matthews_corrcoef(tested.label, said) == pytest.approx(mcc, abs=within)
