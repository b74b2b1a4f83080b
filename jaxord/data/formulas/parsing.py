"""Parse a formula into terms, and each factor of a term into an expression over columns."""

import ast
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from formulaic import Formula, StructuredFormula
from formulaic.errors import FormulaicError
from formulaic.utils.layered_mapping import LayeredMapping

from jaxord.errors import DataError

_QUOTED = re.compile(r""""[^"]*"|'[^']*'|`([^`]*)`""")
_FROM_R = {
    r"(as\.)?(factor|ordered)": "For a factor, write C(x).",
    "relevel": 'For the reference group, give base={"x": level}.',
    r"as\.(numeric|integer)": "To score an ordered factor 1, 2, 3, …, write trend(x).",
    "ns|rcs": 'For a natural spline, write cr(x, df=4, constraints="center").',
    "offset": 'An offset is an option, as in offset="column".',
    "cbind": (
        "For counts in a column for each level, make a row of each, as with data.melt(predictors, "
        'var_name="y", value_name="n"), and give freq_weights="n" and levels=.'
    ),
}


def hint_for_r(text: str) -> str:
    """How to say what one of R's functions in `text` says, or nothing."""
    hints = [hint for name, hint in _FROM_R.items() if re.search(rf"(?<![\w.])({name})\(", text)]
    return f" {hints[0]}" if hints else ""


def outside_quotes(text: str, change: Callable[[str], str]) -> str:
    """`text`, changed everywhere but in its quoted values and names."""
    parts = re.split(r"""("[^"]*"|'[^']*'|`[^`]*`)""", text)
    return "".join(part if k % 2 else change(part) for k, part in enumerate(parts))


def _with_powers(text: str) -> str:
    """R's x^2. Python would take it for a logical operation, and bind it last."""
    return outside_quotes(text, lambda part: re.sub(r"\^(?=[\s(+-]*\.?\d)", "**", part))


@dataclass(frozen=True)
class Expression:
    """`label` as the user wrote it, and as Python `code` in which `_0`, `_1`, … are `variables`."""

    label: str
    code: str
    variables: tuple[str, ...]

    @classmethod
    def column(cls, name: str) -> Expression:
        """A column as it is."""
        return cls(name, "_0", (name,))

    @property
    def is_column(self) -> bool:
        return self.code == "_0"

    @property
    def is_groups(self) -> bool:
        """Whether it is a column itself or `C()` of one, which makes a group of each category."""
        return bool(re.fullmatch(r"_0|C\(_0[,)].*", self.code))

    @property
    def is_trend(self) -> bool:
        """Whether it scores an ordered factor 1, 2, 3, …"""
        return self.code == "trend(_0)"

    def other_names(self) -> set[str]:
        """The names in it that are not columns: transforms, modules and constants."""
        if self.is_column:
            return set()
        names = {node.id for node in ast.walk(ast.parse(self.code)) if isinstance(node, ast.Name)}
        return names - {f"_{k}" for k in range(len(self.variables))}


Term = tuple[Expression, ...]


def term_label(term: Term) -> str:
    return ":".join(factor.label for factor in term)


def term_key(label: str) -> tuple[str, ...]:
    """What all spellings of a term share."""
    return tuple(sorted(re.sub(r"[\s`]", "", _with_powers(str(label))).split(":")))


def parse_model(formula: str, columns: Sequence[str]) -> tuple[Expression, tuple[Term, ...]]:
    """The outcome and the terms of `"y ~ a + b"`."""
    left, right = _parse(formula, tuple(columns))
    if left is None or len(left) != 1 or len(left[0]) != 1:
        raise DataError(
            f'The formula needs one outcome before "~", as in "y ~ x": got {formula!r}.'
        )
    if both := set(left[0][0].variables) & set(variables_of(right)):
        raise DataError(
            f"The outcome {both.pop()!r} is also among the predictors. Remove it there."
        )
    return left[0][0], right


def parse_terms(formula: str, columns: Sequence[str]) -> tuple[Term, ...]:
    """The terms of a one-sided formula, `"~ a + b"`."""
    left, right = _parse(formula, tuple(columns))
    if left is not None:
        raise DataError(f'This formula takes predictors alone, as in "~ z": got {formula!r}.')
    return right


