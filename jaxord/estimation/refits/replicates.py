"""Many fits that share one design matrix: replicate weights, resamples and simulated outcomes."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxord import progress
from jaxord.engine.arrays import put, take
from jaxord.engine.execution.drawing import Drawn
from jaxord.engine.likelihoods.resident import Start, solve_resident
from jaxord.engine.solver.newton import Rules, State, Status, has_settled
from jaxord.estimation.estimate import Optimum, refuse_many_levels
from jaxord.estimation.identification import crossing
from jaxord.estimation.identification.separation import headings
from jaxord.estimation.problem import Problem
from jaxord.estimation.refits.lost_levels import Ties, levels_present, needs_ties
from jaxord.estimation.remote_scale import remote_scale

BATCH_VALUES = 1 << 23
"""About how many weights, or entries of information matrices, are held at a time."""
RESIDENT_BEYOND = 4_000_000
"""On a CPU, the replicates × rows from which they are drawn and solved in one kernel."""
_REPORTED_AT_ONCE, _FAR = 512, 5.0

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
    optimum: Optimum,
    members: range,
    variation: Variation,
    every_level: bool = True,
) -> Iterator[SolvedBatch]:
    """Each batch of replicates, solved from near the `optimum` of the whole sample.

    If `every_level` is needed, no steps are spent on a replicate that has lost one.
    """
    refuse_many_levels(problem.model, "A batch of refits")
    with progress.task("Replicates", len(members)) as advance:
        if isinstance(variation, Drawn) and _can_stay(problem, len(members)):
            solved = _on_the_device(problem, optimum, members, variation, every_level)
        else:
            pull = cache(partial(_first_order, optimum)) if problem is optimum.problem else None
            solve = partial(_on_the_host, problem, optimum.free, every_level, pull)
            solved = (
                SolvedBatch(batch, *solve(*variation(batch))) for batch in batches(problem, members)
            )
        for batch in solved:
            yield batch
            advance(len(batch.members))


def _rules(problem: Problem) -> Rules:
    return problem.model.estimator.replicate_rules(problem.rules)


def _on_the_host(
    problem: Problem,
    start: np.ndarray,
    every_level: bool,
    first_order: Callable[[], np.ndarray | None] | None,
    weights: np.ndarray | None,
    y: np.ndarray | None,
) -> tuple[State, np.ndarray]:
    objective = problem.objective(problem.likelihood.varied(weights, y))
    present = levels_present(problem, weights, y)
    same = np.repeat(start[None], len(present), axis=0)
    pull = first_order() if first_order and weights is not None else None
    starts = [same if pull is None else same + weights @ pull, same]
    if problem.model.may_cross:
        starts.append(np.broadcast_to(problem.cold_start(), same.shape))
    if every_level:
        starts = [np.where(present.all(1, keepdims=True), one, np.nan) for one in starts]
    elif not present.all() and needs_ties(problem):
        ties = Ties(present)
        starts = list(map(ties.applied, starts))
        objective = ties.holding(objective, starts[-1], problem.sample.summary.nobs)
    return crossing.solve(problem, np.stack(starts), _rules(problem), objective), present


def _can_stay(problem: Problem, replicates: int) -> bool:
    """Whether one kernel can draw and solve them, and they would repay compiling it."""
    model, layout = problem.model, problem.model.layout
    if problem.units is not None or not model.estimator.maximises_likelihood:
        return False
    matrix = problem.matrices.whole
    is_dense = isinstance(layout.basis, np.ndarray) and matrix.plan.arrangement is None
    is_worth = not problem.placement.on_cpu or replicates * matrix.rows >= RESIDENT_BEYOND
    return is_dense and is_worth and bool(matrix.only_chunk) and not remote_scale(layout)


def _on_the_device(
    problem: Problem, optimum: Optimum, members: range, drawn: Drawn, every_level: bool
) -> Iterator[SolvedBatch]:
    """The few that lose a level, fail to converge or cross are solved again, on the host."""
    layout, levels = problem.model.layout, len(problem.model.levels)
    covariance = layout.free_covariance(optimum.naive.matrix)
    start = Start(optimum.free, covariance, layout.basis, layout.fixed)
    rows: Any = problem.likelihood
    pieces = solve_resident(rows, drawn, start, members, _rules(problem), levels)
    length = max(1, BATCH_VALUES // (4 * layout.size**2))
    for some in _at_least(min(length, _REPORTED_AT_ONCE), pieces):
        batch = range(some[0][0].start, some[-1][0].stop)
        solution, present = jax.tree.map(lambda *own: np.concatenate(own), *(s[1:] for s in some))
        again = solution.status != Status.CONVERGED
        if problem.model.needs_barrier:
            again |= crossing.crosses(problem, solution.params)
        for part in batches(problem, range(len(batch))):
            if (own := np.flatnonzero(again[part])).size:
                varied = take(drawn(batch[part.start : part.stop]), own)
                solved = _on_the_host(problem, optimum.free, every_level, None, *varied)
                put((solution, present), part.start + own, solved)
        yield SolvedBatch(batch, solution, present)


def _at_least(members: int, pieces: Iterator[Any]) -> Iterator[list[Any]]:
    """Consecutive pieces, gathered until they have so many members."""
    held = []
    for piece in pieces:
        held.append(piece)
        if piece[0].stop - held[0][0].start >= members:
            yield held
            held = []
    if held:
        yield held


def limits_of(
    problem: Problem, optimum: Optimum, batch: SolvedBatch, variation: Variation
) -> tuple[np.ndarray, np.ndarray]:
    """Reported parameters, NaN if a replicate did not converge, and their `Draws.ends`."""
    solution, layout = batch.solution, problem.model.layout
    params = problem.model.with_positive_spreads(layout.reported(solution.params))
    ends, doubtful = np.zeros(params.shape), solution.status == Status.FLAT
    if needs_ties(problem):  # their stiffness can stop a slope on its way to infinity
        moved = abs(solution.params - optimum.free)[:, layout.free_thresholds :]
        doubtful |= has_settled(solution) & ~batch.present.all(1) & (moved > _FAR).any(1)
    for part in batches(problem, range(len(params))):
        if (own := part.start + np.flatnonzero(doubtful[part])).size:
            varied = take(variation(batch.members[part.start : part.stop]), own - part.start)
            ends[own] = _ends(problem, optimum, solution.params[own], varied)
    # Rows that are all at one level say nothing of the slopes.
    ends[np.ix_(batch.present.sum(1) < 2, layout.where(kind="coefficient"))] = np.nan
    if needs_ties(problem):
        at, lost = layout.where(kind="threshold"), Ties(batch.present).ends
        ends[:, at] = np.where(lost == 0, ends[:, at], lost)
    params[~has_settled(solution)] = np.nan
    return params, ends


def _ends(problem: Problem, optimum: Optimum, reached: np.ndarray, varied: Any) -> np.ndarray:
    """For replicates with these weights and outcomes, which have `reached` a flat place."""
    objective, members = (
        problem.objective(problem.likelihood.varied(*varied)),
        np.arange(len(reached)),
    )
    whole = optimum.problem.objective()(optimum.free[None], members[:1], 2).information.dense()[0]
    with np.errstate(all="ignore"):
        first = objective(np.broadcast_to(optimum.free, reached.shape), members, 2).information
        last = objective(reached, members, 2).information
    ends = []
    for k in members:
        at_start, at_end = (take(one, [k]).dense()[0] for one in (first, last))
        ends.append(headings(problem, at_start, at_end, whole, reached[k] - optimum.free))
    return np.array(ends)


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
    # A straight line would leave a remote scale's curved valley.
    if remote_scale(layout) or not problem.model.estimator.maximises_likelihood:
        return None
    return layout.free(np.concatenate([values for _, values in optimum.influences()]))
