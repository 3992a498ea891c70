"""An import, from a file or a fitted object to a saved version."""

import hashlib
import pickle
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from fitserve.checks import run_checks
from fitserve.compiler.boosters.exports import as_estimator, as_fitted
from fitserve.compiler.dispatch import steps_of
from fitserve.compiler.internals import is_multilabel
from fitserve.errors import CannotCompile, FitserveError, UsageError, shortened
from fitserve.importing.checks import CHECKS
from fitserve.importing.checks.offsets import had_base_margin
from fitserve.importing.compiled import NotFitted, compile_model, inputs_of
from fitserve.importing.data import Data
from fitserve.importing.exporting import facts, self_contained
from fitserve.importing.imported import Imported, described
from fitserve.importing.opening import CannotOpen, ModelFile, open_model
from fitserve.importing.rebuilding import Rebuilder, RemoteModel
from fitserve.importing.sources import find_model_file, find_python
from fitserve.importing.uncompiled import keeping
from fitserve.options import ImportOptions
from fitserve.pickles.process import ModelError, ModelProcess, ProcessEnded
from fitserve.progress import Progress
from fitserve.publishing.saving import Origin, Saved, already_saved, fingerprint_of, publish
from fitserve.publishing.testing import TestSet
from fitserve.store.folder import ModelFolder, check_name
from fitserve.tables.locations import Location

_UNCOMPILED = "To serve it as it is, from its pickle and at its own speed, give --uncompiled."


@dataclass(frozen=True)
class _Opened:
    """A model in hand: its inputs' names, a digest of it, and what makes it fit to be saved."""

    names: Sequence[str] | None
    digest: str
    prepare: Callable[[Data, ImportOptions], Imported]
    pickled: bytes | None = None
    """What is saved of one that is not compiled."""
    served_by: str | None = None


def import_pipeline(
    model: Any,
    location: Location,
    options: ImportOptions,
    folder: ModelFolder,
    progress: Progress,
    *,
    promote: bool = True,
    test_frame: Any = None,
) -> Saved:
    """Save a version, unless the same model and data have given one already.

    `model` is the `Path` of a file or an MLflow folder, or else the fitted object itself.
    """
    check_name(options.name)
    if options.codes and options.uncompiled:
        raise UsageError("--codes is for compiled models. Make the encoding a step of the model.")
    python = find_python(options.python) if options.python else None
    # A pipeline that was fitted with `verbose` prints as it predicts.
    with (
        threadpool_limits(1),
        warnings.catch_warnings(action="ignore"),
        redirect_stdout(sys.stderr),
    ):
        opened = _opened(model, python, options)
        expected = [*(opened.names or ()), *([options.target] if options.target else [])]
        data = _offsets_last(Data.read(location, options.reading, expected), options)
        test = None
        if options.test or test_frame is not None:
            place = options.test if test_frame is None else test_frame
            test = TestSet.open(place, options.reading, data.heading(options.target))

        def saved(opened: _Opened, options: ImportOptions) -> Saved:
            settings = asdict(options) | {"name": None, "python": python, "code": None}
            settings |= {"test": test.sha256} if test else {}
            fingerprint = fingerprint_of(opened.digest, data.sha256, settings, opened.served_by)
            earlier = already_saved(folder, options.name, fingerprint, promote=promote)
            # Anyone can copy a digest, so an earlier version must run no code but this model's.
            if earlier and keeping.runs(earlier, opened.pickled, python):
                return earlier
            work = "Trying the model" if opened.pickled else "Compiling the model and proving it"
            progress(f"{work} on {data.name}, and writing the report")
            imported = replace(opened.prepare(data, options), served_by=opened.served_by)
            if had_base_margin(imported):
                # It takes the place of the model's own bias, as an offset of 0 does.
                options = replace(options, offset="0")
                return saved(_opened(model, python, options), options)
            trained = described(imported, run_checks(CHECKS, imported))
            origin = Origin(data.sha256, fingerprint)
            return publish(trained, folder, options.name, origin, promote=promote, test=test)

        return saved(opened, options)


