"""A score test that holds on sparse data, to stand in for any test of the same hypothesis.

It needs only the fit under the null, which exists when the larger model's does not. Two things
keep its size. Each direction counts as E/(E + 1) of a degree of freedom, where E is the number of
events expected in it, so that no nearly empty cell decides the result. And the statistic is
referred to the scaled χ² with its own mean and variance under the null fit, as McCullagh (1985,
International Statistical Review 53) does for Pearson's χ².
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jaxord.data.surveys.sampling import Pieces
from jaxord.estimation.corrections.sandwich import Sandwich
from jaxord.estimation.corrections.scores import Scores, inverse_root, scores_at
from jaxord.estimation.problem import Problem
from jaxord.estimation.uncertainty.distributions import chi2_p, f_p
from jaxord.estimation.uncertainty.joint_tests import Test, effective_count
from jaxord.inference.results import SAMPLED_SCORE, SCORE


@dataclass(frozen=True, eq=False)
class NullFit:
    """The larger `problem`, at the `free` parameters of its fit under a hypothesis."""

    problem: Problem
    free: np.ndarray

    @cached_property
    def scores(self) -> Scores | None:
        return scores_at(self.problem, self.free) if np.isfinite(self.free).all() else None

    @cached_property
    def sandwich(self) -> Sandwich | None:
        return Sandwich(self.scores) if self.problem.sampling and self.scores else None

    @cached_property
    def gradient(self) -> np.ndarray:
        """The whitened score total."""
        assert self.scores is not None
        with np.errstate(all="ignore"):
            gradient = self.problem.objective()(self.free[None], np.zeros(1, int), 2).gradient[0]
        return np.asarray(gradient @ self.scores.whitening)

    def observed(self, directions: np.ndarray) -> Pieces:
        """Every unit's score at its own outcome, along directions in the free parameters."""
        layout = self.problem.model.layout
        effect = layout.basis @ directions
        pieces = self.problem.likelihood.scores(layout.full_from_free(self.free))
        return ((units, scores @ effect) for units, scores in pieces)

    def hypothesis(self, rows: np.ndarray, given: np.ndarray | None = None) -> Hypothesis:
        """That `rows @ params` is as it is here, in the model where `given @ params` is too."""
        assert self.scores is not None
        given = rows[:0] if given is None else given
        directions = self.scores.directions(np.vstack([given, rows]))
        lengths = np.maximum(np.linalg.norm(directions, axis=0), 1e-300)
        basis, triangle = np.linalg.qr(directions / lengths)
        informed = np.abs(np.diag(triangle)) > 1e-12
        informed[: len(given)] = False
        return Hypothesis(self, self.scores, basis[:, informed])

    @cached_property
    def products(self) -> np.ndarray:
        """Units × outcomes × outcomes: the inner products of each unit's whitened scores."""
        assert self.scores is not None
        return np.asarray(self.scores.factors @ self.scores.factors.swapaxes(1, 2))


@dataclass(frozen=True, eq=False)
class Hypothesis:
    """`basis` spans, among the whitened scores, what the null fit leaves unexplained."""

    null: NullFit
    scores: Scores
    basis: np.ndarray

    @cached_property
    def _standardised(self) -> tuple[np.ndarray, np.ndarray]:
        """Directions in which the score total is standardised, and the units' scores there."""
        along = self.scores.along(self.basis)
        whitening = inverse_root(self.scores.products(along))
        return self.basis @ whitening, along @ whitening

    @cached_property
    def _nuisance(self) -> np.ndarray:
        """`products`, for the parameters that the null fit estimates."""
        own = self.scores.factors @ self.basis
        return np.asarray(self.null.products - own @ own.swapaxes(1, 2))

    @cached_property
    def sparseness(self) -> float:
        """The scores' fourth moment, alone and with the other parameters'.

        In a table it is about Σ 1/(expected count), and it sets the error of Wald's test and of
        the likelihood ratio (Lawley 1956, Biometrika 43).
        """
        squares = (self._standardised[1] ** 2).sum(2)
        # A parameter at infinity is no longer estimated, however far it happened to get.
        others = np.einsum("ikk->ik", self._nuisance) * (self.scores.p > 1e-7)
        return float(
            self.scores.total((squares * (squares + 2 * others) * self.scores.rarity).sum(1))
        )

    def test(self) -> Test:
        scores, (directions, along) = self.scores, self._standardised
        lengths = np.sqrt((along**2).sum(2) * scores.rarity)
        values, rotation = np.linalg.eigh(scores.products(along * lengths[:, :, None]))
        counted = 1 / (1 + np.maximum(values, 0))
        shrinking = rotation * np.sqrt(counted)
        directions, along = directions @ shrinking, along @ shrinking
        # A continuity correction, of about one event in the sparsest direction.
        continuity = (1 - counted.min(initial=1)) / np.sqrt(max(counted.sum(), 1))
        statistic = max(float(((self.null.gradient @ directions) ** 2).sum() - continuity), 0.0)

        products = along @ along.swapaxes(1, 2)
        squares = np.einsum("ikk->ik", products)
        fourth = (squares**2 * scores.rarity).sum(1) - squares.sum(1) ** 2
        cumulant = scores.total(fourth - 2 * (products**2).sum((1, 2)))
        mean = counted.sum()
        if not mean > 1e-6:  # nothing that could have happened would speak against the null
            return Test(statistic, len(counted), 1.0, method=SCORE)
        variance = 2 * (counted**2).sum() + max(cumulant, 0)
        # Fitted probabilities follow the outcomes, and so understate the variance by the leverage.
        leverage = min(scores.total((products * self._nuisance).sum((1, 2))) / mean, 0.5)
        df = 2 * mean**2 / variance
        unsampled = self.null.sandwich.unsampled if self.null.sandwich else 1
        p_value = chi2_p(statistic * (1 - leverage) * df / max(mean * unsampled, 1e-300), df)
        if self.null.sandwich is None:
            return Test(statistic * df / mean, df, float(p_value), method=SCORE)
        sampled = self._under_design(directions, statistic, df)
        return sampled._replace(p_value=max(sampled.p_value, float(p_value)))

    def _under_design(self, directions: np.ndarray, statistic: float, most: float) -> Test:
        """Rao and Scott's correction, from the scores' variance at the null fit."""
        problem, sandwich = self.null.problem, self.null.sandwich
        assert problem.sampling is not None
        assert sandwich is not None
        covariance = problem.sampling.variance(
            self.null.observed(self.scores.whitening @ directions),
            problem.likelihood.weights[0],
            problem.total,
        )
        # At the null a heavy cluster inflates its own variance, so the nominal df are safe
        # (Ibragimov and Müller 2010, Journal of Business and Economic Statistics 28).
        df = problem.sampling.df or np.inf
        count = min(effective_count(covariance, problem.sampling.df), most)
        expected = np.trace(covariance) * sandwich.inflation_at_null(directions, self.basis)
        scaled, df = statistic / max(expected, 1e-300), max(count, 1) * df
        p_value = float(f_p(scaled, count, df))
        if np.isinf(df):
            return Test(scaled * count, count, p_value, method=SAMPLED_SCORE)
        return Test(scaled, count, p_value, df, SAMPLED_SCORE)
