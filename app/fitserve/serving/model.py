"""A loaded version, ready to answer: its validator, its scorer and its rule of decision."""

from fitserve.errors import BadRequest
from fitserve.schema.validator import MAX_TEXT, Validator
from fitserve.serving.request import Operation, Options
from fitserve.serving.work import Work
from fitserve.store.manifest import Label
from fitserve.store.version import Version


class Model:
    def __init__(self, version: Version, max_text: int = MAX_TEXT) -> None:
        self.name, self.version, self.path = version.name, version.number, version.path
        self.manifest = manifest = version.manifest
        self.schema = manifest.inputs
        self.validator = Validator(manifest.inputs, max_text)
        self.scorer = version.scorer
        self.classes = manifest.classes or ()
        self.class_names = tuple(map(_as_key, self.classes))
        self.has_probabilities = bool(self.classes)
        self.decision = manifest.decision
        self.work = Work(len(self.schema.columns), len(self.classes), self.scorer.work)

    def check(self, operation: Operation, options: Options) -> None:
        """Refuse what this kind of model cannot give."""
        if operation == "predict_proba" and not self.has_probabilities:
            raise BadRequest(
                f"Model {self.name!r} is a regression, so it has no probabilities. Use predict."
            )
        if options.threshold is not None and self.decision.threshold is None:
            raise BadRequest(f"A threshold needs two classes, which model {self.name!r} lacks.")


def _as_key(label: Label) -> str:
    """A class as a JSON object's key spells it."""
    return str(label).lower() if isinstance(label, bool) else str(label)
