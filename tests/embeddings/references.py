"""Writes references.json: how sentence-transformers begins the vectors of a few texts.

Run it with the Python of `benchmarks.servers.sentences()`.
"""

import json
import shutil
import tempfile
from pathlib import Path

ORIGINAL = "sentence-transformers/all-MiniLM-L6-v2"
FILE = Path(__file__).with_suffix(".json")
NUMBERS = 6
TEXTS = [
    "Where is my parcel?",
    "  Café crème, STRAẞE, 很好吃 😀 [SEP] and\ta\nbreak ",
    " ".join(f"Box {n} of the order came a day late." for n in range(60)),
]
_NO_NORMALIZE = [
    {"idx": 0, "name": "0", "path": "", "type": "sentence_transformers.models.Transformer"},
    {"idx": 1, "name": "1", "path": "1_Pooling", "type": "sentence_transformers.models.Pooling"},
]


def _pooled(mode):
    switches = {"pooling_mode_mean_tokens": False, f"pooling_mode_{mode}": True}
    return {"1_Pooling/config.json": {"word_embedding_dimension": 384, **switches}}


VARIANTS = {
    "as published": {},
    "first token": _pooled("cls_token"),
    "last token": _pooled("lasttoken"),
    "largest, not normalized": _pooled("max_tokens") | {"modules.json": _NO_NORMALIZE},
    "short, with a prompt": {
        "sentence_bert_config.json": {"max_seq_length": 12},
        "config_sentence_transformers.json": {
            "prompts": {"query": "query: "},
            "default_prompt_name": "query",
        },
    },
}
"""The files that each writes over the original's."""


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))


if __name__ == "__main__":
    from huggingface_hub import snapshot_download
    from sentence_transformers import SentenceTransformer

    found = {}
    for variant, files in VARIANTS.items():
        with tempfile.TemporaryDirectory() as folder:
            original = snapshot_download(ORIGINAL, allow_patterns=["*.json", "*.safetensors"])
            shutil.copytree(original, folder, dirs_exist_ok=True)
            write_files(Path(folder), files)
            vectors = SentenceTransformer(folder, device="cpu").encode(TEXTS)[:, :NUMBERS]
            found[variant] = vectors.astype(float).round(6).tolist()
    lines = (f" {json.dumps(name)}: {json.dumps(own)}" for name, own in found.items())
    FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