def _offsets_last(data: Data, options: ImportOptions) -> Data:
    """A model with no names takes its offsets' columns after its own."""
    more = (*options.offsets, options.exposure)
    if not (last := [str(data.heading(own)) for own in more if isinstance(own, str)]):
        return data
    first = [heading for heading in data.table.columns if heading not in last]
    return data.under({heading: heading for heading in (*first, *last)})


def _opened(model: Any, python: str | None, options: ImportOptions) -> _Opened:
    if not isinstance(model, Path):
        return _take(as_estimator(model), options)
    source, served_by = find_model_file(model, options)
    return replace(_open(source, python, options.uncompiled), served_by=served_by)


def _take(model: Any, options: ImportOptions) -> _Opened:
    if not hasattr(model, "predict"):
        raise UsageError(f"A {type(model).__name__} has no `predict`. Give a fitted model.")
    try:
        model = as_fitted(model, options.missing, options.offsets, options.exposure)
    except ValueError as error:
        raise CannotCompile(str(error)) from None
    try:
        pickled = self_contained(model)
    except Exception as error:  # Pickling can raise anything.
        raise UsageError(f"The model cannot be pickled: {shortened(str(error), 200)}.") from None
    if options.uncompiled:
        return _to_keep(pickled, None)
    return _to_compile(model, model, hashlib.sha256(pickled).hexdigest())


def _open(source: ModelFile, python: str | None, as_it_is: bool) -> _Opened:
    with Path(source.file).open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    try:
        if not (python or as_it_is):
            model = open_model(source, to_compile=True)
            return _to_compile(model, model, digest)
        process = ModelProcess(python, open_model, source, not as_it_is)
        if as_it_is:
            return _to_keep(process.ask(self_contained), python)
        with _offering_uncompiled():
            remote, copy = RemoteModel(process), Rebuilder(process).load()
        return _to_compile(copy, remote, digest)
    except CannotOpen as error:
        raise CannotCompile(str(error)) from None
    except ModelError as error:
        if error.kind == CannotOpen.__name__:
            raise CannotCompile(error.message) from None
        advice = "Name a Python that has NumPy, joblib and the model's libraries with --python."
        message = f"{python or sys.executable} cannot hand the model over ({error}). {advice}"
        raise CannotCompile(message) from None
    except ProcessEnded:
        raise CannotCompile(
            f"{python or sys.executable} ended as it opened the model. Give --python the Python "
            "that saved it, which must be 3.9 or later."
        ) from None


def _to_compile(pipeline: Any, model: Any, digest: str) -> _Opened:
    with _offering_uncompiled():
        last = steps_of(pipeline)[-1]
    if is_multilabel(last):
        raise CannotCompile(
            f"{type(last).__name__} gives several labels a row. {keeping.NO_LABELS}"
        )
    prepare = _offering_uncompiled()(partial(compile_model, pipeline, model))
    with _offering_uncompiled():
        return _Opened(inputs_of(pipeline)[0], digest, prepare)


def _to_keep(pickled: bytes, python: str | None) -> _Opened:
    """Its worker has nothing but the pickle that will be saved, as a server's has."""
    try:
        process = ModelProcess(python, pickle.loads, pickled)
        known = process.ask(facts)
    except ModelError as error:
        raise CannotCompile(
            f"The model cannot be opened apart from the code around it ({error}). Import what it "
            "needs at the top of its module, or install that as a package."
        ) from None
    prepare = partial(keeping.keep_model, pickled, process, known)
    return _Opened(known.names, hashlib.sha256(pickled).hexdigest(), prepare, pickled)


@contextmanager
def _offering_uncompiled() -> Iterator[None]:
    try:
        yield
    except NotFitted:
        raise
    except CannotCompile as error:
        raise CannotCompile(f"{error} {_UNCOMPILED}") from error
    except FitserveError:
        raise
    except Exception as error:  # The compiler calls the model's own steps, of any release.
        cause = f"{type(error).__name__}: {shortened(str(error), 200)}"
        raise CannotCompile(f"The model cannot be compiled ({cause}). {_UNCOMPILED}") from error
