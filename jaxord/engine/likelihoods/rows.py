"""The likelihood of a model whose units are rows."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxord.engine.arrays import power_of_two_below, take
from jaxord.engine.execution.blocks import Chunk, Matrix, sum_blocks
from jaxord.engine.execution.compilation import Kernel
from jaxord.engine.likelihoods.assembly import assemble
from jaxord.engine.likelihoods.derivatives import (
    block_sums,
    row_scores,
)
from jaxord.engine.likelihoods.slots import RowModel
from jaxord.engine.likelihoods.traced_rows import TracedRows
from jaxord.engine.solver.information import Evaluation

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
        capacity, _, block_rows = self.matrix.shape
        span = min(capacity, power_of_two_below(PIECE_VALUES // (size * block_rows)))
        static = (function, self.model, settings, span)

        def task(chunk: Chunk, x: Array, first: int) -> tuple[slice, np.ndarray] | None:
            start = chunk.start + first * block_rows
            stop = min(chunk.stop, start + span * block_rows)
            if start >= stop:
                return None
            arrays = (
                params,
                self.columns,
                x,
                *self._vectors(chunk, 0),
                np.int32(first),
                chunk.blocks,
            )
            results = _each_row(self.matrix.placement.device(chunk.index), static, *arrays)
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
        _, width, block_rows = self.matrix.shape
        members, values = max(len(weights), len(y)), block_rows * max(width, 64)
        batch = batch or self.matrix.placement.batch_size(members, values)
        return replace(self, weights=weights, y=y, batch=batch)

    def _sum(self, function: BlockFunction, settings: Hashable, jobs: list[tuple[int, Any]]) -> Any:
        def task(chunk: Chunk, x: Array, job: tuple[int, Any]) -> Any:
            group, params = job
            arrays = (params, self.columns, x, *self._vectors(chunk, group), chunk.blocks)
            device = self.matrix.placement.device(chunk.index)
            return _sum_rows(device, (function, self.model, settings), *arrays)

        return self.matrix.sum(task, jobs)

    def _vectors(self, chunk: Chunk, group: int) -> tuple[Array, Array]:
        def staged(name: str, values: np.ndarray) -> Array:
            first, members = (0, 1) if len(values) == 1 else (group * self.batch, self.batch)
            part = values[first : first + members]
            return self.matrix.stage(
                self, (name, first), chunk, lambda: chunk.blocked(part, members)
            )

        return staged("y", self.y), staged("weights", self.weights)


def _on_block(static: Any, params: Any, columns: Any, x: Array, y: Array, weights: Array) -> Any:
    function, model, settings, *_ = static
    return lambda i: function(
        model, params, model.inputs(x[i], columns), y[i], weights[i], *settings
    )


@Kernel
def _sum_rows(static: Any, *arrays: Any) -> Any:
    *data, blocks = arrays
    return sum_blocks(_on_block(static, *data), blocks)


@Kernel
def _each_row(static: Any, *arrays: Any) -> Array:
    *data, first, blocks = arrays
    function, span = jax.jit(_on_block(static, *data)), static[-1]
    results = jnp.zeros((span, *function.eval_shape(first).shape[::-1]))
    return jax.lax.fori_loop(
        first,
        jnp.minimum(first + span, blocks),
        lambda i, results: results.at[i - first].set(function(i).T),
        results,
    )