def variables_of(terms: Sequence[Term]) -> list[str]:
    return list(dict.fromkeys(v for term in terms for factor in term for v in factor.variables))


def scored_variables(expressions: Iterable[Expression]) -> set[str]:
    """The columns that something is computed from, in which a non-answer counts as missing."""
    return {name for one in expressions if not one.is_groups for name in one.variables}


def _parse(
    formula: str, columns: tuple[str, ...]
) -> tuple[tuple[Term, ...] | None, tuple[Term, ...]]:
    if not isinstance(formula, str):
        raise TypeError(f'A formula is text, as in "y ~ x", not {type(formula).__name__}.')
    return _parse_text(formula, columns)


@lru_cache(maxsize=64)
def _parse_text(formula: str, columns: tuple[str, ...]) -> Any:
    try:
        # The layer called "data" tells the parser what "." stands for.
        context = LayeredMapping(dict.fromkeys(columns), name="data")
        parsed: Any = Formula.from_spec(_with_powers(formula), context=context)
    except (FormulaicError, SyntaxError) as error:
        plain = re.sub(r"\x1b\[[0-9;]*m", "", str(error)).split("\n")[0]
        hint = hint_for_r(formula) or " Put a name with spaces or signs in `backticks`."
        raise DataError(f"The formula {formula!r} cannot be read: {plain}{hint}") from None
    sides = [parsed.lhs, parsed.rhs] if hasattr(parsed, "lhs") else [None, parsed]
    if any(isinstance(side, tuple | StructuredFormula) for side in sides):
        raise DataError(
            f'A formula has no "|" parts; for groups use random_intercept=: got {formula!r}.'
        )
    return tuple(None if side is None else _terms(side, columns) for side in sides)


def _terms(side: Any, columns: tuple[str, ...]) -> tuple[Term, ...]:
    terms = []
    for term in side:
        factors = [f for f in term.factors if f.eval_method.value != "literal"]
        if factors and len(factors) < len(term.factors):
            raise DataError(f"To multiply by a number, as in {term}, write I(2 * x).")
        if factors:  # the intercept is implied, whether or not the formula removes it
            terms.append(
                tuple(
                    Expression.column(f.expr)
                    if f.eval_method.value == "lookup"
                    else parse_expression(f.expr, columns)
                    for f in factors
                )
            )
    return tuple(terms)


def parse_expression(text: str, columns: Sequence[str]) -> Expression:
    """Python code in which columns appear by name: bare, dotted, in backticks or in `Q("…")`."""
    quoted = _QUOTED.sub(lambda m: m[0] if m[1] is None else f"Q({m[1]!r})", _with_powers(text))
    try:
        tree = ast.parse(quoted.strip(), mode="eval")
    except SyntaxError as error:
        raise DataError(
            f"The expression {text!r} cannot be read: {error.msg}.{hint_for_r(text)}"
        ) from None
    finder = _ColumnFinder(set(columns))
    return Expression(text, ast.unparse(finder.visit(tree)), tuple(finder.variables))


class _ColumnFinder(ast.NodeTransformer):
    def __init__(self, columns: set[str]) -> None:
        self.columns = columns
        self.variables: dict[str, int] = {}

    def _placeholder(self, name: str) -> ast.Name:
        return ast.Name(f"_{self.variables.setdefault(name, len(self.variables))}", ast.Load())

    def visit_Name(self, node: ast.Name) -> ast.AST:
        return self._placeholder(node.id) if node.id in self.columns else node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        # NumPy adds booleans by "or".
        numbers = any(isinstance(side, ast.Constant) for side in (node.left, node.right))
        if isinstance(node.op, ast.Add) and not numbers:
            node.left = ast.Call(ast.Name("_counted"), [node.left], [])
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        dotted = ast.unparse(node)
        return self._placeholder(dotted) if dotted in self.columns else self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        function = node.func
        if not isinstance(function, ast.Name):
            return self.generic_visit(node)
        if function.id == "Q" and node.args and isinstance(node.args[0], ast.Constant):
            return self._placeholder(str(node.args[0].value))
        node.func = ast.Constant(None)  # a column may share a function's name, as "scale" does
        self.generic_visit(node)
        node.func = function
        return node
