"""The likelihood of a model whose units are groups of rows: choice cases, panels, clusters.

A unit's rows all depend on each other, so there are no small slots to exploit. A block of whole
units, padded and masked, is differentiated with respect to the parameters themselves.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxord.engine.arrays import over_members, power_of_two_above, take
from jaxord.engine.execution.blocks import add_up, staged, sum_blocks
from jaxord.engine.execution.compilation import Kernel
from jaxord.engine.execution.devices import Placement, in_parallel
from jaxord.engine.solver.information import Dense, Evaluation

_FIRST = np.zeros(1, int)
UnitFunction = Callable[..., Array]
"""`function(params, shared, block)`: for a likelihood, each of the block's units' own."""


@dataclass(frozen=True, eq=False)
class GroupChunk:
    """`data` is a container of arrays with blocks on their first axis, of which `blocks` are used.

    `units` (blocks × places) says which unit is in each place, or −1.
    """

    data: Any
    units: np.ndarray
    blocks: np.int32


def size_classes(sizes: np.ndarray, floor: int, ratio: int) -> list[np.ndarray]:
    """The units in classes, each padded to its own largest, so that a giant pads no others.

    Sizes in a class lie within `ratio` of each other, or below `floor`. Each class is compiled
    apart, which is why they are few.
    """
    sizes = np.maximum(sizes, floor)
    steps_down = (np.log(sizes.max() / sizes) / np.log(ratio)).astype(int)
    return [np.flatnonzero(steps_down == step) for step in np.unique(steps_down)]


def group_chunks(data: Any, units: np.ndarray, placement: Placement) -> list[GroupChunk]:
    """Cut blocks into chunks of one of a few sizes, enough to keep every worker busy."""
    count = len(units)
    pieces = placement.workers * -(-count // (256 * placement.workers)) if count > 1 else 1
    edges = np.unique(np.arange(pieces + 1) * count // pieces)
    capacity = power_of_two_above(np.diff(edges).max())

    def chunk(start: int, stop: int) -> GroupChunk:
        def padded(array: np.ndarray, fill: int = 0) -> np.ndarray:
            out = np.full((capacity, *array.shape[1:]), fill, array.dtype)
            out[: stop - start] = array[start:stop]
            return out

        return GroupChunk(jax.tree.map(padded, data), padded(units, -1), np.int32(stop - start))

    return [chunk(start, stop) for start, stop in pairwise(edges)]


@dataclass(frozen=True, eq=False)
class GroupLikelihood:
    """`shared` holds arrays that every block needs, and `active` the parameters that can vary.

    One kernel call serves `batch` members. If they have `outcomes` (members × rows) of their own,
    those replace each block's `y`, by its `rows`.
    """

    function: UnitFunction
    shared: Any
    chunks: Sequence[GroupChunk]
    active: np.ndarray
    weights: np.ndarray
    placement: Placement
    nodes: int
    """How many draws or quadrature points each unit is integrated over."""
    outcomes: np.ndarray | None = None
    batch: int = 1

    def __call__(self, params: np.ndarray, members: np.ndarray, order: int) -> Evaluation:
        count, size = params.shape
        padded = np.resize(np.arange(count), (-(-count // self.batch), self.batch))
        parts = list(self._run(_weighted_sum, order, [(params[k], members[k]) for k in padded]))
        step = len(self.chunks)
        sums = [add_up(parts[k : k + step]) for k in range(0, len(parts), step)]
        value, slope, *curve = jax.tree.map(lambda *own: np.concatenate(own)[:count], *sums)
        gradient, used = np.zeros((count, size)), len(self.active)
        gradient[:, self.active] = slope[:, :used]
        if order < 2:
            return Evaluation(value, gradient, None)
        information = np.zeros((count, size, size))
        information[:, self.active[:, None], self.active] = -curve[0][:, :used, :used]
        return Evaluation(value, gradient, Dense((information + information.swapaxes(1, 2)) / 2))

    def scores(self, params: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        if params.ndim > 1:
            yield (
                slice(0, self.weights.shape[1]),
                np.hstack(list(map(self._scores_of, params, range(len(params)), strict=True))),
            )
            return
        pieces = self.pieces(params, gradients=True)
        if not self._in_order:
            pieces = iter([(np.arange(self.weights.shape[1]), self._joined(pieces))])
        for units, values in pieces:
            scores = np.zeros((len(units), len(params)))
            scores[:, self.active] = values[:, : len(self.active)]
            yield slice(units[0], units[-1] + 1), scores

    def _scores_of(self, params: np.ndarray, member: int) -> np.ndarray:
        assert self.outcomes is not None
        alone = replace(self, outcomes=self.outcomes[member : member + 1])
        return np.concatenate([scores for _, scores in alone.scores(params)])

    def pieces(
        self, params: np.ndarray, gradients: bool = False
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each chunk's units, and the function's values or gradients for them."""
        results = self._run(_each_block, gradients, [(params[None], _FIRST)])
        for chunk, values in zip(self.chunks, results, strict=True):
            yield chunk.units[chunk.units >= 0], values[chunk.units >= 0]

    def each(self, params: np.ndarray, gradients: bool = False) -> np.ndarray:
        """The function's values or gradients for every unit, in order."""
        return self._joined(self.pieces(params, gradients))

    @property
    def _in_order(self) -> bool:
        units = np.concatenate([chunk.units[chunk.units >= 0] for chunk in self.chunks])
        return bool((np.diff(units) == 1).all())

    def _joined(self, pieces: Iterator[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
        units, values = map(np.concatenate, zip(*pieces, strict=True))
        return np.asarray(values[np.argsort(units, kind="stable")])

    def totals(self, params: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For a function with k values per unit: their weighted totals, and the Jacobian."""
        value, slope = take(add_up(self._run(_weighted_sum, 0, [(params[None], _FIRST)])), 0)
        jacobian = np.zeros((len(value), len(params)))
        jacobian[:, self.active] = slope[:, : len(self.active)]
        return value, jacobian

    def traced(self) -> Callable[[Array], Array]:
        shared = jax.tree.map(jnp.asarray, self.shared)
        data = [jax.tree.map(jnp.asarray, take(one.data, slice(one.blocks))) for one in self.chunks]
        units = np.concatenate([one.units[: one.blocks].ravel() for one in self.chunks])
        places = np.flatnonzero(units >= 0)[np.argsort(units[units >= 0])]

        def terms(params: Array) -> Array:
            block = jax.checkpoint(lambda block: self.function(params, shared, block))
            values = [jax.lax.map(block, blocks).ravel() for blocks in data]
            return self.weights[0] * jnp.concatenate(values)[places]

        return terms

    def varied(
        self, weights: np.ndarray | None = None, y: np.ndarray | None = None, batch: int = 0
    ) -> Self:
        weights = self.weights if weights is None else weights
        members = max(len(weights), 0 if y is None else len(y))
        values = max(leaf[0].size for chunk in self.chunks for leaf in jax.tree.leaves(chunk.data))
        values *= self.nodes * len(self.active)
        batch = batch or self.placement.batch_size(members, values, integrated=self.nodes > 1)
        return replace(self, weights=weights, outcomes=y, batch=batch)

    def _run(
        self, kernel: Kernel, setting: Any, jobs: list[tuple[np.ndarray, np.ndarray]]
    ) -> Iterator[Any]:
        """For each job's parameters and members, and within that each chunk."""
        directions = np.zeros((-(-len(self.active) // 2) * 2, jobs[0][0].shape[1]))
        directions[np.arange(len(self.active)), self.active] = 1

        def task(item: Any) -> Any:
            (params, members), (index, chunk) = item
            device = self.placement.device(index)
            data = staged(chunk, "data", lambda: chunk.data, device)
            rows = (members % len(self.weights))[:, None, None]
            weights = np.where(chunk.units >= 0, self.weights[rows, chunk.units], 0)
            y = (
                None
                if self.outcomes is None
                else self.outcomes[members[:, None, None], chunk.data.rows]
            )
            common = _Common(directions, self.shared, data, chunk.blocks)
            return kernel(device, (self.function, setting), common, _Member(params, weights, y))

        items = [(job, numbered) for job in jobs for numbered in enumerate(self.chunks)]
        return in_parallel(task, items, self.placement.workers)


class _Common(NamedTuple):
    directions: Any
    shared: Any
    data: Any
    blocks: Any


class _Member(NamedTuple):
    params: Any
    weights: Any
    y: Any


def _moved(function: UnitFunction, common: _Common, member: _Member, i: Array) -> Any:
    """Block i's function of a move along the active directions."""
    block = take(common.data, i)
    block = block if member.y is None else block._replace(y=member.y[i])
    return lambda move: function(member.params + move @ common.directions, common.shared, block)


@Kernel
def _weighted_sum(static: Any, common: _Common, members: _Member) -> Any:
    (function, order), zero = static, np.zeros(len(common.directions))

    def block(i: Array, member: _Member) -> Any:
        moved, weights = _moved(function, common, member, i), member.weights[i]

        def total(move: Array) -> Array:
            return jnp.where(weights > 0, weights * moved(move).T, 0).sum(-1)

        if order == 0:
            value, push = jax.linearize(total, zero)
            return value, jax.vmap(push, out_axes=1)(np.eye(len(zero)))
        if order == 1:
            return jax.value_and_grad(total)(zero)
        (value, slope), push = jax.linearize(jax.value_and_grad(total), zero)
        return value, slope, jax.vmap(push)(np.eye(len(zero)))[1]

    return sum_blocks(lambda i: over_members(partial(block, i), members), common.blocks)


@Kernel
def _each_block(static: Any, common: _Common, members: _Member) -> Array:
    (function, gradients), zero = static, np.zeros(len(common.directions))

    @jax.jit
    def block(i: Array) -> Array:
        moved = _moved(function, common, take(members, 0), i)
        return jax.jacfwd(moved)(zero) if gradients else moved(zero)

    empty = jnp.zeros((members.weights.shape[1], *block.eval_shape(common.blocks).shape))
    return jax.lax.fori_loop(
        np.int32(0), common.blocks, lambda i, out: out.at[i].set(block(i)), empty
    )
