"""Downloads the public data files that tests and benchmarks read. None is in the repository."""

import os
import tomllib
from pathlib import Path

from fitserve.training.downloads import download

FILES = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
FOLDER = Path(os.environ.get("FITSERVE_DATA_DIR") or Path(__file__).parents[1] / ".data").resolve()


def public_file(name):
    """The file's path. It is downloaded unless the folder already holds those very bytes."""
    path, pinned = FOLDER / name, FILES[name]
    download(pinned["url"], pinned["sha256"], path)
    return path


if __name__ == "__main__":
    for name, pinned in FILES.items():
        print(f"{public_file(name)}: {pinned['credit']}")
