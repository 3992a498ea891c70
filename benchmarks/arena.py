"""The tables on which quality is judged, and the losses of answers for their test rows."""

import hashlib
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import servers
from tests.public_data import FOLDER

PEERS = ("CatBoost", "AutoGluon")
_SCRIPT = servers.PEERS / "automl.py"


@dataclass(frozen=True)
class Table:
    name: str
    target: str
    peers_best: float | None
    """The better peer's loss when they were last run, for a run that leaves them out."""
    task: str = "classification"
    independent: bool = True
    """Whether its test rows are a random sample, and not later rows or new groups."""
    group: str | None = None
    least_accuracy: float | None = None
    """A table of text is held to this, and not to the peers."""
    honest: tuple[float, float] | None = (0.85, 1.2)
    """The bounds of the reported loss over the test loss."""

    def path(self, part: str) -> Path:
        return FOLDER / "arena" / f"{self.name}.{part}.csv"

    def loss(self, answers: pd.DataFrame) -> float:
        """Log loss or RMSE, of the rows that were answered."""
        if self.task == "regression":
            misses = answers["prediction"].astype(float) - self._truth().astype(float)
            return float(np.sqrt((misses**2).mean()))
        given = [answers.at[row, f"probability_{label}"] for row, label in self._truth().items()]
        return float(-np.nanmean(np.log(np.clip(given, 1e-15, 1))))

    def accuracy(self, answers: pd.DataFrame) -> float:
        return float((answers["prediction"] == self._truth()).mean())

    def peer_loss(self, peer: str, seconds: int, python: Path | None = None) -> float:
        """A peer's answers are kept beside its environment, by all that they depend on."""
        inputs = self.path("train"), self.path("test"), _SCRIPT, _SCRIPT.with_suffix(".txt")
        digest = hashlib.sha256(b"".join(path.read_bytes() for path in inputs)).hexdigest()
        kept = servers.ROOT / f".venv-automl/answers/{self.name}-{peer}-{seconds}-{digest[:12]}.csv"
        if not kept.exists():
            python = python or servers.automl()
            kept.parent.mkdir(parents=True, exist_ok=True)
            arguments = [peer, *inputs[:2], self.target, self.task, str(seconds), kept]
            subprocess.run([python, _SCRIPT, *arguments, *filter(None, [self.group])], check=True)
        return self.loss(pd.read_csv(kept))

    def _truth(self) -> pd.Series:
        return pd.read_csv(self.path("test"), dtype=str, keep_default_na=False)[self.target]


TABLES = (
    Table("bank", "deposit", 0.2807),
    Table("credit", "Status", 0.4359),
    Table("satellite", "Class", 0.2213),
    Table("midwest", "Census_Region", 1.1215),
    # Its loss hangs on whether two huge, cheap houses are among the rows.
    Table("houses", "SalePrice", 22_684, "regression", honest=None),
    Table("california", "MedHouseVal", 0.4388, "regression"),
    Table("salaries", "current_annual_salary", 8_513, "regression"),
    Table("bikes", "cnt", 66.7, "regression", independent=False, honest=(0.75, 2)),
    Table("parkinsons", "total_UPDRS", 10.45, "regression", False, "subject#", honest=(0.75, 2)),
    Table("banking77", "category", None, independent=False, least_accuracy=0.91),
)
