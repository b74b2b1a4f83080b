"""Keep free cumulative curves from crossing in the rows that are fitted.

Where curves cross, a level has a negative probability, the others sum to more than one, and the
"likelihood" can beat the saturated model's. The maximum among fits that do not cross is found by
a barrier that vanishes.
"""

from dataclasses import replace

import numpy as np

from jaxord.engine.arrays import put, take
from jaxord.engine.solver import barrier
from jaxord.engine.solver.information import Dense, Evaluation
from jaxord.engine.solver.newton import Objective, Rules, State, Status, has_settled
from jaxord.engine.solver.objectives import added, among, constrained
from jaxord.estimation.problem import Problem
from jaxord.estimation.remote_scale import (
    climb,
    gradient_amid_data,
    information_amid_data,
    remote_scale,
)

TOUCHING = (
    "Unconstrained, the cumulative curves would cross, and give some rows a negative probability. "
    "This is the best fit in which they do not; in it, some rows have no chance of some level."
)
CROSSED = (
    "The cumulative curves cross for some of the rows, whose predictions are therefore NaN. This "
    "is no probability model, so no test or criterion uses its log-likelihood."
)
AT_REST = 1e-3


def _wall(problem: Problem) -> Objective:
    """A function of the free parameters that is finite only if no fitted row's curves cross."""
    layout = problem.model.layout
    rows = problem.model.on(problem.matrices.whole, None, problem.sample.weights)
    gaps = replace(rows, model=barrier.log_gaps(rows.model, layout.scale_slot))
    return constrained(gaps, layout.basis, layout.fixed)


def crosses(problem: Problem, free: np.ndarray) -> np.ndarray:
    """For each row of `free`, whether the curves cross in some fitted row."""
    if not problem.model.may_cross:
        return np.zeros(len(free), bool)
    with np.errstate(all="ignore"):
        return ~np.isfinite(_wall(problem)(free, np.arange(len(free)), 1).value)


def solve(
    problem: Problem,
    starts: np.ndarray,
    rules: Rules,
    objective: Objective | None = None,
    held: np.ndarray | None = None,
) -> State:
    """`maximise` for a batch of this problem, among the fits whose curves do not cross.

    `starts` is choices × members × parameters, and its last choice must not cross. Each member
    stays at its start along its `held` directions.
    """
    objective, layout = objective or problem.objective(), problem.model.layout
    if not problem.model.needs_barrier:
        return climb(layout, objective, starts, rules, held)
    solution = climb(layout, objective, starts, replace(rules, iterations=barrier.FREE_STEPS), held)
    unsettled = np.isin(solution.status, (Status.STALLED, Status.EXHAUSTED))
    started = solution.status != Status.UNDEFINED
    again = np.flatnonzero(unsettled | (started & crosses(problem, solution.params)))
    if again.size:
        _follow_barrier(problem, objective, held, starts[::-1, again], again, solution)
    return solution


def _follow_barrier(
    problem: Problem,
    objective: Objective,
    held: np.ndarray | None,
    starts: np.ndarray,
    members: np.ndarray,
    solution: State,
) -> None:
    """Solve `members` under an ever weaker barrier, and put their results in `solution`."""
    layout, wall, weights = problem.model.layout, _wall(problem), problem.sample.weights
    lightest = weights[weights > 0].min()
    for stage, strength in enumerate(barrier.STRENGTHS):
        rules = barrier.rules(strength, lightest)
        walled = among(added(objective, wall, strength), members)
        own = None if held is None else held[members]
        step = climb(layout, walled, starts, rules, own)
        solution.iterations[members] += step.iterations
        usable = has_settled(step)
        if stage == 0:
            solution.status[members] = step.status
        members, params = members[usable], step.params[usable]
        if not members.size:
            return
        value, gradient, information = objective(params, members, 2)
        if remote_scale(layout):
            information = information_amid_data(layout, gradient, information)
        # The barrier's own information is infinite in the limit, as if the curves were known to
        # touch. Scaled once more, it is the finite part that the empty level's scores would add.
        missing = strength**2 * wall(params, members, 2).information.matrix
        evaluation = Evaluation(value, gradient, Dense(information.matrix + missing))
        going = (value - solution.value[members] > barrier.SETTLED) | (stage == 0)
        # The path is nearly linear in the barrier's strength.
        ahead = params + (params - solution.params[members]) / 20 * (stage > 0)
        reached = take(solution, members).at(params, evaluation)
        touching = np.abs(gradient_amid_data(layout, params, gradient)).max(1) > AT_REST
        put(solution, members, reached._replace(status=step.status[usable], on_boundary=touching))
        members, starts = members[going], np.stack([ahead[going], params[going]])
        if not members.size:
            return
