"""Fit statistics that come from each row's prediction: rank correlations, Brier, latent R².

See Harrell (2015), Regression Modeling Strategies, section 10.8, and McKelvey and Zavoina (1975,
Journal of Mathematical Sociology 4).
"""

import numpy as np

from jaxord.engine.likelihoods.derivatives import every_level
from jaxord.estimation.estimate import Estimate
from jaxord.estimation.model import MOST_LEVELS
from jaxord.inference.effects.predict import linear_values

NAMES = ("mckelvey_zavoina", "c_index", "somers_d", "gamma", "tau_a", "brier")


def row_statistics(fit: Estimate) -> dict[str, float]:
    """Each is NaN where the model does not define it, or the rows are on other processes."""
    statistics = dict.fromkeys(NAMES, np.nan)
    model, spec = fit.model, fit.model.spec
    if fit.optimum is None or fit.optimum.problem.sample.source.sharded or spec.has_cases:
        return {name: fit.recorded.get(name, np.nan) for name in NAMES}
    problem = fit.optimum.problem
    y = problem.sample.y
    weights = problem.sample.weights
    count = len(model.levels)
    one_index = spec.has_cutpoints and not spec.nonparallel and not spec.scale
    score = linear_values(fit, problem.matrices.whole)[:, 0] if one_index else np.empty(len(y))
    if count <= MOST_LEVELS:
        errors = np.empty(len(y))
        for rows, logs in model.on(problem.matrices.whole).each(
            every_level, fit.full[None], count, count
        ):
            p = np.exp(logs)
            errors[rows] = 1 + np.einsum("ik,ik->i", p, p) - 2 * p[np.arange(len(p)), y[rows]]
            if not one_index:
                score[rows] = p @ np.arange(count)
        known = np.isfinite(errors)
        if np.count_nonzero(np.bincount(y[known])) < 2:  # curves cross nearly everywhere
            return statistics
        y, weights, score = y[known], weights[known], score[known]
        statistics["brier"] = float(np.average(errors[known], weights=weights))
    if model.family.ordered:
        statistics |= rank_correlations(score, y, weights)
    if one_index and spec.is_cumulative:
        explained = np.average((score - np.average(score, weights=weights)) ** 2, weights=weights)
        explained *= weights.sum() / (weights.sum() - 1)
        between = fit.params[model.layout.where(kind="sd")] ** 2
        statistics["mckelvey_zavoina"] = float(
            explained / (explained + between.sum() + spec.latent_variance)
        )
    return statistics


def rank_correlations(score: np.ndarray, y: np.ndarray, weights: np.ndarray) -> dict[str, float]:
    """From the weighted counts of concordant and discordant pairs, in O(n log n)."""
    # Equal rows must tie, though their scores may differ in the last digit.
    tied = np.round((score - score.min()) / (np.ptp(score) or 1) * 2**36).astype(np.int64)
    cells, position = np.unique(tied * (int(y.max()) + 1) + y, return_inverse=True)
    tied, y = np.divmod(cells, int(y.max()) + 1)
    weights = np.bincount(position, weights)
    total = weights.sum()
    comparable = (total**2 - (np.bincount(y, weights) ** 2).sum()) / 2
    by_score = np.add.reduceat(weights, np.flatnonzero(np.diff(tied, prepend=-1)))
    ties = ((by_score**2).sum() - (weights**2).sum()) / 2
    discordant = _inversions(y, weights)
    excess = comparable - ties - 2 * discordant
    return {
        "c_index": 0.5 + excess / comparable / 2,
        "somers_d": excess / comparable,
        "gamma": excess / (comparable - ties) if comparable > ties * (1 + 1e-12) else np.nan,
        "tau_a": excess / (total * (total - 1) / 2),
    }


def _inversions(y: np.ndarray, weights: np.ndarray) -> float:
    """The weight of the pairs whose larger y comes first, counted by their first unequal bit."""
    total = 0.0
    for bit in reversed(range(int(y.max()).bit_length())):
        high = (y >> bit) & 1 == 1
        before = np.cumsum(weights * high) - weights * high
        starts = np.diff(y >> (bit + 1), prepend=-1) != 0
        total += float((weights * ~high) @ (before - np.maximum.accumulate(before * starts)))
        order = np.concatenate([np.flatnonzero(~high), np.flatnonzero(high)])
        y, weights = y[order], weights[order]
    return total
