"""Finds a recipe's data: a table, a query, a pinned download or one of scikit-learn's own."""

import hashlib
import json
import os
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import urlsplit

from platformdirs import user_cache_path
from sklearn import datasets

from fitserve.errors import CannotTrain, UsageError
from fitserve.progress import Progress, bar
from fitserve.schema.spellings import composed
from fitserve.tables.locations import Location, title_of
from fitserve.tables.opening import open_table
from fitserve.tables.options import ReadOptions
from fitserve.tables.reading import whole_table
from fitserve.tables.source import Source
from fitserve.tables.table import Table
from fitserve.training.downloads import download
from fitserve.training.recipe.roles import position_of
from fitserve.training.recipe.sections import Data, Recipe
from fitserve.training.sampling import sampled, within_memory


def load(
    data: Data,
    expected: Sequence[str],
    progress: Progress,
    frame: Any = None,
    recipe: Recipe | None = None,
) -> tuple[Table, str]:
    """The table, and the SHA-256 of what it was read from. A frame replaces the recipe's data.

    Given the `recipe` that is to train on it, it is sampled as that asks, and must fit in memory.
    """
    if data.sklearn:
        table = _bundled(data.sklearn)
        digest = hashlib.sha256(json.dumps(table.columns, default=list).encode()).hexdigest()
    else:
        location = _location(data, progress) if frame is None else frame
        options = ReadOptions(**data.model_dump(include=set(ReadOptions.model_fields)))
        source = open_table(location, options, () if data.names else expected)
        table = (
            _to_train_on(source, options, recipe, progress)
            if recipe
            else whole_table(source, options)
        )
        digest = source.sha256()
        if data.sha256 not in (None, digest):
            raise CannotTrain(
                f"{title(data)} has the SHA-256 {digest}, and the recipe expects {data.sha256}. "
                "Restore the file, or change 'data.sha256'."
            )
    if data.names is None:
        names = tuple(n if composed(n) in table.columns else composed(n) for n in table.columns)
    elif len(data.names) == len(set(data.names)) == len(table.columns):
        names = data.names
    else:
        raise UsageError(
            f"'data.names' must hold {len(table.columns)} different names, one for each column."
        )
    return table.renamed(dict(zip(table.columns, names, strict=True))), digest


def _to_train_on(source: Source, options: ReadOptions, recipe: Recipe, progress: Progress) -> Table:
    names = [*(recipe.data.names or source.names)][: len(source.names)]
    target = position_of(recipe.target, names) if recipe.multilabel else None
    lists = [] if target is None else [source.names[target]]
    if recipe.rows.sample:
        places = (position_of(name, names) for name in recipe.series or [recipe.group] if name)
        groups = [at for at in places if at is not None]
        if recipe.horizon and not groups:
            raise UsageError("A forecast samples whole series, so --sample needs --series COLUMN.")
        source = sampled(source, recipe.rows.sample, groups, whole=bool(recipe.horizon))
    counts = [0]
    with bar(progress, source.estimated_rows, lambda: counts[-1]):
        return whole_table(within_memory(source, counts.append), options, lists)


def title(data: Data) -> str:
    """What messages call the data."""
    if data.path or data.sql:
        return title_of(data.path, data.sql)
    if data.url:
        return data.file or PurePosixPath(urlsplit(data.url).path).name or "download"
    return f"scikit-learn's {data.sklearn}"


def _location(data: Data, progress: Progress) -> Location:
    return data.path or (data.url if data.sql else fetched(data, progress))


def _bundled(name: str) -> Table:
    bunch = getattr(datasets, f"load_{name}")()
    target = bunch.target_names[bunch.target] if "target_names" in bunch else bunch.target
    columns = zip([*bunch.feature_names, "target"], [*bunch.data.T, target], strict=True)
    return Table.of({str(name): list(map(str, values.tolist())) for name, values in columns})


def fetched(data: Data, progress: Progress) -> Path:
    """A download's copy in FITSERVE_DATA_DIR or, failing that, in the cache."""
    name, folder = title(data), os.environ.get("FITSERVE_DATA_DIR")
    if folder and (Path(folder) / name).is_file():
        return Path(folder) / name
    cached = user_cache_path("fitserve") / str(data.sha256)[:16] / name
    if not cached.is_file():
        progress(f"Downloading {data.url}")
    try:
        download(str(data.url), str(data.sha256), cached)
    except CannotTrain as error:
        place = Path(folder, name) if folder else f"{name} in a folder that FITSERVE_DATA_DIR names"
        raise CannotTrain(f"{error} Fetch the file another way and save it as {place}.") from None
    return cached
