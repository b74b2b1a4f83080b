"""Quick guesses at Σ 1/(expected count), which spare plentiful data the exact calculation."""

from collections.abc import Collection

import numpy as np

from jaxord.estimation.corrections.scores import inverse_root
from jaxord.estimation.problem import Problem
from jaxord.estimation.uncertainty.centred_scale import variances_at_centres
from jaxord.estimation.uncertainty.covariance import Covariance

_FEW_VALUES = 1 << 18
_WELL_KNOWN = 1.0
"""A slope with more variance than this, across its column's range, rests on very few events."""
POORLY_KNOWN = _WELL_KNOWN / 2
"""Near enough to that for a batch to leave the fit to the user's own call."""


def guess_sparseness(
    problem: Problem,
    free: np.ndarray,
    naive: Covariance,
    by_level: bool,
    columns: Collection[int] | None = None,
) -> float:
    """For the cells behind these columns' slopes, or all. `by_level` splits each by outcome."""
    layout, shares = problem.model.layout, problem.shares
    slopes = [k for k, p in enumerate(layout.parameters) if p.column]
    scales = np.array([layout.coding.columns[layout.parameters[k].column].scale for k in slopes])
    variances = variances_at_centres(layout, layout.reported(free), naive)[slopes] * scales**2
    each = rarity(shares, by_level)
    matrix, sample = problem.matrices.whole, problem.sample
    small = sample.positions is None and matrix.rows * matrix.width <= _FEW_VALUES
    if columns and small and (variances < _WELL_KNOWN).all():
        x = matrix.take(np.arange(matrix.rows))
        return each * from_leverage(x, sample.weights, sorted(columns), 1 + sample.weighted)
    # A slope's variance is about 3/m for a group of m rows.
    groups = variances.sum() / 3 + 1 / sample.summary.nobs
    squares = sample.weights**2 if sample.weighted else np.ones(1)
    return float(each * groups * (squares**2).mean() / squares.mean() ** 2)


def rarity(shares: np.ndarray, by_level: bool) -> float:
    """Σ 1/(expected count) in a group of one row."""
    return float((1 / shares).sum() if by_level else 3 / (1 - (shares**3).sum()))


def from_leverage(x: np.ndarray, weights: np.ndarray, columns: list[int], power: int = 1) -> float:
    """Σ 1/(rows) over the groups that these columns add. Sampling weights have the `power` 2."""
    weights = weights**power
    products = (x.T * weights) @ x
    whitening = inverse_root(products)
    own = np.linalg.qr(whitening[columns].T)[0]
    whitened = x @ whitening
    whole, added = (whitened**2).sum(1), ((whitened @ own) ** 2).sum(1)
    return float(weights**power @ (added * (2 * whole - added)))
