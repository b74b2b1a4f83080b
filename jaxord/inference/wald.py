"""Tests of linear hypotheses, in the form that suits the fit's standard errors."""

from collections.abc import Callable

import numpy as np

from jaxord.estimation.covariance import carried, of
from jaxord.estimation.estimate import Estimate, Pooling
from jaxord.inference.distributions import f_p
from jaxord.inference.results import UNTESTED, Test, chi2_test


def independent_rows(rows: np.ndarray) -> np.ndarray:
    """The positions of as many independent rows as there are."""
    from scipy.linalg import qr

    lengths = np.linalg.norm(rows, axis=1)
    triangle, order = qr(
        (rows / np.where(lengths > 0, lengths, 1)[:, None]).T, mode="r", pivoting=True
    )
    return np.sort(order[: int((np.abs(np.diag(triangle)) > 1e-10).sum())])


def selector(positions: np.ndarray, size: int) -> np.ndarray:
    """The rows of the identity at `positions`."""
    rows = np.zeros((len(positions), size))
    rows[np.arange(len(positions)), positions] = 1
    return rows


def linear_test(found: Estimate, rows: np.ndarray, target: np.ndarray | float = 0.0) -> Test:
    """The Wald test that `rows @ params = target`. A parameter at infinity cannot be tested."""
    if not len(rows) or (rows[:, found.diverging != 0] != 0).any():
        return UNTESTED
    kept = independent_rows(rows @ found.model.layout.report)
    gap, rows = (rows @ found.params - target)[kept], rows[kept]
    if found.pooling is not None:
        return _pooled_test(found, found.pooling, gap, rows)

    def naive() -> np.ndarray:
        return of(found.rows("A test with more constraints than degrees of freedom").naive, rows)

    return wald(gap, of(found.covariance, rows), found.df, naive)


def _pooled_test(found: Estimate, pooling: Pooling, gap: np.ndarray, rows: np.ndarray) -> Test:
    """Li, Raghunathan and Rubin's D1, which needs only the average share of missing information."""
    within = carried(pooling.within, rows)
    between = carried(pooling.between, rows)
    count = len(gap)
    if count > (found.df or np.inf) or np.isnan(statistic := quadratic(gap, within)):
        raise found.refuse(
            "This test", "it has more constraints than the design has degrees of freedom."
        )
    increase = (1 + 1 / pooling.imputations) * np.trace(np.linalg.solve(within, between)) / count
    average = Pooling(
        np.ones((1, 1)), np.array([[increase / (1 + 1 / pooling.imputations)]]), pooling.imputations
    )
    df = float(average.df(np.ones((1, 1)), (found.df or 1e12) - count + 1)[0])
    statistic /= count * (1 + increase) * ((found.df or 1e12) / ((found.df or 1e12) - count + 1))
    return Test(statistic, count, float(f_p(statistic, count, df)), df, "pooled Wald F (D1)")


def wald(
    gap: np.ndarray, covariance: np.ndarray, df: float | None, naive: Callable[[], np.ndarray]
) -> Test:
    """Test that `gap` is zero. `naive` gives its covariance as if rows were independent.

    A covariance on `df` degrees of freedom has at most that rank. With more constraints than that,
    or if it is singular for another reason, the naive statistic is corrected instead.
    """
    count = len(gap)
    if not count:
        return UNTESTED
    if df is None:
        return chi2_test(quadratic(gap, covariance), count)
    if count <= df and np.isfinite(statistic := quadratic(gap, covariance)):
        statistic *= (df - count + 1) / (df * count)
        return Test(
            statistic,
            count,
            float(f_p(statistic, count, df - count + 1)),
            df - count + 1,
            "adjusted Wald F",
        )
    independent = naive()
    return rao_scott(quadratic(gap, independent), covariance, independent, df)


def quadratic(gap: np.ndarray, covariance: np.ndarray) -> float:
    """gap′ covariance⁻¹ gap, or NaN if the covariance is not positive definite."""
    variances = np.diag(covariance)
    if not (variances > 0).all():
        return np.nan
    unit = 1 / np.sqrt(variances)
    values, vectors = np.linalg.eigh(covariance * unit * unit[:, None])
    return float(((gap * unit) @ vectors) ** 2 @ (1 / values)) if values[0] > 1e-13 else np.nan


def rao_scott(
    statistic: float, covariance: np.ndarray, naive: np.ndarray, df: float | None
) -> Test:
    """The second-order Rao-Scott correction to a χ² statistic that assumed independent rows.

    The design effects are the eigenvalues of naive⁻¹ covariance. Estimated on `df` degrees of
    freedom they look more unequal than they are, so their sum of squares is first made unbiased.
    """
    effects, count = np.linalg.solve(naive, covariance), len(naive)
    total, squares = np.trace(effects), np.sum(effects * effects.T)
    if df is not None and df > 1:
        ratio = squares / total**2
        squares = total**2 * (df * ratio - 1) / max(df + 1 - 2 * ratio, 1e-12)
    effective = float(np.clip(total**2 / max(squares, 1e-300), 1, count))
    if df is None:
        return chi2_test(statistic / total * effective, effective)._replace(method="Rao-Scott χ²")
    scaled = max(statistic, 0) / total
    return Test(
        scaled,
        effective,
        float(f_p(scaled, effective, effective * df)),
        effective * df,
        "Rao-Scott F",
    )
