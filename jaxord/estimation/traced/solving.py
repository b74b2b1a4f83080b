"""Newton's method on plain arrays, whole under `jit` and `vmap`, and differentiated implicitly."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxord.engine.arrays import already, select, where_needed
from jaxord.engine.likelihoods.slots import RowModel, totals_by_level
from jaxord.engine.likelihoods.traced_rows import TracedRows
from jaxord.engine.solver import barrier
from jaxord.engine.solver.information import Dense
from jaxord.engine.solver.newton import Objective, Rules, State, has_settled, maximise_traced
from jaxord.engine.solver.newton import Status as Step
from jaxord.engine.solver.objectives import added, composed, constrained, penalised
from jaxord.estimation.layout import Maps
from jaxord.estimation.remote_scale import without_offset
from jaxord.estimation.starts import PULL, ROUGH, searched
from jaxord.estimation.traced.design import Design
from jaxord.estimation.traced.diagnosis import Status, diagnose
from jaxord.estimation.traced.empty_levels import Renumbering, renumbering
from jaxord.estimation.traced.scaling import centres_and_scales
from jaxord.models.base.search import PilotFit

_RULES = Rules(tolerance=1e-7)
_NO_INFORMATION = 1e13
"""A variance, on scaled columns and with weights of about one."""
_ONE = np.zeros(1, int)


class Solution(NamedTuple):
    """What `core.fit` returns. It is a pytree, so `vmap` gives each field a leading axis.

    Attributes:
        params: The estimates. One that the data do not fix is ±inf or NaN.
        vcov: Their covariance, from the observed information.
        loglik: The log-likelihood at the estimates, or its limit.
        converged: Whether every estimate is finite.
        status: A `core.Status`, as a number.
    """

    params: Array
    vcov: Array
    loglik: Array
    converged: Array
    status: Array


class Hints(NamedTuple):
    """What is known beforehand: `params` near the estimates, or NaN, and the columns' sizes."""

    params: Any
    centres: Any
    scales: Any


@dataclass(frozen=True, eq=False)
class _Problem:
    """The model on centred columns. Its free parameters are scaled as a `Layout`'s are."""

    design: Design
    rows: TracedRows
    centres: Array
    scales: Array
    levels: Renumbering | None

    @property
    def maps(self) -> Maps:
        return self.design.layout.maps(self.centres, self.scales)

    @property
    def centred_slot(self) -> str | None:
        return self.design.spec.shifted_slot

    @property
    def unused(self) -> tuple[Array, Array]:
        layout = self.design.layout
        if self.levels is None:
            return jnp.zeros(layout.size, bool), jnp.zeros(layout.size)
        return self.levels.set_aside(layout)

    @property
    def to_full(self) -> tuple[Array, Array]:
        layout, (unused, far) = self.design.layout, self.unused
        basis = layout.maps(self.centres, self.scales, bool(self.centred_slot)).basis
        return basis * ~unused, layout.fixed + basis @ far

    @property
    def shifts(self) -> Array:
        """What each free parameter's centre takes from the `centred_slot`."""
        assert self.centred_slot is not None
        return self.maps.basis[self.design.layout.position(self.centred_slot, 0)[0]]

    @property
    def rescales_offset(self) -> bool:
        """Centring a scale rescales all that it divides."""
        return bool(self.design.spec.scale_slot) and self.design.coding.offset is not None

    def full(self, free: Array) -> Array:
        basis, fixed = self.to_full
        if self.rescales_offset:
            fixed = fixed.at[self.design.layout.offset].set(jnp.exp(-self.shifts @ free))
        return basis @ free + fixed

    def on_free(self, rows: TracedRows) -> Objective:
        if not self.rescales_offset:
            return constrained(rows, *self.to_full)

        def mapping(points: Array, members: Any) -> tuple[Array, Array, Any]:
            def bend(gradients: Array) -> Array:
                return jax.vmap(jax.hessian(lambda free, g: g @ self.full(free)))(points, gradients)

            return jax.vmap(self.full)(points), jax.vmap(jax.jacfwd(self.full))(points), bend

        return composed(rows, mapping)

    def params(self, free: Array) -> Array:
        if self.centred_slot:
            slots = self.design.layout.free_slots
            free = self.design.spec.uncentred(free, slots, self.shifts @ free)
        return self.maps.report @ free

    def cold_start(self) -> Array:
        """As if the levels were equally common, since a family's starts are not traceable."""
        layout, levels = self.design.layout, self.design.spec.levels
        shares, offset = np.full(levels, 1 / levels), self.design.coding.offset
        start = layout.free(layout.cold_start(shares))
        if offset is not None:
            mean = self.rows.x[offset] @ self.rows.weights / self.rows.weights.sum()
            start = start + mean * (layout.free(layout.cold_start(shares, 1.0)) - start)
        return start * ~self.unused[0]

    def objective(self) -> Objective:
        likelihood = self.on_free(self.rows)
        return penalised(likelihood, 1.0 * self.unused[0], jnp.zeros(len(self.unused[0])))

    @property
    def log_gaps(self) -> RowModel:
        return barrier.log_gaps(self.rows.model, self.design.spec.scale_slot)

    def wall(self) -> Objective:
        return self.on_free(replace(self.rows, model=self.log_gaps))

    def total(self, free: Array, model: RowModel) -> Array:
        """A plain sum, whose derivative in a weight is right even where that weight is zero."""
        return replace(self.rows, model=model).terms(self.full(free)).sum()


