"""What each predictor was in the data, for the summary and for setting it to other values."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from jaxord.data.labels.codebook import NO_CODEBOOK, Codebook
from jaxord.data.values import FEW_CODES, distinct, in_stretches, native


@dataclass(frozen=True)
class Variable:
    """A factor with `levels`, or a number from `low` to `high` with perhaps a few whole `codes`."""

    name: str
    label: str = ""
    levels: tuple[Any, ...] | None = None
    low: float = 0.0
    high: float = 0.0
    codes: tuple[int, ...] = ()
    codebook: Codebook = NO_CODEBOOK

    @property
    def groups(self) -> tuple[Any, ...]:
        """Its values, if it divides the rows into groups: a factor, or a number with two values."""
        return self.levels or (self.codes if len(self.codes) == 2 else ())

    def as_held(self, values: Iterable[Any]) -> list[Any]:
        """Codes or labels, as whichever the fitted column held."""
        if self.levels is None or not isinstance(self.levels[0], str):
            return self.codebook.as_codes(values)
        return self.codebook.as_labels(values)

    def as_fitted(self, column: pd.Series, scored: bool) -> pd.Series:
        """A new column of this labelled variable, held as the fitted one was."""
        positions, present = distinct(column)
        values = self.as_held(present)
        non_answers = self.codebook.non_answers
        if self.levels is None:
            scored, non_answers = True, tuple(map(self.codebook.code_of, non_answers))
        values = [np.nan if scored and value in non_answers else value for value in values]
        if values == present:
            return column
        return pd.Series(pd.Index([*values, np.nan])[positions], column.index)


def describe_variable(
    column: pd.Series,
    label: str,
    codebook: Codebook,
    levels: tuple[Any, ...] | None,
    extremes: tuple[float, float] | None = None,
) -> Variable:
    """`levels` are given if the formula treats the column itself as a factor."""
    name = str(column.name)
    if levels is None and column.dtype.kind not in "iuf":
        levels = tuple(distinct(column)[1])
    if levels is not None:
        return Variable(name, label, levels, codebook=codebook)
    values = column.to_numpy()
    head, codes = values[:200], ()
    if (head == np.round(head)).all() and len(seen := np.unique(head)) <= FEW_CODES:
        others = in_stretches(partial(_other_than, seen), values)
        seen_values = [
            native(v) for v in np.unique(np.concatenate([seen, *others]))[: FEW_CODES + 1]
        ]
        if len(seen_values) <= FEW_CODES and all(isinstance(value, int) for value in seen_values):
            codes = tuple(seen_values)
    low, high = extremes or (float(values.min()), float(values.max()))
    return Variable(name, label, None, low, high, codes, codebook)


def _other_than(seen: np.ndarray, values: np.ndarray) -> np.ndarray:
    other = values != seen[0]
    for value in seen[1:]:  # far quicker than hashing every row
        other &= values != value
    return np.asarray(values[other] if other.any() else values[:0])
