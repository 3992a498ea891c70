"""Turns a formula into the steps of a derivation, and checks what each part of it holds."""

import ast
import math
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import reduce
from itertools import pairwise
from typing import Any, NamedTuple, get_args

from fitserve.errors import listed, quoted, suggestion
from fitserve.schema.columns import CategoryColumn, Column, Remark
from fitserve.schema.spellings import category_key, days_of, days_since_1970
from fitserve.scoring.derivation import LARGEST, Constant, DerivingStep, Operation
from fitserve.scoring.features import Clip, DatePart, Lookup, Part
from fitserve.training.derived.formulas import Formula

_OPERATORS: dict[type[ast.AST], str] = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv"},
    **{ast.FloorDiv: "floordiv", ast.Mod: "mod", ast.Pow: "pow", ast.And: "and", ast.Or: "or"},
    **{ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq", ast.NotEq: "ne"},
}
_OF_A_NUMBER = ("abs", "sqrt", "log", "log1p", "exp", "round", "floor", "ceil")
_OF_A_DATE = (*get_args(Part), "quarter")
_OF_SEVERAL = ("min", "max", "coalesce")
FUNCTIONS = (*_OF_A_NUMBER, *_OF_A_DATE, *_OF_SEVERAL, "days", "is_missing")


class Term(NamedTuple):
    """A slot, and what it holds: a number, a date, or what another type of column does."""

    slot: int
    kind: str = "number"
    categories: CategoryColumn | None = None

    @classmethod
    def of(cls, slot: int, column: Column) -> "Term":
        if isinstance(column, CategoryColumn):
            return cls(slot, "category", column)
        return cls(slot, "number" if column.type in ("integer", "boolean") else column.type)


