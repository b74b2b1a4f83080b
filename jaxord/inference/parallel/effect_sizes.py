"""How far freeing terms would move a fit's probabilities, mostly without refitting it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from jaxord.errors import ConvergenceError, DataError
from jaxord.estimation.corrections.scores import lists_outcomes
from jaxord.estimation.estimate import Estimate
from jaxord.estimation.refits.constrained import refit
from jaxord.estimation.uncertainty.centred_scale import CentredScale
from jaxord.estimation.uncertainty.covariance import transformed
from jaxord.estimation.uncertainty.joint_tests import is_definite
from jaxord.inference.calibration.score_test import NullFit
from jaxord.inference.calibration.sparse import is_affordable, may_be_sparse
from jaxord.inference.parallel.shifts import Groups, Shift
from jaxord.inference.parallel.unconstrained import (
    Unconstrained,
    equal_slopes,
)

_SMALL_STEP, _CHEAP = 1e-6, 1e8


@dataclass(frozen=True, eq=False)
class Sizes:
    """For the `terms` that `fit` holds parallel. `null` gives the fit within the freer model."""

    fit: Estimate
    free: Unconstrained
    terms: list[str]
    null: Callable[[], NullFit]
    alpha: float
    tolerance: float

    def shift(self, terms: Sequence[str], p_value: float, freed: Sequence[str] = ()) -> Shift:
        """How far freeing `terms` moves the probabilities, once the terms `freed` are free.

        If the test rejects, the models are refitted where that is cheap or could turn the verdict.
        """
        if self._approximation is None:
            return Shift(np.nan, np.nan)
        # An interaction that is freed without its margins would depend on how they are coded.
        freed = [*freed, *self.fit.model.coding.margins([*freed, *terms], self.terms)]
        # Errors of approximation cancel between two models, but the freest needs none.
        whole = len(terms) == len(self.terms)
        before = self._refitted(()) if whole else self._probabilities(freed)
        shift = self._groups.shift(before, self._probabilities([*freed, *terms]), terms)
        if not (p_value < self.alpha and (self._refits_are_cheap or shift.is_near(self.tolerance))):
            return shift
        try:
            return self._groups.shift(
                self._refitted(freed), self._refitted([*freed, *terms]), terms
            )
        except ConvergenceError, DataError:
            return shift

    @property
    def _refits_are_cheap(self) -> bool:
        work = len(self.fit.problem.sample.y) * self.free.model.layout.size**2
        return work * len(self.terms) < _CHEAP

    def _refitted(self, freed: Sequence[str]) -> np.ndarray:
        fit, model = self.fit, self.fit.model
        if freed:
            loose = [
                one for one in model.coding.terms() if one in (*freed, *model.spec.nonparallel)
            ]
            fit = refit(fit, "The size of a departure", model.freeing(loose))
        return self._groups.probabilities(fit.model, fit.params)

    @cached_property
    def _groups(self) -> Groups:
        return Groups(self.fit)

    @cached_property
    def _approximation(self) -> _Quadratic | None:
        """About the free estimates; or, where they are unsound, one scoring step from the fit."""
        free, fit = self.free, self.fit
        constraints = {term: equal_slopes(free.model, [term]) for term in self.terms}
        rows = np.vstack([*constraints.values()])
        sound = not free.diverging.any() and is_definite(
            transformed(free.naive(), free.gradient(rows))
        )
        about_free = partial(_Quadratic, free.params, centred=free.centred_scale)
        if sound and not may_be_sparse(fit, free.model, rows):
            return about_free(free.naive(), constraints)
        if not (lists_outcomes(fit.problem) and is_affordable(fit, free.model)):
            return about_free(free.naive(), constraints) if sound else None
        null = self.null()
        assert null.scores is not None
        report = free.model.layout.report
        root, origin = report @ null.scores.whitening, report @ null.free
        return _Quadratic(origin + root @ null.gradient, root @ root.T, constraints, origin)

    def _probabilities(self, freed: Sequence[str]) -> np.ndarray:
        approximation, model = self._approximation, self.free.model
        assert approximation is not None
        params, origin = approximation.freeing(freed), approximation.origin
        if origin is None:
            return self._groups.probabilities(model, params)
        # A scoring step is linear in the probabilities: for a factor it gives the observed shares.
        near = self._groups.probabilities(model, origin + _SMALL_STEP * (params - origin))
        return np.asarray(self._at_origin + (near - self._at_origin) / _SMALL_STEP)

    @cached_property
    def _at_origin(self) -> np.ndarray:
        assert self._approximation is not None
        assert self._approximation.origin is not None
        return self._groups.probabilities(self.free.model, self._approximation.origin)


class _Quadratic:
    """A quadratic log-likelihood that peaks at `params`, which saves a refit for every term."""

    def __init__(
        self,
        params: np.ndarray,
        covariance: np.ndarray,
        constraints: dict[str, np.ndarray],
        origin: np.ndarray | None = None,
        centred: CentredScale | None = None,
    ) -> None:
        self.params, self.origin, self.centred = params, origin, centred
        rows = np.vstack([*constraints.values()])
        self.owner = np.repeat(list(constraints), [len(one) for one in constraints.values()])
        gaps, rows = rows @ params, centred.gradient(rows) if centred else rows
        errors = np.sqrt(np.maximum(np.diag(transformed(covariance, rows)), 1e-300))
        rows = rows / errors[:, None]  # each gap in standard errors
        self.pull, self.gap = covariance @ rows.T, gaps / errors
        self.precision = np.linalg.pinv(rows @ self.pull, hermitian=True)

    def freeing(self, terms: Sequence[str]) -> np.ndarray:
        """The peak when all but these terms are parallel."""
        # Releasing some constraints leaves them the gaps that fit best, given the others at zero.
        released, left = np.flatnonzero(np.isin(self.owner, terms)), self.gap.copy()
        own = self.precision[np.ix_(released, released)]
        left[released] -= np.linalg.lstsq(own, self.precision[released] @ self.gap)[0]
        peak = np.asarray(self.params - self.pull @ (self.precision @ left))
        return self.centred.moved(peak) if self.centred else peak