def solve(
    design: Design, matrix: Array, y: Array, weights: Array, hints: Hints | None = None
) -> Solution:
    """`matrix` is columns × rows, with the constant first."""
    valid = (weights == 0) | ((weights > 0) & (y >= 0) & (y < design.spec.levels))
    matrix, weights = without_padding(matrix, weights)
    # The stopping rules expect weights of about one.
    unit = jax.lax.stop_gradient(weights.sum() / (weights > 0).sum())
    live = _problem(design, matrix, y.clip(0, design.spec.levels - 1), weights / unit, hints)
    frozen = replace(live, rows=live.rows.frozen())
    state, strength = _maximised(frozen, _warm(frozen, hints.params) if hints else _start(frozen))
    free = state.params[0]
    if design.forbids_crossing:  # the barrier's own curvature would drown a flat direction
        state = state._replace(information=Dense(_information(frozen, free, strength)[None]))
    signs, stiffness, status = diagnose(
        frozen.objective(),
        jax.vmap(lambda point: frozen.total(point, frozen.rows.model)),
        state,
        frozen.cold_start(),
        frozen.params,
        None if design.spec.is_linear else lambda ways: _score_products(frozen, free, ways),
    )
    stiffness += jnp.diag(1.0 * frozen.unused[0])
    free = _differentiable(live, free, strength, stiffness)
    information = already(state.information.dense()[0], _information(live, free, strength))
    params, vcov = live.params(free), _covariance(live, free, information + stiffness) / unit
    loglik = already(state.value[0], live.total(free, live.rows.model))
    if design.spec.is_linear:
        # Rounding in heavy rows can stop a slope that only light ones inform, short of infinity.
        is_lost = jnp.diag(vcov) * unit > _NO_INFORMATION * (frozen.maps.report**2).sum(1)
        is_lost &= (signs == 0) & (status == Status.CONVERGED)
        signs = jnp.where(is_lost, np.nan, signs)
        status = jnp.where(is_lost.any(), Status.UNIDENTIFIED, status)
    if live.levels is not None:
        positions, ends = live.levels.reported(design.layout)
        params, vcov = params[positions], vcov[positions][:, positions]
        signs = jnp.where(ends == 0, signs[positions], ends)
        status = jnp.where(
            (status == Status.CONVERGED) & (ends != 0).any(), Status.SEPARATED, status
        )
    status = jnp.where(valid.all(), status, Status.NOT_CONVERGED)
    failed = status == Status.NOT_CONVERGED
    finite = (signs == 0) & ~failed
    return Solution(
        jnp.where(finite, params, jnp.where(failed, np.nan, signs * np.inf)),
        jnp.where(finite & finite[:, None], vcov, np.nan),
        jnp.where(failed, np.nan, loglik * unit),
        status == Status.CONVERGED,
        status.astype(np.int32),
    )


def without_padding(matrix: Array, weights: Array) -> tuple[Array, Array]:
    """A row with no weight may hold NaN. It then has no derivatives either."""
    padding = (weights == 0) & ~jnp.isfinite(matrix).all(0)
    return jnp.where(padding, 0, matrix), jnp.where(padding, 0, weights)


def _problem(
    design: Design, matrix: Array, y: Array, weights: Array, hints: Hints | None
) -> _Problem:
    layout = design.layout
    is_predictor = np.isin(np.arange(len(matrix)), sum(design.coding.formulas.values(), ()))
    centres, scales = (
        hints[1:] if hints else centres_and_scales(*jax.lax.stop_gradient((matrix, weights)))
    )
    centres, scales = jnp.where(is_predictor, centres, 0), jnp.where(is_predictor, scales, 1)
    levels = None
    if design.spec.is_cumulative and layout.size == len(layout.parameters):
        levels = renumbering(totals_by_level(y, weights, design.spec.levels))
    y = y if levels is None else levels.outcomes(y)
    rows = TracedRows(layout.rows, layout.columns, matrix - centres[:, None], y, weights)
    return _Problem(design, rows, centres, scales, levels)


def _newton(objective: Objective, starts: Array, rules: Rules) -> State:
    return maximise_traced(lambda free: objective(free, np.arange(len(free)), 2), starts, rules)


def _rough(problem: _Problem, starts: Array) -> Array:
    """The best of rough fits, which a weak pull to the cold start keeps finite."""
    cold = problem.cold_start()
    state = _newton(penalised(problem.objective(), jnp.full(len(cold), PULL), cold), starts, ROUGH)
    return state.params[jnp.argmax(jnp.where(state.status == Step.UNDEFINED, -np.inf, state.value))]


