"""What compares groups has only as many degrees of freedom as there are groups.

This is Satterthwaite's approximation for a random intercept, with the downward bias of its
maximum-likelihood variance undone, in the manner of Kenward and Roger (1997, Biometrics 53).
"""

from dataclasses import dataclass

import numpy as np

from jaxord.engine.solver.information import Dense
from jaxord.estimation.corrections.protocol import (
    SATTERTHWAITE,
    Correction,
    Corrector,
    JointCorrection,
)
from jaxord.estimation.corrections.scores import inverse_root
from jaxord.estimation.problem import Problem
from jaxord.estimation.uncertainty.covariance import Covariance, inverse, transformed
from jaxord.estimation.uncertainty.distributions import critical_value
from jaxord.models.random_intercept import RandomIntercept

_GROUPS_PER_PARAMETER = 50
"""With more, even a fit whose every parameter compared groups would need no correction."""


@dataclass(frozen=True, eq=False)
class FewGroups:
    """`between` is the part of the covariance `whole` that grows with the groups' variance."""

    whole: np.ndarray
    between: np.ndarray
    groups: int
    spent: float
    """How many parameters compare groups, besides their variance."""
    method = SATTERTHWAITE

    def each(self, jacobian: np.ndarray) -> Correction:
        whole, between = (((jacobian @ m) * jacobian).sum(1) for m in (self.whole, self.between))
        inflation, df = self._of(between / np.maximum(whole, 1e-300))
        return Correction(inflation, df, np.zeros(len(df)), np.zeros(len(df)))

    def joint(self, jacobian: np.ndarray) -> JointCorrection:
        """Comparisons within groups are kept apart from those between them."""
        whitening = inverse_root(transformed(self.whole, jacobian)).T
        shares, ways = np.linalg.eigh(transformed(self.between, whitening @ jacobian))
        sides = [side for side in (shares < 0.5, shares >= 0.5) if side.any()]
        parts = tuple((ways[:, side].T @ whitening, self._together(shares[side])) for side in sides)
        return self._together(shares)._replace(parts=parts if len(parts) > 1 else ())

    def _together(self, shares: np.ndarray) -> JointCorrection:
        inflation, df = map(float, self._of(shares.mean()))
        return JointCorrection(inflation, df, df / len(shares), method="Satterthwaite F")

    def independent(self) -> np.ndarray:
        return np.zeros(self.whole.shape)

    def _of(self, share: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        share, left = np.clip(share, 1e-6, 1), max(self.groups - self.spent - 1, 1)
        return 1 + share * (self.spent + 1) / left, left / share**2


@dataclass(frozen=True, eq=False)
class RaisedFloor:
    """`inner`, whose floor is higher by the covariance `extra`."""

    inner: Corrector
    extra: np.ndarray
    method = SATTERTHWAITE

    def each(self, jacobian: np.ndarray) -> Correction:
        own = self.inner.each(jacobian)
        return own._replace(floor=own.floor + ((jacobian @ self.extra) * jacobian).sum(1))

    def joint(self, jacobian: np.ndarray) -> JointCorrection | None:
        return self.inner.joint(jacobian)

    def independent(self) -> np.ndarray:
        return np.asarray(self.inner.independent() + self.extra)


def allowing_for_spread(
    sandwich: Corrector, problem: Problem, free: np.ndarray, naive: Covariance
) -> Corrector:
    """A few groups' standard deviation is too small, and a sandwich shows nothing of that."""
    groups, (sd,) = few_groups(problem, free), problem.model.layout.where(kind="sd")
    if groups is None:
        return sandwich
    row = np.eye(1, len(groups.whole), sd)
    own = groups.each(row)
    stretch = own.inflation[0] * (critical_value(0.95, own.df[0]) / critical_value(0.95, None)) ** 2
    extra = naive.variances()[sd] * stretch - sandwich.independent()[sd, sd]
    return RaisedFloor(sandwich, row.T @ row * extra) if extra > 0 else sandwich


def few_groups(problem: Problem, free: np.ndarray) -> FewGroups | None:
    groups, layout = problem.likelihood.weights.shape[1], problem.model.layout
    if groups > _GROUPS_PER_PARAMETER * layout.size:
        return None
    fixed = layout.free_slots != RandomIntercept.slot
    wider = np.where(fixed, free, np.sqrt(1.1 * free**2 + 0.02))
    information = problem.objective()(np.stack([free, wider]), np.zeros(2, int), 2).information
    if not np.isfinite(information.matrix).all():
        return None
    now, then = (inverse(Dense(one[None, fixed][:, :, fixed])) for one in information.matrix)
    whitening = inverse_root(now)
    growth, ways = np.linalg.eigh(transformed(then - now, whitening.T))
    shares = np.clip(growth / max(growth[-1], 1e-12), 0, 1)
    report = (layout.report @ np.eye(layout.size))[:, fixed]
    loadings = report @ now @ whitening @ ways
    whole, between = loadings @ loadings.T, (loadings * shares) @ loadings.T
    # The standard deviation itself is known from the groups alone.
    (sd,) = layout.where(kind="sd")
    whole[sd, sd] = between[sd, sd] = np.trace(whole) * 1e-12
    return FewGroups(whole, between, groups, float(shares.sum()))
