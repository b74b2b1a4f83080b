"""Quick guesses at Σ 1/(expected count), which spare plentiful data the exact calculation."""

from collections.abc import Collection

import numpy as np

from jaxord.estimation.corrections.scores import inverse_root
from jaxord.estimation.problem import Problem
from jaxord.estimation.uncertainty.covariance import Covariance

_FEW_VALUES = 1 << 18
_WELL_KNOWN = 1.0
"""A slope with more variance than this, across its column's range, rests on very few events."""


def guess_sparseness(
    problem: Problem, naive: Covariance, by_level: bool, columns: Collection[int] | None = None
) -> float:
    """For the cells behind these columns' slopes, or all. `by_level` splits each by outcome."""
    layout, shares = problem.model.layout, problem.shares
    slopes = [k for k, p in enumerate(layout.parameters) if p.column]
    scales = np.array([layout.coding.columns[layout.parameters[k].column].scale for k in slopes])
    variances = naive.variances()[slopes] * scales**2
    rarity = (1 / shares).sum() if by_level else 3 / (1 - (shares**3).sum())
    matrix, sample = problem.matrices.whole, problem.sample
    small = sample.positions is None and matrix.rows * matrix.width <= _FEW_VALUES
    if columns and small and (variances < _WELL_KNOWN).all():
        return float(rarity * _from_leverage(problem, sorted(columns)))
    # A slope's variance is about 3/m for a group of m rows.
    groups = variances.sum() / 3 + 1 / sample.summary.nobs
    squares = sample.weights**2 if sample.weighted else np.ones(1)
    return float(rarity * groups * (squares**2).mean() / squares.mean() ** 2)


def _from_leverage(problem: Problem, columns: list[int]) -> float:
    """Σ 1/(rows) over the groups that these columns add to the others."""
    matrix, sample = problem.matrices.whole, problem.sample
    x = matrix.take(np.arange(matrix.rows))
    weights = sample.weights ** (2 if sample.weighted else 1)
    products = (x.T * weights) @ x
    whitening = inverse_root(products)
    own = np.linalg.qr(whitening[columns].T)[0]
    whitened = x @ whitening
    whole, added = (whitened**2).sum(1), ((whitened @ own) ** 2).sum(1)
    return float(weights ** (2 if sample.weighted else 1) @ (added * (2 * whole - added)))
