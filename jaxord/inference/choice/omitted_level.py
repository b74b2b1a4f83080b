"""The score test of IIA: is the model without a level already at its maximum?

Hausman and McFadden's test is, to first order, the score test of some added variables (McFadden
1987, Journal of Econometrics 34). In that form it needs no difference of two noisy covariances,
and can be corrected for sparse data like any other score test.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from jaxord.data.surveys.sampling import Pieces
from jaxord.estimation.corrections.scores import (
    MOST_LEVELS,
    MOST_VALUES,
    Scores,
    level_scores,
    scores_at,
)
from jaxord.estimation.estimate import Estimate
from jaxord.estimation.grouped.choice import on_cases
from jaxord.inference.calibration.score_test import Hypothesis, NullFit
from jaxord.inference.calibration.sparse import is_affordable
from jaxord.models.choice.probabilities import alternative_probabilities

ROUNDING = 1e-10
"""Two variances that differ by a smaller share are equal, as nearly as the fits can tell."""


@dataclass(frozen=True, eq=False)
class WholeFit(NullFit):
    """A multinomial or conditional logit, with each unit's score at every level."""

    estimate: Estimate

    @cached_property
    def scores(self) -> Scores | None:
        problem, model = self.problem, self.problem.model
        if len(model.levels) > MOST_LEVELS or not is_affordable(self.estimate, model):
            return None
        if not model.spec.has_cases:
            return scores_at(problem, self.free)
        if len(problem.sample.y) * len(model.levels) * len(self.free) > MOST_VALUES:
            return None
        observed = scores_at(problem, self.free)
        assert observed is not None
        _, p, values = next(self.at_every_level())
        return replace(observed, p=p, values=values)

    def at_every_level(self) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """By stretches of all the units: the levels' probabilities, and the scores at each."""
        problem: Any = self.problem
        model, layout = problem.model, problem.model.layout
        full, count = layout.full_from_free(self.free), len(problem.sample.y)
        if not model.spec.has_cases:
            for rows, logs, scores in level_scores(problem.likelihood, full, len(model.levels)):
                yield rows, np.exp(logs), (scores @ layout.basis).reshape(*logs.shape, -1)
            return
        cases = on_cases(
            model,
            alternative_probabilities,
            problem.rows,
            np.arange(count),
            np.ones(count),
            problem.placement,
        )
        p, slopes = cases.each(full), cases.each(full, gradients=True)
        slopes = slopes[..., : len(cases.active)] @ layout.basis[cases.active]
        yield slice(0, count), p, slopes / np.maximum(p, 1e-300)[:, :, None]


@dataclass(frozen=True, eq=False)
class OmittedLevel(NullFit):
    """Its scores are the whole model's, and then what leaving the level out adds to them."""

    whole: WholeFit
    omitted: int

    def added(self) -> Hypothesis | None:
        """That the added variables have no effect; None if they cannot be listed, or are none."""
        if self.scores is None or self.scores.values.shape[2] == len(self.free):
            return None
        return self.hypothesis(self.scores.report[len(self.free) :])

    @cached_property
    def scores(self) -> Scores | None:
        whole = self.whole.scores
        if whole is None:
            return None
        values = self._extended(whole.p, whole.values)
        return replace(whole, values=values, report=np.eye(values.shape[2]))

    @cached_property
    def gradient(self) -> np.ndarray:
        assert self.scores is not None
        weights, whitening = self.problem.likelihood.weights[0], self.scores.whitening
        totals = sum(weights[units] @ scores for units, scores in self.observed(whitening))
        return np.asarray(self.problem.total(totals))

    def observed(self, directions: np.ndarray) -> Pieces:
        for units, p, values in self.whole.at_every_level():
            y = self.problem.sample.y[units]
            yield units, self._extended(p, values, y)[:, 0] @ directions

    def _extended(self, p: np.ndarray, values: np.ndarray, y: Any = None) -> np.ndarray:
        """The scores with the added ones, at every level or only at `y`."""
        assert self.whole.scores is not None
        restricted = self._restricted(p, values)
        if y is not None:
            at = np.arange(len(y))[:, None], y[:, None]
            values, restricted = values[at], restricted[at]
        directions, shares = self._directions
        residual = restricted @ directions - values @ (directions * shares)
        return np.concatenate([values, residual], axis=2)

    def _restricted(self, p: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The scores of the choice among the other levels."""
        others = np.arange(p.shape[1]) != self.omitted
        given = p * others / np.maximum(p @ others, 1e-300)[:, None]
        centred = values - np.einsum("ik,ikp->ip", given, values)[:, None]
        return np.asarray(centred * others[:, None])

    @cached_property
    def _directions(self) -> tuple[np.ndarray, np.ndarray]:
        """Those in which the other levels hold some but not all of the information, and how much.

        The share is also the slope of the restricted score on the whole one.
        """
        whole = self.whole.scores
        assert whole is not None
        restricted = self._restricted(whole.p, whole.values) @ whole.whitening
        rooted = restricted * np.sqrt(whole.p * whole.weights[:, None])[:, :, None]
        shares, rotation = np.linalg.eigh(whole.products(rooted))
        tested = (shares > ROUNDING) & (shares < 1 - ROUNDING)
        return whole.whitening @ rotation[:, tested], shares[tested]
