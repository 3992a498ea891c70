"""Keeps any object that has `predict`, unless its answers hang on what a request cannot give."""

from collections import Counter
from typing import Any

import numpy as np

from fitserve.compiler.compile import Proven
from fitserve.compiler.edges import make_probes
from fitserve.compiler.frames import unseen_among
from fitserve.compiler.proof import differences
from fitserve.errors import CannotCompile, InvalidInput, Problem, UsageError, listed
from fitserve.importing.acceptance import Accepted, accepted, with_exposure, with_limits
from fitserve.importing.data import Data
from fitserve.importing.exporting import Facts
from fitserve.importing.imported import Imported, ignored
from fitserve.importing.uncompiled.calling import (
    MOST_TRIED,
    UNSTEADY,
    Answers,
    Attempt,
    Caller,
    agree,
    first_answered,
)
from fitserve.options import ImportOptions
from fitserve.pickles.calls import Series
from fitserve.pickles.process import ModelProcess
from fitserve.pickles.scorer import CALLING_FILE, PICKLE_FILE, Calling, UncompiledScorer, Value
from fitserve.publishing.saving import Saved
from fitserve.report.wording import counted
from fitserve.schema.columns import Schema, example_row
from fitserve.schema.privacy import FEWEST_ROWS
from fitserve.scoring.decision import Decision
from fitserve.scoring.steps import Columns
from fitserve.store.manifest import Probe
from fitserve.tables.cells import as_text

_SINGLE_ROWS = 20
_MOST_CLASSES = 1000


def runs(saved: Saved, pickled: bytes | None, python: str | None) -> bool:
    """Whether a version runs just this pickle in just this Python, or like this model has none."""
    if saved.manifest.compiled or pickled is None:
        return saved.manifest.compiled and pickled is None
    try:
        calling = Calling.model_validate_json((saved.path / CALLING_FILE).read_bytes())
    except ValueError:
        return False
    return calling.python == python and (saved.path / PICKLE_FILE).read_bytes() == pickled


NO_LABELS = (
    "Such a model cannot be imported, compiled or not. Train one from its data: fitserve train "
    "FILE --target COLUMN --multilabel"
)


def keep_model(
    pickled: bytes, process: ModelProcess, known: Facts, data: Data, options: ImportOptions
) -> Imported:
    target = data.heading(options.target)
    caller = Caller(process, known.has_probabilities)
    attempt = first_answered(caller, known, data, target)
    _check_objects(attempt, known.categories)
    convention = attempt.convention
    classes, has_probabilities = _classes(attempt.answers, known, data, target)
    calling = convention.calling.model_copy(
        update={
            "classes": classes,
            "has_probabilities": has_probabilities,
            "python": process.python,
        }
    )
    unread = ignored(data, [], data.headings(convention.schema.names, target))
    schema = Schema(columns=convention.schema.columns, ignored=unread)
    scorer = UncompiledScorer(schema, calling, process, Decision())

    def answers(row: Columns) -> bool:
        return bool(np.isfinite(scorer.many(row)).all())

    schema = with_exposure(with_limits(schema, convention.cells, answers, {}), options.exposure)
    rows = _answered(accepted(schema, convention.cells, data.table), scorer, data)
    found, chosen = scorer.predict(rows.columns, Decision())
    _check_steady(rows.columns, found, scorer)
    halves = Decision(0.5, strict=True)
    is_halved = has_probabilities and found.shape[1] == 2 and (halves.many(found) == chosen).all()
    decision = halves if is_halved else Decision()
    scorer = UncompiledScorer(rows.schema, calling, process, decision)
    files = {PICKLE_FILE: pickled, CALLING_FILE: calling.model_dump_json(indent=1).encode()}
    return Imported(
        data=data,
        options=options,
        proven=Proven(files, scorer, _probes(rows, scorer), 0.0, decision),
        rows=rows,
        estimator=known.estimator,
        classes=classes,
        libraries=known.libraries,
        assumed={
            "unnamed_columns": schema.names if calling.form == "array" else (),
            "category_order": _ascending(caller, attempt),
            "unread_columns": [n for n in convention.data.table.columns if n not in rows.cells],
        },
        example=_example(rows),
    )


def _classes(
    answers: Answers, known: Facts, data: Data, target: str | None
) -> tuple[tuple[Any, ...] | None, bool]:
    """Its classes, unless it predicts numbers, and whether it has a probability for each."""
    predicted, chances = answers[0], np.array(answers[1], float) if answers[1:] else None
    kinds = {type(label) for label in predicted}
    if not kinds <= {bool, int, float, str} or not all(
        isinstance(label, bool | int | float | str) for label in known.classes or ()
    ):
        raise CannotCompile(
            "The model's `predict` does not give one number or label for each row. Wrap it in an "
            f"object whose `predict` does, and save that. Are they several labels? {NO_LABELS}"
        )
    if known.classes:
        return tuple(known.classes), chances is not None and chances.shape[1] == len(known.classes)
    if kinds <= {int, float} and (chances is None or kinds != {int}):
        return None, False
    labels: set[Any] = set(predicted) | ({False, True} if kinds == {bool} else set())
    if kinds == {int} and chances is not None:
        labels |= set(range(chances.shape[1])) if labels <= set(range(chances.shape[1])) else set()
    elif kinds == {str} and target and labels <= (written := {*filter(None, data.written[target])}):
        labels = written
    classes = tuple(sorted(labels, key=lambda label: (str(type(label)), label)))
    if not 2 <= len(classes) <= _MOST_CLASSES:
        raise CannotCompile(
            f"The model predicts {counted(len(classes), 'label')} for the data, and does not say "
            "which classes it has. Give it the attribute `classes_`, and save it again."
        )
    # With no `classes_`, the order of the probabilities must show in what it predicts.
    if chances is None or chances.shape[1] != len(classes):
        return classes, False
    return classes, [classes[at] for at in chances.argmax(axis=1)] == predicted


