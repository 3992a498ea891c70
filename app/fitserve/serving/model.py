"""A loaded version, ready to answer: its validator, its scorer and its rule of decision."""

from typing import Any

from fitserve.errors import BadRequest
from fitserve.monitoring.subject import Subject
from fitserve.schema.validator import MAX_TEXT, Validator
from fitserve.serving.request import OPERATIONS, Operation, Options
from fitserve.serving.work import Work
from fitserve.store.description import describe
from fitserve.store.manifest import Label
from fitserve.store.version import Version

_UNCOMPILED_ROW = 100  # Microseconds: a guess, since nothing is known of what it does.


class Model:
    def __init__(self, version: Version, max_text: int = MAX_TEXT) -> None:
        self.name, self.version, self.path = version.name, version.number, version.path
        self.manifest = manifest = version.manifest
        self.subject = Subject(version.name, version.number, version.path, manifest)
        self.schema = manifest.inputs
        self.validator = Validator(manifest.inputs, max_text)
        self.scorer = version.scorer
        self.classes = manifest.classes or ()
        self.class_names = tuple(map(_as_key, self.classes))
        self.has_probabilities = self.scorer.has_probabilities
        self.takes_threshold = self.has_probabilities and len(self.classes) == 2
        self.decision = manifest.decision
        lacking = {"predict_proba": not self.has_probabilities, "explain": self.scorer.unexplained}
        self.operations = tuple(each for each in OPERATIONS if not lacking.get(each))
        times = (self.scorer.work, 0) if manifest.compiled else (_UNCOMPILED_ROW, self.scorer.work)
        self.work = Work(self.schema.names, self.class_names, *times)

    def description(self) -> dict[str, Any]:
        return describe(self.name, self.version, self.manifest) | {"operations": [*self.operations]}

    def check(self, operation: Operation, options: Options) -> None:
        """Refuse what this kind of model cannot give."""
        if operation not in self.operations:
            if operation == "explain":
                cause = self.scorer.unexplained
                raise BadRequest(f"Model {self.name!r} cannot be explained. {cause}")
            kind = "gives labels only" if self.classes else "is a regression"
            raise BadRequest(
                f"Model {self.name!r} {kind}, so it has no probabilities. Use predict."
            )
        if options.threshold is not None and not self.takes_threshold:
            needs = "probabilities" if len(self.classes) == 2 else "two classes"
            raise BadRequest(f"A threshold needs {needs}, which model {self.name!r} lacks.")


def _as_key(label: Label) -> str:
    """A class as a JSON object's key spells it."""
    return str(label).lower() if isinstance(label, bool) else str(label)
