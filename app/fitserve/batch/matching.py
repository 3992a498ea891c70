"""Finds each of a model's columns in a file."""

import re

from fitserve.errors import BadTable, listed, nearest, quoted
from fitserve.schema.names import match_columns
from fitserve.store.manifest import Manifest
from fitserve.tables.source import Source


def find_columns(source: Source, manifest: Manifest) -> dict[str, int]:
    """The position in the file of each column that the model takes."""
    if not source.has_header:
        return _by_position(source, manifest)
    schema = manifest.inputs
    known = {*schema.names, *schema.ignored}
    # A repeated heading is told apart by its number only if training did the same.
    pairs = zip(source.names, source.headings, strict=True)
    headings = [name if name in known else heading for name, heading in pairs]
    found = match_columns(schema.names, headings, schema.ignored)
    for name, positions in found.items():
        if len(positions) > 1:
            raise BadTable(
                f"{source.title} has {len(positions)} columns named {quoted(name)}. "
                "Rename those that the model should not read."
            )
    if missing := [name for name in schema.names if not found[name]]:
        meant = nearest(missing[0], (name for name in source.names if name not in known))
        hint = f"Did you mean {quoted(meant)}?" if meant else f"It has {listed(source.names)}."
        raise BadTable(
            f"{source.title} lacks {listed(missing)}, which the model needs. {hint} "
            "Add or rename the columns."
        )
    return {name: position for name, (position,) in found.items()}


def _by_position(source: Source, manifest: Manifest) -> dict[str, int]:
    """Without a header, a file must be laid out as the training file was."""
    schema, width = manifest.inputs, len(source.names)
    trained = [*schema.names, *schema.ignored]
    if not all(re.fullmatch("column_[0-9]+", name) for name in trained):
        raise BadTable(
            f"{source.title} has no header, so its columns cannot be told apart. Add a first "
            f"row that names them: the model needs {listed(schema.names)}."
        )
    trained.sort(key=lambda name: (len(name), name))
    unlabelled = [name for name in trained if name != manifest.target]
    for layout in (trained, unlabelled):
        if len(layout) == width:
            return {name: layout.index(name) for name in schema.names}
    raise BadTable(
        f"{source.title} has no header and {width} columns, but the training file had "
        f"{len(trained)}. Give the same columns, with or without the target, or add a first row "
        f"that names them: the model needs {listed(schema.names)}."
    )
