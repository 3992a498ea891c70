"""What one server process holds, whichever transports it speaks."""

from collections.abc import Sequence
from functools import partial

from fitserve.errors import Unavailable
from fitserve.serving.admission import Admission
from fitserve.serving.catalog import Catalog, route
from fitserve.serving.metrics import Metrics
from fitserve.serving.model import Model
from fitserve.serving.monitor import Monitor
from fitserve.serving.service import Limits, Observer, Service
from fitserve.settings import Settings
from fitserve.store.folder import ExampleFolder, ModelFolder


class Worker:
    def __init__(self, settings: Settings, observers: Sequence[Observer] = ()) -> None:
        self.settings = settings
        self.metrics = metrics = Metrics()
        folder = (
            ExampleFolder()
            if settings.examples
            else ModelFolder(settings.models, settings.trust_pickles)
        )
        self.catalog = catalog = Catalog(
            folder,
            lambda name, version: Model(folder.open(name, version), settings.max_text),
            settings.default_model,
            on_failure=lambda name, kind: metrics.reload_failures(name, kind).inc(),
        )
        self.monitor = Monitor(settings, catalog, metrics)
        self.limits = Limits(settings.max_rows, settings.max_body, settings.max_answer)
        observers = [self.monitor, metrics, *observers]  # The first may still raise `OverBudget`.
        self.service = Service(partial(route, catalog), self.limits, observers, self.monitor.work)
        self.admission = Admission(settings.max_queue)
        self.draining = False

    def start(self) -> None:
        """Start the threads that work between requests. Calling it again does nothing."""
        self.catalog.watch()
        self.monitor.start()

    def check_ready(self) -> None:
        if self.draining:
            raise Unavailable("The server is stopping.")
        if not self.catalog.live:
            raise Unavailable("The server's folder has no live model left.")
