"""How a number enters a formula, found by evaluating the formula rather than by reading it."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxord.data.formulas.coding import Coding
from jaxord.data.formulas.factors import Factor
from jaxord.errors import DataError

_POINTS, _ZOOMS = 1024, 3


class Shape(NamedTuple):
    """The formula is defined from `low` to `high`, and `jumps` if a slope is infinite."""

    low: float = -np.inf
    high: float = np.inf
    jumps: bool = False


def shape_of(coding: Coding, frame: pd.DataFrame, name: str) -> Shape:
    """For the numeric variable `name`, with the others as in a few rows of `frame`."""
    factors = [
        factor
        for factor in coding.factors
        if name in factor.expression.variables and not factor.expression.is_column
    ]
    variable = coding.variables[name]
    if not factors or variable.low == variable.high:
        return Shape()
    rows = [frame.iloc[[k]] for k in {0, len(frame) // 2, len(frame) - 1}]
    beyond = 1e-5 * (variable.high - variable.low)

    def defined_at(value: float) -> bool:
        return all(_values(one, rows[0], name, np.array([value])) is not None for one in factors)

    return Shape(
        -np.inf
        if defined_at(variable.low - beyond) or not defined_at(variable.low)
        else variable.low,
        np.inf
        if defined_at(variable.high + beyond) or not defined_at(variable.high)
        else variable.high,
        any(
            factor.levels is not None or _jumps(factor, row, name, variable.low, variable.high)
            for factor in factors
            for row in rows[: None if len(factor.expression.variables) > 1 else 1]
        ),
    )


def _values(factor: Factor, row: pd.DataFrame, name: str, values: np.ndarray) -> np.ndarray | None:
    """The factor's columns × `values`, or None if it is undefined at some."""
    frame = row.iloc[np.zeros(len(values), int)].reset_index(drop=True).assign(**{name: values})
    try:
        return np.array(factor.values(frame))
    except DataError:
        return None


def _jumps(factor: Factor, row: pd.DataFrame, name: str, low: float, high: float) -> bool:
    """Zoom in where the slope changes most. At a jump, or a root's zero, it grows without end."""
    whole, slopes = None, []
    for _ in range(_ZOOMS):
        grid = np.linspace(low, high, _POINTS)
        if (columns := _values(factor, row, name, grid)) is None:
            return False
        whole = np.ptp(columns, axis=1, keepdims=True) + 1e-300 if whole is None else whole
        steps = np.diff(columns, axis=1) / whole
        slopes.append(np.abs(steps).max() / (high - low))
        worst = int(np.abs(np.diff(steps, axis=1)).max(0).argmax())
        low, high = grid[worst], grid[worst + 2]
        if not high - low > 1e-10 * abs(high):  # too fine for floating point to go on
            break
    return len(slopes) > 1 and bool(slopes[-1] > 4 * max(slopes[-2], slopes[0]))
