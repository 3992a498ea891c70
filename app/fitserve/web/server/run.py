"""Runs the app on uvicorn, in one process or several."""

import gc
import json
import logging
import multiprocessing
import os
import signal
import sys
import tempfile
import threading
import time
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from datetime import UTC, datetime
from functools import partial
from importlib.util import find_spec
from typing import Any

import uvicorn
from fastapi import FastAPI
from uvicorn.supervisors import Multiprocess

from fitserve.errors import FitserveError, missing_extra
from fitserve.platforms import models_come_late, worker_count
from fitserve.settings import Settings
from fitserve.store.folder import ModelFolder
from fitserve.web.app import build_app
from fitserve.web.gateway import Gateway
from fitserve.web.server.sockets import authority, listen, raise_file_limit

_FAST_PATH = "fitserve.web.server.connection:Connection"

log = logging.getLogger("fitserve")


def serve(settings: Settings) -> None:
    """Serve until SIGTERM or Ctrl-C. The port opens only once the models have loaded."""
    # Not by importing them, which a supervisor need not.
    if settings.grpc_port and not all(map(find_spec, ("grpc", "google", "google.protobuf"))):
        raise missing_extra("gRPC", "grpc")
    workers = worker_count(settings.workers)
    config = uvicorn.Config(
        partial(_worker_app, settings),
        factory=True,
        workers=workers,
        http=_FAST_PATH if settings.fast_path else "h11",
        ws="none",
        lifespan="on",
        log_config=log_config(settings.log_format),
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=settings.keep_alive,
        timeout_lame_duck=settings.drain_delay,
        # Imports can hold a throttled worker for longer than uvicorn's five seconds.
        timeout_worker_healthcheck=20,
    )
    # uvicorn raises the signal again once it has stopped in good order.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    raise_file_limit()
    if models_come_late(os.environ):
        _wait_for_models(settings)
    if workers == 1:
        config.load()
        uvicorn.Server(config).run(listen(settings, workers))
        return
    _check_models(settings)
    with tempfile.TemporaryDirectory(prefix="fitserve-metrics-") as counts:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = counts
        _Supervisor(config, listen(settings, workers)).run()


class _Supervisor(Multiprocess):
    def terminate_all(self) -> None:
        # Left open here, the port would take connections that no worker will answer.
        for listener in self.sockets:
            listener.close()
        super().terminate_all()


def _wait_for_models(settings: Settings) -> None:
    folder = ModelFolder(settings.models)
    if not (settings.examples or folder.entries()):
        log.info("Waiting for the models to appear in %s", folder.path)
        while not folder.entries():
            time.sleep(0.2)


def _check_models(settings: Settings) -> None:
    """Fail once, with the cause, rather than in every worker."""
    log.disabled = True
    try:
        build_app(settings)
        gc.collect()
    finally:
        log.disabled = False


def _worker_app(settings: Settings) -> FastAPI:
    parent = multiprocessing.parent_process()
    try:
        app = build_app(settings, _lifespan)
    except FitserveError as error:
        if parent is None:
            raise
        # The other workers go on serving, and the supervisor will try this one again.
        log.error("%s", error)
        time.sleep(1)
        sys.exit(1)
    if parent is not None:
        threading.Thread(target=_stop_with, args=(parent,), daemon=True).start()
    # Full collections over the loaded models are what make other servers' slowest requests.
    gc.freeze()
    gc.set_threshold(20_000)
    # While a queue's thread computes, the event loop waits this long for each turn.
    sys.setswitchinterval(0.001)
    return app


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[dict[str, Gateway]]:
    """Turn unready on the signals that stop uvicorn, and give the connections the gateway."""
    gateway: Gateway = app.state.gateway

    def drain(stop: Any, *arguments: Any) -> None:
        gateway.worker.draining = True
        stop(*arguments)

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, partial(drain, signal.getsignal(number)))
    gateway.worker.start()
    async with _grpc(gateway):
        yield {"fitserve": gateway}
    gateway.worker.monitor.close()
    gateway.flush()


def _grpc(gateway: Gateway) -> AbstractAsyncContextManager[None]:
    settings = gateway.worker.settings
    if settings.grpc_port is None:
        return nullcontext()
    from fitserve.web.grpc.server import serving

    shared = multiprocessing.parent_process() is not None
    return serving(gateway, authority(settings.host, settings.grpc_port), shared)


def _stop_with(parent: multiprocessing.process.BaseProcess) -> None:
    parent.join()
    signal.raise_signal(signal.SIGTERM)


def log_config(log_format: str) -> dict[str, Any]:
    """A `logging.config` dictionary, which uvicorn applies in each worker."""
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "formatters": {"line": {"()": JsonLine if log_format == "json" else TextLine}},
        "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "line"}},
        "root": {"handlers": ["stderr"], "level": "WARNING"},
        "loggers": {"fitserve": {"level": "INFO"}},
    }


class JsonLine(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        event = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "process": record.process,
            "message": super().format(record),
        }
        return json.dumps(event | getattr(record, "facts", {}))


class TextLine(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        facts = getattr(record, "facts", {})
        shown = "".join(f" {key}={json.dumps(fact)}" for key, fact in facts.items() if fact)
        return f"{self.formatTime(record)} {record.levelname} {super().format(record)}{shown}"
