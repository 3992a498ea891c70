"""What a hosting platform, or the image, says through the environment about how to serve."""

import math
import os
import re
from collections.abc import Mapping, Set
from contextlib import suppress
from pathlib import Path
from typing import Literal

from fitserve.errors import FitserveError, UsageError, quoted

MAX_BODY = 10 * 2**20

_PORTS = ("AIP_HTTP_PORT", "SAGEMAKER_BIND_TO_PORT", "PORT", "FITSERVE_IMAGE_PORT")
_FOLDERS = ("AIP_STORAGE_URI", "STORAGE_URI")
_ROUTE = re.compile(r"/[^\s{}?#]*")
_SHORTEST_ROW = len("0\n")
_BATCH_ANSWER_RATIO = 1024
_KSERVE_MOUNT = "/mnt/models"


def platform_defaults(environment: Mapping[str, str], skip: Set[str]) -> dict[str, str]:
    """Settings by name, except those in `skip`, which the user has chosen."""
    found = {
        "host": environment.get("FITSERVE_IMAGE_HOST"),
        "port": None if "port" in skip else _port(environment),
        "models": None if "models" in skip else _folder(environment),
    }
    if environment.get("SAGEMAKER_BATCH", "").lower() == "true":
        # A batch job is cut by bytes, however many rows that makes, and cannot cut again.
        size = batch_megabytes(environment) * 2**20
        found["max_rows"] = str(size // _SHORTEST_ROW)
        found["max_body"] = str(size) if size > MAX_BODY else None
        found["max_answer"] = str(size * _BATCH_ANSWER_RATIO)
    return {name: value for name, value in found.items() if value and name not in skip}


def batch_megabytes(environment: Mapping[str, str]) -> int:
    """How much SageMaker's batch transform sends at once: the job's figure, or else the least."""
    stated = environment.get("SAGEMAKER_MAX_PAYLOAD_IN_MB", "")
    return int(stated) if re.fullmatch(r"[1-9][0-9]{0,3}", stated) else 1


def models_come_late(environment: Mapping[str, str]) -> bool:
    """KServe links an `oci://` model into its folder from a container that starts beside this."""
    return environment.get("MODEL_INIT_MODE") == "async"


def vertex_routes(environment: Mapping[str, str]) -> tuple[str | None, str | None]:
    """The paths at which Vertex AI checks health and asks for predictions."""
    return _route(environment, "AIP_HEALTH_ROUTE"), _route(environment, "AIP_PREDICT_ROUTE")


def predict_method(environment: Mapping[str, str]) -> Literal["predict_proba"] | None:
    """KServe's scikit-learn server gives probabilities when it is started with PREDICT_PROBA."""
    return "predict_proba" if environment.get("PREDICT_PROBA", "").lower() == "true" else None


def wants_traces(environment: Mapping[str, str]) -> bool:
    """Whether OpenTelemetry's variables say where spans are to go."""
    exporter = environment.get("OTEL_TRACES_EXPORTER", "").strip().lower()
    if exporter == "none" or environment.get("OTEL_SDK_DISABLED", "").strip().lower() == "true":
        return False
    endpoints = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
    return bool(exporter or any(map(environment.get, endpoints)))


def _route(environment: Mapping[str, str], variable: str) -> str | None:
    path = environment.get(variable)
    if path and not _ROUTE.fullmatch(path):
        raise UsageError(f"{variable} is {quoted(path)}. Set it to a path, such as /v1/score.")
    return path or None


def _port(environment: Mapping[str, str]) -> str | None:
    for variable in _PORTS:
        if port := environment.get(variable):
            if not re.fullmatch(r"[0-9]{1,5}", port) or int(port) > 65535:
                raise UsageError(
                    f"{variable} is {quoted(port)}, not a port. Unset it or give --port."
                )
            return port
    return None


def _folder(environment: Mapping[str, str]) -> str | None:
    # The image lists the folders where platforms mount a model, and last its own.
    *mounts, own = environment.get("FITSERVE_IMAGE_MODELS", "").split(os.pathsep)
    if models_come_late(environment):
        return next((mount for mount in mounts if mount.endswith(_KSERVE_MOUNT)), _KSERVE_MOUNT)
    for variable in _FOLDERS:
        location = environment.get(variable, "").removeprefix("file://")
        if "://" in location and not location.startswith(("s3://", "gs://", "az://")):
            raise UsageError(  # The rest of the address may be a signature.
                f"{variable} begins with {quoted(location.partition('://')[0])}, which fitserve "
                "does not download from. Name a folder, or a bucket as s3://, gs:// or az://."
            )
        if location:
            return location
    return next(filter(_holds_something, filter(None, mounts)), own)


def _holds_something(mount: str) -> bool:
    """A mount that cannot be read is an error: passing over it would serve some other model."""
    try:
        return any(Path(mount).iterdir())
    except FileNotFoundError:
        return False
    except OSError as error:
        raise FitserveError(
            f"Cannot read the model folder {mount}: {error.strerror}. Let every user read it, or "
            "name another with --models."
        ) from None


def worker_count(workers: int | Literal["auto"]) -> int:
    return usable_cpus() if workers == "auto" else workers


def usable_cpus(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """The whole CPUs that affinity and a container's quota leave this process, and at least one."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        # No quota is "max" in version 2 of cgroups, and -1 in version 1.
        with suppress(OSError, ValueError):
            quota, period = map(int, " ".join((cgroup / f).read_text() for f in files).split())
            if quota > 0:
                cpus = min(cpus, math.floor(quota / period))
    return max(cpus, 1)
