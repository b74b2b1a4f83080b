"""Newton's method inside a kernel, on rows that stay on the device, from a start that is near."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxord.engine.likelihoods.assembly import assemble
from jaxord.engine.likelihoods.derivatives import Sums, block_sums
from jaxord.engine.likelihoods.slots import Inputs, RowModel
from jaxord.engine.likelihoods.snapshot import Snapshot
from jaxord.engine.solver.information import Evaluation
from jaxord.engine.solver.linear import solve_definite
from jaxord.engine.solver.newton import Rules, State, maximise_traced
from jaxord.engine.solver.objectives import constrained


def maximise_rows(
    model: RowModel,
    total: Callable[..., Sums],
    maps: tuple[Array, Array],
    start: Array,
    rules: Rules,
    rough_steps: int,
) -> State:
    """`total(function, params, order)` sums over the blocks. `maps` are as in `constrained`.

    The first steps are in single precision, which is quicker. They only move the start.
    """

    def evaluate(function: Any, free: Array) -> Evaluation:
        def likelihood(params: Array, members: Any, order: int) -> Evaluation:
            return assemble(model, total(function, params, order))

        return constrained(likelihood, *maps)(free, None, 2)

    def rough_step(_: Any, free: Array) -> Array:
        _, gradient, information = evaluate(_rough_sums, free)
        step, definite = solve_definite(information.matrix, gradient[:, :, None], 0)
        is_short = definite & (abs(step).max((1, 2)) < 1)
        return jnp.where(is_short[:, None], free + step[:, :, 0], free)

    if not isinstance(model.log_prob, Snapshot):  # that has its precision built in
        start = jax.lax.fori_loop(0, rough_steps, rough_step, start)
    return maximise_traced(lambda free: evaluate(block_sums, free), start, rules)


def _rough_sums(
    model: RowModel, params: Array, inputs: Inputs, y: Array, weights: Array, order: int
) -> Sums:
    params, inputs, weights = _as(np.float32, (params, inputs, weights))
    with jax.default_matmul_precision("float32"):  # a card would keep fewer digits still
        return _as(np.float64, block_sums(model, params, inputs, y, weights, order))


def _as(dtype: Any, arrays: Any) -> Any:
    return jax.tree.map(lambda array: array.astype(dtype), arrays)
