"""What `fitserve train` is timed beside: five folds with early stopping, then a refit on all rows.

python -m benchmarks.lightgbm_training TABLE.csv TARGET MODEL.txt
"""

import sys

import lightgbm
import polars as pl


def read(path, categories=None):
    """Categories become their ranks among those of training, and dates their days."""
    table = pl.read_csv(path, try_parse_dates=True)
    texts = table.select(pl.col(pl.String))
    categories = categories or {
        own.name: pl.Enum(own.drop_nulls().unique().sort()) for own in texts
    }
    return table.cast(categories, strict=False).select(pl.all().to_physical()), categories


def main(path, target, saved):
    table, categories = read(path)
    features = table.drop(target)
    rows = lightgbm.Dataset(
        features.to_numpy(),
        table[target].to_numpy(),
        feature_name=features.columns,
        categorical_feature=[*categories],
        free_raw_data=False,
    )
    settings = {"objective": "binary", "learning_rate": 0.1, "verbose": -1}
    stopping = lightgbm.early_stopping(20, verbose=False)
    losses = lightgbm.cv(settings, rows, 1000, nfold=5, callbacks=[stopping])
    lightgbm.train(settings, rows, len(losses["valid binary_logloss-mean"])).save_model(saved)


if __name__ == "__main__":
    main(*sys.argv[1:])
