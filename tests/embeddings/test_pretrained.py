"""Finding a sentence model, and following its settings."""

import json
import shutil
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import numpy as np
import pytest

from fitserve.errors import FitserveError
from fitserve.progress import silent
from fitserve.store.folder import ModelFolder
from fitserve.training.pretrained import sentence_model
from tests.embeddings import references
from tests.embeddings.references import NUMBERS, TEXTS, VARIANTS, write_files
from tests.embeddings.tickets import MODEL, tickets
from tests.processes import fitserve, free_port

pytestmark = pytest.mark.text

TRAIN = "train", "t.csv", "--target", "topic", "--embeddings"
EXPECTED = json.loads(references.FILE.read_text())


def opened(given, tmp_path):
    return sentence_model(str(given), ModelFolder(tmp_path / "models"), "m", silent)


def beginnings(model):
    known = model.embed(TEXTS)
    return np.array([known[text][:NUMBERS] for text in TEXTS])


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_folders_vectors_are_those_of_sentence_transformers(variant, folder, tmp_path):
    write_files(folder, VARIANTS[variant])
    found = beginnings(opened(folder, tmp_path))
    np.testing.assert_allclose(found, EXPECTED[variant], atol=2e-5)


def test_a_model_may_keep_only_its_first_numbers(folder, tmp_path):
    write_files(folder, {"config_sentence_transformers.json": {"truncate_dim": NUMBERS}})
    vector = opened(folder, tmp_path).embed(TEXTS[:1])[TEXTS[0]]
    np.testing.assert_allclose(vector, EXPECTED["as published"][0], atol=2e-5)


def test_a_converted_copy_takes_the_settings_of_its_base_model(tmp_path):
    model = opened(MODEL, tmp_path)
    assert (model.max_tokens, model.assumed) == (256, False)
    np.testing.assert_allclose(beginnings(model), EXPECTED["as published"], atol=2e-5)


def test_a_vector_is_the_same_to_the_bit_in_any_batch(folder, tmp_path):
    model, texts = opened(folder, tmp_path), [*tickets(60)["text"], *TEXTS]
    together = model.embed(texts)
    assert all((model.embed([text])[text] == together[text]).all() for text in texts)


def test_a_text_that_gives_no_token_has_a_vector(folder, tmp_path):
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    write_files(folder, {"tokenizer.json": tokenizer | {"post_processor": None}})
    assert np.isfinite(opened(folder, tmp_path).embed(["\u200b"])["\u200b"]).all()


DENSE = {"path": "2_Dense", "type": "sentence_transformers.models.Dense"}
OWN_CODE = {"path": "", "type": "custom_st.Transformer"}
MODULES = VARIANTS["largest, not normalized"]["modules.json"]


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"modules.json": [*MODULES, DENSE]}, "'Dense'"),
        ({"modules.json": [OWN_CODE, MODULES[1]]}, "'custom_st.Transformer'"),
        ({"1_Pooling/config.json": {"pooling_mode": "weightedmean"}}, "by 'weightedmean'"),
        ({"1_Pooling/config.json": {"pooling_mode": ["cls", "max"]}}, "by 'cls and max'"),
        ({"modules.json": 7}, "does not run from its own files"),
        ({"tokenizer.json": {}}, "does not run from its own files"),
        ({"sentence_bert_config.json": {"max_seq_length": 600}}, "does not run"),
    ],
)
def test_what_cannot_be_followed_is_refused(files, said, folder, tmp_path):
    write_files(folder, files)
    with pytest.raises(FitserveError, match=said):
        opened(folder, tmp_path)


def test_a_model_with_no_network_or_a_broken_one_is_refused(folder, tmp_path):
    (folder / "model.onnx").unlink()
    with pytest.raises(FitserveError, match=r"has no ONNX file.*optimum-cli"):
        opened(folder, tmp_path)
    (folder / "model.onnx").write_text("version https://git-lfs.github.com/spec/v1")
    with pytest.raises(FitserveError, match="does not run"):
        opened(folder, tmp_path)


def test_a_network_reads_no_file_beside_itself(folder, tmp_path, monkeypatch):
    """ONNX Runtime would look for such weights in the working directory."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "model.onnx")
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    key = "session.optimized_model_external_initializers_file_name"
    options.add_session_config_entry(key, "weights")
    onnxruntime.InferenceSession(folder / "model.onnx", options)
    monkeypatch.chdir(tmp_path)
    onnxruntime.InferenceSession((tmp_path / "model.onnx").read_bytes())
    (folder / "model.onnx").unlink()
    shutil.move(tmp_path / "model.onnx", folder)
    with pytest.raises(FitserveError, match="does not run from its own files"):
        opened(folder, tmp_path)


def test_a_path_to_nothing_is_refused(tmp_path):
    with pytest.raises(FitserveError, match="is neither"):
        opened("./no/folder", tmp_path)


def test_an_unknown_name_is_refused(tmp_path):
    empty = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    tickets().to_csv(tmp_path / "t.csv", index=False)
    with ThreadingHTTPServer(("127.0.0.1", 0), empty) as hub:
        Thread(target=hub.serve_forever).start()
        try:
            env = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}"}
            refused = fitserve(*TRAIN, "nobody/nothing", cwd=tmp_path, env=env)
        finally:
            hub.shutdown()
    assert "has no such model" in refused.stderr


def test_with_no_network_only_a_retrain_has_the_model(models, tmp_path):
    cut_off = {"HF_ENDPOINT": f"http://127.0.0.1:{free_port()}", "HF_HUB_CACHE": tmp_path}
    tickets(120).to_csv(tmp_path / "t.csv", index=False)
    refused = fitserve(*TRAIN, MODEL, cwd=tmp_path, env=cut_off)
    assert refused.returncode == 1
    assert "Check the network" in refused.stderr
    copied = fitserve("copy", "tickets", "--models", models, "--to", "models", cwd=tmp_path)
    assert copied.returncode == 0
    ModelFolder(tmp_path / "models").promote("tickets", 1, "copied")
    again = fitserve("retrain", "tickets", "t.csv", "--json", cwd=tmp_path, env=cut_off)
    assert json.loads(again.stdout)["embeddings"] == MODEL
    first, second = (ModelFolder(tmp_path / "models").open("tickets", n) for n in (1, 2))
    assert first.scorer.sentence_model is second.scorer.sentence_model
