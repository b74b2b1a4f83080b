"""The design matrix as chunks of blocks, and passes over them.

A block is the few hundred rows that are computed together. A chunk is the blocks that one kernel
call loops over. Chunks run at once on the cores or devices, whether they are resident or streamed.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from math import prod
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxord.engine.execution import processes
from jaxord.engine.execution.compilation import put
from jaxord.engine.execution.devices import Placement, in_parallel

Result = TypeVar("Result")
Fill = Callable[[slice, np.ndarray], None]
"""Writes the rows in the slice into an array of blocks × columns × rows per block."""

# Copies on devices live here, not in their owners, so that a fit holds only NumPy arrays.
_staged: WeakKeyDictionary[object, dict[Any, Array]] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Chunk:
    """The rows `start` to `stop`, as `x`: blocks × columns × rows per block, padded with zeros."""

    index: int
    start: int
    stop: int
    x: np.ndarray

    @property
    def rows(self) -> slice:
        return slice(self.start, self.stop)

    @property
    def blocks(self) -> np.int32:
        """How many blocks hold rows."""
        return np.int32(-(-(self.stop - self.start) // self.x.shape[2]))

    def blocked(self, values: np.ndarray, members: int) -> np.ndarray:
        """This chunk's part of `values` (members × all rows), laid out as `x` is."""
        capacity, _, block_rows = self.x.shape
        out = aligned((capacity, members, block_rows), values.dtype, np.empty)
        out[: self.blocks, len(values) :] = 0
        write_rows(values[:, self.rows], out[:, : len(values)])
        return out


def staged(owner: object, key: Any, make: Callable[[], Any], device: Any) -> Any:
    """`make()` on `device`, where it stays while `owner` lives."""
    kept = _staged.setdefault(owner, {})
    if key not in kept:
        kept[key] = put(make(), device)
    return kept[key]


def aligned(shape: tuple[int, ...], dtype: Any, allocate: Callable[..., Any]) -> np.ndarray:
    """A new array on a 64-byte boundary, which XLA's CPU client can use without a copy."""
    size = prod(shape) * np.dtype(dtype).itemsize
    raw = allocate(size + 64, np.uint8)
    skip = -raw.ctypes.data % 64
    return raw[skip : skip + size].view(dtype).reshape(shape)


def write_rows(values: np.ndarray, out: np.ndarray) -> None:
    """Copy `values` (k × rows) into `out` (blocks × k × rows per block), ending with zeros."""
    block_rows = out.shape[2]
    whole, rest = divmod(values.shape[1], block_rows)
    body = values[:, : whole * block_rows].reshape(len(values), whole, block_rows)
    out[:whole] = body.swapaxes(0, 1)
    if rest:
        out[whole, :, :rest], out[whole, :, rest:] = values[:, whole * block_rows :], 0


@dataclass(frozen=True, eq=False)
class Matrix:
    """A design matrix. `chunks` is a tuple if it is resident, or else is read anew on each pass.

    If it is `sharded`, other processes hold the rest of the `rows`, and sums include theirs.
    """

    chunks: Iterable[Chunk]
    rows: int
    shape: tuple[int, int, int]
    placement: Placement
    sharded: bool = False

    @property
    def width(self) -> int:
        return self.shape[1]

    @property
    def is_empty(self) -> bool:
        """Whether this process has none of the rows."""
        return isinstance(self.chunks, tuple) and all(c.start == c.stop for c in self.chunks)

    def times(self, weights: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        """By stretches of this process's rows: the matrix times `weights`, which is width × k."""
        for chunk in self.chunks:
            product = chunk.x[: chunk.blocks].swapaxes(1, 2) @ weights
            yield chunk.rows, product.reshape(-1, weights.shape[1])[: chunk.stop - chunk.start]

    def take(self, positions: np.ndarray) -> np.ndarray:
        """The rows at these rising positions. Those that other processes hold are zero."""
        x = np.zeros((len(positions), self.width))
        for chunk in self.chunks:
            here = slice(*np.searchsorted(positions, [chunk.start, chunk.stop]))
            block, within = np.divmod(positions[here] - chunk.start, self.shape[2])
            x[here] = chunk.x[block, :, within]
        return x

    def stage(self, owner: object, key: Any, chunk: Chunk, make: Callable[[], np.ndarray]) -> Any:
        """`make()` on the chunk's device, kept there while `owner` lives if there is room."""
        device = self.placement.device(chunk.index)
        if isinstance(self.chunks, tuple) and self.placement.holds(8 * self.rows * self.width):
            return staged(owner, (key, chunk.index), make, device)
        return put(make(), device)

    def map(
        self, task: Callable[[Chunk, Array, Any], Result], jobs: Sequence[Any] = (None,)
    ) -> Iterator[Result]:
        """Run `task(chunk, x, job)` for every chunk and, within it, every job."""
        items: Iterable[tuple[Chunk, Array, Any]] = (
            (chunk, x, job)
            for chunk in self.chunks
            for x in [self.stage(self, "x", chunk, lambda chunk=chunk: chunk.x)]  # type: ignore[misc]
            for job in jobs
        )
        if isinstance(self.chunks, tuple) and len(self.chunks) * len(jobs) == 1:
            items = list(items)
        return in_parallel(lambda item: task(*item), items, self.placement.workers)

    def sum(self, task: Callable[[Chunk, Array, Any], Any], jobs: Sequence[Any] = (None,)) -> Any:
        """Add `task`'s arrays over chunks, and join the jobs' totals along the first axis."""
        totals: list[Any] = [None] * len(jobs)
        for position, part in enumerate(self.map(task, jobs)):
            job = position % len(jobs)
            totals[job] = part if totals[job] is None else jax.tree.map(np.add, totals[job], part)
        joined = (
            totals[0]
            if len(jobs) == 1
            else jax.tree.map(lambda *parts: np.concatenate(parts), *totals)
        )
        return processes.total(joined) if self.sharded else joined


def cut_into_chunks(
    fill: Fill,
    rows: int,
    shape: tuple[int, int, int],
    workers: int,
    first: tuple[int, int] = (0, 0),
) -> tuple[Chunk, ...]:
    """Chunks of about equal size for `rows` rows. `first` is the first one's index and start."""
    capacity, _, block_rows = shape
    blocks = max(1, -(-rows // block_rows))
    count = -(-blocks // capacity)
    if rows >= 8192 * workers and blocks >= workers:  # as many for each worker, so that none waits
        count = -(-count // workers) * workers
    edges = np.minimum(np.arange(count + 1) * blocks // count * block_rows, rows).tolist()

    def make(k: int) -> Chunk:
        x = aligned(shape, np.float64, np.zeros)
        fill(slice(edges[k], edges[k + 1]), x)
        return Chunk(first[0] + k, first[1] + edges[k], first[1] + edges[k + 1], x)

    return tuple(in_parallel(make, list(range(count)), workers))


def sum_blocks(function: Callable[[Array], Any], blocks: Array) -> Any:
    """Inside a kernel: Σ `function(i)` for i below `blocks`, which may vary without recompiling."""
    function = jax.jit(function)  # traced once, for its shapes and for the loop
    shapes = function.eval_shape(blocks)
    zeros = jax.tree.map(lambda s: jnp.zeros(s.shape, s.dtype), shapes)
    return jax.lax.fori_loop(
        np.int32(0), blocks, lambda i, total: jax.tree.map(jnp.add, total, function(i)), zeros
    )


def add_up(parts: Iterable[Any]) -> Any:
    """The sum of arrays, or of like containers of arrays."""
    return reduce(lambda a, b: jax.tree.map(np.add, a, b), parts)
