"""Replicates that are drawn and solved in one kernel, on a matrix that stays on the device."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxord.engine.arrays import power_of_two_above, power_of_two_below, take
from jaxord.engine.columns import inner_products
from jaxord.engine.execution.compilation import Kernel
from jaxord.engine.execution.devices import in_parallel
from jaxord.engine.execution.drawing import Drawn, draw
from jaxord.engine.likelihoods.assembly import assemble
from jaxord.engine.likelihoods.derivatives import block_sums, row_scores
from jaxord.engine.likelihoods.rows import RowLikelihood, maximise_rows, sum_rows
from jaxord.engine.likelihoods.slots import Inputs, RowModel, indicators
from jaxord.engine.solver.newton import Rules, State

_CPU_MEMBERS, _CPU_WEIGHTS = (16, 64), 1 << 19
_MOST_MEMBERS, _WEIGHTS_ON_A_CARD = 2048, 1 << 27


class Start(NamedTuple):
    """The whole sample's fit. `basis` and `fixed` are as in `constrained`."""

    free: Any
    covariance: Any
    basis: Any
    fixed: Any


class _Task(NamedTuple):
    model: RowModel
    function: Any
    rules: Rules
    levels: int
    parts: int


def solve_resident(
    rows: RowLikelihood, drawn: Drawn, start: Start, members: range, rules: Rules, levels: int
) -> Iterator[tuple[range, State, np.ndarray]]:
    """By batches, spread over the devices: the members, their states, and the levels they have.

    No steps are spent on a replicate that has lost a level.
    """
    placement, chunk = rows.matrix.placement, rows.matrix.only_chunk
    assert chunk is not None

    def arrays(device: Any, first: int, count: int) -> tuple[Any, ...]:
        data = rows.matrix.blocks_on(device, chunk), *rows.vectors(device, chunk, 0), chunk.blocks
        return start, rows.selections, data, drawn.arrays(device, first, count)

    if placement.on_cpu:
        count = int(np.clip(power_of_two_below(_CPU_WEIGHTS // rows.matrix.rows), *_CPU_MEMBERS))
    else:
        room = _WEIGHTS_ON_A_CARD // (chunk.plan.capacity * chunk.plan.block_rows)
        share = power_of_two_above(-(-len(members) // placement.workers))
        count = min(share, power_of_two_below(room), _MOST_MEMBERS)
    task, device = _Task(rows.model, drawn.function, rules, levels, 1), placement.device(0)
    while (excess := placement.excess(_solve, task, *arrays(device, 0, count))) > 1:
        if count == 1:
            task = task._replace(parts=chunk.plan.more_parts(task.parts, excess))
        count = max(1, count // excess)

    def solved(first: int) -> tuple[range, State, np.ndarray]:
        batch = range(first, min(first + count, members.stop))
        device = placement.device((first - members.start) // count)
        state, present = take(
            _solve(device, task, *arrays(device, first, count)), slice(len(batch))
        )
        return batch, state, present

    return in_parallel(solved, members[::count], placement.workers)


@Kernel
def _solve(task: _Task, start: Start, columns: Any, data: Any, stream: Any) -> tuple[State, Array]:
    x, own_y, own_weights, blocks = data
    block_rows = own_y.shape[2]

    def blocked(values: Array) -> Array:
        capacity = min(len(own_y), -(-values.shape[1] // block_rows))
        values = values[:, : capacity * block_rows]
        values = jnp.pad(values, [(0, 0), (0, capacity * block_rows - values.shape[1])])
        return values.reshape(-1, capacity, block_rows).swapaxes(0, 1)

    drawn_weights, drawn_y = draw(task.function, *stream)
    y = own_y if drawn_y is None else blocked(drawn_y)
    weights = own_weights if drawn_weights is None else blocked(drawn_weights)

    def total(function: Any, params: Array, *settings: Any) -> Any:
        static = function, task.model, settings, task.parts
        return sum_rows(static, params, columns, x, y, weights, blocks)

    full = start.basis @ start.free + start.fixed
    scores, by_level = total(_first_order, full[None], task.levels)
    near = start.free + scores @ start.basis @ start.covariance
    near = jnp.where((by_level > 0).all(1, keepdims=True), near, np.nan)
    state = maximise_rows(task.model, total, (start.basis, start.fixed), near, task.rules)
    return state, by_level > 0


def _first_order(
    model: RowModel, params: Array, inputs: Inputs, y: Array, weights: Array, levels: int
) -> tuple[Array, Array]:
    """Each member's gradient at the shared `params`, and its weight at each level."""
    at_level = indicators(y, levels, weights.dtype)
    if len(y) > 1:
        sums = block_sums(model, params.repeat(len(y), axis=0), inputs, y, weights, 1)
        return assemble(model, sums).gradient, at_level @ weights[0]
    scores = row_scores(model, params, inputs, y, weights)
    scores = jnp.where(jnp.isfinite(scores), scores, 0)
    return inner_products(weights, scores), inner_products(weights, at_level[0])
