"""Fits that differ in one column of a resident matrix, and in the rows which that lacks."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxord.engine.arrays import bucket, each_member, power_of_two_above, take
from jaxord.engine.execution.building import aligned
from jaxord.engine.execution.compilation import Kernel
from jaxord.engine.execution.devices import in_parallel
from jaxord.engine.likelihoods.rows import RowLikelihood, maximise_rows, sum_rows
from jaxord.engine.solver.newton import Rules, Status

_RULES = Rules(tolerance=1e-7, iterations=15)
_CPU_MEMBERS, _MOST_MEMBERS, _MOST_VALUES = 16, 256, 1 << 24


class Solved(NamedTuple):
    """For the column centred and divided by `scale`. `free` is NaN if it did not converge."""

    free: Any
    covariance: Any
    scale: Any
    low: Any
    high: Any
    total_weight: Any


def solve_with_each(
    rows: RowLikelihood, column: int, values: Sequence[np.ndarray], maps: Any, start: np.ndarray
) -> Iterator[Solved]:
    """By batches, with each of `values` as that `column`. `maps` is the basis and what is fixed."""
    placement, chunk = rows.matrix.placement, rows.matrix.only_chunk
    assert chunk is not None
    capacity, block_rows = chunk.plan.capacity, chunk.plan.block_rows
    if placement.on_cpu:  # each fit copies its blocks, so those that are empty would count
        capacity = min(capacity, bucket(int(chunk.blocks), smallest=2))

    def arrays(device: Any, some: Sequence[np.ndarray], count: int) -> tuple[Any, ...]:
        padded = aligned((count, capacity * block_rows), float, np.empty)
        padded[:] = np.nan
        for own, one in zip(padded, some, strict=False):
            own[: len(one)] = one
        data = rows.matrix.blocks_on(device, chunk), *rows.vectors(device, chunk, 0), chunk.blocks
        padded = padded.reshape(count, capacity, block_rows)
        return padded, np.int32(column), start, *maps, rows.selections, data

    count, together = (_CPU_MEMBERS, False) if placement.on_cpu else (_MOST_MEMBERS, True)
    count = min(count, power_of_two_above(len(values)))
    count = max(1, min(count, _MOST_VALUES // (capacity * block_rows)))
    static, first_device = (rows.model, together), placement.device(0)
    while (
        count > 1
        and (excess := placement.excess(_solve, static, *arrays(first_device, [], count))) > 1
    ):
        count = max(1, count // excess)

    def solved(first: int) -> Solved:
        device, some = placement.device(first // count), values[first : first + count]
        return take(_solve(device, static, *arrays(device, some, count)), slice(len(some)))

    return in_parallel(solved, range(0, len(values), count), placement.workers)


@Kernel
def _solve(
    static: Any,
    values: Array,
    column: Array,
    start: Array,
    basis: Array,
    fixed: Array,
    columns: Any,
    data: Any,
) -> Solved:
    (model, together), blocks = static, data[-1]
    x, y, weights = take(data[:-1], slice(values.shape[1]))

    def one(values: Array) -> Solved:
        own_weights = jnp.where(jnp.isnan(values), 0, weights[:, 0])
        total, is_used = own_weights.sum(), own_weights > 0
        centre = jnp.where(is_used, own_weights * values, 0).sum() / total
        away = jnp.where(is_used, values - centre, 0)
        scale = 4 * jnp.sqrt((own_weights * away**2).sum() / total)
        own = x.at[:, column].set(away / scale), y, own_weights[:, None], blocks

        def sums(function: Any, params: Array, order: int) -> Any:
            return sum_rows((function, model, (order,), 1), params, columns, *own)

        state = maximise_rows(model, sums, (basis, fixed), start[None], _RULES)
        free = jnp.where(state.status[0] == Status.CONVERGED, state.params[0], np.nan)
        ends = values.min(where=is_used, initial=np.inf), values.max(where=is_used, initial=-np.inf)
        return Solved(free, jnp.linalg.inv(state.information.dense()[0]), scale, *ends, total)

    return jax.vmap(one)(values) if together else each_member(one, values)
