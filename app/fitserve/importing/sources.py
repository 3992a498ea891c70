"""Finds the model's file behind what a user names: the file itself, or an MLflow folder."""

import shutil
from collections.abc import Sequence
from pathlib import Path

import yaml

from fitserve.errors import CannotCompile, UsageError, listed
from fitserve.importing.opening import Source

# The key under which each flavour names its file.
_FLAVOURS = {"sklearn": "pickled_model", "xgboost": "data", "lightgbm": "data", "catboost": "data"}


def find_source(path: Path, code: Path | None = None, trusted: Sequence[str] = ()) -> Source:
    for file in (path, code or path):
        if not file.exists():
            raise UsageError(f"There is no file {file}. Check the path.")
    folders = [Path.cwd()]
    if path.is_dir() or path.name == "MLmodel":
        path, *folders[1:] = _in_mlflow_folder(path if path.is_dir() else path.parent)
    folders += [file.parent for file in (path, code) if file]
    return Source(
        str(path),
        [str(folder.resolve()) for folder in folders],
        None if code is None else str(code),
        list(trusted),
    )


def find_python(python: Path) -> str:
    """The program, or that of an environment's folder. A link is kept, since it names the venv."""
    within = ("bin/python", "Scripts/python", "python") if python.is_dir() else ("",)
    for program in within:
        if found := shutil.which(python / program):
            return str(Path(found).absolute())
    raise UsageError(f"{python} is no Python. Give --python one such as .venv/bin/python.")


def _in_mlflow_folder(folder: Path) -> list[Path]:
    """The model's file, and the folder of the code that was saved with it, if there is any."""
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
    except (yaml.YAMLError, LookupError, TypeError, ValueError):
        raise CannotCompile(f"{description} cannot be read. Save the model again.") from None
    if not file.is_file():
        raise CannotCompile(f"{folder} lacks the file that its MLmodel names. Copy all of it.")
    return [file, *code_folders]
