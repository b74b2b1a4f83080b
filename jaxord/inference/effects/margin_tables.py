"""Standard errors, tests and intervals for averaged probabilities and their contrasts."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from jaxord.data.surveys.sampling import add_by_group
from jaxord.errors import DataError
from jaxord.estimation.estimate import Estimate
from jaxord.estimation.identification.estimability import NOT_ESTIMABLE
from jaxord.estimation.uncertainty.covariance import std_errors
from jaxord.inference.calibration.reference import NO_VARIANCE, Reference, reference_for
from jaxord.inference.effects.margins import LARGEST, Margin
from jaxord.inference.effects.predict import UNSETTLED, still_moving
from jaxord.inference.parameters.coefficients import beyond_percentiles, widened
from jaxord.inference.resampling.bootstrap import replicate_weights
from jaxord.inference.resampling.percentiles import bootstrap_interval, replicates_of
from jaxord.inference.results import annotated

SKEWED = "skewness-corrected"
_MOST_SKEW = 0.08
"""How far a standard error may change, as a share of itself, when the estimate moves by it."""
_VALUES_AT_ONCE, _COLUMNS_AT_ONCE = 1 << 24, 256
_AT_EDGE = (
    "Some rows have no standard error or interval: they rest on a probability that is estimated "
    'at exactly 0 or 1. Merge sparse levels, or use penalty="firth".'
)


def interval_kind(fit: Estimate, interval: str | None) -> str:
    interval = interval or fit.uncertainty.interval
    if interval not in ("wald", "percentile", "bca"):
        raise DataError(f'interval must be "wald", "percentile" or "bca"; got {interval!r}.')
    if interval != "wald":
        replicates_of(fit, interval)
    return interval


def samples_predictors(fit: Estimate, variance: str | None) -> bool:
    """Whether the predictors' own sampling variance is included."""
    if variance not in (None, "conditional", "unconditional"):
        raise DataError(f'variance must be "conditional" or "unconditional"; got {variance!r}.')
    sampling = fit.problem.sampling if fit.optimum else None
    if variance == "unconditional" and sampling is None:
        raise fit.refuse('variance="unconditional"', "it needs robust=True, clusters or weights.")
    by_default = sampling is not None and sampling.df is not None
    return by_default if variance is None else variance == "unconditional"


def margin_table(
    fit: Estimate,
    keys: Sequence[dict[str, Any]],
    margins: Sequence[Margin],
    scale: str,
    conf_level: float,
    interval: str,
    notes: Sequence[str] = (),
) -> pd.DataFrame:
    """A row for each key. Wald intervals are symmetric on `scale`: "logit", "log" or "identity"."""
    values = np.hstack([margin.values for margin in margins])
    jacobian = np.vstack([margin.jacobian for margin in margins])
    at_edge = np.concatenate([margin.at_edge for margin in margins])
    if fit.heading is not None and (moving := still_moving(*values)).any():
        if scale != "log":  # a level may stand still by symmetry alone, but its error does not
            moving = moving.reshape(len(margins), -1).any(1).repeat(len(margins[0].jacobian))
        values[0, moving], at_edge, notes = (
            np.nan,
            at_edge & ~moving,
            [*notes, f"A row that is NaN {UNSETTLED}."],
        )
    at_edge = at_edge | (_overflows(jacobian) & ~np.isnan(values[0]))
    jacobian[_overflows(jacobian)] = 0
    estimate, errors = values[0], std_errors(fit.covariance, jacobian)
    if interval != "wald" and fit.draws and fit.draws.ends is not None:
        spread = pd.DataFrame(values[1:]).std(ddof=0).to_numpy()
        errors = np.where((jacobian[:, fit.draws.unbounded] != 0).any(1), spread, errors)
    if margins[0].deviations is not None:
        errors = _with_predictors(fit, margins, errors)
        values[1:] += _resampled_predictors(fit, margins) if interval != "wald" else 0
    errors = np.where(at_edge | np.isnan(estimate), np.nan, errors)
    reference = reference_for(fit, errors, jacobian)
    skew = _skew(fit, margins, errors) if scale == "identity" else np.zeros(len(errors))
    with np.errstate(all="ignore"):
        columns = _wald_columns(estimate, errors, reference, skew, scale, conf_level)
    if interval != "wald":
        limits = bootstrap_interval(fit, estimate, values[1:], jacobian, conf_level, interval)
        wald = np.column_stack([columns["conf_low"], columns["conf_high"]])
        limits = widened(limits, wald, beyond_percentiles(fit, reference) | (skew != 0))
        limits = (
            np.clip(limits, 0, {"logit": 1, "log": np.inf}[scale])
            if scale != "identity"
            else limits
        )
        columns["conf_low"], columns["conf_high"] = np.where(
            np.isnan(reference.errors), np.nan, limits.T
        )
    if (reference.corrected | reference.unusable).any() or skew.any():
        both = np.where(reference.corrected, reference.method + f", {SKEWED}", SKEWED)
        columns["method"] = np.where(skew != 0, both, reference.method)
    notes = [*notes, *([_AT_EDGE] if at_edge.any() else [])]
    notes += [f"Some rows have no test or interval: {NO_VARIANCE}."] * bool(
        reference.unusable.any()
    )
    if np.isnan(estimate).any() and fit.model.coding.aliases:
        notes.append(f"A row that is NaN {NOT_ESTIMABLE}.")
    return annotated(pd.concat([pd.DataFrame(keys), pd.DataFrame(columns)], axis=1), notes)


