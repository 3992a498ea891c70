"""Finds each of a model's columns in a file."""

import re

from fitserve.errors import BadTable, listed, quoted, suggestion
from fitserve.store.manifest import Manifest
from fitserve.tables.cells import name_key
from fitserve.tables.source import Source


def find_columns(source: Source, manifest: Manifest) -> dict[str, int]:
    """The position in the file of each column that the model takes."""
    if not source.has_header:
        return _by_position(source, manifest)
    schema = manifest.inputs
    known = {*schema.names, *schema.ignored}
    exact = {name: position for position, name in enumerate(source.names)}
    # Letter case and spaces are overlooked only in a column that is not already the model's.
    spare: dict[str, list[int]] = {}
    for position, name in enumerate(source.names):
        if name not in known:
            spare.setdefault(name_key(source.headings[position]), []).append(position)
    found = {}
    for name in schema.names:
        others = spare.pop(name_key(name), [])
        if name in exact:
            others = [exact[name], *(n for n in others if source.headings[n] == name)]
        if len(others) > 1:
            raise BadTable(
                f"{source.path.name} has {len(others)} columns named {quoted(name)}. "
                "Rename those that the model should not read."
            )
        if others:
            found[name] = others[0]
    if missing := [name for name in schema.names if name not in found]:
        unused = [name for name in source.names if name not in known]
        hint = suggestion(missing[0], unused) if unused else ""
        if not hint.startswith("Did"):
            hint = f"It has {listed(source.names)}."
        raise BadTable(
            f"{source.path.name} lacks {listed(missing)}, which the model needs. {hint} "
            "Add or rename the columns."
        )
    return found


def _by_position(source: Source, manifest: Manifest) -> dict[str, int]:
    """Without a header, a file must be laid out as the training file was."""
    schema, width = manifest.inputs, len(source.names)
    trained = [*schema.names, *schema.ignored]
    if not all(re.fullmatch("column_[0-9]+", name) for name in trained):
        raise BadTable(
            f"{source.path.name} has no header, so its columns cannot be told apart. Add a first "
            f"row that names them: the model needs {listed(schema.names)}."
        )
    trained.sort(key=lambda name: (len(name), name))
    unlabelled = [name for name in trained if name != manifest.target]
    for layout in (trained, unlabelled):
        if len(layout) == width:
            return {name: layout.index(name) for name in schema.names}
    raise BadTable(
        f"{source.path.name} has no header and {width} columns, but the training file had "
        f"{len(trained)}. Give the same columns, with or without the target, or add a first row "
        f"that names them: the model needs {listed(schema.names)}."
    )
