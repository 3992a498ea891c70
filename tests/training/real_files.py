"""Public files as people really save them, and what training on each must give."""

from dataclasses import dataclass


@dataclass(frozen=True)
class RealFile:
    name: str
    target: str
    rows: int
    metric: str
    low: float
    high: float = 1
    dropped: frozenset[str] | set[str] = frozenset()
    task: str | None = None
    independent: bool = False
    """Whether the table is in time order, and its goal that of random folds."""

    @property
    def options(self):
        task = ["--task", self.task] if self.task else []
        return ["--target", self.target, *task, *["--independent"] * self.independent]


REAL_FILES = [
    RealFile("titanic.csv", "survived", 891, "accuracy", 0.79, 0.86, {"alive"}),
    RealFile("SMSSpamCollection", "first", 5574, "mcc", 0.93),
    RealFile("wild/kaggle_iris.csv", "Species", 150, "accuracy", 0.93, dropped={"Id"}),
    RealFile("wild/iris.data", "last", 150, "accuracy", 0.93),
    RealFile("wild/kaggle_spam.csv", "v1", 5572, "mcc", 0.93),
    RealFile(
        "wild/kaggle_titanic_train.csv",
        "Survived",
        891,
        "accuracy",
        0.79,
        dropped={"PassengerId", "Name", "Ticket"},
    ),
    RealFile("wild/titanic3.csv", "survived", 1309, "accuracy", 0.77, 0.86, {"boat", "body"}),
    RealFile("wild/penguins.csv", "species", 344, "accuracy", 0.97),
    RealFile("wild/bank-additional.csv", "y", 4119, "accuracy", 0.90),
    RealFile("wild/telco_churn.csv", "Churn", 7043, "accuracy", 0.79, dropped={"customerID"}),
    RealFile("wild/Restaurant_Reviews.tsv", "Liked", 1000, "accuracy", 0.81),
    RealFile("wild/waimai_10k.csv", "label", 11987, "accuracy", 0.89),
    RealFile("wild/mpg.csv", "mpg", 398, "r2", 0.85, independent=True),
    RealFile(
        "wild/Concrete_Data.xlsx",
        "Concrete compressive strength(MPa, megapascals) ",
        1030,
        "r2",
        0.90,
    ),
    RealFile("wild/winequality-red.csv", "quality", 1599, "r2", 0.33, task="regression"),
]
