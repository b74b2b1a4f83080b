"""Number the rows by their pattern of predictors, where those are categories or a few codes."""

from collections.abc import Sequence
from math import prod

import numpy as np

from jaxord.data.formulas.coding import Coding
from jaxord.data.formulas.factors import Factor, Values


def pattern_numbers(coding: Coding, values: Sequence[Values], most: int) -> np.ndarray | None:
    """Equal for rows whose columns are all equal. None if there could be over `most` patterns."""
    spans = [_span(coding, factor) for factor in coding.factors]
    if not spans or not all(spans) or prod(map(len, spans)) > most:
        return None
    numbers = np.zeros(len(values[0][0]), np.int32)
    for (column,), span in zip(values, spans, strict=True):
        numbers *= len(span)
        numbers += (np.subtract(column, span.start, dtype=float) if span.start else column).astype(
            np.int32, copy=False
        )
    return numbers


def _span(coding: Coding, factor: Factor) -> range:
    """The whole numbers among which its values lie, if that is known."""
    if factor.levels is not None:
        return range(len(factor.levels))
    codes = coding.variables[factor.expression.variables[0]].codes
    return range(min(codes), max(codes) + 1) if codes and factor.expression.is_column else range(0)


def first_rows(numbers: np.ndarray) -> np.ndarray:
    """For each number that occurs, in their order, a row that has it."""
    rows = np.full(numbers.max() + 1, -1)
    rows[numbers] = np.arange(len(numbers))
    return np.asarray(rows[rows >= 0])
