"""Linear hypotheses and combinations of the parameters, typed as text."""

import ast
import re
from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from jaxord.data.source import as_list, nearest
from jaxord.errors import DataError
from jaxord.estimation.covariance import std_errors
from jaxord.estimation.estimate import Estimate, Fitted
from jaxord.inference.coefficients import exponentiated, wald_table
from jaxord.inference.percentiles import bootstrap_interval
from jaxord.inference.results import test_table
from jaxord.inference.wald import linear_test, selector


def wald_test(fit: Fitted, hypothesis: str | Sequence[str]) -> pd.DataFrame:
    """The joint Wald test of linear hypotheses about the labels in `fit.params`.

    Args:
        fit: Any fit.
        hypothesis: Such as `"age = 0"`, `"a = b = c"` or ``"`Good: age` = 2 * `Fair: age`"``.
            Separate several by commas, or give a list.
    """
    found = fit.estimate
    text = ", ".join(as_list(hypothesis))
    forms = linear_forms(text, found.model.layout.labels)
    if forms[:, :-1][:, found.diverging != 0].any():
        raise DataError(
            f"{text!r} involves a parameter at infinity, which has no Wald test. Use jo.lr_test."
        )
    lengths = np.linalg.norm(forms[:, :-1], axis=1, keepdims=True)
    if np.linalg.matrix_rank(forms / lengths) > np.linalg.matrix_rank(forms[:, :-1] / lengths):
        raise DataError(f"The hypotheses {text!r} contradict each other.")
    return test_table({text: linear_test(found, forms[:, :-1], -forms[:, -1])})


def contrast(
    fit: Fitted,
    combination: str | Sequence[str],
    exponentiate: bool = False,
    conf_level: float = 0.95,
) -> pd.DataFrame:
    """Linear combinations of the labels in `fit.params`, with tests and intervals.

    Args:
        fit: Any fit.
        combination: Such as `"10 * bmi"` or ``"`Good: age` - `Fair: age`"``, or a list of them.
        exponentiate: Give the ratio that the combination implies.
        conf_level: The intervals' coverage.
    """
    found = fit.estimate
    texts = as_list(combination)
    forms = np.concatenate([linear_forms(text, found.model.layout.labels) for text in texts])
    if len(forms) != len(texts):
        raise DataError("Give several combinations as a list, one in each item.")
    rows = forms[:, :-1]
    known = ~forms[:, :-1][:, found.diverging != 0].any(1)
    values = np.where(known, rows @ found.params + forms[:, -1], np.nan)
    df = found.df_of(rows)
    table = wald_table(
        values, np.where(known, std_errors(found.covariance, rows), np.nan), df, conf_level
    )
    if found.draws:
        draws = found.draws.params @ rows.T + forms[:, -1]
        table[["conf_low", "conf_high"]] = bootstrap_interval(
            found, values, draws, rows, conf_level, "percentile"
        )
    table.index = pd.Index(texts)
    return exponentiated(found, table, pd.Series(True, table.index)) if exponentiate else table


def merge_tests(fit: Fitted) -> pd.DataFrame:
    """For each pair of a multinomial's levels, the Wald test that no predictor separates them."""
    found: Estimate = fit.estimate
    if found.model.spec.name != "multinomial":
        raise found.refuse("merge_tests", "it concerns jo.multinomial.")
    layout, levels = found.model.layout, found.model.levels
    if not found.model.coding.terms():
        raise found.refuse("merge_tests", "it has no terms.")
    slopes = [
        selector(layout.where(kind="coefficient", level=level), len(found.params))
        for level in levels
    ]
    reference = found.model.spec.reference
    slopes[reference] = np.zeros_like(slopes[reference - 1])
    pairs = combinations(zip(levels, slopes, strict=True), 2)
    return test_table(
        {f"{a} & {b}": linear_test(found, one - other) for (a, one), (b, other) in pairs}
    )


def linear_forms(text: str, labels: Sequence[str]) -> np.ndarray:
    """A row per equation in `text`: its weight on each label, and then its constant."""
    position = {label: k for k, label in enumerate(labels)}
    bare = sorted((label for label in labels if label in text), key=len, reverse=True)
    pattern = "|".join(
        ["`[^`]*`", *(rf"(?<![\w.]){re.escape(label)}(?![\w.\[:|])" for label in bare)]
    )

    def unknown(name: str) -> DataError:
        return DataError(f"{name!r} is not a label in fit.params.{nearest(name, labels)}")

    def placeholder(match: re.Match[str]) -> str:
        label = match[0] if match[0] in position else match[0].strip("`")
        if label not in position:
            raise unknown(label)
        return f"_{position[label]}"

    def form(node: ast.expr) -> np.ndarray:
        match node:
            case ast.Constant(value=int() | float() as number):
                return number * np.eye(1, len(labels) + 1, len(labels))[0]
            case ast.Name(id=name) if re.fullmatch(r"_\d+", name):
                return np.eye(1, len(labels) + 1, int(name[1:]))[0]
            case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=inner):
                return form(inner) * (-1 if isinstance(sign, ast.USub) else 1)
            case ast.BinOp(
                left=left, op=ast.Add() | ast.Sub() | ast.Mult() | ast.Div() as op, right=right
            ):
                a, b = form(left), form(right)
                if isinstance(op, ast.Add | ast.Sub):
                    return np.asarray(a + b if isinstance(op, ast.Add) else a - b)
                if isinstance(op, ast.Mult) and not a[:-1].any():
                    a, b = b, a
                if b[:-1].any() or (isinstance(op, ast.Div) and not b[-1]):
                    raise DataError(
                        f"{text!r} is not linear: labels may only be multiplied or divided by "
                        "numbers."
                    )
                return np.asarray(a * b[-1] if isinstance(op, ast.Mult) else a / b[-1])
        raise unknown(ast.unparse(node))

    try:
        tree = ast.parse(
            re.sub("=+", "==", re.sub(pattern, placeholder, text)).strip() + ",", mode="eval"
        )
    except SyntaxError:
        hint = nearest(text.split("=")[0], labels)
        raise DataError(
            f"{text!r} cannot be read. Use the labels in fit.params, in `backticks`.{hint}"
        ) from None
    rows = []
    for item in tree.body.elts:  # type: ignore[attr-defined]
        if isinstance(item, ast.Compare) and all(isinstance(op, ast.Eq) for op in item.ops):
            rows += [form(item.left) - form(side) for side in item.comparators]
        else:
            rows.append(form(item))
    if not all(row[:-1].any() for row in rows):
        raise DataError(f"{text!r} has a part that involves no parameter.")
    return np.array(rows)
