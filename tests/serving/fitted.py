"""Models of shapes that the examples lack, saved without a training run."""

import warnings

import numpy as np
from sklearn.base import is_classifier
from sklearn.ensemble import VotingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from fitserve.compiler.compile import compile_pipeline
from fitserve.compiler.frames import to_frame
from fitserve.publishing.saving import add_version
from fitserve.schema.columns import NumberColumn, Schema
from fitserve.store.folder import ModelFolder
from tests.folders import line


def add_fitted(path, name, pipeline, schema, columns, target):
    """Fit the pipeline, and publish it. Its example is the first row."""
    with warnings.catch_warnings(action="ignore"):
        pipeline.fit(to_frame(schema, columns), target)
    compiled = compile_pipeline(pipeline, schema, columns)
    changes = {
        "inputs": schema,
        "probes": compiled.probes,
        "example": {c.name: c.show(v[0]) for c, v in zip(schema.columns, columns, strict=True)},
    }
    if is_classifier(pipeline):
        classes = tuple(pipeline.classes_.tolist())
        changes |= {
            "task_name": "classification",
            "classes": classes,
            "positive_class": classes[1] if len(classes) == 2 else None,
            "threshold": compiled.decision.threshold,
        }
    add_version(ModelFolder(path), name, line(1)[0].model_copy(update=changes), compiled.files)


def numbers(names, rows):
    """A schema of numbers from 0 to 1, and random columns for it."""
    schema = Schema(columns=[NumberColumn(name=name, low=0, high=1) for name in names])
    return schema, list(np.random.default_rng(0).random((len(names), rows)))


def add_wide(path, width, name="wide"):
    """A regression on `measurement_0` and so on, which can fill any of them."""
    schema, columns = numbers([f"measurement_{n}" for n in range(width)], 20)
    add_fitted(path, name, make_pipeline(SimpleImputer(), Ridge()), schema, columns, columns[0])


def add_many_classes(path, count, name="classes"):
    """A classifier of the one number `x`."""
    schema, columns = numbers(["x"], 2 * count)
    target = [f"class number {n % count}" for n in range(2 * count)]
    pipeline = make_pipeline(SimpleImputer(), LogisticRegression())
    add_fitted(path, name, pipeline, schema, columns, target)


def add_votes(path, name="votes"):
    """Hard voting, which has neither probabilities nor an explanation: `x` above 0.5 is high."""
    schema, columns = numbers(["x"], 60)
    voters = [(str(c), LogisticRegression(C=c)) for c in (10, 100, 1000)]
    pipeline = make_pipeline(SimpleImputer(), VotingClassifier(voters))
    add_fitted(path, name, pipeline, schema, columns, np.where(columns[0] > 0.5, "high", "low"))


def add_margin(path, name="margin"):
    """A linear SVM, which has an explanation but no probabilities."""
    schema, columns = numbers(["x"], 60)
    pipeline = make_pipeline(SimpleImputer(), LinearSVC())
    add_fitted(path, name, pipeline, schema, columns, np.where(columns[0] > 0.5, "high", "low"))
