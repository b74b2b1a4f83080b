"""The thresholds or intercepts at which the reference group has stated shares of the levels."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
lazy from scipy.optimize import least_squares

from jaxord.api.studies.predictors import StatedPredictors
from jaxord.data.formulas.coding import Coding
from jaxord.data.formulas.factors import Values
from jaxord.engine.execution.blocks import Matrix
from jaxord.errors import DataError
from jaxord.estimation.estimate import Estimate
from jaxord.estimation.matrices import build_matrix, matrix_of
from jaxord.inference.effects.predict import probabilities

_NEAR_ENOUGH = 5e-3
_FEWEST_ROWS, _ENOUGH_ROWS, _MOST_DRAWS = 500, 10_000, 200


def _at_reference(coding: Coding, frame: pd.DataFrame) -> tuple[list[Values], np.ndarray]:
    """The factors' values with each at its base and indicators at 0, and the rows that are so."""
    values, is_member = coding.values(frame), np.ones(len(frame), bool)
    for f in _grouping_factors(coding, values):
        column, base = values[f][0], coding.factors[f].base
        is_member &= column == base
        values[f] = [np.full_like(column, base)]
    return values, is_member


def _grouping_factors(coding: Coding, values: Sequence[Values]) -> set[int]:
    used = {f for k in sum(coding.formulas.values(), ()) for f, _, _ in coding.columns[k].parts}
    indicators = {f for f in used if len(values[f]) == 1 and np.isin(values[f][0], (0, 1)).all()}
    return indicators | {f for f in used if coding.factors[f].levels is not None}


def _reference_group(truth: Estimate, frame: pd.DataFrame, stated: StatedPredictors) -> Matrix:
    """Factors at their bases, indicators at 0, and other numbers as they are in such rows."""
    coding = truth.model.coding
    values, is_member = _at_reference(coding, frame)
    has_numbers = len(_grouping_factors(coding, values)) < len(coding.factors)
    # Where predictors are independent, every row's numbers are as typical as the group's own.
    if not (has_numbers and callable(stated.stated)):
        return build_matrix(coding, values, len(frame), truth.placement)
    members, rng = [frame[is_member]], np.random.default_rng(1)
    while sum(map(len, members)) < _ENOUGH_ROWS and len(members) < _MOST_DRAWS:
        more = stated.draw(len(frame), 1, rng)[list(frame)]
        members.append(more[_at_reference(coding, more)[1]])
    group = pd.concat(members, ignore_index=True)
    if len(group) < _FEWEST_ROWS:
        raise DataError(
            f"Only {len(group):,} of {len(members) * len(frame):,} rows that predictors drew are "
            "in the reference group, whose shares levels= states. Choose a commoner one with "
            "base=, or state the thresholds in params."
        )
    return matrix_of(coding, group, truth.placement)


def matching_shares(
    truth: Estimate,
    values: np.ndarray,
    frame: pd.DataFrame,
    shares: np.ndarray,
    stated: StatedPredictors,
) -> np.ndarray:
    """`values`, with those that are NaN found. `frame` has typical rows of `stated`."""
    layout, unknown = truth.model.layout, np.isnan(values)
    matrix = _reference_group(truth, frame, stated)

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
