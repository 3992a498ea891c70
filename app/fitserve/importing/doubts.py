"""Refuses an uncompiled model whose answers hang on types that the data does not tell."""

from typing import Any

import numpy as np

from fitserve.checks import Finding
from fitserve.compiler.frames import unseen_among
from fitserve.errors import CannotCompile, UsageError, listed
from fitserve.importing.asking import Asker
from fitserve.importing.trials import MOST_TRIED, Trial
from fitserve.pickles.calls import Series
from fitserve.pickles.scorer import Value
from fitserve.tables.cells import as_text


def check_objects(trial: Trial, fitted: list[list[Any]]) -> None:
    """A text file writes an encoder's intervals or dates as strings, which it would not know."""
    texts = {category for own in fitted for category in own if isinstance(category, str)}
    objects = {as_text(c) for own in fitted for c in own if not isinstance(c, Value)} - {""} - texts
    strings = (own for own in trial.way.columns if own.column.type in ("category", "text"))
    names = [own.column.name for own in strings if not objects.isdisjoint(own.cells)]
    if names and not trial.proven:
        raise CannotCompile(
            f"The model was fitted on objects in {listed(names)}, and a request can give it only "
            "their text. Make them strings, or make the work, such as `pd.cut`, a step of the "
            "pipeline, and fit it again."
        )


def check_codes(asker: Asker, trial: Trial) -> list[Finding]:
    """Parquet keeps no order of numbers as categories, so it is noted where one is assumed."""
    data = trial.way.data
    unproven = () if trial.proven else trial.way.schema.names
    doubtful = {*(name for name in unproven if name not in data.categorical), *data.ascending}
    coded = _coded(asker, trial, doubtful) if trial.way.form == "frame" else []
    if unknown := [name for name in coded if not data.ascending.get(name)]:
        raise UsageError(
            f"The model's answers hang on whether {listed(unknown)} came as pandas categoricals, "
            f"and on the order of their categories, which {data.name} does not tell. Give --data "
            "as Parquet, with the types of fitting and a row of every category, or give that "
            "frame to `fitserve.import_model`."
        )
    message = (
        f"The model reads the codes of {listed(coded)}, and the categories were taken to ascend. "
        "If they had another order in fitting, give that frame to `fitserve.import_model`."
    )
    return [Finding("category_order", message)] if coded else []


def _coded(asker: Asker, trial: Trial, names: set[str]) -> list[str]:
    """Those of these columns whose categories, in another order, give other answers."""
    rows, coded = trial.way.rows(trial.positions), []
    columns = [own for each in rows.columns if each.name in names and (own := _categorical(each))]
    for places in np.array_split(range(len(columns)), MOST_TRIED)[: len(columns)]:
        group = [columns[at] for at in places]
        turned = asker.quietly(rows.replacing([*map(_turned, group)]))
        if turned is None or trial.answers.near(turned):
            continue
        plain = asker.quietly(rows.replacing(group))
        if plain and not plain.near(turned):
            coded += [own.name for own in group]
    return coded


def _categorical(own: Series) -> Series | None:
    """The column as a categorical, if it may have been one. Codes are never read from strings."""
    if own.dtype == "category":
        return own
    if not own.dtype.startswith(("int", "float")):
        return None
    values = sorted({value for value in own.values if value == value})
    if not 0 < len(values) <= len(own.values) / 2:
        return None
    # With no further category, `astype` to the model's own list might leave the order as it is.
    return own._replace(dtype="category", categories=[*values, unseen_among(values)])


def _turned(own: Series) -> Series:
    """The same values, each under another code."""
    categories = own.categories or []
    return own._replace(categories=categories[-1:] + categories[:-1])
