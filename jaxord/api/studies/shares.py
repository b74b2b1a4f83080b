"""The thresholds or intercepts at which the reference group has stated shares of the levels."""

from dataclasses import replace

import numpy as np
import pandas as pd

from jaxord.engine.execution.blocks import Matrix
from jaxord.errors import DataError
from jaxord.estimation.estimate import Estimate
from jaxord.estimation.matrices import build_matrix
from jaxord.inference.effects.predict import probabilities

_NEAR_ENOUGH = 5e-3
_FEWEST_ROWS = 100


def _reference_group(truth: Estimate, frame: pd.DataFrame, are_related: bool) -> Matrix:
    """Factors at their bases, indicators at 0, and other numbers as they are in such rows."""
    coding = truth.model.coding
    values, is_member = coding.values(frame), np.ones(len(frame), bool)
    used = {
        f
        for columns in coding.formulas.values()
        for k in columns
        for f, _, _ in coding.columns[k].parts
    }
    for f in used:
        factor, (column, *others) = coding.factors[f], values[f]
        if factor.levels is not None or (not others and np.isin(column, (0, 1)).all()):
            is_member &= column == factor.base
            values[f] = [np.full_like(column, factor.base)]
    # Where predictors are independent, every row's numbers are as typical as the group's own.
    rows = is_member if are_related and is_member.sum() >= _FEWEST_ROWS else np.ones_like(is_member)
    values = [[column[rows] for column in factor] for factor in values]
    return build_matrix(coding, values, int(rows.sum()), truth.placement)


def matching_shares(
    truth: Estimate, values: np.ndarray, frame: pd.DataFrame, shares: np.ndarray, are_related: bool
) -> np.ndarray:
    """`values`, with those that are NaN found. `frame` has typical rows of predictors."""
    from scipy.optimize import least_squares

    layout, unknown = truth.model.layout, np.isnan(values)
    matrix = _reference_group(truth, frame, are_related)

    def completed(guess: np.ndarray) -> np.ndarray:
        params = values.copy()
        params[unknown] = guess
        return params

    def misfit(guess: np.ndarray) -> np.ndarray:
        p = probabilities(replace(truth, params=completed(guess)), matrix)
        with np.errstate(all="ignore"):
            return np.asarray(np.log(p.mean(0) / shares))

    # A number far from zero, such as an age, moves the thresholds by the effect of its centre.
    cold, slopes = layout.cold_start(shares), np.where(unknown, 0, values)
    is_slope = layout.free(1.0 * unknown) == 0
    moved = cold + layout.reported(layout.free(slopes) * is_slope)
    starts = cold[unknown], moved[unknown]
    start = min(starts, key=lambda one: np.nan_to_num(abs(misfit(one)).max(), nan=np.inf))
    if not np.isfinite(misfit(start)).all():
        raise DataError(
            "With these params some rows have no probabilities: the cumulative curves cross, or "
            "the thresholds are out of order."
        )
    params = completed(least_squares(misfit, start, xtol=1e-12).x)
    params = np.where(unknown, layout.reported(layout.free(params)), params)
    reached = shares * np.exp(misfit(params[unknown]))
    if not abs(reached - shares).max() < _NEAR_ENOUGH:
        raise DataError(
            "This model cannot give the reference group those shares; it comes to "
            f"{reached.round(3).tolist()}. State its thresholds in params, or change the shares."
        )
    return params
