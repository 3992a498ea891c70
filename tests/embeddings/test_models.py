"""Training with embeddings, and serving what it gives."""

import shutil
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import fitserve
from fitserve.errors import DamagedModel, UsageError
from fitserve.scoring.embeddings import SentenceModel
from tests.embeddings.tickets import MODEL, REWORDED, tickets
from tests.folders import add_line, truncate
from tests.processes import Server

pytestmark = pytest.mark.text

NEW = [{"text": text} for text in REWORDED.values()]


def predictions(model, rows):
    return [result["prediction"] for result in model.predict(rows)]


def test_it_knows_wordings_that_it_never_saw(models):
    assert predictions(fitserve.load("tickets", models), NEW) == [*REWORDED]


def test_an_answer_does_not_depend_on_its_batch(models):
    model, rows = fitserve.load("tickets", models), [*NEW, *tickets(30).to_dict("records")]
    for row, among in zip(rows, model.predict_proba(rows), strict=True):
        assert model.predict_proba([row]) == [among]
        assert model.predict_proba(row)["probabilities"] == pytest.approx(among["probabilities"])


def test_no_file_holds_a_training_text(models):
    text = tickets()["text"][0].encode()
    files = {file.name: file.read_bytes() for file in (models / "tickets/1").iterdir()}
    assert "model.joblib" not in files
    assert not any(text in content for content in files.values())


def test_the_network_is_under_the_versions_checksums(models, tmp_path):
    shutil.copytree(models, tmp_path / "models")
    truncate(tmp_path / "models/tickets/1/embeddings.onnx")
    with pytest.raises(DamagedModel, match=r"embeddings\.onnx does not match"):
        fitserve.load("tickets", tmp_path / "models")


@pytest.fixture
def counts(monkeypatch):
    """How often this process has embedded each text."""
    counts, tokens = Counter(), SentenceModel.tokens
    monkeypatch.setattr(
        SentenceModel, "tokens", lambda model, text: counts.update([text]) or tokens(model, text)
    )
    return counts


def test_a_new_version_and_the_live_one_embed_each_text_once_in_all(models, counts, tmp_path):
    shutil.copytree(models, tmp_path / "models")
    table, test = tickets(seed=1), tickets(60, seed=2)
    test["text"] += [f" (order {number})" for number in range(60)]
    options = {"name": "tickets", "embeddings": MODEL, "models": tmp_path / "models"}
    assert fitserve.train(table, "topic", test=test, **options).description["test"]["live"] == 1
    assert {counts[text] for text in [*table["text"], *test["text"]]} == {1}


def test_a_blend_embeds_each_text_once_and_its_explanations_add_up(counts, tmp_path):
    """A regression on a text and a number, whose fits run in child processes."""
    table, random = tickets(510), np.random.default_rng(0)
    table["items"] = random.uniform(1, 9, len(table)).round(2)
    table.loc[:5, "text"] = None
    effects = table.pop("topic").map({"delivery": 9, "money": 4, "login": 0})
    table["hours"] = 20 + effects + 3 * np.sin(table["items"]) + random.normal(size=len(table))
    options = {"embeddings": MODEL, "type": "text=text", "models": tmp_path}
    model = fitserve.train(table, "hours", **options)
    assert "blend" in model.description["estimator"]
    assert {counts[text] for text in table["text"].dropna()} == {1}
    rows = [row | {"items": 3} for row in (*NEW, {"text": None})]
    late, charged, locked, _ = predictions(model, rows)
    assert late > charged > locked
    for result in model.explain(rows, interval=0.9):
        shares = {each["feature"]: each["contribution"] for each in result["contributions"]}
        assert result["baseline"] + sum(shares.values()) == pytest.approx(result["score"])


