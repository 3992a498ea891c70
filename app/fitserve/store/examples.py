"""Where the three shipped models are."""

from pathlib import Path

EXAMPLE_NAMES = ("iris", "titanic", "spam")

_PACKAGE = Path(__file__).parents[1]
# A wheel holds a copy of the checkout's `models` folder.
EXAMPLES = (
    _PACKAGE / "examples" if (_PACKAGE / "examples").is_dir() else _PACKAGE.parents[1] / "models"
)