class Translation:
    """`column` gives a column's term, and `add` the slot of a new step."""

    def __init__(
        self, formula: Formula, column: Callable[[str], Term], add: Callable[[DerivingStep], int]
    ) -> None:
        self._formula, self._column, self._add = formula, column, add

    def result(self) -> Term:
        try:
            return Term(self._number(self._formula.tree))
        except RecursionError:
            raise self._formula.error(self._formula.tree, "it is nested too deeply.") from None

    def _term(self, node: ast.expr) -> Term:
        if node in self._formula.columns:
            return self._column(self._formula.columns[node])
        match node:
            case ast.Constant(value=int() | float() as value) if abs(value) <= LARGEST:
                return Term(self._constant(value))
            case ast.Constant(value=str() as text) if (days := days_since_1970(text)) is not None:
                return Term(self._constant(days), "date")
            case ast.Constant():
                cause = "a number, or a date such as '2024-01-31', is expected."
                raise self._formula.error(node, cause)
            case ast.UnaryOp(ast.USub() | ast.Not() as sign, operand):
                name = "eq" if isinstance(sign, ast.Not) else "sub"
                return Term(self._operation(name, self._constant(0), self._number(operand)))
            case ast.BinOp(left, ast.Add() | ast.Sub() as sign, right):
                return self._sum(left, _OPERATORS[type(sign)], right)
            case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
                return Term(self._chain(_OPERATORS[type(sign)], map(self._number, (left, right))))
            case ast.BoolOp(sign, values):
                return Term(self._chain(_OPERATORS[type(sign)], map(self._number, values)))
            case ast.Compare(first, signs, others):
                pairs = zip(pairwise([first, *others]), signs, strict=True)
                return Term(self._chain("and", (self._compared(*own, s) for own, s in pairs)))
            case ast.IfExp(test, yes, no):
                slots, kind = self._alike([yes, no])
                return Term(self._operation("if", self._number(test), *slots), kind)
            case ast.Call(ast.Name(name) as function, arguments, []):
                return self._call(function, name, arguments)
            case ast.Attribute(value, name):
                return self._call(node, name, [value])
        cause = (
            f"{quoted(self._formula.written(node))} is not understood. A formula may have "
            "+ - * / // % **, comparisons, and, or, not, 'a if b else c' and a few functions."
        )
        raise self._formula.error(node, cause)

    def _typed(self, node: ast.expr, *kinds: str) -> Term:
        if (term := self._term(node)).kind in kinds:
            return term
        advice = {
            "date": "Subtract another date from it, or take a part, such as its month().",
            "category": "Compare it with a value, as in size == 'large'.",
            "key": "A key only finds its row. Add what you need to the lookup table.",
        }.get(term.kind, "If it was read as the wrong type, give --type.")
        written = quoted(self._formula.written(node))
        cause = f"{written} is a {term.kind}, where a {kinds[0]} is needed. {advice}"
        raise self._formula.error(node, cause)

    def _number(self, node: ast.expr) -> int:
        return self._typed(node, "number").slot

    def _alike(self, nodes: Sequence[ast.expr]) -> tuple[list[int], str]:
        """The slots of some numbers, or of some dates."""
        first = self._typed(nodes[0], "number", "date")
        return [first.slot, *(self._typed(n, first.kind).slot for n in nodes[1:])], first.kind

    def _sum(self, left: ast.expr, name: str, right: ast.expr) -> Term:
        """Dates are counted in days."""
        first = self._typed(left, "number", "date")
        is_span = (first.kind, name) == ("date", "sub")
        second = self._typed(right, "number", *["date"] * is_span)
        slot = self._operation(name, first.slot, second.slot)
        if first.kind == second.kind:
            return Term(slot)
        low, high = days_of(datetime.min), days_of(datetime.max)
        return Term(self._add(Clip(sources=(slot,), low=low, high=high)), "date")

    def _call(self, place: ast.expr, name: str, arguments: Sequence[ast.expr]) -> Term:
        if name not in FUNCTIONS:
            advice = suggestion(name, FUNCTIONS)
            raise self._formula.error(place, f"there is no function {quoted(name)}. {advice}")
        if len(arguments) < 2 if name in _OF_SEVERAL else len(arguments) != 1:
            count = "two or more values" if name in _OF_SEVERAL else "one value"
            raise self._formula.error(place, f"{name}() takes {count}.")
        if name in _OF_SEVERAL:
            slots, kind = self._alike(arguments)
            return Term(self._chain(name, slots), kind)
        if name == "is_missing":
            term = self._typed(arguments[0], "number", "date", "category", "key")
            slot = self._recoded(term, {}, 0) if term.categories else term.slot
            return Term(self._operation(name, slot))
        if name in _OF_A_DATE:
            return Term(self._part(name, self._typed(arguments[0], "date").slot))
        slot = self._number(arguments[0])
        return Term(
            slot if name == "days" else self._operation(name.replace("round", "rint"), slot)
        )

    def _part(self, name: Any, date: int) -> int:
        if name != "quarter":
            return self._add(DatePart(sources=(date,), part=name))
        thirds = self._operation("truediv", self._part("month", date), self._constant(3))
        return self._operation("ceil", thirds)

    def _compared(self, left: ast.expr, right: ast.expr, sign: ast.cmpop) -> int:
        if isinstance(sign, ast.NotEq | ast.NotIn):
            same = self._compared(
                left, right, ast.In() if isinstance(sign, ast.NotIn) else ast.Eq()
            )
            return self._operation("eq", same, self._constant(0))
        if isinstance(sign, ast.In) and isinstance(right, ast.Tuple | ast.List) and right.elts:
            return self._chain("or", (self._compared(left, each, ast.Eq()) for each in right.elts))
        if type(sign) not in _OPERATORS:
            cause = (
                "compare with == or <, with a list as in size in ('S', 'M'), or by is_missing()."
            )
            raise self._formula.error(right, cause)
        for one, other in ((left, right), (right, left)):
            is_column = isinstance(sign, ast.Eq) and one in self._formula.columns
            if is_column and (term := self._term(one)).categories:
                return self._same_category(term, other)
        return self._operation(_OPERATORS[type(sign)], *self._alike([left, right])[0])

    def _same_category(self, term: Term, other: ast.expr) -> int:
        column = term.categories
        assert column
        if isinstance(other, ast.Constant):
            read = column.read(other.value)
            code = read.value if isinstance(read, Remark) else read
            if not isinstance(code, int) or code >= column.unseen_code:
                known = listed(column.categories)
                cause = f"no row of {quoted(column.name)} has this value. They have {known}."
                raise self._formula.error(other, cause)
            return self._recoded(term, {code: 1}, 0)
        # Whether a value that training never saw equals another cannot be told.
        numbers: dict[str, int] = {}
        slots = []
        for each in (term, self._typed(other, "category")):
            assert each.categories
            keys = map(category_key, each.categories.categories)
            codes = {code: numbers.setdefault(key, len(numbers)) for code, key in enumerate(keys)}
            slots.append(self._recoded(each, codes, math.nan))
        return self._operation("eq", *slots)

    def _recoded(self, term: Term, numbers: dict[int, int], other: float) -> int:
        assert term.categories
        keys, values = (*numbers, term.categories.missing_code), (*numbers.values(), math.nan)
        return self._add(Lookup(sources=(term.slot,), keys=keys, values=values, other=other))

    def _constant(self, value: float) -> int:
        return self._add(Constant(value=value))

    def _operation(self, name: str, *sources: int) -> int:
        return self._add(Operation(name=name, sources=sources))

    def _chain(self, name: str, slots: Any) -> int:
        result: int = reduce(lambda one, other: self._operation(name, one, other), slots)
        return result
