"""Percentile and BCa intervals from a bootstrapped fit's replicates."""

import numpy as np
from scipy import special

from jaxord.data.sampling import add_by_group
from jaxord.errors import DataError
from jaxord.estimation.estimate import Estimate
from jaxord.inference.distributions import critical_value


def bootstrap_interval(
    found: Estimate,
    values: np.ndarray,
    draws: np.ndarray | None,
    jacobian: np.ndarray,
    conf_level: float,
    method: str,
) -> np.ndarray:
    """Intervals (k × 2) for k functions of the parameters, given their values in each replicate.

    With no `draws`, the functions are the parameters themselves.
    """
    if found.draws is None:
        raise DataError(
            f"interval={method!r} needs a bootstrapped fit: call jo.bootstrap(fit) first."
        )
    draws = found.draws.params if draws is None else draws
    ends = critical_value(conf_level, None) * np.array([-1.0, 1.0]) + np.zeros((len(values), 1))
    if method == "bca":
        # Discrete data give replicates that tie with the estimate, but for rounding.
        near = 1e-6 * draws.std(0)
        below = ((draws < values - near).sum(0) + (draws <= values + near).sum(0)) / 2
        bias = special.ndtri(np.clip(below, 0.5, len(draws) - 0.5) / len(draws))[:, None]
        ends = bias + (bias + ends) / (1 - _acceleration(found, jacobian)[:, None] * (bias + ends))
    return np.array(
        [np.quantile(one, levels) for one, levels in zip(draws.T, special.ndtr(ends), strict=True)]
    )


def _acceleration(found: Estimate, jacobian: np.ndarray) -> np.ndarray:
    """A sixth of the skewness of the sampled units' influence: the infinitesimal jackknife's."""
    optimum = found.rows('interval="bca"')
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
            moments += [weights[units] ** (k if found.weighted else 1) @ values**k for k in (2, 3)]
        second, third = problem.total(moments)
    return np.asarray(third / (6 * np.maximum(second, 1e-200) ** 1.5))
