"""Newton's method with step halving, as pure functions of a batch's state.

`init`, `plan`, `step` and `done` take NumPy or JAX arrays. `maximise` drives them from the host,
which suits streams, progress bars and Ctrl-C; `maximise_traced` drives them inside JAX.

See Boyd and Vandenberghe (2004), Convex Optimization, section 9.5.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxord import progress
from jaxord.engine.arrays import namespace, put, select, take
from jaxord.engine.solver.information import Evaluation, Information

Objective = Callable[[Any, Any, int], Evaluation]
"""`objective(params, members, order)`: derivatives up to `order` for those members of the batch."""


class Status(IntEnum):
    RUNNING = 0
    CONVERGED = 1
    FLAT = 2
    """The value has stopped rising, but not at a peak: there is separation, or a ridge."""
    STALLED = 3
    EXHAUSTED = 4
    UNDEFINED = 5


_RUNNING, _CONVERGED, _FLAT, _STALLED, _EXHAUSTED, _UNDEFINED = np.array(list(Status))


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


class State(NamedTuple):
    """Where each member of a batch is, and the step that it will try next."""

    params: Any
    value: Any
    gradient: Any
    information: Information
    status: Any
    iterations: Any
    on_boundary: Any
    """Whether a constraint holds it back from a higher value. The caller that imposes it says."""
    direction: Any
    fraction: Any
    """How much of `direction` to try."""
    gain: Any
    """What the whole step promises, in twice the log-likelihood: the squared Newton decrement."""
    idle: Any
    """Steps in a row that promised next to nothing."""
    curvatures: Any
    """The information's diagonal when the last step was planned."""

    def at(self, params: Any, evaluation: Evaluation) -> State:
        return self._replace(params=params, **evaluation._asdict())


def init(params: Any, evaluation: Evaluation) -> State:
    """The state at `params` (members × parameters), before any step is planned."""
    xp, count = namespace(evaluation.value), len(params)
    return State(
        params,
        *evaluation,
        status=xp.where(_is_finite(evaluation), _RUNNING, _UNDEFINED),
        iterations=xp.zeros(count, int),
        on_boundary=xp.zeros(count, bool),
        direction=xp.zeros(params.shape),
        fraction=xp.ones(count),
        gain=xp.zeros(count),
        idle=xp.zeros(count, int),
        curvatures=xp.zeros(params.shape),
    )


def plan(state: State, rules: Rules) -> State:
    """Find each member's next step. One that is short enough is taken at once, and is the last."""
    xp = namespace(state.value)
    solved, definite = state.information.solve(state.gradient[:, :, None])
    direction = solved[:, :, 0]
    length = _length(direction, state.params)
    gain = (direction * state.gradient).sum(1)
    rounding = 1e-20 * abs(state.value)
    # With nearly collinear columns, rounding alone keeps the step above the tolerance.
    short = (length < rules.tolerance) | ((length < 1e-4) & (gain < rounding))
    # An extreme row holds the steps short until it is fitted, which shows as melting curvature.
    curvatures = abs(state.information.curvatures())
    steady = (curvatures > 0.6 * state.curvatures).all(1)
    converged = definite & steady & short & (gain < xp.maximum(rules.gain, rounding))
    negligible = gain < xp.maximum(1e-9, 1e-14 * abs(state.value))
    idle = xp.where(negligible & ((length > 1e-3) | ~definite), state.idle + 1, 0)
    status = xp.where(state.iterations >= rules.iterations, _EXHAUSTED, state.status)
    status = xp.where(idle > 3, _FLAT, status)
    fraction = _secant_fraction(state) if rules.scoring else 1
    return state._replace(
        params=xp.where(converged[:, None], state.params + direction, state.params),
        value=xp.where(converged, state.value + gain / 2, state.value),
        status=xp.where(converged, _CONVERGED, status),
        direction=direction,
        fraction=xp.minimum(fraction, rules.longest_step / length),
        gain=gain,
        idle=idle,
        curvatures=curvatures,
    )


