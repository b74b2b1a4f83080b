"""What each predictor was in the data, for the summary and for setting it to other values."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from jaxord.data.source import listed
from jaxord.data.values import FEW_CODES, distinct, native, suspect_codes


@dataclass(frozen=True)
class Variable:
    """A factor with `levels`, or a number from `low` to `high` with perhaps a few whole `codes`."""

    name: str
    label: str = ""
    levels: tuple[Any, ...] | None = None
    low: float = 0.0
    high: float = 0.0
    codes: tuple[int, ...] = ()

    @property
    def groups(self) -> tuple[Any, ...]:
        """Its values, if it divides the rows into groups: a factor, or a number with two values."""
        return self.levels or (self.codes if len(self.codes) == 2 else ())


def describe_variable(column: pd.Series, label: str, levels: tuple[Any, ...] | None) -> Variable:
    """`levels` are given if the formula treats the column itself as a factor."""
    name = str(column.name)
    if levels is None and column.dtype.kind not in "iuf":
        levels = tuple(distinct(column)[1])
    if levels is not None:
        return Variable(name, label, levels)
    values = column.to_numpy()
    head, codes = values[:200], ()
    if (head == np.round(head)).all() and len(set(head.tolist())) <= FEW_CODES:
        seen, other = np.unique(head), np.ones(len(values), bool)
        for value in seen:  # far quicker than hashing every row
            other &= values != value
        found = [native(value) for value in np.union1d(seen, values[other])[: FEW_CODES + 1]]
        if len(found) <= FEW_CODES and all(isinstance(value, int) for value in found):
            codes = tuple(found)
    return Variable(name, label, None, float(values.min()), float(values.max()), codes)


def doubtful_codes(variables: Iterable[Variable]) -> list[str]:
    """A warning for each number that seems to hold codes for a missing answer."""
    return [
        f"{one.name!r} takes the values {listed(one.codes or one.levels or (), 20)}, of which "
        f"{listed(codes)} may stand for a missing answer. If so, use jo.recode(data, "
        f"missing={{{one.name!r}: {codes}}})."
        for one in variables
        if (codes := suspect_codes(one.codes or one.levels or ()))
    ]
