"""A version as monitoring knows it."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from fitserve.store.folder import ModelFolder
from fitserve.store.manifest import Manifest
from fitserve.store.profile import Profile
from fitserve.store.storage import StoredPath
from fitserve.store.version import read_manifest, read_profile, saved_recipe

Answer = dict[str, Any]
"""As it is logged: `prediction`, and a classifier's `class` and any `probabilities`.

Where a caller chose the threshold, `own_class` is the class at the model's. A what-if has the
`digest` of its version's content, and a forecast's `naive_error` is what MASE divides by.
"""


@dataclass(frozen=True, eq=False)
class Subject:
    name: str
    version: int
    path: StoredPath
    manifest: Manifest

    @classmethod
    def read(cls, folder: ModelFolder, name: str, version: int | None = None) -> Self:
        """A version, or the live one. Only its manifest is opened."""
        path = folder.location(name, version)
        return cls(name, int(path.name), path, read_manifest(path))

    @cached_property
    def digest(self) -> int:
        """Tells it from another version that was trained under the same name and number."""
        made = f"{self.version} {self.manifest.fingerprint} {self.manifest.created}"
        return zlib.crc32(made.encode())

    @cached_property
    def profile(self) -> Profile | None:
        return read_profile(self.path)

    @cached_property
    def judged_by(self) -> tuple[str, ...]:
        """The metrics of a verdict, led by what it was tuned for.

        Accuracy alone would miss a fall in finding a small class.
        """
        if self.manifest.miss_cost:
            return "cost", "roc_auc"
        rule = saved_recipe(self.path).threshold
        overall = self.manifest.task.judged_by[-1]
        if rule.get("min_recall"):
            return "recall", "precision", overall
        if rule.get("min_precision"):
            return "precision", "recall", overall
        if self.manifest.threshold_rule == "rare_event":
            return "f1", "average_precision", "roc_auc"
        return self.manifest.task.judged_by

    @cached_property
    def recorded(self) -> Sequence[str]:
        """The fields that are logged: the key, and all that training again would need."""
        validation, schema = self.manifest.scores.validation, self.manifest.inputs
        names = [self.manifest.key, self.manifest.weight]
        names += [validation.column, validation.time] if validation else []
        return [*dict.fromkeys(name for name in names if name in schema.ignored), *schema.names]

    @cached_property
    def unrecorded(self) -> frozenset[str]:
        return frozenset(self.manifest.inputs.ignored).difference(self.recorded)

    def against(self, live: "Subject") -> int:
        """The digest under which its trial beside that version is counted."""
        return zlib.crc32(f"{self.digest} against {live.digest}".encode())
