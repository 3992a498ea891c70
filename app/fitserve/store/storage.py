"""What holds a model folder's files: the interface, and a folder on disk behind it.

`bucket.py` has the other kind. A key is a path from the top, such as `churn/live.txt`.
"""

import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Protocol, Self

from fitserve.errors import UsageError, missing_extra
from fitserve.store.durable import UNFINISHED, create_folder, replace_file

CHECKSUMS = "checksums.json"

_BUCKET = re.compile(r"(s3|gs|az):/")  # `Path` leaves one slash of the two.
_URL = re.compile(r"([A-Za-z][A-Za-z0-9+]+):/")


class StoredPath(Protocol):
    """As much of `Path` as reading a version takes. A bucket's paths have no more."""

    @property
    def name(self) -> str: ...

    @property
    def parent(self) -> Self: ...

    def __truediv__(self, name: str, /) -> Self: ...

    def __hash__(self) -> int: ...

    def is_file(self) -> bool: ...

    def read_bytes(self) -> bytes: ...


@dataclass(frozen=True)
class Stored:
    """A small file as it was read, without the blank space around its text. None is no file."""

    text: str | None = None
    tag: object = None
    """Differs after each write."""
    modified: datetime | None = None


class Storage(Protocol):
    poll_seconds: float
    """How often a server looks for changes."""

    @property
    def root(self) -> StoredPath: ...

    def list(self, key: str = "") -> list[str]:
        """The names directly under a key."""

    def read(self, key: str) -> Stored: ...

    def swap(self, key: str, old: Stored, text: str | None) -> bool:
        """Write a file, or with None remove it, unless it has been written since `old` was read."""

    def create(self, key: str, files: Mapping[str, bytes]) -> bool:
        """Write a version, unless there is one. Until it is whole, `holds` denies it."""

    def holds(self, key: str) -> bool: ...

    def stamp(self, key: str) -> object:
        """What differs once any of a version's files has changed."""

    def check_writable(self) -> None:
        """Raise if it can be told beforehand that writes will fail or be unsafe."""

    def lock(self) -> AbstractContextManager[bool]:
        """Every write is made within this, which says whether it keeps other writers out."""


def open_storage(place: str | os.PathLike[str]) -> Storage:
    """A folder, or a bucket by its address."""
    if _BUCKET.match(text := os.fspath(place)):
        try:
            from fitserve.store.bucket import Bucket
        except ModuleNotFoundError:
            raise missing_extra("A bucket", "cloud") from None
        return Bucket(text)
    if url := _URL.match(text):
        raise UsageError(
            f"Models cannot be kept at {url[1]}://…. Name a folder, or a bucket as s3://, gs:// or "
            "az://BUCKET/PREFIX. Another S3 server's own address goes in AWS_ENDPOINT_URL."
        )
    return Directory(Path(place))


class Directory:
    """A file system has no conditional writes, so its writers take turns under a lock."""

    poll_seconds = 0.4

    def __init__(self, root: Path) -> None:
        self.root = root

    def list(self, key: str = "") -> list[str]:
        try:
            return os.listdir(self.root / key)  # noqa: PTH208 (polled, and quicker than iterdir)
        except (FileNotFoundError, NotADirectoryError):
            return []

    def read(self, key: str) -> Stored:
        try:
            with (self.root / key).open("rb") as file:
                text, status = file.read().decode(errors="replace").strip(), os.fstat(file.fileno())
        except (FileNotFoundError, NotADirectoryError):
            return Stored()
        return Stored(text, _tag(status), datetime.fromtimestamp(status.st_mtime, UTC))

    def swap(self, key: str, old: Stored, text: str | None) -> bool:
        if self.read(key) != old:
            return False
        path = self.root / key
        if text is None:
            path.unlink(missing_ok=True)
        else:
            path.parent.mkdir(exist_ok=True)
            replace_file(path, f"{text}\n".encode())
        return True

    def create(self, key: str, files: Mapping[str, bytes]) -> bool:
        if self.holds(key):
            return False
        path = self.root / key
        path.parent.mkdir(exist_ok=True)
        for abandoned in path.parent.glob(f"{UNFINISHED}*/"):
            shutil.rmtree(abandoned, ignore_errors=True)
        create_folder(path, files)
        return True

    def holds(self, key: str) -> bool:
        return os.path.lexists(self.root / key)

    def stamp(self, key: str) -> object:
        try:
            return [_tag(file.stat()) for file in sorted((self.root / key).glob("*"))]
        except OSError:
            return None

    def check_writable(self) -> None:
        """Only a write would tell, and a run that fails must leave no folder behind."""

    @contextmanager
    def lock(self) -> Iterator[bool]:
        from filelock import FileLock  # Slow to import, and a server never writes.

        self.root.mkdir(parents=True, exist_ok=True)
        with FileLock(self.root / ".lock"):
            yield True


def _tag(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_ino, status.st_size, status.st_ctime_ns
