"""The formula of a derived column. Python's parser reads it, and nothing in it is ever run."""

import ast
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from fitserve.errors import UsageError, quoted, suggestion
from fitserve.schema.spellings import find_column

_LONGEST = 500
_STRING_OR_QUOTED_NAME = re.compile(rb"""("[^"]*"|'[^']*')|`[^`]*`""")
_SPELLING = "A name with spaces or signs in it goes between backticks, as in `unit price`."


@dataclass(frozen=True)
class Formula:
    """`columns` has the column that each name in the `tree` stands for."""

    name: str
    text: str
    tree: ast.expr
    columns: dict[ast.expr, str]

    @classmethod
    def parse(cls, name: str, text: str, known: Collection[str]) -> "Formula":
        text = re.sub(r"\s", " ", text.strip()).encode(errors="replace").decode()
        if len(text) > _LONGEST:
            raise UsageError(
                f"The formula of {quoted(name)} has over {_LONGEST} characters. Derive its parts "
                "as columns of their own."
            )
        # A name between backticks becomes a plain one of the same length, so places stay true.
        plain = _STRING_OR_QUOTED_NAME.sub(lambda m: m[1] or b"_" * len(m[0]), text.encode())
        try:
            tree = ast.parse(source := plain.decode(), mode="eval").body
        except (SyntaxError, ValueError) as error:
            offset = getattr(error, "offset", None) or len(source) + 1
            start = len(text.encode()[: len(source[: offset - 1].encode())].decode(errors="ignore"))
            cause = getattr(error, "msg", str(error)).partition(". ")[0].rstrip(".")
            raise _error(name, text, start, 1, f"{cause}. {_SPELLING}") from None
        formula = cls(name, text, tree, {})
        formula.columns.update(formula._named(tree, known))
        return formula

    def error(self, node: ast.expr, cause: str) -> UsageError:
        start = len(self.text.encode()[: node.col_offset].decode())
        return _error(self.name, self.text, start, len(self.written(node)), cause)

    def written(self, node: ast.expr) -> str:
        return self.text.encode()[node.col_offset : node.end_col_offset].decode()

    def _named(self, node: ast.AST, known: Collection[str]) -> Iterator[tuple[ast.expr, str]]:
        # A column such as Sepal.Length parses as an attribute.
        if isinstance(node, ast.Name | ast.Attribute):
            name = self.written(node).strip("`")
            if (column := find_column(name, known)) is not None:
                yield node, column
                return
            if isinstance(node, ast.Name):
                cause = f"there is no column {quoted(name)}. {suggestion(name, known)}"
                raise self.error(node, cause)
        for child in node.args if isinstance(node, ast.Call) else ast.iter_child_nodes(node):
            yield from self._named(child, known)


def _error(name: str, text: str, start: int, length: int, cause: str) -> UsageError:
    marks = " " * (len(name) + 3 + start) + "^" * max(length, 1)
    return UsageError(
        f"Cannot derive {quoted(name)}: at character {start + 1} of its formula, {cause}\n\n"
        f"  {name} = {text}\n  {marks}"
    )