def step(evaluate: Callable[[Any], Evaluation], state: State, rules: Rules) -> State:
    """Take each member's step and plan its next, or halve the step if it would be worse."""
    xp = namespace(state.value)
    move = state.fraction[:, None] * state.direction
    trial = state.params + move
    evaluation = evaluate(trial)
    slack = np.log(100) if rules.scoring else 1e-13 * (abs(state.value) + 1)
    accepted = _is_finite(evaluation) & (evaluation.value >= state.value - slack)
    moved = state.at(trial, evaluation)._replace(iterations=state.iterations + 1)
    stopped = xp.where(state.idle > 0, _FLAT, _STALLED)
    status = xp.where(_length(move, trial) > 1e-11, state.status, stopped)
    halved = state._replace(fraction=state.fraction / 2, status=status)
    return select(accepted, plan(select(accepted, moved, state), rules), halved)


def done(state: State) -> Any:
    return state.status != _RUNNING


def has_settled(state: State) -> Any:
    """Whether each member has reached a peak, or a limit that it cannot tell from one."""
    return (state.status == _CONVERGED) | (state.status == _FLAT)


def maximise(objective: Objective, start: np.ndarray, rules: Rules | None = None) -> State:
    """Maximise each member's objective from its row of `start`. Only those not done are computed.

    `start` may stack several choices on a leading axis. Each member takes the first at which its
    objective is defined.
    """
    rules = rules or Rules()
    with progress.task("Newton steps") as advance, np.errstate(all="ignore"):
        state = _first_defined(objective, start.reshape(-1, *start.shape[-2:]))
        state = _on_running(state, lambda part, members: plan(part, rules))

        def stepped(part: State, members: np.ndarray) -> State:
            return step(lambda params: objective(params, members, 2), part, rules)

        while not done(state).all():
            state = _on_running(state, stepped)
            advance(1)
    return jax.tree.map(_writable, state)


def maximise_traced(evaluate: Callable[[Any], Evaluation], start: Any, rules: Rules) -> State:
    """`maximise` as one JAX computation, from a single choice of `start`."""
    # The first step has no length. So the objective is compiled once, inside the loop.
    blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(evaluate, start))
    state = init(start, blank)
    state = state._replace(value=state.value - np.inf, iterations=state.iterations - 1)
    state = jax.lax.while_loop(
        lambda state: ~done(state).all(),
        lambda state: select(done(state), state, step(evaluate, state, rules)),
        state,
    )
    status = jnp.where(state.iterations < 0, _UNDEFINED, state.status)
    return state._replace(status=status, iterations=jnp.maximum(state.iterations, 0))


def _first_defined(objective: Objective, starts: np.ndarray) -> State:
    first, *others = starts
    everyone = np.arange(len(first))
    state = take(init(first, objective(first, everyone, 2)), everyone)  # a copy, to write into
    for params in others:
        lost = everyone[(state.status == _UNDEFINED) & np.isfinite(params).all(1)]
        if lost.size:
            again = init(params[lost], objective(params[lost], lost, 2))
            defined = again.status == _RUNNING
            state = put(state, lost[defined], take(again, defined))
    return state


def _on_running(state: State, change: Callable[[State, np.ndarray], State]) -> State:
    members = np.flatnonzero(~done(state))
    if len(members) == len(state.status):
        return change(state, members)
    if not members.size:
        return state
    return put(jax.tree.map(_writable, state), members, change(take(state, members), members))


def _writable(array: np.ndarray) -> np.ndarray:
    """What a kernel returns is read-only."""
    return array if array.flags.writeable else array.copy()


def _is_finite(evaluation: Evaluation) -> Any:
    xp = namespace(evaluation.value)
    derivatives = xp.concatenate([evaluation.gradient, evaluation.information.curvatures()], axis=1)
    return xp.isfinite(evaluation.value) & xp.isfinite(derivatives).all(1)


def _length(move: Any, params: Any) -> Any:
    return (abs(move) / namespace(params).maximum(1, abs(params))).max(1, initial=0)


def _secant_fraction(state: State) -> Any:
    """The fraction of the last step at which the slope along it would have been zero."""
    fall = state.gain - (state.gradient * state.direction).sum(1)
    ideal = state.fraction * state.gain / fall
    return namespace(fall).where(fall > 0, ideal.clip(0.01, 1.5), 1)
