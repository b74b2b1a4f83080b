"""The thresholds or intercepts at which the reference group has stated shares of the levels."""

from dataclasses import replace

import numpy as np
import pandas as pd

from jaxord.data.formulas.coding import Coding
from jaxord.errors import DataError
from jaxord.estimation.estimate import Estimate
from jaxord.estimation.matrices import matrix_of
from jaxord.inference.effects.predict import probabilities

_NEAR_ENOUGH = 5e-3


def _reference_group(coding: Coding, frame: pd.DataFrame) -> pd.DataFrame:
    """Factors at their bases, indicators at 0, and other numbers as they are."""
    groups = [one for one in coding.factors if one.levels and one.expression.is_groups]
    bases = {one.expression.variables[0]: (one.levels or ())[one.base] for one in groups}
    for name in coding.predictors():
        if coding.variables[name].groups == (0, 1):
            bases.setdefault(name, 0)
        if name in bases:
            example = np.full(len(frame), np.argmax(frame[name] == bases[name]))
            frame = frame.assign(**{name: frame[name].array.take(example)})
    return frame


def matching_shares(
    truth: Estimate, values: np.ndarray, frame: pd.DataFrame, shares: np.ndarray
) -> np.ndarray:
    """`values`, with those that are NaN found. `frame` has typical rows of predictors."""
    from scipy.optimize import least_squares

    model, layout, unknown = truth.model, truth.model.layout, np.isnan(values)
    matrix = matrix_of(model.coding, _reference_group(model.coding, frame), truth.placement)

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
