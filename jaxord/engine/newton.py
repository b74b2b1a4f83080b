"""The one driver: Newton's method with step halving, over a batch with a status per member."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from jaxord import progress
from jaxord.engine.information import Evaluation, Information

Objective = Callable[[np.ndarray, np.ndarray, int], Evaluation]
"""`objective(params, members, order)`: derivatives up to `order` for those members of the batch."""


class Status(IntEnum):
    RUNNING = 0
    CONVERGED = 1
    FLAT = 2
    """The value has stopped rising, but not at a peak: there is separation, or a ridge."""
    STALLED = 3
    EXHAUSTED = 4
    UNDEFINED = 5


@dataclass(frozen=True)
class Rules:
    """When to stop, and what to accept. Parameters are scaled so that 1 is a large change."""

    tolerance: float = 1e-6
    """A Newton step this short is the last. It is taken, so the error is about its square."""
    gain: float = 1e-7
    """The last step must also promise no more than this, in twice the log-likelihood."""
    iterations: int = 200
    longest_step: float = 5.0
    scoring: bool = False
    """The information is only roughly the gradient's slope, and the value only a guide.

    Each step is then scaled by how far the last one fell short or overshot.
    """


@dataclass
class Solution:
    params: np.ndarray
    value: np.ndarray
    gradient: np.ndarray
    information: Information
    status: np.ndarray
    iterations: np.ndarray
    constrained: np.ndarray
    """Whether a constraint holds it back from a higher value. The caller that imposes it says."""

    def move(
        self, members: np.ndarray, params: np.ndarray, found: Evaluation, accepted: np.ndarray
    ) -> np.ndarray:
        """Put the accepted ones of `members` at `params`, and return them."""
        moved = members[accepted]
        self.params[moved], self.value[moved] = params[accepted], found.value[accepted]
        self.gradient[moved] = found.gradient[accepted]
        self.information.put(moved, found.information.take(accepted))
        return np.asarray(moved)


def maximise(objective: Objective, start: np.ndarray, rules: Rules | None = None) -> Solution:
    """Maximise each member's objective from its row of `start`.

    `start` may stack several choices on a leading axis. Each member takes the first at which its
    objective is defined.
    """
    rules = rules or Rules()
    first, *fallbacks = start.reshape(-1, *start.shape[-2:])
    count = len(first)
    everyone = np.arange(count)
    with progress.task("Newton steps") as advance, np.errstate(all="ignore"):
        found = objective(first, everyone, 2)
        state = Solution(
            np.array(first),
            np.array(found.value),
            np.array(found.gradient),
            found.information.take(everyone),
            np.where(_finite(found), Status.RUNNING, Status.UNDEFINED),
            np.zeros(count, int),
            np.zeros(count, bool),
        )
        for choice in fallbacks:
            lost = everyone[(state.status == Status.UNDEFINED) & np.isfinite(choice).all(1)]
            if lost.size:
                found = objective(choice[lost], lost, 2)
                state.status[state.move(lost, choice[lost], found, _finite(found))] = Status.RUNNING
        search = _Search(
            step=np.zeros(first.shape),
            fraction=np.ones(count),
            gain=np.zeros(count),
            idle=np.zeros(count, int),
            curvatures=np.zeros(first.shape),
        )
        moved = everyone[state.status == Status.RUNNING]
        while True:
            _plan(state, search, moved, rules)
            running = everyone[state.status == Status.RUNNING]
            if not running.size:
                return state
            moved = _try_steps(objective, state, search, running, rules)
            advance(1)


@dataclass
class _Search:
    step: np.ndarray
    fraction: np.ndarray
    gain: np.ndarray
    idle: np.ndarray
    """Steps in a row that promised next to nothing."""
    curvatures: np.ndarray
    """The information's diagonal before the last step."""


def _finite(found: Evaluation) -> np.ndarray:
    derivatives = np.hstack([found.gradient, found.information.curvatures()])
    return np.asarray(np.isfinite(found.value) & np.isfinite(derivatives).all(1))


def _length(step: np.ndarray, params: np.ndarray) -> np.ndarray:
    return np.asarray((np.abs(step) / np.maximum(1, np.abs(params))).max(1, initial=0))


def _secant_fraction(search: _Search, members: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    """The fraction of the last step at which the slope along it would have been zero."""
    fall = search.gain[members] - (gradient * search.step[members]).sum(1)
    ideal = search.fraction[members] * search.gain[members] / fall
    return np.where(fall > 0, np.clip(ideal, 0.01, 1.5), 1)


def _plan(state: Solution, search: _Search, members: np.ndarray, rules: Rules) -> None:
    """Find the next step of members that have moved, or finish them."""
    if not members.size:
        return
    gradient = state.gradient[members]
    information = state.information.take(members)
    solved, definite = information.solve(gradient[:, :, None])
    step = solved[:, :, 0]
    size = _length(step, state.params[members])
    gain = (step * gradient).sum(1)
    magnitude = np.abs(state.value[members])
    # With nearly collinear columns, rounding alone keeps the step above the tolerance.
    short = (size < rules.tolerance) | ((size < 1e-4) & (gain < 1e-20 * magnitude))
    # An extreme row holds the steps short until it is fitted, which shows as melting curvature.
    curvatures = np.abs(information.curvatures())
    steady = (curvatures > 0.6 * search.curvatures[members]).all(1)
    search.curvatures[members] = curvatures
    done = definite & steady & short & (gain < np.maximum(rules.gain, 1e-20 * magnitude))
    negligible = (gain < np.maximum(1e-9, 1e-14 * magnitude)) & ((size > 1e-3) | ~definite)
    search.idle[members] = np.where(negligible, search.idle[members] + 1, 0)
    fraction = _secant_fraction(search, members, gradient) if rules.scoring else 1
    search.step[members], search.gain[members] = step, gain
    search.fraction[members] = np.minimum(fraction, rules.longest_step / size)
    state.params[members[done]] += step[done]
    state.value[members[done]] += gain[done] / 2
    state.status[members[state.iterations[members] >= rules.iterations]] = Status.EXHAUSTED
    state.status[members[search.idle[members] > 3]] = Status.FLAT
    state.status[members[done]] = Status.CONVERGED


def _try_steps(
    objective: Objective, state: Solution, search: _Search, members: np.ndarray, rules: Rules
) -> np.ndarray:
    """Take each member's step if it is no worse, or halve it. Return those that moved."""
    step = search.fraction[members, None] * search.step[members]
    trial, before = state.params[members] + step, state.value[members]
    size = _length(step, trial)
    found = objective(trial, members, 2)
    slack = np.log(100) if rules.scoring else 1e-13 * (np.abs(before) + 1)
    better = _finite(found) & (found.value >= before - slack)
    moved = state.move(members, trial, found, better)
    refused = members[~better]
    state.iterations[moved] += 1
    search.fraction[refused] /= 2
    stuck = refused[~(size[~better] > 1e-11)]
    state.status[stuck] = np.where(search.idle[stuck] > 0, Status.FLAT, Status.STALLED)
    return moved
