"""What a hosting platform, or the image, says about where to listen and where the models are."""

import os
from collections.abc import Mapping, Set
from pathlib import Path

from fitserve.errors import WrongCall, quoted

_PORTS = ("AIP_HTTP_PORT", "SAGEMAKER_BIND_TO_PORT", "PORT", "FITSERVE_IMAGE_PORT")
_FOLDERS = ("AIP_STORAGE_URI", "STORAGE_URI")


def platform_defaults(environment: Mapping[str, str], skip: Set[str]) -> dict[str, str]:
    """The host, port and model folder, except those in `skip`, which the user has chosen."""
    found = {
        "host": environment.get("FITSERVE_IMAGE_HOST"),
        "port": next(filter(None, map(environment.get, _PORTS)), None),
        "models": None if "models" in skip else _folder(environment),
    }
    return {name: value for name, value in found.items() if value and name not in skip}


def _folder(environment: Mapping[str, str]) -> str | None:
    for variable in _FOLDERS:
        if "://" in (location := environment.get(variable, "").removeprefix("file://")):
            raise WrongCall(
                f"{variable} is {quoted(location)}, and fitserve does not download models. "
                "Bake them into the image or mount them, and name their folder with --models."
            )
        if location:
            return location
    # The image lists the folders where platforms mount a model, and last its own.
    mounts = filter(None, environment.get("FITSERVE_IMAGE_MODELS", "").split(os.pathsep))
    return next((mount for mount in mounts if any(Path(mount).glob("*"))), None)
