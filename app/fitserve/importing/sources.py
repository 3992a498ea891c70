"""Finds the model's file behind what a user names: the file itself, or an MLflow folder."""

import shutil
from pathlib import Path
from typing import Any

import yaml

from fitserve.errors import CannotCompile, UsageError, listed
from fitserve.importing.opening import ModelFile
from fitserve.options import ImportOptions

# The key under which each flavour names its file.
_FLAVOURS = {"sklearn": "pickled_model", "xgboost": "data", "lightgbm": "data", "catboost": "data"}


def find_model_file(path: Path, options: ImportOptions) -> tuple[ModelFile, str | None]:
    """What to open and, for an MLflow folder, which method MLflow's server would call on it."""
    code, folders, served_by = options.code, [Path.cwd()], None
    for file in (path, code or path):
        if not file.exists():
            raise UsageError(f"There is no file {file}. Check the path.")
    if path.is_dir() or path.name == "MLmodel":
        served_by, path, *folders[1:] = _in_mlflow_folder(path if path.is_dir() else path.parent)
    places = [str(own.resolve()) for own in (*folders, *(f.parent for f in (path, code) if f))]
    script, trusted = str(code) if code else None, [*options.trust_type]
    fitting = options.missing, options.offsets, options.exposure
    return ModelFile(str(path), places, script, trusted, *fitting), served_by


def find_python(python: Path) -> str:
    """The program, or that of an environment's folder. A link is kept, since it names the venv."""
    within = ("bin/python", "Scripts/python", "python") if python.is_dir() else ("",)
    for program in within:
        if found := shutil.which(python / program):
            return str(Path(found).absolute())
    raise UsageError(f"{python} is no Python. Give --python one such as .venv/bin/python.")


def _in_mlflow_folder(folder: Path) -> list[Any]:
    """The method that MLflow serves, the model's file, and the folder of any code saved with it."""
    if not (description := folder / "MLmodel").is_file():
        raise UsageError(
            f"{folder} is a folder with no MLmodel file. Name the model's file, or the folder "
            "that MLflow saved it in."
        )
    try:
        flavours = dict(yaml.safe_load(description.read_bytes())["flavors"])
        name = next(filter(flavours.__contains__, _FLAVOURS), None)
        if name is None:
            raise CannotCompile(
                f"{folder} holds the MLflow flavours {listed(map(str, flavours))}, and fitserve "
                f"reads {listed(_FLAVOURS)}. Save the model itself with joblib.dump(model, path)."
            )
        file, code = folder / flavours[name][_FLAVOURS[name]], flavours[name].get("code")
        code_folders = [folder / code] if code else []
        method = flavours.get("python_function", {}).get("predict_fn", "predict")
        # A folder that names no class holds a bare booster.
        kind = flavours[name].get("model_class") or flavours[name].get("model_type") or "Booster"
        if name != "sklearn":
            method = f"{kind.rpartition('.')[2]}.predict"
    except (yaml.YAMLError, AttributeError, LookupError, TypeError, ValueError):
        raise CannotCompile(f"{description} cannot be read. Save the model again.") from None
    if not file.is_file():
        raise CannotCompile(f"{folder} lacks the file that its MLmodel names. Copy all of it.")
    return [method, file, *code_folders]
