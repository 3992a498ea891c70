"""The model folder: which models and versions it holds, and the pointers that choose among them.

default.txt          the model behind /predict
NAME/live.txt        the live version
NAME/previous.txt    the one before it, served if the live one is damaged at start
NAME/trial.json      a shadow or a canary beside the live version
NAME/1/              a version, which never changes
"""

import os
import re
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, PositiveInt

from fitserve.errors import DamagedModel, NotFound, UsageError, listed, quoted
from fitserve.store.durable import replace_file
from fitserve.store.manifest import Manifest
from fitserve.store.version import Version, check_version, open_version, read_manifest

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")
VERSION = re.compile(r"[1-9][0-9]{0,8}")


TRIAL = "trial.json"


class Trial(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    version: PositiveInt
    live: PositiveInt = Field(description="It was checked against this one, and ends with it.")
    share: float | None = Field(
        None, gt=0, le=100, description="A canary's percentage of requests. A shadow has none."
    )


def check_name(name: str) -> None:
    """Refuse a name that could not be both a folder's name and a part of a URL."""
    if not _NAME.fullmatch(name):
        raise UsageError(
            f"{quoted(name)} cannot be a model's name. Use up to 64 letters, digits, '-' and '_', "
            f"such as {name_from(name)!r}."
        )


def name_from(text: str) -> str:
    """The nearest valid model name."""
    return re.sub(r"[^a-z0-9_]+", "-", text.lower()).strip("-_")[:64] or "model"


def no_such_model(name: str, known: list[str]) -> NotFound:
    """The error for an unknown model, which lists the known ones."""
    others = f"The models are {listed(known, limit=100)}." if known else "There are no models."
    return NotFound(f"There is no model named {quoted(name)}. {others}")


class ModelFolder:
    """A folder of models. Reading never writes to it, and without trust runs none of it."""

    def __init__(self, path: str | os.PathLike[str], trust_pickles: bool = False) -> None:
        self.path, self._trust_pickles = Path(path), trust_pickles

    def entries(self) -> list[str]:
        """The names that may be models: a quick listing that opens none of them."""
        return sorted(filter(_NAME.fullmatch, _listing(self.path)))

    def is_empty(self) -> bool:
        return not _listing(self.path)

    def names(self) -> list[str]:
        """The models that have a version."""
        return [name for name in self.entries() if self.versions(name)]

    def versions(self, name: str) -> list[int]:
        entries = _listing(self.path / name) if _NAME.fullmatch(name) else []
        return sorted(map(int, filter(VERSION.fullmatch, entries)))

    def live(self, name: str) -> int | None:
        return self._version_in(name, "live.txt")

    def previous(self, name: str) -> int | None:
        return self._version_in(name, "previous.txt")

    def trial(self, name: str) -> Trial | None:
        """None too for one that was begun beside a version that is no longer live."""
        if (text := _pointer(path := self.path / name / TRIAL)) is None:
            return None
        try:
            trial = Trial.model_validate_json(text)
        except ValueError:
            advice = f"Run: fitserve promote {name} VERSION"
            raise DamagedModel(f"{path} does not describe a trial. {advice}", "pointer") from None
        return trial if trial.version != trial.live == self.live(name) else None

    def default(self) -> str | None:
        """The first model trained into the folder. In one put together by hand, its only one."""
        if pointer := _pointer(self.path / "default.txt"):
            return pointer
        names = self.names()
        return names[0] if len(names) == 1 else None

    def location(self, name: str, version: int | None = None) -> Path:
        """The folder of a version, or of the live one."""
        versions = self.versions(name)
        if not versions:
            raise no_such_model(name, self.names())
        version = self.live(name) if version is None else version
        if version is None:
            advice = f"Run: fitserve promote {name} {versions[-1]}"
            raise NotFound(f"Model {name!r} has no live version. {advice}")
        if version not in versions:
            known = ", ".join(map(str, versions[-20:]))
            raise NotFound(f"Model {name!r} has no version {version}. Its versions are {known}.")
        return self.path / name / str(version)

    def manifest(self, name: str, version: int | None = None) -> Manifest:
        return read_manifest(self.location(name, version))

    def open(self, name: str, version: int | None = None) -> Version:
        """Load and check a version, or the live one."""
        path = self.location(name, version)
        return open_version(name, int(path.name), path, self._trust_pickles)

    def promote(self, name: str, version: int) -> None:
        """Make a version the live one, if it passes its checks. Any trial ends."""
        check_version(self.location(name, version))
        previous = _pointer(self.path / name / "live.txt")
        if previous and previous != str(version) and VERSION.fullmatch(previous):
            replace_file(self.path / name / "previous.txt", f"{previous}\n".encode())
        replace_file(self.path / name / "live.txt", f"{version}\n".encode())
        (self.path / name / TRIAL).unlink(missing_ok=True)

    def begin_trial(self, name: str, trial: Trial) -> None:
        """In place of any other, if its version passes its checks."""
        check_version(self.location(name, trial.version))
        replace_file(self.path / name / TRIAL, f"{trial.model_dump_json()}\n".encode())

    def keep_default(self, name: str) -> None:
        """Pin the default before a model is added: the one there is, or else that model."""
        if _pointer(self.path / "default.txt") is None:
            replace_file(self.path / "default.txt", f"{self.default() or name}\n".encode())

    def _version_in(self, name: str, file: str) -> int | None:
        path = self.path / name / file
        pointer = _pointer(path) if _NAME.fullmatch(name) else None
        if pointer is not None and not VERSION.fullmatch(pointer):
            advice = f"Run: fitserve promote {name} VERSION"
            raise DamagedModel(f"{path} does not hold a version number. {advice}", "pointer")
        return None if pointer is None else int(pointer)


def _listing(path: Path) -> list[str]:
    try:
        return os.listdir(path)  # noqa: PTH208 (polled, and several times quicker than iterdir)
    except (FileNotFoundError, NotADirectoryError):
        return []


def _pointer(path: Path) -> str | None:
    try:
        return path.read_bytes().decode(errors="replace").strip()
    except (FileNotFoundError, NotADirectoryError):
        return None


EXAMPLE_NAMES = ("iris", "titanic", "spam")

_PACKAGE = Path(__file__).parents[1]
# A wheel holds a copy of the checkout's `models` folder.
EXAMPLES = (
    _PACKAGE / "examples" if (_PACKAGE / "examples").is_dir() else _PACKAGE.parents[1] / "models"
)


class ExampleFolder(ModelFolder):
    """The examples alone. In a checkout, the user's own models lie beside them."""

    def __init__(self) -> None:
        super().__init__(EXAMPLES)

    def entries(self) -> list[str]:
        return sorted(EXAMPLE_NAMES)

    def versions(self, name: str) -> list[int]:
        return super().versions(name) if name in EXAMPLE_NAMES else []
