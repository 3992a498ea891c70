"""A server with the kinds of model that the examples lack."""

import numpy as np
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from fitserve.compiler.compile import compile_pipeline
from fitserve.compiler.frames import to_frame
from fitserve.publishing.saving import add_version
from fitserve.schema.columns import BooleanColumn, CategoryColumn, NumberColumn, Schema
from fitserve.store.folder import ModelFolder
from tests.folders import add_line, line
from tests.processes import Server, free_port

POLICY = Schema(
    columns=[
        NumberColumn(name="dose", low=0.7, high=5.3, fillable=False),
        CategoryColumn(name="release", categories=["1.1", "2.3"], closed=True),
        CategoryColumn(name="cover", categories=["Full", "None"], closed=True, nullable=True),
        BooleanColumn(name="member", fillable=False),
    ],
    ignored=["plan"],
)


def add_policy(path, name, classes):
    """A model that predicts the second class for a dose above 3."""
    rows = np.arange(60)
    columns = [np.linspace(0.7, 5.3, 60), rows % 2, np.array([0, 1, 3])[rows % 3], rows // 2 % 2.0]
    encoder = (OneHotEncoder(handle_unknown="ignore"), ["release", "cover"])
    steps = make_column_transformer(encoder, remainder="passthrough")
    pipeline = make_pipeline(steps, LogisticRegression())
    pipeline.fit(to_frame(POLICY, columns), np.where(columns[0] > 3, *reversed(classes)))
    compiled = compile_pipeline(pipeline, POLICY, columns)
    changes = {
        "task_name": "classification",
        "inputs": POLICY,
        "classes": classes,
        "positive_class": classes[1],
        "threshold": 0.5,
        "probes": compiled.probes,
        "example": {"dose": 1, "release": "1.1", "cover": "Full", "member": True},
    }
    add_version(ModelFolder(path), name, line(1)[0].model_copy(update=changes), compiled.files)


@pytest.fixture(scope="session")
def others_server(tmp_path_factory):
    """`policy` is the default. Version N of `line` predicts N * x. The row limit is 100."""
    folder = tmp_path_factory.mktemp("others")
    add_policy(folder, "policy", ("-1", "=1+1, or so"))
    add_policy(folder, "numbered", (0, 1))
    add_policy(folder, "truth", (False, True))
    add_line(folder, 1)
    add_line(folder, 2)
    limits, port = ["--max-rows", 100, "--max-body", 100_000], free_port()
    with Server("--models", folder, *limits, "--grpc-port", port) as server:
        server.grpc_port = port
        yield server


@pytest.fixture(scope="session")
def others(others_server):
    return others_server.http


@pytest.fixture(scope="session")
def titanic_server():
    """The examples, with titanic behind /invocations, and gRPC on `.grpc_port`."""
    port = free_port()
    with Server("--examples", "--default-model", "titanic", "--grpc-port", port) as server:
        server.grpc_port = port
        yield server
