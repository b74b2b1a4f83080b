"""The likelihood of a model whose units are groups of rows: choice cases, panels, clusters.

A unit's rows all depend on each other, so there are no small slots to exploit. A block of whole
units, padded and masked, is differentiated with respect to the parameters themselves.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxord.engine.blocks import add_up, staged, sum_blocks
from jaxord.engine.compilation import Kernel
from jaxord.engine.devices import Placement, in_parallel
from jaxord.engine.information import Dense, Evaluation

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
    capacity = 1 << int(np.diff(edges).max() - 1).bit_length()

    def chunk(start: int, stop: int) -> GroupChunk:
        def padded(array: np.ndarray, fill: int = 0) -> np.ndarray:
            out = np.full((capacity, *array.shape[1:]), fill, array.dtype)
            out[: stop - start] = array[start:stop]
            return out

        return GroupChunk(jax.tree.map(padded, data), padded(units, -1), np.int32(stop - start))

    return [chunk(start, stop) for start, stop in pairwise(edges)]


@dataclass(frozen=True, eq=False)
class GroupLikelihood:
    """`shared` holds arrays that every block needs, and `active` the parameters that can vary."""

    function: UnitFunction
    shared: Any
    chunks: Sequence[GroupChunk]
    active: np.ndarray
    weights: np.ndarray
    placement: Placement

    def __call__(self, params: np.ndarray, members: np.ndarray, order: int) -> Evaluation:
        count, size = params.shape
        jobs = [
            (one, self.weights[member % len(self.weights)])
            for one, member in zip(params, members, strict=True)
        ]
        parts = list(self._run(_weighted_sum, order, jobs))
        step = len(self.chunks)
        value, slope, *curve = map(
            np.array,
            zip(*(add_up(parts[k : k + step]) for k in range(0, len(parts), step)), strict=True),
        )
        gradient, used = np.zeros((count, size)), len(self.active)
        gradient[:, self.active] = slope[:, :used]
        if order < 2:
            return Evaluation(value, gradient, None)
        information = np.zeros((count, size, size))
        information[:, self.active[:, None], self.active] = -curve[0][:, :used, :used]
        return Evaluation(value, gradient, Dense((information + information.swapaxes(1, 2)) / 2))

    def scores(self, params: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        pieces = self.pieces(params, gradients=True)
        if not self._in_order:
            pieces = iter([(np.arange(self.weights.shape[1]), self._joined(pieces))])
        for units, values in pieces:
            scores = np.zeros((len(units), len(params)))
            scores[:, self.active] = values[:, : len(self.active)]
            yield slice(units[0], units[-1] + 1), scores

    def pieces(
        self, params: np.ndarray, gradients: bool = False
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each chunk's units, and the function's values or gradients for them."""
        results = self._run(_each_block, gradients, [(params, self.weights[0])])
        for chunk, values in zip(self.chunks, results, strict=True):
            yield chunk.units[chunk.units >= 0], values[chunk.units >= 0]

    def each(self, params: np.ndarray) -> np.ndarray:
        """The function's values for every unit, in order."""
        return self._joined(self.pieces(params))

    @property
    def _in_order(self) -> bool:
        units = np.concatenate([chunk.units[chunk.units >= 0] for chunk in self.chunks])
        return bool((np.diff(units) == 1).all())

    def _joined(self, pieces: Iterator[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
        units, values = map(np.concatenate, zip(*pieces, strict=True))
        return np.asarray(values[np.argsort(units, kind="stable")])

    def totals(self, params: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For a function with k values per unit: their weighted totals, and the Jacobian."""
        value, slope = add_up(self._run(_weighted_sum, 0, [(params, self.weights[0])]))
        jacobian = np.zeros((len(value), len(params)))
        jacobian[:, self.active] = slope[:, : len(self.active)]
        return value, jacobian

    def varied(self, weights: np.ndarray | None = None, y: np.ndarray | None = None) -> Self:
        assert y is None
        return self if weights is None else replace(self, weights=weights)

    def _run(
        self, kernel: Kernel, setting: Any, jobs: list[tuple[np.ndarray, np.ndarray]]
    ) -> Iterator[Any]:
        directions = np.zeros((-(-len(self.active) // 2) * 2, len(jobs[0][0])))
        directions[np.arange(len(self.active)), self.active] = 1

        def task(item: Any) -> Any:
            (params, weights), (index, chunk) = item
            device = self.placement.device(index)
            data = staged(chunk, "data", lambda: chunk.data, device)
            own = np.where(chunk.units >= 0, weights[chunk.units], 0)
            return kernel(
                device,
                (self.function, setting),
                params,
                directions,
                self.shared,
                data,
                own,
                chunk.blocks,
            )

        items = [(job, numbered) for job in jobs for numbered in enumerate(self.chunks)]
        return in_parallel(task, items, self.placement.workers)


def _moved(
    static: Any, params: Array, directions: Array, shared: Any, data: Any, i: Array
) -> Callable[[Any], Array]:
    """Block i's function of a move along the active directions."""
    block = jax.tree.map(lambda array: array[i], data)
    return lambda move: static[0](params + move @ directions, shared, block)


@Kernel
def _weighted_sum(
    static: Any,
    params: Array,
    directions: Array,
    shared: Any,
    data: Any,
    weights: Array,
    blocks: Array,
) -> Any:
    order, zero = static[1], np.zeros(len(directions))

    def block(i: Array) -> Any:
        function = _moved(static, params, directions, shared, data, i)

        def total(move: Array) -> Array:
            values = function(move).T
            return jnp.where(weights[i] > 0, weights[i] * values, 0).sum(-1)

        if order == 0:
            value, push = jax.linearize(total, zero)
            return value, jax.vmap(push, out_axes=1)(np.eye(len(zero)))
        if order == 1:
            return jax.value_and_grad(total)(zero)
        (value, slope), push = jax.linearize(jax.value_and_grad(total), zero)
        return value, slope, jax.vmap(push)(np.eye(len(zero)))[1]

    return sum_blocks(block, blocks)


@Kernel
def _each_block(
    static: Any,
    params: Array,
    directions: Array,
    shared: Any,
    data: Any,
    weights: Array,
    blocks: Array,
) -> Array:
    def block(i: Array) -> Array:
        function = _moved(static, params, directions, shared, data, i)
        zero = np.zeros(len(directions))
        return jax.jacfwd(function)(zero) if static[1] else function(zero)

    block = jax.jit(block)
    found = jnp.zeros((len(weights), *block.eval_shape(blocks).shape))
    return jax.lax.fori_loop(np.int32(0), blocks, lambda i, found: found.at[i].set(block(i)), found)
