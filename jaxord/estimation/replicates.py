"""Many fits that share one design matrix: replicate weights, resamples and simulated outcomes."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from jaxord import progress
from jaxord.engine.newton import Solution, Status, maximise
from jaxord.estimation.estimate import Optimum, refuse_many_levels
from jaxord.estimation.problem import Problem

WAVE_VALUES = 1 << 23
"""About how many weights, or entries of information matrices, are held at a time."""

Variation = Callable[[range], tuple[np.ndarray | None, np.ndarray | None]]
"""The weights and the outcomes of these replicates, each replicates × units or None."""


def waves(problem: Problem, members: range) -> Iterator[range]:
    """`members` in runs that fit memory, whatever their number."""
    units = problem.likelihood.weights.shape[1]
    size = len(problem.model.layout.fixed)
    budget = WAVE_VALUES * (1 if problem.placement.on_cpu else 16)
    length = max(1, budget // max(units, 4 * size * size))
    length = length // 64 * 64 or length
    return (members[first : first + length] for first in range(0, len(members), length))


def solve_replicates(
    problem: Problem,
    start: np.ndarray,
    members: range,
    variation: Variation,
    optimum: Optimum | None = None,
) -> Iterator[tuple[range, Solution]]:
    """Each wave of replicates with its solution, found from the free parameters `start`.

    Given the `optimum` at the original weights, each starts one Newton step from it instead.
    """
    refuse_many_levels(problem.model, "A batch of refits")
    rules, pull = problem.rules, None
    if not problem.model.spec.firth:
        rules = replace(rules, tolerance=1e-4, gain=1e-4, iterations=60)
        pull = _first_order(optimum) if optimum else None
    with progress.task("Replicates", len(members)) as advance:
        for wave in waves(problem, members):
            weights, y = variation(wave)
            likelihood = problem.likelihood.varied(weights, y)
            starts = np.repeat(start[None], len(wave), axis=0)
            # A replicate that has lost a level has no estimate, so no steps are spent on it.
            starts[~_has_every_level(problem, weights, y)] = np.nan
            near = starts if pull is None or weights is None else starts + weights @ pull
            solution = maximise(problem.objective(likelihood), np.stack([near, starts]), rules)
            yield wave, solution
            advance(len(wave))


def converged_params(problem: Problem, solution: Solution) -> np.ndarray:
    """Reported parameters, with a row of NaN for each replicate that has no finite estimate."""
    params = problem.model.with_positive_spreads(solution.params @ problem.model.layout.report.T)
    return np.where((solution.status == Status.CONVERGED)[:, None], params, np.nan)


def _first_order(optimum: Optimum) -> np.ndarray | None:
    """How far each unit's weight moves the free parameters, if that is small enough to keep."""
    problem = optimum.problem
    units, layout = problem.likelihood.weights.shape[1], problem.model.layout
    if units * layout.size > 4 * WAVE_VALUES or problem.sample.source.sharded:
        return None
    return layout.free(np.concatenate([values for _, values in optimum.influences()]))


def _has_every_level(
    problem: Problem, weights: np.ndarray | None, y: np.ndarray | None
) -> np.ndarray:
    sample, levels = problem.sample, len(problem.model.levels)
    if y is not None:
        return np.array([np.bincount(one, minlength=levels).all() for one in y])
    assert weights is not None
    if problem.units is not None:
        return np.ones(len(weights), bool)
    found = np.ones(len(weights), bool)
    for level in range(levels):
        rows = np.flatnonzero(sample.y == level)
        doubtful = ~weights[:, rows[:32]].any(1)
        found[doubtful] &= weights[np.ix_(doubtful, rows)].any(1)
    return found
