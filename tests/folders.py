"""Small model folders for tests of the store and the server, made without a full training run."""

from functools import cache

import numpy as np
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fitserve.compiler.compile import compile_pipeline
from fitserve.compiler.frames import to_frame
from fitserve.publishing.saving import add_version
from fitserve.schema.columns import NumberColumn, Schema
from fitserve.store.folder import ModelFolder
from fitserve.store.manifest import Manifest, Scores

SCORES = Scores(method="made up", metrics={"r2": 0.9}, spread={"r2": 0.05}, beats_baseline=True)


@cache
def line(slope):
    """The manifest and files of a model that predicts `slope * x`."""
    schema = Schema(columns=[NumberColumn(name="x", low=0, high=9, fillable=False)], ignored=["y"])
    columns = [np.arange(10.0)]
    pipeline = make_pipeline(StandardScaler(), LinearRegression())
    pipeline.fit(to_frame(schema, columns), slope * columns[0])
    compiled = compile_pipeline(pipeline, schema, columns)
    manifest = Manifest(
        task="regression",
        target="y",
        rows=10,
        estimator="linear regression",
        inputs=schema,
        scores=SCORES,
        example={"x": 1},
        probes=compiled.probes,
        data_sha256="",
        fingerprint=f"slope {slope}",
        libraries={},
        created="2026-01-01T00:00:00Z",
    )
    return manifest, compiled.files


def add_line(path, slope, name="line", promote=True, extras=None):
    """Publish the next version. Give version N the slope N, and an answer shows who made it."""
    manifest, files = line(slope)
    return add_version(ModelFolder(path), name, manifest, (extras or {}) | files, promote=promote)


def truncate(file):
    file.write_bytes(file.read_bytes()[:40])
