"""Where the three shipped models are."""

from pathlib import Path

from fitserve.store.folder import ModelFolder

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
