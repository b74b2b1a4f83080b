"""Evaluate an expression on a frame, with formulaic's transforms and `trend`."""

import builtins
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS, stateful_transform
from formulaic.utils.stateful_transforms import stateful_eval

from jaxord.data.dtypes import is_too_long_for_float
from jaxord.data.formulas.parsing import Expression, hint_for_r
from jaxord.data.labels.codebook import codebook_of
from jaxord.data.values import distinct, locate, native
from jaxord.errors import DataError
from jaxord.messages import listed, nearest


class Categorical(NamedTuple):
    """What `C(...)` marks."""

    data: Any
    contrasts: Any = None
    levels: Sequence[Any] | None = None


@stateful_transform
def trend(factor: pd.Series, _state: Any = None) -> np.ndarray:
    """Score an ordered factor 1, 2, 3, …"""
    codes, present = distinct(factor)
    if "levels" not in _state:
        if isinstance(factor.dtype, pd.CategoricalDtype) and factor.dtype.ordered:
            left_out = codebook_of(factor.dtype).non_answers
            _state["levels"] = [native(v) for v in factor.cat.categories if v not in left_out]
        elif factor.dtype.kind in "biuf":
            _state["levels"] = present
        else:
            raise DataError(
                f"trend() needs an ordered factor, and {factor.name!r} has no order. Its levels "
                f"are {listed(present)}: order them with jo.recode(data, values=...)."
            )
    place = locate(present, _state["levels"])
    if (place < 0).any():
        raise DataError(
            f"{factor.name!r} has the level {present[np.argmin(place)]!r}, which the fit never saw."
        )
    return place[codes] + 1.0


@stateful_transform
def continued_spline(x: Any, *arguments: Any, _state: Any = None, **options: Any) -> Any:
    """`bs`, with its end pieces continued beyond the outer knots."""
    return TRANSFORMS["bs"](x, *arguments, _state=_state, **{"extrapolation": "extend", **options})


def _counted(values: Any) -> Any:
    return values * 1 if getattr(getattr(values, "dtype", None), "kind", "") == "b" else values


HELPERS = {"_counted": _counted}
"""What the parser itself puts into expressions."""
NAMES: dict[str, Any] = {**TRANSFORMS, **HELPERS, "C": Categorical, "trend": trend}
del NAMES["exp10"]  # formulaic's is x¹⁰


def outside_names(
    expression: Expression, context: Mapping[str, Any], columns: Sequence[str]
) -> dict[str, Any]:
    """The caller's functions and constants that the expression uses."""
    used = {}
    for name in sorted(expression.other_names() - NAMES.keys()):
        if name in context:
            used[name] = context[name]
        elif name == "pd":
            used[name] = pd
        elif not hasattr(builtins, name):
            hint = hint_for_r(f"{name}(") or nearest(name, [*columns, *NAMES])
            raise DataError(
                f"There is no column or function {name!r}, used in {expression.label}.{hint}"
            )
    return used


def evaluate(
    expression: Expression, frame: pd.DataFrame, state: dict[str, Any], context: Mapping[str, Any]
) -> Any:
    """The expression's value. What its transforms learn from the data is kept in `state`."""
    if expression.is_column:
        return frame[expression.variables[0]]
    names = {**NAMES, **context}
    for k, name in enumerate(expression.variables):
        column = frame[name]  # as floats, so that the square of a small integer does not overflow
        exact = column.dtype.kind in "iu" and is_too_long_for_float(column)
        names[f"_{k}"] = (
            column.astype(float) if column.dtype.kind in "iuf" and not exact else column
        )
    try:
        with np.errstate(all="ignore"):
            return stateful_eval(expression.code, names, None, state, None)
    except DataError:
        raise
    except Exception as error:
        text = [name for name in expression.variables if frame[name].dtype.kind not in "biuf"]
        hint = f" Note that {listed(text)} holds text or categories." if text else ""
        raise DataError(f"{expression.label} cannot be computed: {error}{hint}") from error