def _start(problem: _Problem) -> Array:
    design, rows, cold = problem.design, problem.rows, problem.cold_start()
    if problem.rescales_offset:
        return _rough(problem, jnp.stack([cold, cold + without_offset(problem.shifts)]))
    if design.spec.pilot is None:
        return cold
    layout = design.pilot.layout
    pilot = replace(
        problem, design=design.pilot, rows=replace(rows, model=layout.rows, columns=layout.columns)
    )
    flat = pilot.cold_start()[None]
    information = pilot.objective()(flat, _ONE, 2).information.matrix[0]
    counts = totals_by_level(rows.y, rows.weights, design.spec.levels)
    shares = jnp.maximum(counts, 0.5) / counts.sum()
    fitted = PilotFit(_rough(pilot, flat), information, shares, (rows.weights > 0).sum())
    search, slots = design.spec.search(fitted), design.layout.free_slots
    own = None if design.coding.offset is None else problem.objective()

    def best(_: Array) -> Array:
        return searched(search, slots, len(rows.y), pilot.objective(), own, _newton)[None]

    first = search.free(search.starts[:1], _ONE, slots)
    return where_needed(~search.is_clear[None] | (own is not None), best, first, first)[0]


def _warm(problem: _Problem, params: Array) -> Array:
    """The free parameters that are `params`, unless those are NaN or do not suit the data."""
    usual, spec = _start(problem), problem.design.spec
    if not spec.is_linear or problem.design.layout.rows.may_cross:
        return usual
    free = jnp.linalg.solve(problem.maps.report, params)
    return jnp.where(jnp.isfinite(free).all() & ~problem.unused[0].any(), free, usual)


def _maximised(problem: _Problem, start: Array) -> tuple[State, Array]:
    """The last state, and the strength of the barrier that kept its curves apart, or zero."""
    objective, start = problem.objective(), start[None]
    if not problem.design.forbids_crossing:
        return _newton(objective, start, _RULES), jnp.zeros(())
    wall, weights = problem.wall(), problem.rows.weights
    state = _newton(objective, start, replace(_RULES, iterations=barrier.FREE_STEPS))
    uncrossed = jnp.isfinite(problem.total(state.params[0], problem.log_gaps))
    lightest = weights.min(where=weights > 0, initial=1)

    def weaken(loop: tuple[Any, ...]) -> tuple[Any, ...]:
        stage, _, last, _ = loop
        strength = jnp.asarray(barrier.STRENGTHS)[stage]
        starts = jnp.where(stage == 0, start, last.params)
        state = _newton(added(objective, wall, strength), starts, barrier.rules(strength, lightest))
        state = state._replace(value=problem.total(state.params[0], problem.rows.model)[None])
        rising = (stage == 0) | (state.value[0] - last.value[0] > barrier.SETTLED)
        going = rising & has_settled(state)[0] & (stage + 1 < len(barrier.STRENGTHS))
        return stage + 1, going, select(has_settled(state) | (stage == 0), state, last), strength

    loop = (0, ~(uncrossed & has_settled(state)[0]), state, jnp.zeros(()))
    return jax.lax.while_loop(lambda loop: loop[1], weaken, loop)[2:]


def _score_products(problem: _Problem, free: Array, directions: Array) -> Array:
    scores = problem.rows.scores(problem.full(free)) @ jax.jacfwd(problem.full)(free)
    products = (scores.T * problem.rows.weights) @ scores + jnp.diag(1.0 * problem.unused[0])
    return directions.T @ products @ directions


def _differentiable(problem: _Problem, free: Array, strength: Array, stiffness: Array) -> Array:
    """`free`, as a root of the score equations, which the implicit function theorem moves."""

    def maximand(point: Array) -> Array:
        total = problem.total(point, problem.rows.model)
        if problem.design.forbids_crossing:
            total += strength * problem.total(point, problem.log_gaps)
        return total - (point - free) @ stiffness @ (point - free) / 2

    def solve_linear(linear: Any, right: Array) -> Array:
        return jnp.linalg.solve(jax.jacfwd(linear)(right), right)

    return jax.lax.custom_root(jax.grad(maximand), free, lambda _, root: root, solve_linear)


def _information(problem: _Problem, free: Array, strength: Array) -> Array:
    """Where curves touch, it includes the squared force that holds them apart."""
    information = problem.objective()(free[None], _ONE, 2).information.matrix[0]
    if problem.design.forbids_crossing:
        information += strength**2 * problem.wall()(free[None], _ONE, 2).information.matrix[0]
    return information


def _covariance(problem: _Problem, free: Array, information: Array) -> Array:
    jacobian = jax.jacfwd(problem.params)(free)
    covariance = jacobian @ jnp.linalg.solve(information, jacobian.T)
    return (covariance + covariance.T) / 2
