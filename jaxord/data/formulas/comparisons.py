"""Comparisons with a named value, as in `party != 9`, put in the terms that the column holds."""

import ast
import operator
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from jaxord.data.dtypes import is_numeric
from jaxord.data.formulas.parsing import Expression
from jaxord.data.source import Source
from jaxord.data.values import as_numbers, distinct, locate, native, spelling
from jaxord.errors import DataError
from jaxord.messages import listed, nearest

_ORDERS = {ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge}
_MIRRORED = {ast.Lt: ast.Gt, ast.LtE: ast.GtE, ast.Gt: ast.Lt, ast.GtE: ast.LtE}
_METHODS: dict[str, tuple[type[ast.cmpop], ...]] = {
    "eq": (ast.Eq,),
    "ne": (ast.NotEq,),
    "lt": (ast.Lt,),
    "le": (ast.LtE,),
    "gt": (ast.Gt,),
    "ge": (ast.GtE,),
    "isin": (ast.In,),
}
_BETWEEN: dict[str, tuple[type[ast.cmpop], ...]] = {
    "both": (ast.GtE, ast.LtE),
    "neither": (ast.Gt, ast.Lt),
    "left": (ast.GtE, ast.Lt),
    "right": (ast.Gt, ast.LtE),
}


def as_held(source: Source, name: str, values: Sequence[Any]) -> list[Any]:
    """Codes or labels, as whichever the column holds. What matches neither stays as it is."""
    codebook = source.codebook(name)
    if not codebook.labels:
        return list(values)
    dtype = source.categories(name)
    if dtype is None:
        return codebook.as_codes(values)
    # A category that the user has added or renamed is named as it stands.
    own = {value for value in dtype.categories if value not in codebook.labels}
    labels = codebook.as_labels(values)
    return [value if value in own else label for value, label in zip(values, labels, strict=True)]


def matching(source: Source, name: str, values: Sequence[Any], what: str) -> list[Any]:
    """The column's own values that these name. Each must name one, unless it is just a number."""
    values, known = as_held(source, name, [native(value) for value in values]), _known(source, name)
    if known is None:
        numbers = as_numbers(np.array(values, object))
        for value in np.array(values, object)[np.isnan(numbers)]:
            labels = source.codebook(name).labels
            raise DataError(
                f"{what} names {value!r}, but {name!r} holds numbers.{nearest(value, labels)}"
            )
        exact = [
            n if isinstance(v, str) else v for v, n in zip(values, numbers.tolist(), strict=True)
        ]
        # A file may hold 99.9 in single precision.
        return [*exact, *(float(np.float32(one)) for one in exact if one % 1 > 0)]
    spellings, matches = [spelling(one) for one in known], []
    for value in values:
        exact = [one for one in known if one == value]
        alike = exact or [
            v for v, one in zip(known, spellings, strict=True) if one == spelling(value)
        ]
        if not alike and not source.sharded:  # a shard need not hold every value
            raise DataError(
                f"{what} names {value!r}, which is no value of {name!r}: it has "
                f"{listed(_described(source, name, known))}.{nearest(value, known)}"
            )
        matches += alike or [value]
    return matches


def _known(source: Source, name: str) -> list[Any] | None:
    """A column's categories or its texts, or None for a number."""
    if (dtype := source.categories(name)) is not None:
        return list(dict.fromkeys([*map(native, dtype.categories), *source.codebook(name).labels]))
    texts: dict[Any, None] = {}
    for frame in source.frames([name]):
        if is_numeric(frame[name]):
            return None
        texts |= dict.fromkeys(distinct(frame[name])[1])
    return list(texts)


def _described(source: Source, name: str, known: list[Any]) -> list[Any]:
    codes = map(source.codebook(name).code_of, known)
    return [v if code is None else f"{code} = {v}" for v, code in zip(known, codes, strict=True)]


def resolved(expression: Expression, source: Source) -> Expression:
    """The same expression, in which each comparison names values as their column holds them."""
    if not re.search(r"[=<>]| in |_\d+\.\w+\(", expression.code):
        return expression
    tree = _Resolver(expression, source).visit(ast.parse(expression.code, mode="eval"))
    return replace(expression, code=ast.unparse(tree))


def named_values(expression: Expression, name: str) -> list[Any]:
    """The values to which a resolved expression compares a column for equality."""
    placeholder = f"_{expression.variables.index(name)}"
    return [
        _literal(node.comparators[0])
        for node in ast.walk(ast.parse(expression.code))
        if isinstance(node, ast.Compare)
        and isinstance(node.ops[0], ast.Eq | ast.NotEq)
        and ast.unparse(node.left) == placeholder
    ]


def _literal(node: ast.expr) -> Any:
    try:
        return ast.literal_eval(node)
    except ValueError:
        return None