def test_two_classes_from_a_folder_that_states_no_pooling_get_a_note(folder, tmp_path, capsys):
    (folder / "modules.json").unlink()
    (folder / "config.json").unlink()
    (folder / "README.md").unlink(missing_ok=True)
    table = tickets().query("topic != 'login'")
    model = fitserve.train(table, "topic", embeddings=folder, models=tmp_path, progress=False)
    assert "the mean of up to 256 tokens" in capsys.readouterr().err
    assert model.description["embeddings"] == "mini"
    assert predictions(model, NEW[:2]) == ["delivery", "money"]


def test_several_labels_take_them_too(tmp_path):
    first, second = tickets(), tickets(seed=1).sample(frac=1, random_state=0, ignore_index=True)
    table = first.assign(text=first["text"] + ". " + second["text"])
    table["topic"] = [sorted({*pair}) for pair in zip(first["topic"], second["topic"], strict=True)]
    model = fitserve.train(table, "topic", multilabel=True, embeddings=MODEL, models=tmp_path)
    for topic, result in zip(REWORDED, model.predict(NEW), strict=True):
        assert max(result["probabilities"], key=result["probabilities"].get) == topic


def test_a_table_with_no_text_is_refused(folder, tmp_path):
    table = tickets().assign(text=np.random.default_rng(0).normal(size=90))
    with pytest.raises(UsageError, match="--type COLUMN=text"):
        fitserve.train(table, "topic", embeddings=folder, models=tmp_path)


@pytest.fixture
def beside_a_line(models, tmp_path):
    shutil.copytree(models, tmp_path / "models")
    add_line(tmp_path / "models", 2)
    return tmp_path / "models"


def test_a_long_batch_holds_up_no_other_request_and_a_longer_is_refused(beside_a_line):
    def texts(rows, words):
        return [{"text": f"{row} " + "late " * words} for row in range(rows)]

    with Server("--models", beside_a_line) as server, ThreadPoolExecutor() as pool:
        post = server.http.post
        refused = post("/models/tickets/predict", json=texts(2000, 300))
        assert refused.status_code == 413
        assert "Send up to 781 such rows" in refused.text
        long = pool.submit(post, "/models/tickets/predict", json=texts(120, 25), timeout=300)
        rounds = 0
        while not long.done():
            # A body of this size waits in a shared queue.
            post("/models/line/predict", json=[{"x": 1}] * 5000).raise_for_status()
            assert post("/models/tickets/predict", json=NEW[0]).json()["prediction"] == "delivery"
            rounds += 1
        assert long.result().status_code == 200
        assert rounds > 2


def test_a_server_without_the_extra_says_so_and_serves_its_other_models(beside_a_line):
    lacking = "import sys; sys.modules['onnxruntime'] = None; from fitserve.cli.main import main"
    command = sys.executable, "-c", f"{lacking}; main()", "serve"
    with Server("--models", beside_a_line, command=command) as server:
        assert server.http.post("/models/line/predict", json={"x": 1}).status_code == 200
        refused = server.http.post("/models/tickets/predict", json=NEW[0])
        assert (refused.status_code, "extra 'text'" in refused.text) == (409, True)
        assert "pip install '.[text]'" in server.log


def test_short_texts_that_only_embeddings_can_read_are_not_dropped_as_names(tmp_path):
    animals = "dog cat horse cow sheep goat pig rabbit mouse tiger lion bear wolf fox deer zebra"
    tools = "hammer saw drill wrench pliers chisel shovel axe ladder rake file clamp vise awl hoe"
    rows = [(word, "animal") for word in animals.split()] + [(w, "tool") for w in tools.split()]
    table = pd.DataFrame(rows, columns=["title", "kind"]).sample(frac=1, random_state=0)
    table["stock"] = np.random.default_rng(0).integers(5, size=len(table))
    model = fitserve.train(table, "kind", embeddings=MODEL, models=tmp_path)
    new = [{"title": word, "stock": 2} for word in ("leopard", "screwdriver")]
    assert predictions(model, new) == ["animal", "tool"]
