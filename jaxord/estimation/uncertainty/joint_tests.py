"""Wald's and Rao and Scott's tests that some estimates are all zero."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from jaxord.estimation.corrections.protocol import MOST_INFLATION, JointCorrection
from jaxord.estimation.uncertainty.covariance import transformed
from jaxord.estimation.uncertainty.distributions import chi2_p, f_p

LEVEL, TOLERATED_SIZE = 0.05, 0.06
"""A test at the first level fails if the model says that it rejects more than the second."""
_MOST_CONSTRAINTS = 0.5
"""As a share of the degrees of freedom. Beyond it, Rao and Scott's test has far more power."""


class Test(NamedTuple):
    """A χ² test, or an F test if it has `df_denom`."""

    statistic: float
    df: float
    p_value: float
    df_denom: float | None = None
    method: str = ""


UNTESTED = Test(np.nan, np.nan, np.nan)


def chi2_test(statistic: float, df: float) -> Test:
    return Test(float(statistic), df, float(chi2_p(max(statistic, 0), df))) if df > 0 else UNTESTED


def wald(
    gap: np.ndarray,
    covariance: np.ndarray,
    df: float | None,
    naive: Callable[[], np.ndarray],
    correction: JointCorrection | None = None,
    calibrate: bool = True,
) -> Test:
    """Test that `gap` is zero. `naive` gives its covariance as if rows were independent.

    A covariance on `df` degrees of freedom has at most that rank, and its inverse is mostly noise
    long before that. With many constraints the naive statistic is corrected instead. The same
    gives the p-value where the `correction` shows that Wald's would not hold its size.
    """
    test, holds = textbook_wald(gap, covariance, df, correction, calibrate)
    if holds:
        return test
    independent = naive()
    other = rao_scott(quadratic(gap, independent), covariance, independent, df, correction, True)
    if correction and correction.parts:
        p_value = _p_value_in_parts(gap, covariance, independent, df, correction)
        other = other._replace(p_value=p_value)
    if np.isnan(test.statistic):
        return other
    return test._replace(p_value=other.p_value, method=other.method)


def textbook_wald(
    gap: np.ndarray,
    covariance: np.ndarray,
    df: float | None,
    correction: JointCorrection | None,
    calibrate: bool,
) -> tuple[Test, bool]:
    """The χ², or Korn and Graubard's (1990, American Statistician 44) F; and whether it stands."""
    count = len(gap)
    if not count:
        return UNTESTED, True
    if correction and correction.inflation > MOST_INFLATION:
        return Test(np.nan, count, np.nan), True
    most = np.inf if df is None else max(1, df * (_MOST_CONSTRAINTS if calibrate else 1))
    statistic = quadratic(gap, covariance) if count <= most else np.nan
    if np.isnan(statistic):
        return Test(np.nan, count, np.nan), df is None and correction is None
    if df is None:
        test, critical = chi2_test(statistic, count), special.chdtri(count, LEVEL)
    else:
        left = df - count + 1
        statistic *= left / (df * count)
        test = Test(statistic, count, float(f_p(statistic, count, left)), left, "adjusted Wald F")
        critical = special.fdtri(count, left, 1 - LEVEL) * df * count / left
    return test, correction is None or _holds(critical, count, correction)


def _p_value_in_parts(
    gap: np.ndarray,
    covariance: np.ndarray,
    naive: np.ndarray,
    df: float | None,
    correction: JointCorrection,
) -> float:
    """Lancaster's (1961) combination: each part's p-value is turned into a χ², and these add."""
    total = 0.0
    for part, own in correction.parts:
        independent = transformed(naive, part)
        statistic = quadratic(part @ gap, independent)
        test = rao_scott(statistic, transformed(covariance, part), independent, df, own, True)
        total += special.chdtri(len(part), test.p_value)
    return float(chi2_p(total, len(gap)))


def _holds(critical: float, count: int, correction: JointCorrection) -> bool:
    """Whether a Wald statistic passes `critical` seldom enough, if it is Hotelling's T²."""
    left = correction.df - count + 1
    if left < 1:
        return False
    scaled = critical / correction.inflation * left / (correction.df * count)
    return bool(f_p(scaled, count, left) <= TOLERATED_SIZE)


def quadratic(gap: np.ndarray, covariance: np.ndarray) -> float:
    """gap′ covariance⁻¹ gap, or NaN if the covariance is not positive definite."""
    variances = np.diag(covariance)
    if not (np.isfinite(covariance).all() and (variances > 0).all()):
        return np.nan
    unit = 1 / np.sqrt(variances)
    # eigh reads one triangle, whose rounding alone can swamp a small eigenvalue.
    covariance = (covariance + covariance.T) / 2
    values, vectors = np.linalg.eigh(covariance * unit * unit[:, None])
    return float(((gap * unit) @ vectors) ** 2 @ (1 / values)) if values[0] > 1e-13 else np.nan


def is_definite(covariance: np.ndarray) -> bool:
    return not np.isnan(quadratic(np.ones(len(covariance)), covariance))


def effective_count(effects: np.ndarray, df: float | None) -> float:
    """(Σδ)²/Σδ², for the design effects δ that are this matrix's eigenvalues.

    Estimated on `df` degrees of freedom they look more unequal than they are, so their sum of
    squares is first made unbiased.
    """
    ratio = np.sum(effects * effects.T) / max(np.trace(effects) ** 2, 1e-300)
    if df is not None and df > 1:
        ratio = (df * ratio - 1) / max(df + 1 - 2 * ratio, 1e-12)
    return float(np.clip(1 / max(ratio, 1e-300), 1, len(effects)))


def rao_scott(
    statistic: float,
    covariance: np.ndarray,
    naive: np.ndarray,
    df: float | None,
    correction: JointCorrection | None = None,
    always: bool = False,
) -> Test:
    """Rao and Scott's (1984) second-order correction to a χ² that assumed independent rows.

    The design effects are the eigenvalues of naive⁻¹ covariance. The `correction` of their own
    bias and noise is used `always`, or else only if the test would not hold its size without.
    """
    count = len(naive)
    absorbed = correction is not None and correction.inflation > MOST_INFLATION
    if np.isnan(statistic) or absorbed or not is_definite(naive):
        return Test(np.nan, count, np.nan)
    unit = np.diag(naive) ** -0.5
    effects = np.linalg.solve(naive * unit * unit[:, None], covariance * unit * unit[:, None])
    if not np.trace(effects) > 0:
        return Test(np.nan, count, np.nan)
    scaled, effective = max(statistic, 0) / np.trace(effects), effective_count(effects, df)
    if df is None:
        test = chi2_test(scaled * effective, effective)._replace(method="Rao-Scott χ²")
        critical = special.chdtri(effective, LEVEL) / effective
    else:
        p_value = float(f_p(scaled, effective, effective * df))
        test = Test(scaled, effective, p_value, effective * df, "Rao-Scott F")
        critical = special.fdtri(effective, effective * df, 1 - LEVEL)
    if correction is None:
        return test
    effective = effective_count(effects, correction.df)
    true_df = effective * correction.trace_df
    if not always and f_p(critical / correction.inflation, effective, true_df) <= TOLERATED_SIZE:
        return test
    p_value = float(f_p(scaled / correction.inflation, effective, true_df))
    if correction.floor:
        p_value = max(p_value, float(chi2_p(max(statistic, 0) / correction.floor, count)))
    return Test(scaled, effective, p_value, true_df, correction.method)
