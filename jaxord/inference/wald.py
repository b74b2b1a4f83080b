"""Tests of linear hypotheses, in the form that suits the fit's standard errors."""

from collections.abc import Callable

import numpy as np
from scipy import special

from jaxord.estimation.corrections.protocol import MOST_INFLATION, JointCorrection
from jaxord.estimation.covariance import carried, of
from jaxord.estimation.estimate import Estimate, Pooling
from jaxord.estimation.layout import Layout
from jaxord.inference.calibration.reference import LEVEL, TOLERATED_SIZE, reference_for
from jaxord.inference.distributions import chi2_p, f_p
from jaxord.inference.results import UNTESTED, Test, chi2_test

_MOST_CONSTRAINTS = 0.5
"""As a share of the degrees of freedom. Beyond it, Rao and Scott's test has far more power."""


def independent_rows(rows: np.ndarray) -> np.ndarray:
    """The positions of as many independent rows as there are."""
    from scipy.linalg import qr

    if not len(rows):
        return np.zeros(0, int)
    lengths = np.linalg.norm(rows, axis=1)
    triangle, order = qr(
        (rows / np.where(lengths > 0, lengths, 1)[:, None]).T, mode="r", pivoting=True
    )
    return np.sort(order[: int((np.abs(np.diag(triangle)) > 1e-10).sum())])


def independent_constraints(rows: np.ndarray, layout: Layout) -> np.ndarray:
    """`rows`, without those that the others or the layout's own structure imply."""
    return np.asarray(rows[independent_rows(rows @ layout.report)])


def selector(positions: np.ndarray, size: int) -> np.ndarray:
    """The rows of the identity at `positions`."""
    rows = np.zeros((len(positions), size))
    rows[np.arange(len(positions)), positions] = 1
    return rows


def linear_test(fit: Estimate, rows: np.ndarray, target: np.ndarray | float = 0.0) -> Test:
    """The Wald test that `rows @ params = target`. A parameter at infinity cannot be tested."""
    if not len(rows) or (rows[:, fit.diverging != 0] != 0).any():
        return UNTESTED
    kept = independent_rows(rows @ fit.model.layout.report)
    gap, rows = (rows @ fit.params - target)[kept], rows[kept]
    if fit.draws and (rows[:, fit.draws.unbounded] != 0).any():
        return UNTESTED
    covariance = of(fit.covariance, rows)

    def naive() -> np.ndarray:
        purpose = "A test with more constraints than degrees of freedom"
        return of(fit.naive or fit.rows(purpose).naive, rows)

    single, calibrate = len(gap) == 1, not fit.asymptotic and fit.naive is not None
    correction = None if single or not fit.corrector else fit.corrector.joint(rows)
    if fit.pooling is None:
        test = wald(gap, covariance, fit.df, naive, correction, calibrate)
    else:
        test = _pooled_test(fit, fit.pooling, gap, rows, naive, correction)
    if not single:
        return test
    own = reference_for(fit, np.sqrt(np.maximum(covariance[0], 0)), rows)
    return (
        test._replace(p_value=own.p_value(gap)[0], method=own.method[0])
        if own.corrected[0] or own.unusable[0]
        else test
    )


def _pooled_test(
    fit: Estimate,
    pooling: Pooling,
    gap: np.ndarray,
    rows: np.ndarray,
    naive: Callable[[], np.ndarray],
    correction: JointCorrection | None,
) -> Test:
    """Li, Raghunathan and Rubin's D1, which needs only the average share of missing information."""
    within, between = (carried(part, rows) for part in (pooling.within, pooling.between))
    count, complete = len(gap), fit.df or 1e12
    if correction is None:
        statistic, df = quadratic(gap, within) / count, complete
        whole = Test(statistic, count, float(f_p(statistic, count, df)), df)
    else:
        whole = wald(gap, within, complete, naive, correction)
    metric = within if whole.method in ("", "adjusted Wald F") else naive()
    if np.isnan(whole.statistic) or (count > complete and correction is None):
        raise fit.refuse(
            "This test", "it has more constraints than its errors have degrees of freedom."
        )
    spread, share = (np.trace(np.linalg.solve(metric, part)) for part in (within, between))
    increase = (1 + 1 / pooling.imputations) * share / spread
    if metric is not within:
        whole = rao_scott(quadratic(gap, metric), within, metric, complete, correction, always=True)
    assert whole.df_denom is not None
    df = pooled_df(whole.df, increase, pooling.imputations, whole.df_denom)
    statistic = whole.statistic / (1 + increase)
    method = "pooled Wald F (D1)" if metric is within else "pooled Rao-Scott F"
    return Test(statistic, whole.df, float(f_p(statistic, whole.df, df)), df, method)


def pooled_df(count: float, increase: float, imputations: int, complete: float) -> float:
    """D1's denominator degrees of freedom, by Reiter (2007, Biometrika 94), equations 1 and 2.

    One constraint, or too few imputations or complete-data df for that, gets Barnard and Rubin's.
    """
    between_df = count * (imputations - 1)
    observed = (complete + 1) / (complete + 3) * complete
    a = increase * between_df / max(between_df - 2, 1)
    c1, c2 = observed - 2 * (1 + a), observed - 4 * (1 + a)
    if count == 1 or between_df <= 4 or c2 <= 0:
        missing = increase / (1 + increase)
        return float(1 / (missing**2 / between_df + 1 / (observed * (1 - missing))))
    terms = c1 / ((1 + a) ** 2 * c2) + 8 * c1 / ((1 + a) * c2**2) + 4 / ((1 + a) * c2)
    terms += 4 / (c1 * c2) + 16 * c1 / c2**3 + 8 / c2**2
    return float(4 + 1 / (1 / c2 + a**2 * terms / (between_df - 4)))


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
    count = len(gap)
    if not count:
        return UNTESTED
    if correction and correction.inflation > MOST_INFLATION:
        return Test(np.nan, count, np.nan)
    most = np.inf if df is None else max(1, df * (_MOST_CONSTRAINTS if calibrate else 1))
    statistic = quadratic(gap, covariance) if count <= most else np.nan
    if df is None:
        test = chi2_test(statistic, count)
        critical = special.chdtri(count, LEVEL)
    elif np.isfinite(statistic):
        left = df - count + 1
        statistic *= left / (df * count)
        test = Test(statistic, count, float(f_p(statistic, count, left)), left, "adjusted Wald F")
        critical = special.fdtri(count, left, 1 - LEVEL) * df * count / left
    else:
        independent = naive()
        return rao_scott(quadratic(gap, independent), covariance, independent, df, correction, True)
    if correction is None or (np.isfinite(statistic) and _holds(critical, count, correction)):
        return test
    independent = naive()
    other = rao_scott(quadratic(gap, independent), covariance, independent, df, correction, True)
    if correction.parts:
        other = other._replace(
            p_value=_p_value_in_parts(gap, covariance, independent, df, correction)
        )
    return (
        other if np.isnan(statistic) else test._replace(p_value=other.p_value, method=other.method)
    )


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
        independent = carried(naive, part)
        statistic = quadratic(part @ gap, independent)
        test = rao_scott(statistic, carried(covariance, part), independent, df, own, True)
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
