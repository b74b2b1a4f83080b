"""`subset=`: a boolean column, an expression over columns, or a mask of the input's rows."""

import ast
import re
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from jaxord.data.dtypes import is_too_long_for_float
from jaxord.data.formulas.comparisons import named_values, resolved
from jaxord.data.formulas.parsing import Expression, outside_quotes, parse_expression
from jaxord.data.formulas.transforms import HELPERS
from jaxord.data.labels.tags import restored
from jaxord.data.source import Source
from jaxord.errors import DataError
from jaxord.messages import nearest

_FUNCTIONS = (
    "abs sqrt exp expm1 log log1p log10 floor ceil sin cos tan sinh cosh tanh arcsin arccos arctan "
    "arctan2 arcsinh arccosh arctanh"
)
_MODULES = {"np": np, "pd": pd}


class Subset:
    """As in pandas, a missing value is unequal to everything, and neither above nor below it."""

    def __init__(self, given: Any, source: Source) -> None:
        self.given = given
        self.expression = _parsed(given, source) if isinstance(given, str) else None
        self.mask = None if given is None or self.expression else _checked_mask(given, source)
        self.variables = list(self.expression.variables) if self.expression else []

    def __str__(self) -> str:
        return "" if self.given is None else self.given if self.expression else "a mask"

    def inside(self, frame: pd.DataFrame, start: int) -> np.ndarray:
        """The mask for `frame`, a piece of the input that begins at row `start`."""
        if self.mask is not None:
            return self.mask[start : start + len(frame)]
        if self.expression is None:
            return np.ones(len(frame), bool)
        names = {name: getattr(np, name) for name in _FUNCTIONS.split()} | _MODULES | HELPERS
        names |= {f"_{k}": _widened(column) for k, column in enumerate(self._columns(frame))}
        tree = _Elementwise().visit(ast.parse(self.expression.code, mode="eval"))
        try:
            with np.errstate(all="ignore"):
                values = eval(ast.unparse(tree), {**names, "_true": _as_mask})
        except Exception as error:
            raise DataError(f"subset={self.given!r} cannot be computed: {error}") from error
        mask = _as_mask(values, f"subset={self.given!r}")
        if mask.shape != (len(frame),):
            raise DataError(f"subset={self.given!r} must give true or false for each row.")
        return mask

    def unknown(self, frame: pd.DataFrame) -> np.ndarray:
        """The rows that lack a value which the expression uses."""
        absent = [column.isna().to_numpy() for column in self._columns(frame)]
        return reduce(np.logical_or, absent, np.zeros(len(frame), bool))

    def _columns(self, frame: pd.DataFrame) -> list[pd.Series]:
        """A number's non-answers get their codes back, where the expression names them."""
        if self.expression is None:
            return []
        return [
            restored(frame[name].reset_index(drop=True), named_values(self.expression, name))
            for name in self.variables
        ]


def _widened(column: pd.Series) -> pd.Series:
    """So that arithmetic on small or unsigned whole numbers does not wrap around."""
    is_whole = isinstance(column.dtype, np.dtype) and column.dtype.kind in "iu"
    return column.astype(np.int64) if is_whole and not is_too_long_for_float(column) else column


def _parsed(text: str, source: Source) -> Expression:
    # As in pandas' `query`, & and | bind as loosely as the words do.
    words = outside_quotes(text, lambda part: re.sub(r"&+", " and ", re.sub(r"\|+", " or ", part)))
    expression = parse_expression(f"`{text}`" if text in source.columns else words, source.columns)
    source.require(expression.variables, "subset")
    for name in sorted(expression.other_names() - {*_FUNCTIONS.split(), *_MODULES, *HELPERS}):
        raise DataError(
            f"There is no column {name!r} (subset).{nearest(name, source.columns)} Text values "
            "need quotes."
        )
    return resolved(Expression(f"subset={text!r}", expression.code, expression.variables), source)


def _checked_mask(given: Any, source: Source) -> np.ndarray:
    index = source.data.index if isinstance(source.data, pd.DataFrame) else None
    if isinstance(given, pd.Series) and index is not None and not given.index.equals(index):
        if not (given.index.is_unique and index.isin(given.index).all()):
            raise DataError("The subset's index is not the data's. Pass subset=mask.to_numpy().")
        given = given.reindex(index)
    mask = _as_mask(given if isinstance(given, pd.Series) else np.asarray(given), "subset")
    if len(mask) != source.row_count():
        raise DataError(
            f"subset has {len(mask):,} values, but the data has {source.row_count():,} rows."
        )
    return mask


def _as_mask(values: Any, what: str = "Each condition") -> np.ndarray:
    if getattr(values, "dtype", None) == np.bool_ and np.ndim(values) == 1:
        return np.asarray(values)
    try:
        return np.asarray(pd.Series(values).astype("boolean").fillna(False), bool)
    except TypeError, ValueError:
        raise DataError(f"{what} must be true or false (or 1 or 0) in each row.") from None


def _true(node: ast.expr) -> ast.expr:
    return ast.Call(ast.Name("_true"), [node], [])


class _Elementwise(ast.NodeTransformer):
    """`and`, `or`, `not` and `in`, for whole columns."""

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        self.generic_visit(node)
        sign = ast.BitAnd() if isinstance(node.op, ast.And) else ast.BitOr()
        return reduce(lambda a, b: ast.BinOp(a, sign, b), map(_true, node.values))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        negates = isinstance(node.op, ast.Not | ast.Invert)
        return ast.UnaryOp(ast.Invert(), _true(node.operand)) if negates else node

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        test: ast.expr = node
        if isinstance(node.ops[0], ast.In | ast.NotIn):
            test = ast.Call(ast.Attribute(node.left, "isin"), node.comparators, [])
        elif isinstance(node.ops[0], ast.NotEq):
            test = ast.Compare(node.left, [ast.Eq()], node.comparators)
        negates = isinstance(node.ops[0], ast.NotEq | ast.NotIn)
        return ast.UnaryOp(ast.Invert(), _true(test)) if negates else test
