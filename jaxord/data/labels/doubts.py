"""Refuse a column that is used as a number or an order, and seems to hold undeclared codes."""

import ast
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from jaxord.data.formulas.coding import Coding
from jaxord.data.formulas.parsing import Expression
from jaxord.data.labels.suspects import may_hold_suspects, suspect_codes
from jaxord.data.source import Source
from jaxord.data.values import as_numbers, distinct
from jaxord.errors import DataError
from jaxord.messages import listed

_CHOOSING = {"where", "clip", "minimum", "maximum", "mask", "replace"}


def refuse_suspect_codes(
    source: Source, name: str, used: Collection[Any], counts: str | None, to_keep: str
) -> None:
    """`used` has the values in the rows used, or only the extremes. `counts` is a column of them.

    The judgement is on the whole column, so that it is the same in every subset.
    """
    used_codes = _codes(source, name, list(used))
    if np.isnan(used_codes).all() or not may_hold_suspects(
        np.nanmin(used_codes), np.nanmax(used_codes)
    ):
        return
    frame = source.frame([name, *filter(None, [counts])])
    positions, present = distinct(frame[name])
    weights = frame[counts].fillna(0).to_numpy(float) if counts else None
    rows = pd.Series(np.bincount(positions + 1, weights, len(present) + 1)[1:])
    rows = rows.groupby(_codes(source, name, present)).sum()
    suspects = suspect_codes(rows.index[rows > 0].to_numpy(), rows[rows > 0].to_numpy())
    codebook = source.codebook(name)
    suspects = [code for code in suspects if not (codebook.all_real and code in codebook.codes)]
    if not np.isin(suspects, used_codes).any():
        return
    rest = rows.index.difference(suspects)
    suspects = [code if isinstance(code, int) else float(f"{code:.6g}") for code in suspects]
    shown = [
        f"{code} ({codebook.labels[codebook.codes.index(code)]})"
        if code in codebook.codes
        else code
        for code in suspects
    ]
    raise DataError(
        f"{name!r} runs from {rest.min():g} to {rest.max():g}, and also holds {listed(shown)}, "
        f"which may stand for a missing answer. To drop those rows, use jo.recode(data, "
        f"missing={{{name!r}: {suspects}}}) or --missing {name}={','.join(map(str, suspects))}. "
        f"If they are real values, {to_keep}."
    )


def _codes(source: Source, name: str, values: list[Any]) -> np.ndarray:
    """Each value's code, or NaN if it has none or is a declared non-answer."""
    if source.categories(name) is None:
        return as_numbers(np.array(values, object))
    codebook = source.codebook(name)
    codes = [None if one in codebook.non_answers else codebook.code_of(one) for one in values]
    return as_numbers(np.array(codes, object))


def refuse_suspect_predictors(source: Source, coding: Coding, counts: str | None) -> None:
    """For all that are used as numbers. A factor makes a group of any value."""
    predictors = coding.predictors()
    numbers = [one for one in coding.factors if one.levels is None or not one.expression.is_groups]
    names = {name for one in numbers for name in one.expression.variables}
    seen_to = {name for one in numbers for name in vouched_for(one.expression, bool(one.context))}
    for name in predictors:
        variable = coding.variables[name]
        extreme = variable.levels or may_hold_suspects(variable.low, variable.high)
        if extreme and name in names - seen_to:
            used = variable.levels or (variable.low, variable.high)
            to_keep = f"write I({name}) in place of {name}, or C({name}) for a factor"
            if variable.levels:
                to_keep = "read the file with non_answers=False"
            refuse_suspect_codes(source, name, used, counts, to_keep)


def vouched_for(expression: Expression, own_function: bool) -> list[str]:
    """The columns whose codes it has seen to: by `I(x)`, by a choice, or in the user's code."""
    if expression.is_column:
        return []
    calls = [node for node in ast.walk(ast.parse(expression.code)) if isinstance(node, ast.Call)]
    called = {ast.unparse(call.func).rpartition(".")[2] for call in calls}
    chooses, whole = own_function or called & _CHOOSING, set(map(ast.unparse, calls))
    return [name for k, name in enumerate(expression.variables) if chooses or f"I(_{k})" in whole]
