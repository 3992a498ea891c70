"""What became of the data's rows and columns, and what was assumed of them."""

from collections.abc import Iterator

from fitserve.checks import Finding
from fitserve.errors import listed, quoted
from fitserve.importing.imported import Imported, library_name
from fitserve.report.wording import counted
from fitserve.schema.columns import CategoryColumn
from fitserve.schema.spellings import NUMBER

_ASSUMPTIONS = {
    "unnamed_columns": "The pipeline was fitted without column names, so it takes the data's "
    "columns in their order: {}. Check that this was the order in fitting.",
    "float32": "The pipeline was fitted on float32, so it rounds these to it: {}.",
    "unnamed_categories": "The model knows categories of {} that the data lacks, so any other "
    "value is refused. Import it with all the training rows to serve them.",
    "category_order": "The model reads the codes of {}, and the categories were taken to ascend. "
    "If they had another order in fitting, give that frame to `fitserve.import_model`.",
    "unread_columns": "No row of the data is answered otherwise without {}, so the model is not "
    "given that. If it matters for other rows, import the model with some of those.",
}


def rows_left_out(imported: Imported) -> Iterator[Finding]:
    if first := imported.rows.problem:
        where = imported.rows.refusals(imported.data.table)
        detail = f"{where}: {first.message} They were left out."
        yield Finding("rows_left_out", f"{where}. They were left out.", first.field, detail=detail)


def unseen_categories(imported: Imported) -> Iterator[Finding]:
    for column, codes in zip(imported.rows.schema.columns, imported.rows.columns, strict=True):
        if isinstance(column, CategoryColumn) and (unseen := codes == column.unseen_code).any():
            first = imported.rows.cells[column.name][imported.rows.positions[unseen.argmax()]]
            said = (
                f"In {counted(int(unseen.sum()), 'row')}, {quoted(column.name)} holds a category "
                "that the pipeline was not fitted on"
            )
            detail = f"{said}, such as {quoted(first)}."
            yield Finding("unseen_category", f"{said}.", column.name, first, detail)


def assumptions(imported: Imported) -> Iterator[Finding]:
    for code, names in imported.assumed.items():
        if names:
            yield Finding(code, _ASSUMPTIONS[code].format(listed(names)))


def categories_as_codes(imported: Imported) -> Iterator[Finding]:
    """The model's categories are 0, 1, 2 and so on, and the data has as many but not those."""
    for column in imported.rows.schema.columns:
        if isinstance(column, CategoryColumn):
            codes = {*map(str, range(len(column.categories)))}
            cells = {*imported.rows.cells[column.name]} - {None, *column.gaps}
            values = {f"{float(own):g}" if NUMBER.fullmatch(own) else own for own in cells}
            is_alike = len(codes) / 2 < len(values) <= len(codes) and not values <= codes
            if codes == {*column.categories} and is_alike and "0" not in values:
                yield as_codes(column.name, f"its categories of {quoted(column.name)} are 0, 1, …")


def as_codes(name: str, sign: str) -> Finding:
    message = (
        f"{sign}, as if it was fitted on other codes than the data's values. Give --codes "
        f"{quoted(name)} if they were numbered in ascending order, or else list them in the order "
        f"of their codes: --codes {quoted(f'{name}=A,B,C')}"
    )
    return Finding("category_codes", message, name, action="hold back")


def proof(imported: Imported) -> Iterator[Finding]:
    if not imported.steps:
        message = (
            "The model is not compiled. It runs from its pickle, so `serve`, `predict` and "
            "`evaluate` need --trust-pickles and its libraries, and it gives no explanations."
        )
        yield Finding("uncompiled", message)
        return
    message = (
        f"The compiled model equals {library_name(imported.estimator)} on "
        f"{counted(len(imported.rows.positions), 'row')} of the data and on made-up edge rows. "
        f"The largest difference was {imported.proven.largest_error:.1g}."
    )
    yield Finding("proof", message)
