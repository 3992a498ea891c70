"""Keeps any object that has `predict`, and finds out by trying how it takes its rows."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from fitserve.checks import Finding
from fitserve.compiler.compile import Proven
from fitserve.compiler.edges import make_probes
from fitserve.compiler.proof import differences
from fitserve.errors import CannotCompile, InvalidInput, Problem, UsageError, listed
from fitserve.importing.asking import Answers, Asker
from fitserve.importing.data import Data
from fitserve.importing.doubts import check_codes, check_objects
from fitserve.importing.exporting import Facts, facts
from fitserve.importing.imported import Imported, ignored
from fitserve.importing.limits import with_limits
from fitserve.importing.rows import Accepted, accepted
from fitserve.importing.trials import UNSTEADY, Way, first_answered
from fitserve.pickles.calls import unpickled
from fitserve.pickles.process import ModelError, ModelProcess
from fitserve.pickles.scorer import CALLING_FILE, PICKLE_FILE, Calling, UncompiledScorer
from fitserve.report.wording import counted
from fitserve.schema.columns import Schema
from fitserve.schema.example import example_row
from fitserve.schema.privacy import FEWEST_ROWS
from fitserve.scoring.decision import Decision
from fitserve.scoring.steps import Columns
from fitserve.store.manifest import Probe

_SINGLE_ROWS = 20
_MOST_CLASSES = 1000


def start(pickled: bytes, python: str | None) -> tuple[ModelProcess, Facts]:
    """A worker with nothing but the pickle that will be saved, as a server's is."""
    try:
        process = ModelProcess(python, unpickled, pickled)
        return process, process.ask(facts)
    except ModelError as error:
        raise CannotCompile(
            f"The model cannot be opened apart from the code around it ({error}). Import what it "
            "needs at the top of its module, or install that as a package."
        ) from None


def runs(version: Path, pickled: bytes, python: str | None) -> bool:
    """Whether an uncompiled version runs just this pickle, in just this Python."""
    try:
        calling = Calling.model_validate_json((version / CALLING_FILE).read_bytes())
    except ValueError:
        return False
    return calling.python == python and (version / PICKLE_FILE).read_bytes() == pickled


def keep_model(
    pickled: bytes, process: ModelProcess, known: Facts, data: Data, target: str | None
) -> Imported:
    asker = Asker(process, known.has_probabilities)
    trial = first_answered(asker, known, data, target)
    check_objects(trial, known.categories)
    way = trial.way
    classes, has_probabilities = _classes(trial.answers, known, data, target)
    calling = way.calling.model_copy(
        update={
            "classes": classes,
            "has_probabilities": has_probabilities,
            "python": process.python,
        }
    )
    unread = ignored(data, [], data.headings(way.schema.names, target))
    schema = Schema(columns=way.schema.columns, ignored=unread)
    scorer = UncompiledScorer(schema, calling, process, Decision())

    def answers(row: Columns) -> bool:
        return bool(np.isfinite(scorer.many(row)).all())

    schema = with_limits(schema, way.cells, answers, {})
    rows = _answered(accepted(schema, way.cells, data.table), way, scorer, data)
    found, chosen = scorer.predict(rows.columns, Decision())
    _check_steady(rows.columns, found, scorer)
    notes = [*check_codes(asker, trial), *_left_out(way)]
    halves = Decision(0.5, strict=True)
    is_halved = has_probabilities and found.shape[1] == 2 and (halves.many(found) == chosen).all()
    decision = halves if is_halved else Decision()
    scorer = UncompiledScorer(rows.schema, calling, process, decision)
    files = {PICKLE_FILE: pickled, CALLING_FILE: calling.model_dump_json(indent=1).encode()}
    message = (
        "The model is not compiled. It runs from its pickle, so `serve`, `predict` and `evaluate` "
        "need --trust-pickles and its libraries, and it gives no explanations."
    )
    return Imported(
        proven=Proven(files, scorer, _probes(rows, scorer), 0.0, decision),
        rows=rows,
        form=calling.form,
        estimator=known.estimator,
        classes=classes,
        notes=[*notes, Finding("uncompiled", message)],
        libraries=known.libraries,
        compiled=False,
        example=_example(rows),
    )


def _left_out(way: Way) -> list[Finding]:
    names = [name for name in way.data.table.columns if name not in way.cells]
    message = (
        f"No row of the data is answered otherwise without {listed(names)}, so the model is not "
        "given that. If it matters for other rows, import the model with some of those."
    )
    return [Finding("unread_columns", message)] if names else []


def _classes(
    answers: Answers, known: Facts, data: Data, target: str | None
) -> tuple[tuple[Any, ...] | None, bool]:
    """Its classes, unless it predicts numbers, and whether it has a probability for each."""
    kinds = {type(label) for label in answers.labels}
    if not kinds <= {bool, int, float, str} or not all(
        isinstance(label, bool | int | float | str) for label in known.classes or ()
    ):
        raise CannotCompile(
            "The model's `predict` does not give one number or label for each row. Wrap it in an "
            "object whose `predict` does, and save that."
        )
    chances = answers.chances
    if known.classes:
        return tuple(known.classes), chances is not None and chances.shape[1] == len(known.classes)
    if kinds <= {int, float} and (chances is None or kinds != {int}):
        return None, False
    labels: set[Any] = set(answers.labels) | ({False, True} if kinds == {bool} else set())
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
    return classes, [classes[at] for at in chances.argmax(axis=1)] == answers.labels[: len(chances)]


def _answered(rows: Accepted, way: Way, scorer: UncompiledScorer, data: Data) -> Accepted:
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
    return accepted(rows.schema, way.cells, data.table, failures) if failures else rows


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
