"""The expressions that may be saved or streamed: arithmetic on columns, and known transforms.

A formula is Python, so one read from a file is checked on its syntax tree before it is evaluated.
"""

import ast
from collections.abc import Mapping
from typing import Any

from jaxord.data.formulas.parsing import Expression
from jaxord.errors import DataError

_ELEMENTWISE = (
    "abs arctan ceil clip cos exp exp2 expm1 floor log log10 log1p log2 maximum minimum power "
    "round sign sin sqrt square tan tanh where"
)
_CONTRASTS = "diff helmert poly sum treatment SAS"
ALLOWED = frozenset(
    [
        *(
            "_counted",
            "C",
            "I",
            "abs",
            "bs",
            "cc",
            "center",
            "cr",
            "cs",
            "exp",
            "exp2",
            "log",
            "log10",
            "log2",
            "poly",
            "scale",
            "standardize",
            "trend",
        ),
        *("Diff", "Helmert", "Poly", "Sum", "Treatment", "np.pi", "np.inf"),
        *(f"np.{name}" for name in _ELEMENTWISE.split()),
        *(f"contr.{name}" for name in _CONTRASTS.split()),
    ]
)
_SYNTAX = (
    ast.BinOp,
    ast.UnaryOp,
    ast.Compare,
    ast.Call,
    ast.keyword,
    ast.Constant,
    ast.List,
    ast.Tuple,
    ast.operator,
    ast.unaryop,
    ast.cmpop,
    ast.Load,
)


def refuse_unlisted(expression: Expression, action: str, context: Mapping[str, Any]) -> None:
    """Raise unless the expression is allowed. `action` is "saved", "loaded" or "streamed"."""
    columns = {f"_{k}" for k in range(len(expression.variables))}

    def stray(node: ast.AST) -> str | None:
        if isinstance(node, ast.Name | ast.Attribute):
            name = ast.unparse(node)
            return None if name in ALLOWED or name in columns else name.rpartition(".")[2]
        if not isinstance(node, _SYNTAX) or (
            isinstance(node, ast.keyword) and (node.arg or "_").startswith("_")
        ):
            return type(node).__name__
        return next(filter(None, map(stray, ast.iter_child_nodes(node))), None)

    if unlisted := next(iter(context), None) or stray(ast.parse(expression.code, mode="eval").body):
        raise DataError(
            f"{expression.label} cannot be {action}, because {unlisted!r} is not among the allowed "
            "transforms (arithmetic, comparisons, C, I, bs, cr, cc, poly, center, scale, trend "
            "and NumPy's elementwise functions). Compute it as a column first."
        )