def _answered(rows: Accepted, scorer: UncompiledScorer, data: Data) -> Accepted:
    """The rows but those on which the model itself fails."""
    try:
        answers = scorer.predict(rows.columns, Decision())[0]
    except InvalidInput:
        raise UsageError(
            "The model fails on hundreds of the data's rows. Give --data as it takes it."
        ) from None
    failed = np.flatnonzero(~np.isfinite(answers).all(axis=1))
    message = "The model raises an error on it, or gives no answer."
    failures = [Problem(message, "model_error", rows.positions[row]) for row in failed]
    return accepted(rows.schema, rows.cells, data.table, failures) if failures else rows


def _check_steady(columns: Columns, found: Any, scorer: UncompiledScorer) -> None:
    if differences(scorer.many(columns), found).max() > scorer.tolerance:
        raise CannotCompile(UNSTEADY)
    some = np.arange(0, len(found), len(found) // _SINGLE_ROWS + 1)
    singly = np.concatenate([scorer.many([column[[row]] for column in columns]) for row in some])
    if differences(singly, found[some]).max() > scorer.tolerance:
        raise CannotCompile(
            "The model answers a row alone otherwise than among others, so a caller's answer "
            "would hang on the rest of the request. A step learns from the rows in `transform`, "
            "as `fillna(X.mean())` or `get_dummies` does. Have it learn in `fit`, and fit again."
        )


def _probes(rows: Accepted, scorer: UncompiledScorer) -> tuple[Probe, ...]:
    """A step that parses a text may fail on every made-up one, and then gets the commonest."""
    texts = {name: [text for text, _ in own.most_common(8)] for name, own in _texts(rows).items()}
    for choices in ({}, texts):
        if probes := make_probes(rows.schema, rows.columns, scorer.many, choices):
            return probes
    raise CannotCompile(
        "The model fails on every made-up row, so no load of it could be checked. Make its "
        "`predict` answer any row whose values lie within those of the data."
    )


def _example(rows: Accepted) -> dict[str, Any]:
    """A text that many rows share is a category's value, which the model will know."""
    commonest = {name: counts.most_common(1)[0] for name, counts in _texts(rows).items()}
    shared = {name: text for name, (text, count) in commonest.items() if count >= FEWEST_ROWS}
    return example_row(rows.schema, rows.columns) | {n: text for n, text in shared.items() if text}


def _texts(rows: Accepted) -> dict[str, Counter[str]]:
    pairs = zip(rows.schema.columns, rows.columns, strict=True)
    return {column.name: Counter(values) for column, values in pairs if column.type == "text"}


def _check_objects(attempt: Attempt, fitted: list[list[Any]]) -> None:
    """A text file writes an encoder's intervals or dates as strings, which it would not know."""
    texts = {category for own in fitted for category in own if isinstance(category, str)}
    objects = {as_text(c) for own in fitted for c in own if not isinstance(c, Value)} - {""} - texts
    strings = (own for own in attempt.convention.columns if own.column.type in ("category", "text"))
    names = [own.column.name for own in strings if not objects.isdisjoint(own.cells)]
    if names and not attempt.proven:
        raise CannotCompile(
            f"The model was fitted on objects in {listed(names)}, and a request can give it only "
            "their text. Make them strings, or make the work, such as `pd.cut`, a step of the "
            "pipeline, and fit it again."
        )


def _ascending(caller: Caller, attempt: Attempt) -> list[str]:
    """The categoricals whose codes count, and are taken to ascend since Parquet lost them."""
    data = attempt.convention.data
    unproven = () if attempt.proven else attempt.convention.schema.names
    unsure = {*(name for name in unproven if name not in data.categorical), *data.ascending}
    coded = _coded(caller, attempt, unsure) if attempt.convention.form == "frame" else []
    if unknown := [name for name in coded if not data.ascending.get(name)]:
        raise UsageError(
            f"The model's answers hang on whether {listed(unknown)} came as pandas categoricals, "
            f"and on the order of their categories, which {data.name} does not say. Give --data "
            "as Parquet, with the types of fitting and a row of every category, or give that "
            "frame to `fitserve.import_model`."
        )
    return coded


def _coded(caller: Caller, attempt: Attempt, names: set[str]) -> list[str]:
    """Those of these columns whose categories, in another order, give other answers."""
    rows, coded = attempt.convention.rows(attempt.positions), []
    columns = [own for each in rows.columns if each.name in names and (own := _categorical(each))]
    for places in np.array_split(range(len(columns)), MOST_TRIED)[: len(columns)]:
        group = [columns[at] for at in places]
        turned = caller.quietly(rows.replacing([*map(_turned, group)]))
        if not turned or agree(attempt.answers, turned):
            continue
        plain = caller.quietly(rows.replacing(group))
        if plain and not agree(plain, turned):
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
