"""Outcomes that are alike within clusters, yet each follow the fitted model exactly.

A fit with `cluster=` says nothing of how they are alike. They are taken to share a normal part of
the noise that decides their level: a Gaussian copula, with one correlation.
"""

import numpy as np
from numpy.polynomial.hermite_e import hermevander
from scipy import special
lazy from scipy.optimize import brentq

_ORDERS = 12
_MOST = 0.99


def correlation(p: np.ndarray, y: np.ndarray, cluster: np.ndarray) -> float:
    """The one at which pairs of rows' normal scores have the products that were observed.

    By Mehler's formula, a pair's expected product is a power series in the correlation.
    """
    edges = special.ndtri(p.cumsum(1)[:, :-1].clip(1e-15, 1 - 1e-15))
    density = np.exp(-(edges**2) / 2) / np.sqrt(2 * np.pi)
    scores = -np.diff(np.pad(density, [(0, 0), (1, 1)])) / np.maximum(p, 1e-12)
    jumps = np.diff(scores) * density
    coefficients = np.einsum("rk,rko->ro", jumps, hermevander(edges, _ORDERS - 1))

    def over_pairs(values: np.ndarray) -> float:
        return float((np.bincount(cluster, values) ** 2).sum() - values @ values)

    observed, orders = over_pairs(scores[np.arange(len(y)), y]), np.arange(1, _ORDERS + 1)
    series = np.array(list(map(over_pairs, coefficients.T))) / special.factorial(orders)

    def excess(rho: float) -> float:
        return float(series @ rho**orders - observed)

    if observed <= 0:
        return 0.0
    return _MOST if excess(_MOST) < 0 else float(brentq(excess, 0, _MOST))


def correlated_uniforms(shared: np.ndarray, rho: float, rng: np.random.Generator) -> np.ndarray:
    """`shared` holds, for each row, its cluster's standard normal draw."""
    own = rng.standard_normal(len(shared))
    return np.asarray(special.ndtr(np.sqrt(rho) * shared + np.sqrt(1 - rho) * own))
