"""Downloads a file whose SHA-256 is known beforehand."""

import hashlib
from pathlib import Path

import httpx

from fitserve.errors import CannotTrain
from fitserve.store.durable import replacing

_TIMEOUT_SECONDS = 30


def download(url: str, sha256: str, path: Path) -> None:
    """Saves it whole or not at all, unless the path already holds those very bytes."""
    if path.is_file() and _digest(path) == sha256:
        return
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with (
            httpx.stream("GET", url, follow_redirects=True, timeout=_TIMEOUT_SECONDS) as response,
            replacing(path) as file,
        ):
            digest = hashlib.sha256()
            for block in response.raise_for_status().iter_bytes():
                digest.update(block)
                file.write(block)
            if digest.hexdigest() != sha256:
                raise _failure(url, "what came does not have the SHA-256 that the recipe pins")
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError):
        raise _failure(url, "the address cannot be reached, or it refused the request") from None
    except OSError:
        raise _failure(url, f"{path.parent} cannot be written") from None


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _failure(url: str, cause: str) -> CannotTrain:
    return CannotTrain(f"Cannot download {url}: {cause}.")
