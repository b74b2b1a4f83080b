"""Replicates of a cumulative model in which some level has no rows.

Such a replicate still has slopes, as in `rms::bootcov`. The thresholds on either side of a lost
level coincide, and those beyond the last level that is left lie at infinity.
"""

from dataclasses import dataclass

import numpy as np

from jaxord.engine.solver.information import Evaluation
from jaxord.engine.solver.newton import Objective
from jaxord.estimation.problem import Problem

_GAP, _FAR = 1e-6, 1e8
_STIFFNESS = 1e7
"""Per observation. It holds tied thresholds to within a tenth of their gap."""


def levels_present(
    problem: Problem, weights: np.ndarray | None, y: np.ndarray | None
) -> np.ndarray:
    """Replicates × levels: whether each has some weight at each level."""
    levels = len(problem.model.levels)
    if y is not None:
        return np.array([np.bincount(one, minlength=levels) > 0 for one in y])
    assert weights is not None
    present = np.ones((len(weights), levels), bool)
    for level in range(levels):
        units = np.flatnonzero(problem.sample.y == level)
        units = units if problem.unit_of is None else problem.unit_of[units]
        doubtful = ~weights[:, units[:32]].any(1)
        present[doubtful, level] = weights[np.ix_(doubtful, units)].any(1)
    return present


def needs_ties(problem: Problem) -> bool:
    """Other models let a lost level's parameters run to infinity, or have a barrier already."""
    model = problem.model
    in_order = model.layout.rows.slots[0].form == "interval" and not model.may_cross
    return in_order and model.spec.thresholds == "flexible"


@dataclass(frozen=True)
class Ties:
    """`present` is replicates × levels. The thresholds are the first of the free parameters."""

    present: np.ndarray

    @property
    def ends(self) -> np.ndarray:
        """Replicates × thresholds: ±1 for those at infinity."""
        below = self.present.cumsum(1)
        return np.asarray(1 * (below[:, :-1] == below[:, -1:]) - 1 * (below[:, :-1] == 0))

    def applied(self, free: np.ndarray) -> np.ndarray:
        """`free`, with the thresholds where the lost levels put them."""
        free, count = free.copy(), self.present.shape[1] - 1
        place = np.arange(count)
        first_tied = np.maximum.accumulate(place * self.present[:, :-1], axis=1)
        tied = np.take_along_axis(free, first_tied, axis=1) + _GAP * (place - first_tied)
        far = _FAR * np.where(self.ends > 0, 1 + place, place - count)
        free[:, :count] = np.where(self.ends == 0, tied, far)
        return free

    def holding(self, objective: Objective, start: np.ndarray, observations: int) -> Objective:
        """`objective`, less a stiff penalty on undoing what `applied` did to `start`."""
        count, ends = self.present.shape[1] - 1, self.ends != 0
        pins = _STIFFNESS * observations * ends
        springs = (
            _STIFFNESS * observations * (~self.present[:, 1:-1] & ~ends[:, 1:] & ~ends[:, :-1])
        )

        def evaluate(params: np.ndarray, members: np.ndarray, order: int) -> Evaluation:
            value, gradient, information = objective(params, members, order)
            pin, spring = pins[members], springs[members]
            moved = params[:, :count] - start[members, :count]
            stretch = np.diff(params[:, :count], axis=1) - _GAP
            value = value - ((pin * moved**2).sum(1) + (spring * stretch**2).sum(1)) / 2
            pull = np.pad(spring * stretch, [(0, 0), (1, 1)])
            gradient = gradient.copy()
            gradient[:, :count] += np.diff(pull, axis=1) - pin * moved
            both = np.pad(spring, [(0, 0), (1, 1)])
            diagonal = pin + both[:, 1:] + both[:, :-1]
            return Evaluation(value, gradient, information.plus_tridiagonal(diagonal, -spring))

        return evaluate
