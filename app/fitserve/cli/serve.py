"""`fitserve serve`. Each option is also a `FITSERVE_*` variable, which `settings` reads."""

import os
from typing import Annotated, Any

import typer

from fitserve.errors import UsageError

_THREAD_POOLS = ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS")


def _option(meaning: str, metavar: str | None = None) -> Any:
    return typer.Option(help=meaning, metavar=metavar, show_default=False)


def serve(
    context: typer.Context,
    models: Annotated[
        str | None, _option("The model folder, or a bucket. [./models]", "DIR")
    ] = None,
    examples: Annotated[bool | None, _option("Serve the three shipped models. [off]")] = None,
    default_model: Annotated[
        str | None, _option("The model behind /predict. [the first trained]", "NAME")
    ] = None,
    trust_pickles: Annotated[
        bool | None, _option("Serve uncompiled models, which runs the code in their pickles. [off]")
    ] = None,
    host: Annotated[str | None, _option("The address to listen on. [127.0.0.1]", "HOST")] = None,
    port: Annotated[int | None, _option("The port to listen on. [8000]", "PORT")] = None,
    metrics_port: Annotated[
        int | None, _option("A second port, where /metrics needs no key. [off]", "PORT")
    ] = None,
    grpc_port: Annotated[
        int | None, _option("A port for the Open Inference Protocol over gRPC. [off]", "PORT")
    ] = None,
    workers: Annotated[str | None, _option("Processes, or 'auto' for one a CPU. [1]", "N")] = None,
    cors_origins: Annotated[
        str | None, _option("Web origins that may call the API, comma-separated. [none]", "LIST")
    ] = None,
    max_body: Annotated[int | None, _option("Bytes in a body. [10 MiB]", "N")] = None,
    max_answer: Annotated[int | None, _option("Bytes in an answer. [32 MiB]", "N")] = None,
    max_rows: Annotated[int | None, _option("Rows in a request. [50000]", "N")] = None,
    max_text: Annotated[int | None, _option("Characters in a text. [100000]", "N")] = None,
    max_queue: Annotated[int | None, _option("Large requests a worker holds. [16]", "N")] = None,
    upload_timeout: Annotated[
        float | None, _option("How long a request may take to arrive. [30]", "SECONDS")
    ] = None,
    keep_alive: Annotated[
        int | None, _option("How long an idle connection stays open. [620]", "SECONDS")
    ] = None,
    drain_delay: Annotated[
        int | None, _option("How long to go on serving after SIGTERM. [0]", "SECONDS")
    ] = None,
    fast_path: Annotated[bool | None, _option("Answer small requests without ASGI. [on]")] = None,
    record: Annotated[
        str | None,
        _option(
            "Keep each prediction in this SQLite file or PostgreSQL database. [off]", "PATH_OR_URL"
        ),
    ] = None,
    record_days: Annotated[
        float | None, _option("How long the prediction log keeps a row. [90]", "DAYS")
    ] = None,
    record_buffer: Annotated[
        int | None, _option("Bytes of rows that may wait to be written. [64 MiB]", "N")
    ] = None,
    drift_window: Annotated[
        float | None, _option("How much recent traffic is compared with training. [24]", "HOURS")
    ] = None,
    log_format: Annotated[str | None, _option("'text' or 'json'. [text]", "FORMAT")] = None,
    access_log: Annotated[bool | None, _option("Log a line for each request. [off]")] = None,
) -> None:
    """Serve the models in a folder over HTTP.

    Each option is also an environment variable, such as FITSERVE_MAX_ROWS. To require a key, set
    FITSERVE_API_KEYS.
    """
    if models is not None and examples:
        raise UsageError("Give --models or --examples, not both.")
    # Before NumPy loads: workers are the unit of parallelism, and idle BLAS threads burn quota.
    os.environ.update(dict.fromkeys(_THREAD_POOLS, "1"))

    from fitserve.settings import read_settings
    from fitserve.web.server.run import serve

    serve(read_settings(**context.params))
