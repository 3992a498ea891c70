"""Finds the model of `--embeddings`, and reads its settings as sentence-transformers does."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from fitserve.errors import (
    CannotTrain,
    DamagedModel,
    NotFound,
    UsageError,
    listed,
    quoted,
    shortened,
)
from fitserve.progress import Progress, bar
from fitserve.scoring.embeddings import POOLINGS, SentenceModel, library
from fitserve.store.folder import ModelFolder

EXAMPLE = "Xenova/all-MiniLM-L6-v2"

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
_NETWORKS = "onnx/model.onnx", "model.onnx"
_SETTINGS = "README.md", "modules.json", "*config.json", "config_sentence_transformers.json"
_MODULES = ["Transformer", "Pooling"], ["Transformer", "Pooling", "Normalize"]
_SECONDS = 10
_MOST_TOKENS = 512
"""Of a model that states no length."""
_ANOTHER = f"Name another model, such as {EXAMPLE}."


def sentence_model(given: str, models: ModelFolder, name: str, progress: Progress) -> SentenceModel:
    """That of a folder, or else the one that the live version of `name` holds, or the hub's."""
    for module in ("onnxruntime", "tokenizers", "huggingface_hub"):
        library(module)
    is_folder = (folder := Path(given).expanduser()).is_dir()
    is_name = not is_folder and _HUB_NAME.fullmatch(given)
    title = given if is_name else folder.resolve().name
    if not is_folder and (held := _held(models, name, title)):
        progress(f"Taking {title} from the live version")
        return held
    if not (is_folder or is_name):
        raise UsageError(
            f"--embeddings takes a folder, or a name on Hugging Face such as {EXAMPLE}, and "
            f"{given!r} is neither. Check the path."
        )
    progress(f"{'Reading' if is_folder else 'Fetching'} the sentence model {title}")
    try:
        folder = folder if is_folder else _downloaded(given, _SETTINGS)
        settings = _settings(_described_in(folder, progress), title)
        with bar(progress, None, int):
            folder = folder if is_folder else _downloaded(given, [*_NETWORKS, "tokenizer.json"])
        model = SentenceModel(name=title, **settings, **_files(folder, title)).shared()
        model.size(min(model.max_tokens, 2 * _MOST_TOKENS))  # Its stated length may be too long.
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise CannotTrain(
            f"{title} does not run from its own files: {_cause(error)}. {_ANOTHER}"
        ) from None
    return model


def _held(models: ModelFolder, name: str, title: str) -> SentenceModel | None:
    with suppress(DamagedModel, NotFound):
        if models.live(name) and models.manifest(name).embeddings == title:
            return models.open(name).scorer.sentence_model
    return None


def _downloaded(name: str, patterns: Sequence[str]) -> Path:
    """A folder in Hugging Face's cache, with those of these files that the model has."""
    hub = library("huggingface_hub")
    download = partial(hub.snapshot_download, name, allow_patterns=[*patterns])
    try:
        hub.model_info(name, timeout=_SECONDS)  # A download would wait for ever.
        with hub.utils.disable_progress_bars():
            return Path(download())
    except Exception as error:  # The hub's errors, and those of its HTTP client.
        with suppress(OSError, ValueError):
            return Path(download(local_files_only=True))
        if getattr(getattr(error, "response", None), "status_code", None) in (401, 403, 404):
            raise CannotTrain(
                f"There is no folder {name}, and Hugging Face has no such model or does not give "
                f"it out. Check the name, which is like {EXAMPLE}. For a private or gated model, "
                "set HF_TOKEN."
            ) from None
        raise CannotTrain(
            f"{name} cannot be fetched from Hugging Face: {_cause(error)}. Check the network, or "
            f"run `hf download {name} --local-dir FOLDER` on another machine and give "
            "--embeddings that folder."
        ) from None


def _cause(error: Exception) -> str:
    return shortened(" ".join(str(error).split()), 200).rstrip(".") or type(error).__name__


def _described_in(folder: Path, progress: Progress) -> Path:
    """Where the settings are. A copy that was converted to ONNX often leaves them with its base."""
    if (folder / "modules.json").is_file():
        return folder
    base = _json(folder / "config.json").get("_name_or_path")
    if (card := folder / "README.md").is_file():
        stated = library("huggingface_hub").metadata_load(card) or {}
        base = stated.get("base_model", base)
    base = base[0] if isinstance(base, list) and len(base) == 1 else base
    if isinstance(base, str) and _HUB_NAME.fullmatch(base):
        with suppress(CannotTrain):
            if ((other := _downloaded(base, _SETTINGS)) / "modules.json").is_file():
                progress(f"  Its pooling and length are those of its base model, {base}")
                return other
    return folder


def _settings(folder: Path, title: str) -> dict[str, Any]:
    modules = _json(folder / "modules.json")
    kinds = [re.sub(r"^sentence_transformers\..*\.", "", module["type"]) for module in modules]
    if modules and kinds not in _MODULES:
        raise CannotTrain(
            f"{title} has the modules {listed(kinds)}, and fitserve runs only a Transformer, a "
            f"Pooling and a Normalize. {_ANOTHER}"
        )
    pooling = _json(folder / modules[1]["path"] / "config.json", True) if modules else {}
    own = _json(folder / "sentence_bert_config.json")
    whole = _json(folder / "config_sentence_transformers.json")
    prompt = whole["prompts"][name] if (name := whole.get("default_prompt_name")) else ""
    mode = _pooling_mode(pooling)
    if mode not in POOLINGS or (prompt and not pooling.get("include_prompt", True)):
        how = "without its prompt" if mode in POOLINGS else f"by {quoted(mode)}"
        raise CannotTrain(f"{title} pools its tokens {how}, which fitserve cannot do. {_ANOTHER}")
    limits = (
        _json(folder / "tokenizer_config.json").get("model_max_length"),
        _json(folder / "config.json").get("max_position_embeddings", _MOST_TOKENS),
    )
    return {
        "assumed": not modules,
        "pooling": mode,
        "normalize": "Normalize" in kinds,
        "max_tokens": own.get("max_seq_length") or min(filter(None, limits)),
        "dimensions": whole.get("truncate_dim"),
        "lowercase": own.get("do_lower_case", False),
        "prompt": prompt,
    }


def _pooling_mode(config: dict[str, Any]) -> str:
    """Older files have a switch for each, such as `pooling_mode_cls_token`."""
    switched = [
        re.sub("^pooling_mode_|_tokens?$", "", key)
        for key, value in config.items()
        if key.startswith("pooling_mode_") and value
    ]
    modes = config.get("pooling_mode") or switched or "mean"
    return modes if isinstance(modes, str) else " and ".join(modes)


def _files(folder: Path, title: str) -> dict[str, bytes]:
    network = next((folder / each for each in _NETWORKS if (folder / each).is_file()), None)
    if not (network and (tokenizer := folder / "tokenizer.json").is_file()):
        raise CannotTrain(
            f"{title} has no {'tokenizer.json' if network else 'ONNX file, onnx/model.onnx'}. Name "
            f"a copy that has one, such as {EXAMPLE}, or give --embeddings the folder that this "
            f"makes: optimum-cli export onnx --model {title} FOLDER"
        )
    return {"network": network.read_bytes(), "tokenizer": tokenizer.read_bytes()}


def _json(file: Path, required: bool = False) -> Any:
    return json.loads(file.read_bytes()) if required or file.is_file() else {}
