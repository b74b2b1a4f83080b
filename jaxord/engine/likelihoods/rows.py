"""The likelihood of a model whose units are rows."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxord.engine.arrays import power_of_two_below, take
from jaxord.engine.columns import Columns, selection
from jaxord.engine.execution.blocks import Chunk, Matrix, block_of, sum_blocks
from jaxord.engine.execution.compilation import Kernel
from jaxord.engine.execution.devices import CPU_BLOCK_ROWS
from jaxord.engine.likelihoods.assembly import assemble
from jaxord.engine.likelihoods.derivatives import (
    block_sums,
    row_scores,
)
from jaxord.engine.likelihoods.slots import RowModel
from jaxord.engine.likelihoods.traced_rows import TracedRows
from jaxord.engine.solver.information import Evaluation
from jaxord.engine.solver.newton import Rules, State, maximise_traced
from jaxord.engine.solver.objectives import constrained

BlockFunction = Callable[..., Any]
"""`function(model, params, inputs, y, weights, *settings)` on one block, as `block_sums` is."""

PIECE_VALUES = 1 << 21
"""About how many numbers a per-row kernel returns at a time."""


@dataclass(frozen=True, eq=False)
class RowLikelihood:
    """A model on a matrix. `y` and `weights` have a row per member, or one row for all.

    `columns` gives each slot's columns of the matrix, and `batch` the members per kernel call.
    """

    model: RowModel
    columns: tuple[np.ndarray | None, ...]
    matrix: Matrix
    y: np.ndarray
    weights: np.ndarray
    batch: int = 1
    groups: np.ndarray | None = None
    """If given, a block function's last argument."""

    def __call__(self, params: np.ndarray, members: np.ndarray, order: int) -> Evaluation:
        return assemble(self.model, self.sum_members(block_sums, params, members, order))

    def sum_members(
        self, function: BlockFunction, params: Any, members: np.ndarray, *settings: Hashable
    ) -> Any:
        """Σ `function` over the blocks for these members, each with its own data and `params`."""
        if self.batch == 1:
            jobs = [(one, take(params, slice(k, k + 1))) for k, one in enumerate(members.tolist())]
            return self._sum(function, settings, jobs)
        # Members that were not asked for are computed with their group, and dropped.
        groups, position = np.unique(members // self.batch, return_inverse=True)
        place = position * self.batch + members % self.batch
        source = np.zeros(len(groups) * self.batch, int)
        source[place] = np.arange(len(members))
        rows = source.reshape(len(groups), self.batch)
        jobs = [
            (group, take(params, own)) for group, own in zip(groups.tolist(), rows, strict=True)
        ]
        return take(self._sum(function, settings, jobs), place)

    def sum_each(self, function: BlockFunction, params: list[Any], *settings: Hashable) -> Any:
        """Σ `function` for each item of `params` in one pass, joined along the first axis."""
        return self._sum(function, settings, [(0, one) for one in params])

    def each(
        self, function: BlockFunction, params: Any, size: int, *settings: Hashable
    ) -> Iterator[tuple[slice, np.ndarray]]:
        """`function`'s `size` numbers for each row, as rows × size, a stretch at a time."""
        plan = self.matrix.plan
        rows_at_once = power_of_two_below(PIECE_VALUES // size)
        parts = max(1, plan.block_rows // max(rows_at_once, CPU_BLOCK_ROWS))
        capacity, block_rows = plan.capacity * parts, plan.block_rows // parts
        span = min(capacity, max(1, rows_at_once // block_rows))
        static = (function, self.model, settings, parts, span)

        def task(chunk: Chunk, x: Columns, first: int) -> tuple[slice, np.ndarray] | None:
            start = chunk.start + first * block_rows
            stop = min(chunk.stop, start + span * block_rows)
            if start >= stop:
                return None
            device = self.matrix.placement.device(chunk.index)
            data = x, *self.vectors(device, chunk, 0), np.int32(first), chunk.blocks
            results = _each_row(device, static, params, self.selections, *data)
            return slice(start, stop), results.reshape(-1, size)[: stop - start]

        pieces = filter(None, self.matrix.map(task, range(0, capacity, span)))
        # A process with no rows must still know the width of its share of each sum.
        return (
            chain(pieces, [(slice(0, 0), np.zeros((0, size)))]) if self.matrix.is_empty else pieces
        )

    def scores(self, params: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        """Each row's unweighted gradient. Several members' are laid side by side."""
        params = np.atleast_2d(params)
        return self.each(row_scores, params, params.size)

    def traced(self) -> Callable[[Array], Array]:
        x = self.matrix.take(np.arange(self.matrix.rows)).T
        arrays = map(jnp.asarray, (x, self.y[0], self.weights[0]))
        return TracedRows(self.model, self.columns, *arrays).terms

    def varied(
        self, weights: np.ndarray | None = None, y: np.ndarray | None = None, batch: int = 0
    ) -> Self:
        weights = self.weights if weights is None else weights
        y = self.y if y is None else y
        members, values = max(len(weights), len(y)), 64 * self.matrix.plan.block_rows
        batch = batch or self.matrix.placement.batch_size(members, values)
        return replace(self, weights=weights, y=y, batch=batch)

    @cached_property
    def selections(self) -> tuple[Any, ...]:
        """`columns`, as the matrix's blocks take them."""
        arrangement = self.matrix.plan.arrangement
        if arrangement is None:
            return self.columns
        return tuple(
            None if own is None else selection(arrangement, tuple(own.tolist()))
            for own in self.columns
        )

    def vectors(self, device: Any, chunk: Chunk, group: int) -> list[Any]:
        """The chunk's outcomes, weights and any groups, for that group of members."""
        vectors = []
        for k, values in enumerate((self.y, self.weights, self.groups)):
            if values is not None:
                first, members = (0, 1) if len(values) == 1 else (group * self.batch, self.batch)
                part = values[first : first + members]
                vectors.append(
                    self.matrix.vectors_on(device, chunk, part, members, self, (k, first))
                )
        return vectors

    def _sum(self, function: BlockFunction, settings: Hashable, jobs: list[tuple[int, Any]]) -> Any:
        placement = self.matrix.placement

        def task(chunk: Chunk, x: Columns, job: tuple[int, Any]) -> Any:
            (group, params), device = job, placement.device(chunk.index)
            arrays = params, self.selections, x, *self.vectors(device, chunk, group), chunk.blocks
            static, parts = (function, self.model, settings), 1
            while (excess := placement.excess(_sum_rows, (*static, parts), *arrays)) > 1:
                parts = chunk.plan.more_parts(parts, excess)
            return _sum_rows(device, (*static, parts), *arrays)

        return self.matrix.sum(task, jobs)


def _on_block(
    static: Any, params: Any, columns: Any, x: Columns, index: Array, *vectors: Any
) -> Any:
    (function, model, settings, parts, *_), (y, weights, *groups) = static, vectors
    inputs = model.inputs(block_of(x, index, parts), columns)
    return function(model, params, inputs, y, weights, *settings, *groups)


def sum_rows(static: Any, params: Any, columns: Any, x: Columns, *arrays: Any) -> Any:
    """Inside a kernel. `static` is the function, model, settings, and parts of each block."""
    *vectors, blocks = arrays
    return sum_blocks(partial(_on_block, static, params, columns, x), blocks, vectors, static[3])


_sum_rows = Kernel(sum_rows)


def maximise_rows(
    model: RowModel, total: Callable[..., Any], maps: tuple[Any, Any], start: Array, rules: Rules
) -> State:
    """Inside a kernel, where `total` sums a function over the blocks. See `constrained`."""

    def likelihood(params: Array, members: Any, order: int) -> Evaluation:
        return assemble(model, total(block_sums, params, order))

    objective = constrained(likelihood, *maps)
    return maximise_traced(lambda free: objective(free, None, 2), start, rules)


@Kernel
def _each_row(static: Any, params: Any, columns: Any, x: Columns, *arrays: Any) -> Array:
    (*vectors, first, blocks), (parts, span) = arrays, static[3:]

    @jax.jit
    def function(index: Array) -> Array:
        return _on_block(static, params, columns, x, index, *block_of(vectors, index, parts))

    # A block is stored a turn late. Fused with the storing, its loops would not vectorise.
    def turn(index: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        return stored(index, *state), function(index)

    def stored(following: Array, results: Array, block: Array) -> Array:
        return results.at[jnp.maximum(following - first - 1, 0)].set(block.T)

    shape, stop = function.eval_shape(first).shape, jnp.minimum(first + span, blocks * parts)
    blank = jnp.zeros((span, *shape[::-1])), jnp.zeros(shape)
    return stored(stop, *jax.lax.fori_loop(first, stop, turn, blank))
