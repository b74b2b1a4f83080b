"""Many fits that share one design matrix: replicate weights, resamples and simulated outcomes."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from jaxord import progress
from jaxord.engine.arrays import take
from jaxord.engine.solver.newton import State, Status, has_settled
from jaxord.estimation.estimate import Optimum, refuse_many_levels
from jaxord.estimation.identification import crossing
from jaxord.estimation.identification.separation import headings
from jaxord.estimation.problem import Problem
from jaxord.estimation.refits.lost_levels import Ties, levels_present, needs_ties
from jaxord.estimation.remote_scale import remote_scale

BATCH_VALUES = 1 << 23
"""About how many weights, or entries of information matrices, are held at a time."""

Variation = Callable[[range], tuple[np.ndarray | None, np.ndarray | None]]
"""The weights and the outcomes of these replicates, each replicates × units or None."""


def batches(problem: Problem, members: range) -> Iterator[range]:
    """`members` in runs that fit memory, whatever their number."""
    units = problem.likelihood.weights.shape[1]
    size = len(problem.model.layout.fixed)
    budget = BATCH_VALUES * (1 if problem.placement.on_cpu else 16)
    length = max(1, budget // max(units, 4 * size * size))
    length = length // 64 * 64 or length
    return (members[first : first + length] for first in range(0, len(members), length))


class SolvedBatch(NamedTuple):
    """Some replicates' solutions. `present` is replicates × levels."""

    members: range
    solution: State
    present: np.ndarray


def solve_replicates(
    problem: Problem,
    start: np.ndarray,
    members: range,
    variation: Variation,
    optimum: Optimum | None = None,
    every_level: bool = True,
) -> Iterator[SolvedBatch]:
    """Each batch of replicates, solved from the free parameters `start`.

    Given the `optimum` at the original weights, each starts one Newton step from it instead. If
    `every_level` is needed, no steps are spent on a replicate that has lost one.
    """
    refuse_many_levels(problem.model, "A batch of refits")
    estimator = problem.model.estimator
    rules = estimator.replicate_rules(problem.rules)
    pull = _first_order(optimum) if optimum and estimator.maximises_likelihood else None
    with progress.task("Replicates", len(members)) as advance:
        for batch in batches(problem, members):
            weights, y = variation(batch)
            objective = problem.objective(problem.likelihood.varied(weights, y))
            present = levels_present(problem, weights, y)
            same = np.repeat(start[None], len(batch), axis=0)
            starts = [same if pull is None or weights is None else same + weights @ pull, same]
            if problem.model.may_cross:
                starts.append(np.broadcast_to(problem.cold_start(), same.shape))
            if every_level:
                starts = [np.where(present.all(1, keepdims=True), one, np.nan) for one in starts]
            elif not present.all() and needs_ties(problem):
                ties = Ties(present)
                starts = list(map(ties.applied, starts))
                objective = ties.holding(objective, starts[-1], problem.sample.summary.nobs)
            yield SolvedBatch(
                batch, crossing.solve(problem, np.stack(starts), rules, objective), present
            )
            advance(len(batch))


def limits_of(optimum: Optimum, batch: SolvedBatch) -> tuple[np.ndarray, np.ndarray]:
    """Reported parameters, NaN if a replicate did not converge, and their `Draws.ends`."""
    problem, solution, layout = optimum.problem, batch.solution, optimum.problem.model.layout
    params = problem.model.with_positive_spreads(layout.reported(solution.params))
    ends, flat = np.zeros(params.shape), np.flatnonzero(solution.status == Status.FLAT)
    if flat.size:
        reference = problem.objective()(optimum.free[None], np.zeros(1, int), 2)
        for k in flat:
            information = take(solution.information, [k]).dense()[0]
            moved = solution.params[k] - optimum.free
            ends[k] = headings(problem, information, reference.information.dense()[0], moved)
    # Rows that are all at one level say nothing of the slopes.
    ends[np.ix_(batch.present.sum(1) < 2, layout.where(kind="coefficient"))] = np.nan
    if needs_ties(problem):
        at, lost = layout.where(kind="threshold"), Ties(batch.present).ends
        ends[:, at] = np.where(lost == 0, ends[:, at], lost)
    params[~has_settled(solution)] = np.nan
    return params, ends


def converged_params(problem: Problem, solution: State) -> np.ndarray:
    """Reported parameters, with a row of NaN for each replicate that has no finite estimate."""
    params = problem.model.with_positive_spreads(problem.model.layout.reported(solution.params))
    return np.where((solution.status == Status.CONVERGED)[:, None], params, np.nan)


def _first_order(optimum: Optimum) -> np.ndarray | None:
    """How far each unit's weight moves the free parameters, if that is small enough to keep."""
    problem = optimum.problem
    units, layout = problem.likelihood.weights.shape[1], problem.model.layout
    if units * layout.size > 4 * BATCH_VALUES or problem.sample.source.sharded:
        return None
    if remote_scale(layout):  # a straight line leaves its curved valley
        return None
    return layout.free(np.concatenate([values for _, values in optimum.influences()]))