def _overflows(jacobian: np.ndarray) -> np.ndarray:
    """A ratio to a probability that is all but zero has derivatives beyond floating point."""
    return np.asarray(~(np.abs(jacobian) < LARGEST).all(1))


def _wald_columns(
    estimate: np.ndarray,
    errors: np.ndarray,
    reference: Reference,
    skew: np.ndarray,
    scale: str,
    conf_level: float,
) -> dict[str, np.ndarray]:
    reach = reference.reach(conf_level) * np.array([[-1], [1]])
    columns = {"estimate": estimate, "std_error": errors}
    if scale == "logit":
        inner = np.clip(estimate, 1e-300, 1 - 1e-16)
        low, high = special.expit(special.logit(inner) + reach / (inner * (1 - inner)))
        return columns | {"conf_low": low, "conf_high": high}
    if scale == "log":
        gap, (low, high) = np.log(estimate) * estimate, estimate * np.exp(reach / estimate)
        tests = {"statistic": gap / errors, "p_value": reference.p_value(gap)}
        return columns | tests | {"conf_low": low, "conf_high": high}
    # Where the standard error grows with the distance, the limit is Wald's on a shifted log scale.
    growth = np.where(skew != 0, skew / errors, 1)
    low, high = estimate + np.where(reach * skew > 0, np.expm1(growth * reach) / growth, reach)
    gap = np.where(estimate * skew < 0, np.log1p(-growth * estimate) / growth, estimate)
    tests = {"statistic": estimate / errors, "p_value": reference.p_value(gap)}
    return columns | tests | {"conf_low": low, "conf_high": high}


def _skew(fit: Estimate, margins: Sequence[Margin], errors: np.ndarray) -> np.ndarray:
    """The slope of each standard error against its estimate, or zero where that is small.

    A rare level's probability, and so any effect on it, has an error in proportion to its size.
    """
    if fit.asymptotic:
        return np.zeros(len(errors))
    slopes = []
    for margin in margins:
        pull = fit.covariance.times(margin.jacobian.T).T
        parts = [(own * pull).sum(1) * (growth * pull).sum(1) for own, growth in margin.terms]
        slopes.append(sum(parts, np.zeros(len(pull))))
    with np.errstate(all="ignore"):
        skew = np.clip(np.concatenate(slopes) / errors**3, -1, 1)
    return np.where(np.abs(skew) > _MOST_SKEW, skew, 0)


def _batches(fit: Estimate, margins: Sequence[Margin]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """A few margins at a time: their Jacobian, and their deviations for a unit of weight."""
    problem, weights = fit.problem, fit.problem.likelihood.weights[0]
    columns = min(_COLUMNS_AT_ONCE, _VALUES_AT_ONCE // len(problem.sample.y))
    step = max(1, columns // len(margins[0].jacobian))
    for first in range(0, len(margins), step):
        some = margins[first : first + step]
        deviations = np.nan_to_num(np.hstack([one.deviations() for one in some if one.deviations]))
        if problem.unit_of is not None:
            by_row, deviations = deviations, np.zeros((len(weights), deviations.shape[1]))
            add_by_group(deviations, problem.unit_of, by_row)
        jacobian = np.vstack([one.jacobian for one in some])
        jacobian[_overflows(jacobian)] = 0
        yield jacobian, deviations / weights[:, None]


def _with_predictors(fit: Estimate, margins: Sequence[Margin], errors: np.ndarray) -> np.ndarray:
    """Each unit moves a mean through the parameters, and also by its own predictors.

    This is Graubard and Korn's (1999, Biometrics 55) variance of a predictive margin.
    """
    optimum, parts = fit.rows("The predictors' variance"), []
    for jacobian, deviations in _batches(fit, margins):
        through = ((units, moved @ jacobian.T) for units, moved in optimum.influences())
        both = ((units, np.hstack([one, one + deviations[units]])) for units, one in through)
        parts.append(np.diag(optimum.variance(both)).reshape(2, -1))
    fixed, whole = np.maximum(np.hstack(parts), 0)
    # Refitted replicates differ a little from linearisation, and their share is kept.
    share = np.where(fixed > 1e-4 * whole, errors**2 / np.maximum(fixed, 1e-300), 1)
    return np.asarray(np.sqrt(whole * share))


def _resampled_predictors(fit: Estimate, margins: Sequence[Margin]) -> np.ndarray:
    """Replicates × rows: to first order, how each bootstrap sample's predictors move the means."""
    moves = [
        np.vstack([weights @ deviations for weights in replicate_weights(fit)])
        for _, deviations in _batches(fit, margins)
    ]
    return np.asarray(fit.problem.total(np.hstack(moves)))