def _joined(parts: list[ast.expr], sign: ast.operator) -> ast.expr:
    """In halves, so that a long list makes a shallow tree."""
    if len(parts) < 3:
        return reduce(lambda left, right: ast.BinOp(left, sign, right), parts)
    half = len(parts) // 2
    return ast.BinOp(_joined(parts[:half], sign), sign, _joined(parts[half:], sign))


class _Resolver(ast.NodeTransformer):
    def __init__(self, expression: Expression, source: Source) -> None:
        self.names = {f"_{k}": name for k, name in enumerate(expression.variables)}
        self.source, self.what = source, expression.label

    def visit_Call(self, node: ast.Call) -> ast.AST:
        """pandas' methods that compare, such as `party.isin([1, 2])`."""
        self.generic_visit(node)
        method = node.func
        if not isinstance(method, ast.Attribute) or ast.unparse(method.value) not in self.names:
            return node
        signs = _METHODS.get(method.attr, ())
        if method.attr == "between":
            inclusive = [*node.args[2:], *(one.value for one in node.keywords)]
            signs = _BETWEEN.get(_literal(inclusive[0]) if inclusive else "both", ())
        if not 0 < len(signs) <= len(node.args):
            return node
        if method.attr == "isin" and _literal(node.args[0]) is None:
            return node
        links = [
            self._one(method.value, sign(), arg)
            for sign, arg in zip(signs, node.args, strict=False)
        ]
        return _joined(links, ast.BitAnd())

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        sides = [node.left, *node.comparators]
        links = [self._one(sides[k], sign, sides[k + 1]) for k, sign in enumerate(node.ops)]
        return _joined(links, ast.BitAnd())

    def _one(self, left: ast.expr, sign: ast.cmpop, right: ast.expr) -> ast.expr:
        as_written = ast.Compare(left, [sign], [right])
        if ast.unparse(right) in self.names and not isinstance(sign, ast.In | ast.NotIn):
            left, right, sign = right, left, _MIRRORED.get(type(sign), type(sign))()
        name, given = self.names.get(ast.unparse(left)), _literal(right)
        if name is None or given is None or self._holds_dates(name):
            answered = [*self._answered(left), *self._answered(right)] * (type(sign) in _ORDERS)
            return _joined([as_written, *answered], ast.BitAnd())
        values = list(given) if isinstance(given, list | tuple | set) else [given]
        if type(sign) in _ORDERS:
            if self.source.categories(name) is None:
                bound = as_held(self.source, name, values)[0]
                return ast.Compare(left, [sign], [ast.Constant(bound)])
            values = self._in_order(name, _ORDERS[type(sign)], given)
        else:
            values = matching(self.source, name, values, self.what)
        unequal = isinstance(sign, ast.NotEq | ast.NotIn)
        tests: list[ast.expr] = [
            ast.Compare(left, [ast.NotEq() if unequal else ast.Eq()], [ast.Constant(value)])
            for value in values or [""]
        ]
        return _joined(tests, ast.BitAnd() if unequal else ast.BitOr())

    def _answered(self, side: ast.expr) -> list[ast.expr]:
        """The tests that a column of categories, if this is one, holds no non-answer."""
        name = self.names.get(ast.unparse(side))
        if name is None or self.source.categories(name) is None:
            return []
        labels = self.source.codebook(name).non_answers
        return [ast.Compare(side, [ast.NotEq()], [ast.Constant(label)]) for label in labels]

    def _holds_dates(self, name: str) -> bool:
        return next(self.source.frames([name]))[name].dtype.kind in "Mm"

    def _in_order(self, name: str, holds: Any, bound: Any) -> list[Any]:
        """The categories on one side of `bound`: by their codes for a number, and else by place.

        A non-answer is on neither side, unless the bound is one too, as in `party < 9`.
        """
        dtype, codebook = self.source.categories(name), self.source.codebook(name)
        assert dtype is not None
        categories = [native(value) for value in dtype.categories]
        codes = as_numbers(np.array([codebook.code_of(value) for value in categories], object))
        if np.isnan(codes).all() and not dtype.ordered:
            codes = as_numbers(np.array(categories, object))
        named = as_held(self.source, name, [bound])[0]
        if not isinstance(bound, str) and not np.isnan(codes).all():
            inside = holds(codes, bound)
        elif dtype.ordered:
            named = matching(self.source, name, [bound], self.what)[0]
            place = locate([named], categories)[0]
            if place < 0:
                raise DataError(f"{self.what} names {bound!r}, which no row of {name!r} has.")
            inside = holds(np.arange(len(categories)), place)
        else:
            raise DataError(
                f"{self.what} needs an order, and the categories of {name!r} have none."
            )
        left_out = () if named in codebook.non_answers else codebook.non_answers
        return [v for v in pd.Index(categories, dtype=object)[inside] if v not in left_out]
