"""What a scale model's standard errors lose by treating each row's scale as known.

A row's information goes as exp(−2zγ), and γ is estimated. The noise in those weights adds to an
estimate's true variance and takes from its reported one (Kenward and Roger 1997, Biometrics 53),
each by up to the variance of the log weight, averaged over the rows that inform the estimate.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jaxord.estimation.corrections.protocol import (
    KNOWN_DF,
    Correction,
    Corrector,
    JointCorrection,
    none_needed,
)
from jaxord.estimation.corrections.scores import Scores, scores_at
from jaxord.estimation.problem import Problem
from jaxord.estimation.uncertainty.covariance import Covariance, covariance_of

METHOD = "widened for the scale"
_PER_VARIANCE = 6
"""That bound gives 8, which simulation shows to be too wide. At 4, some intervals miss 10%."""
_NEGLIGIBLE, _MOST = 0.05, 6


@dataclass(frozen=True, eq=False)
class UncertainScale:
    """`inner`, widened by `noise`: the variance of each scored row's fitted log scale."""

    inner: Corrector | None
    scores: Scores
    noise: np.ndarray

    @property
    def method(self) -> str:
        return self.inner.method if self.inner else METHOD

    def each(self, jacobian: np.ndarray) -> Correction:
        own = self.inner.each(jacobian) if self.inner else none_needed(len(jacobian))
        factors = self._factors(self.scores.directions(jacobian))
        return own._replace(inflation=own.inflation * factors)

    def joint(self, jacobian: np.ndarray) -> JointCorrection | None:
        own = self.inner.joint(jacobian) if self.inner else None
        own = own or JointCorrection(1.0, KNOWN_DF, KNOWN_DF, method=METHOD)
        factors = self._factors(np.linalg.qr(self.scores.directions(jacobian))[0])
        return own._replace(inflation=own.inflation * float(factors.mean()))

    def independent(self) -> np.ndarray:
        size = self.scores.report.shape[0]
        return self.inner.independent() if self.inner else np.zeros((size, size))

    def _factors(self, directions: np.ndarray) -> np.ndarray:
        whole, noisy = (((part @ directions) * directions).sum(0) for part in self._information)
        factors = 1 + _PER_VARIANCE * noisy / np.maximum(whole, 1e-300)
        return np.asarray(np.minimum(factors, _MOST))

    @cached_property
    def _information(self) -> tuple[np.ndarray, np.ndarray]:
        return self.scores.information(1.0), self.scores.information(self.noise)


def uncertain_scale(
    problem: Problem, free: np.ndarray, naive: Covariance, inner: Corrector | None
) -> Corrector | None:
    """`inner` itself, if the scale is known well enough in every row."""
    layout = problem.model.layout
    rows = np.eye(len(layout.parameters))[layout.where(kind="scale")]
    if not len(rows) or problem.units is not None:
        return inner
    covariance = rows @ inner.independent() @ rows.T if inner else covariance_of(naive, rows)
    noise = _noise(problem, covariance)
    scores = scores_at(problem, free) if _PER_VARIANCE * noise.max() > _NEGLIGIBLE else None
    return UncertainScale(inner, scores, noise[scores.units]) if scores else inner


def _noise(problem: Problem, covariance: np.ndarray) -> np.ndarray:
    """The variance of each row's log scale about the mean one, which the thresholds absorb."""
    layout, matrix, weights = problem.model.layout, problem.matrices.whole, problem.sample.weights
    columns = [layout.parameters[k].column for k in layout.where(kind="scale")]
    chosen = np.eye(matrix.width)[:, columns]
    totals = sum(weights[rows] @ z for rows, z in matrix.times(chosen))
    chosen[0] = -problem.total(totals) / weights.sum()  # the matrix's first column is the constant
    noise = np.zeros(len(weights))
    for rows, z in matrix.times(chosen):
        noise[rows] = ((z @ covariance) * z).sum(1)
    return np.asarray(problem.total(noise))
