"""Tests of a stereotype model's slopes when the remaining predictors do not fix its scores.

The scores are then chosen to flatter the term under test. The model is a multinomial one of rank
one, so the statistic is the rise in the largest root of S when Z Z′ is added, where S holds the
remaining predictors' standardised slopes and Z is standard normal (Anderson 1951, Annals of
Mathematical Statistics 22; conditional on S, as in Moreira 2003, Econometrica 71).
"""

import numpy as np
from scipy import special
from scipy.linalg import null_space

from jaxord.estimation.corrections import weak_signal
from jaxord.estimation.corrections.weak_signal import design_effect
from jaxord.estimation.estimate import Estimate
from jaxord.estimation.uncertainty.distributions import chi2_p
from jaxord.estimation.uncertainty.joint_tests import LEVEL, TOLERATED_SIZE, Test
from jaxord.inference.results import LARGEST_ROOT

_NODES = 4096


def allowing_for_scores(test: Test, fit: Estimate, rows: np.ndarray) -> Test | None:
    """`test` with the largest root's p-value, or None if the usual one will do."""
    layout = fit.model.layout
    slopes = layout.where(kind="coefficient")
    if not fit.model.spec.has_scores:
        return None
    if np.delete(rows, slopes, axis=1).any() or np.isnan(test.p_value):
        return None
    on_slopes = (rows @ layout.report)[:, layout.free_slots == layout.parameters[slopes[0]].slot]
    remaining = null_space(on_slopes / np.linalg.norm(on_slopes, axis=1, keepdims=True))
    effect = design_effect(fit.model, fit.rows("This test").naive, fit.covariance)
    roots = weak_signal.roots(fit.problem, remaining) / effect
    df = test.df if test.df_denom is None else len(rows)
    if roots[-1] - roots[-2] > 100 * len(roots) * np.sqrt(len(rows)):
        return None
    rises = _rises(roots, min(len(rows), round(df)))
    if _tail(rises, special.chdtri(df, LEVEL)) <= TOLERATED_SIZE:
        return None
    # The usual p-value has already allowed for any design, so it is that which is converted.
    p_value = max(_tail(rises, special.chdtri(df, test.p_value)), test.p_value)
    return test._replace(p_value=p_value, method=LARGEST_ROOT)


def _rises(roots: np.ndarray, count: int) -> np.ndarray:
    """The statistic at fixed nodes of the Wishart distribution, by Bartlett's decomposition."""
    rng, size = np.random.default_rng(0), len(roots)
    nodes, rank = max(256, min(_NODES, 2**18 // size**2)), min(size, count)
    factor = np.tril(rng.normal(size=(nodes, size, rank)), -1)
    factor[:, range(rank), range(rank)] = np.sqrt(
        rng.chisquare(count - np.arange(rank), (nodes, rank))
    )
    return np.asarray(
        np.linalg.eigvalsh(np.diag(roots) + factor @ factor.swapaxes(1, 2))[:, -1] - roots[-1]
    )


def _tail(values: np.ndarray, statistic: float) -> float:
    """The upper tail of the shifted χ² with these values' first three moments."""
    standard = (values - values.mean()) / values.std()
    df = 8 / max((standard**3).mean(), 0.1) ** 2
    return float(
        chi2_p(max(df + np.sqrt(2 * df) * (statistic - values.mean()) / values.std(), 0), df)
    )
