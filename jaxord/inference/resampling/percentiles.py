"""Percentile and BCa intervals from a bootstrapped fit's replicates.

See Efron (1987, JASA 82).
"""

import numpy as np
from scipy import special

from jaxord.data.surveys.sampling import add_by_group
from jaxord.errors import DataError
from jaxord.estimation.estimate import Estimate
from jaxord.estimation.uncertainty.distributions import critical_value
from jaxord.estimation.uncertainty.kinds import Draws

_HUGE = 1e300


def bootstrap_interval(
    fit: Estimate,
    values: np.ndarray,
    draws: np.ndarray,
    jacobian: np.ndarray,
    conf_level: float,
    method: str,
) -> np.ndarray:
    """Intervals (k × 2) for k functions of the parameters, given their values in each replicate.

    An infinite value counts where it lies. A replicate that did not converge counts beyond both
    ends, and one that has no rows to tell the value (NaN) is not counted.
    """
    failed = replicates_of(fit, method).failed
    ends = critical_value(conf_level, None) * np.array([-1.0, 1.0]) + np.zeros((len(values), 1))
    counts = np.maximum((~np.isnan(draws)).sum(0), 1)
    if method == "bca":
        # Discrete data give replicates that tie with the estimate, but for rounding.
        near = 1e-6 * np.where(np.isfinite(draws), draws, values).std(0)
        below = ((draws < values - near).sum(0) + (draws <= values + near).sum(0)) / 2
        bias = special.ndtri(np.clip(below, 0.5, counts - 0.5) / counts)[:, None]
        ends = bias + (bias + ends) / (1 - _acceleration(fit, jacobian)[:, None] * (bias + ends))
    levels = (special.ndtr(ends) * (counts[:, None] + failed) - [failed, 0]) / counts[:, None]
    return np.array([_quantiles(*pair) for pair in zip(draws.T, levels, strict=True)])


def replicates_of(fit: Estimate, method: str) -> Draws:
    if fit.draws is None:
        raise DataError(
            f"interval={method!r} needs a bootstrapped fit: call jo.bootstrap(fit) first."
        )
    return fit.draws


def _quantiles(draws: np.ndarray, levels: np.ndarray) -> np.ndarray:
    known = np.clip(draws[~np.isnan(draws)], -_HUGE, _HUGE)
    if not known.size or np.isnan(levels).any():
        return np.full(2, np.nan)
    limits = np.quantile(known, np.clip(levels, 0, 1))
    limits = np.where(levels < 0, -_HUGE, np.where(levels > 1, _HUGE, limits))
    return np.where(np.abs(limits) > np.sqrt(_HUGE), np.copysign(np.inf, limits), limits)


def percentile_p_value(fit: Estimate, draws: np.ndarray) -> np.ndarray:
    """The level at which the percentile interval of each column of `draws` just reaches zero."""
    failed = replicates_of(fit, "percentile").failed
    beyond = np.minimum((draws <= 0).sum(0), (draws >= 0).sum(0)) + failed
    return np.asarray(np.minimum((2 * beyond + 1) / ((~np.isnan(draws)).sum(0) + failed + 1), 1))


def _acceleration(fit: Estimate, jacobian: np.ndarray) -> np.ndarray:
    """A sixth of the skewness of the sampled units' influence: the infinitesimal jackknife's."""
    optimum = fit.rows('interval="bca"')
    problem = optimum.problem
    pieces = ((units, values @ jacobian.T) for units, values in optimum.influences())
    weights, sampling = problem.likelihood.weights[0], problem.sampling
    stage = sampling.stages[0] if sampling and sampling.stages else None
    if stage is not None and stage.cluster is not None:
        totals = np.zeros((len(stage.stratum), len(jacobian)))
        for units, values in pieces:
            add_by_group(totals, stage.cluster[units], values * weights[units, None])
        totals = problem.total(totals)
        means = np.zeros((len(stage.size), len(jacobian)))
        add_by_group(means, stage.stratum, totals / stage.size[stage.stratum, None])
        second, third = (((totals - means[stage.stratum]) ** power).sum(0) for power in (2, 3))
    else:
        moments = np.zeros((2, len(jacobian)))
        for units, values in pieces:  # a count repeats its row, and a sampling weight scales it
            moments += [weights[units] ** (k if fit.weighted else 1) @ values**k for k in (2, 3)]
        second, third = problem.total(moments)
    return np.asarray(third / (6 * np.maximum(second, 1e-200) ** 1.5))
