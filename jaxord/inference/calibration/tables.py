"""Pearson's χ² on a table whose expected counts are small."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from jaxord.data.samples.sample import Sample
from jaxord.data.surveys.sampling import add_by_group
from jaxord.estimation.corrections.protocol import JointCorrection
from jaxord.estimation.uncertainty.distributions import chi2_p, ratio_bound
from jaxord.estimation.uncertainty.joint_tests import Test, rao_scott
from jaxord.inference.results import PEARSON

_MOST_EXCESS = 0.1
"""How far Σ 1/(expected count) may raise the statistic's variance above a χ²'s."""
_MOST_BIAS = 0.1
"""How far it may raise the deviance's mean, in standard deviations."""
_EMPTY = 1e-6
"""Under separation, an expected count that is zero in the limit stops anywhere below this."""


@dataclass(frozen=True, eq=False)
class Cells:
    """Rows in groups, and each row's probability `p` of each level. `df` allows for the fitting."""

    sample: Sample
    group: np.ndarray
    p: np.ndarray
    df: float

    def _sum(self, values: np.ndarray, power: int) -> np.ndarray:
        """Groups × levels. A sampling weight scales its row, and a count repeats it."""
        weights = self.sample.weights ** (power if self.sample.weighted else 1)
        totals = np.zeros((self.group.max() + 2, values.shape[1]))
        add_by_group(totals, self.group + 1, values * weights[:, None])
        return totals[1:]

    @cached_property
    def _variances(self) -> np.ndarray:
        return self._sum(self.p, 2)

    @cached_property
    def _one_event(self) -> np.ndarray:
        """What a single row adds to a cell's variance: one, unless the weights are unequal."""
        p = np.maximum(self.p, 1e-30)
        return np.asarray(self._sum(p, 4) / np.maximum(self._sum(p, 2), 1e-200))

    @cached_property
    def _rarity(self) -> np.ndarray:
        """One over each cell's expected count, or its equivalent under unequal weights."""
        possible = np.outer(self._variances.any(1), self._variances.any(0))
        return np.asarray(possible * self._one_event / np.maximum(self._variances, 1e-100))

    @property
    def too_sparse_for_pearson(self) -> bool:
        return (
            not self.sample.request.asymptotic and self._rarity.sum() > _MOST_EXCESS * 2 * self.df
        )

    @property
    def too_sparse_for_deviance(self) -> bool:
        """By Williams's (1976, Biometrika 63) estimate of its bias."""
        bias = self._rarity.sum() / 6
        return not self.sample.request.asymptotic and bias > _MOST_BIAS * np.sqrt(2 * self.df)

    @cached_property
    def denominators(self) -> np.ndarray:
        """Each cell's expected count plus one, so that no nearly empty cell decides the result."""
        return np.asarray(np.maximum(self._variances + self._one_event, 1e-100))

    @cached_property
    def statistic(self) -> float:
        gaps = self._sum(np.eye(self.p.shape[1])[self.sample.y] - self.p, 1)
        return float((gaps**2 / self.denominators).sum())

    @cached_property
    def moments(self) -> tuple[float, float]:
        """The statistic's mean and variance for independent rows, scaled down for the fitting."""
        p, unit = self.p, np.vstack([1 / self.denominators, np.zeros(self.p.shape[1])])[self.group]
        shared = (unit * p**2).sum(1, keepdims=True)
        lengths = unit * (1 - 2 * p) + shared  # of a row's residuals, if it is at each level
        own = (p * lengths).sum(1, keepdims=True)
        squares = ((unit * p) ** 2 * (1 - 2 * p)).sum(1, keepdims=True) + shared**2
        cumulant = self._sum((p * lengths**2).sum(1, keepdims=True) - own**2 - 2 * squares, 4).sum()
        mean, spread = self._sum(own, 2).sum(), 0.0
        for k in range(p.shape[1]):
            covariances = self._sum(p[:, [k]] * ((np.arange(p.shape[1]) == k) - p), 2)
            spread += (covariances**2 / self.denominators / self.denominators[:, [k]]).sum()
        filled = self._variances > _EMPTY * self.denominators
        left = self.df / max(filled.sum() - filled.any(1).sum(), 1)
        return left * mean, left * (2 * spread + max(cumulant, 0))

    @cached_property
    def p_value(self) -> float:
        """For independent rows, from the scaled χ² with the statistic's first two moments."""
        mean, variance = self.moments
        if not mean > 1e-6:
            return 1.0
        sampling = self.sample.sampling
        statistic = self.statistic / max(sampling.first_stage.unsampled if sampling else 1, 1e-12)
        return float(chi2_p(2 * statistic * mean / variance, 2 * mean**2 / variance))

    def replacing(self, test: Test, needed: bool) -> Test:
        if not needed:
            return test
        observed = self._sum(np.eye(self.p.shape[1])[self.sample.y], 1)
        deviance = 2 * special.rel_entr(observed, np.maximum(self._variances, 1e-300)).sum()
        return test._replace(
            p_value=min(self.p_value, ratio_bound(deviance, self.df)), method=PEARSON
        )

    def under_design(
        self,
        pearson: float,
        expected: np.ndarray,
        covariance: np.ndarray,
        correction: JointCorrection | None = None,
    ) -> Test:
        """Rao and Scott's test, given the `covariance` of the cells' observed less `expected`."""
        assert self.sample.sampling is not None
        df = self.sample.sampling.df
        test = rao_scott(pearson, covariance, np.diag(expected.ravel() + 1e-12), df, correction)
        if not self.too_sparse_for_pearson:
            return test
        metric = np.diag(self.denominators.ravel())
        steadier = rao_scott(self.statistic, covariance, metric, df, correction)
        return test._replace(p_value=np.fmax(steadier.p_value, self.p_value), method=PEARSON)
