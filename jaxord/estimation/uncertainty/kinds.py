"""The kinds of uncertainty that a fit can have, and what tests and intervals ask of them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from jaxord.errors import DataError
from jaxord.estimation.corrections.protocol import KNOWN_DF, Corrector, JointCorrection
from jaxord.estimation.uncertainty.covariance import Covariance, covariance_of, transformed
from jaxord.estimation.uncertainty.distributions import f_p
from jaxord.estimation.uncertainty.joint_tests import (
    Test,
    quadratic,
    rao_scott,
    textbook_wald,
    wald,
)


@dataclass(frozen=True, eq=False)
class Draws:
    """Bootstrap estimates, replicates × parameters. So many more `failed` to converge.

    `params` are finite. `ends` is ±1 where one stands for ±infinity, NaN where its replicate has
    no rows to tell it, and otherwise 0. `seed` is given if units were resampled.
    """

    params: np.ndarray
    numbers: np.ndarray
    ends: np.ndarray | None = None
    failed: int = 0
    seed: int | None = None
    settings: tuple[int, int, bool, str | None] = (0, 0, False, None)
    """The count, seed, whether they were parametric, and strata. These are not saved."""

    @property
    def unbounded(self) -> np.ndarray:
        """Which parameters are infinite in some replicate."""
        if self.ends is None:
            return np.zeros(self.params.shape[1], bool)
        return np.asarray((np.abs(self.ends) == 1).any(0))

    def of(self, rows: np.ndarray) -> np.ndarray:
        """Replicates × rows: the values of `rows @ params`, which may be infinite or NaN."""
        values = self.params @ rows.T
        if self.ends is None:
            return np.asarray(values)
        heading = np.nan_to_num(self.ends) @ rows.T
        values = np.where(heading == 0, values, np.copysign(np.inf, heading))
        return np.where(np.isnan(self.ends) @ (rows != 0).T, np.nan, values)


@dataclass(frozen=True, eq=False, kw_only=True)
class Uncertainty:
    """A covariance: from the information, a sandwich, a design or replicate weights.

    `description` is for people, and nothing is read from it.
    """

    covariance: Covariance
    description: str
    df: float | None = None
    is_sampled: bool = False
    """Whether it allows for weights, clusters or a design, or is robust."""
    corrector: Corrector | None = None
    naive: Covariance | None = None
    """These two stand in for the optimum's, if that is lost or they differ from it."""

    kind = "covariance"
    interval = "wald"
    """The default kind of interval."""
    draws = cast(Draws | None, None)

    @property
    def common_df(self) -> float | None:
        """The degrees of freedom, if every function of the parameters has the same."""
        return self.df

    def df_of(self, jacobian: np.ndarray | None) -> Any:
        """For functions with this Jacobian, or for the parameters themselves."""
        return self.df

    def joint_test(
        self,
        gap: np.ndarray,
        rows: np.ndarray,
        naive: Callable[[], np.ndarray],
        correction: JointCorrection | None,
        calibrate: bool,
    ) -> Test:
        """That `gap`, which is `rows @ params` less a constant, is zero. See `wald`."""
        return wald(
            gap, covariance_of(self.covariance, rows), self.df, naive, correction, calibrate
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class Bootstrap(Uncertainty):
    draws: Draws

    kind = "bootstrap"
    interval = "percentile"


@dataclass(frozen=True, eq=False, kw_only=True)
class Imputations(Uncertainty):
    """From the covariances `within` and `between` so many data sets. `df` is that of one."""

    within: np.ndarray
    between: np.ndarray
    count: int

    kind = "imputations"

    @property
    def common_df(self) -> None:
        return None

    def df_of(self, jacobian: np.ndarray | None) -> np.ndarray:
        """Barnard and Rubin (1999, Biometrika 86)."""
        jacobian = np.eye(len(self.within)) if jacobian is None else jacobian
        within, between = (((jacobian @ m) * jacobian).sum(1) for m in (self.within, self.between))
        total = np.maximum(within + (1 + 1 / self.count) * between, 1e-300)
        missing, complete = 1 - within / total, self.df or KNOWN_DF
        observed = (complete + 1) / (complete + 3) * complete * np.maximum(1 - missing, 1e-12)
        return np.asarray(1 / (missing**2 / (self.count - 1) + 1 / observed))

    def joint_test(
        self,
        gap: np.ndarray,
        rows: np.ndarray,
        naive: Callable[[], np.ndarray],
        correction: JointCorrection | None,
        calibrate: bool,
    ) -> Test:
        """D1 of Li, Raghunathan and Rubin (1991, JASA 86)."""
        within, between = (transformed(part, rows) for part in (self.within, self.between))
        count, complete = len(gap), self.df or KNOWN_DF
        if correction is None:
            statistic = quadratic(gap, within) / count if count <= complete else np.nan
            whole, holds = Test(statistic, count, np.nan, complete), True
        else:
            whole, holds = textbook_wald(gap, within, complete, correction, True)
        metric = within if holds else naive()
        if not holds:
            whole = rao_scott(quadratic(gap, metric), within, metric, complete, correction, True)
        if np.isnan(whole.statistic) or whole.df_denom is None:
            raise DataError(
                "This test is not available for this pooled fit: it has more constraints than its "
                "errors have degrees of freedom."
            )
        spread, share = (np.trace(np.linalg.solve(metric, part)) for part in (within, between))
        increase = (1 + 1 / self.count) * share / spread
        df = pooled_df(whole.df, increase, self.count, whole.df_denom)
        statistic = whole.statistic / (1 + increase)
        method = "pooled Wald F (D1)" if holds else "pooled Rao-Scott F"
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
