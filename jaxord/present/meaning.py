"""What one coefficient compares, and for whom."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from jaxord.data.formulas.coding import Coding
from jaxord.data.formulas.factors import Factor
from jaxord.errors import DataError
from jaxord.estimation.estimate import Estimate
from jaxord.present.wording import variable_label


def conditions(coding: Coding, index: int) -> list[str] | None:
    """Where a column's coefficient is its variable's whole effect, or None if that is nowhere."""
    column = coding.columns[index]
    factors = coding.factors_of(index)[: None if column.level is None else -1]
    own = {name for factor in factors for name in factor.expression.variables}
    formula = next((columns for columns in coding.formulas.values() if index in columns), ())
    related = [
        k for k in formula if coding.columns[k].term != column.term and coding.variables_of(k) & own
    ]
    if len(factors) > 1 or factors[0].contrasts or coding.is_basis(index):
        return None
    where: dict[str, object] = {}
    for k in related:
        others = coding.factors_of(k)[: None if coding.columns[k].level is None else -1]
        apart = [one for one in others if not own & set(one.expression.variables)]
        for factor in apart:
            where[factor.expression.label] = _neutral(factor)
        if not apart:
            mixed = [one for one in others if _vanishes_at_zero(coding, one, own)]
            if not mixed:
                return None
            where |= {name: 0 for name in mixed[0].expression.variables if name not in own}
    return [f"{label} is {value}" for label, value in where.items()]


def _neutral(factor: Factor) -> object:
    if factor.levels is None:
        return 0
    return "at its average level" if factor.contrasts else factor.levels[factor.base]


def _vanishes_at_zero(coding: Coding, factor: Factor, own: set[str]) -> bool:
    """Whether a factor such as I(a * b) is zero, whatever `own` is, once its others are zero."""
    names = factor.expression.variables
    if factor.levels is not None or set(names) <= own:
        return False
    columns = {}
    for name in names:
        variable = coding.variables[name]
        values = variable.levels or np.linspace(variable.low, variable.high, 7)
        columns[name] = np.resize(values, 14) if name in own else np.zeros(14)
    try:
        return not np.any(factor.values(pd.DataFrame(columns)))
    except DataError:
        return False


def term_notes(fit: Estimate) -> Iterator[str]:
    """A note for each term whose coefficients are not simply its variable's effect."""
    coding = fit.model.coding
    for term, (first, *_) in coding.terms().items():
        name, column = variable_label(fit, term), coding.columns[first]
        if coding.is_basis(first):
            yield f"{name}: its columns make one curve, and none is a ratio. See jo.predictions."
        elif (
            len(column.parts) != 1 + (column.level is not None)
            or coding.factors_of(first)[0].contrasts
        ):
            continue
        elif (where := conditions(coding, first)) is None:
            yield f"{name}: other terms move with it, so it has no meaning alone. See jo.effects."
        elif where:
            yield f"{name}: its effect where {' and '.join(where)}."
