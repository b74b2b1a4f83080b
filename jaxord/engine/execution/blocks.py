"""The design matrix as chunks of blocks, and passes over them.

A block is the few hundred rows that are computed together. A chunk is the blocks that one kernel
call loops over. Chunks run at once on the cores or devices, whether they are resident or streamed.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from itertools import pairwise
from typing import Any
from weakref import WeakKeyDictionary

import jax
import jax.numpy as jnp
import numpy as np

from jaxord.engine.arrays import take
from jaxord.engine.columns import Columns, as_dense, expanded, times
from jaxord.engine.execution import processes
from jaxord.engine.execution.building import (
    Plan,
    Recipe,
    aligned,
    constant_on_card,
    on_card,
    on_host,
    write_rows,
)
from jaxord.engine.execution.compilation import put
from jaxord.engine.execution.devices import Placement, cores, in_parallel

# Blocks and copies on devices live here, not in their owners, so that a fit holds only its data.
_staged: WeakKeyDictionary[object, dict[Any, Any]] = WeakKeyDictionary()


def kept(owner: object, key: Any, make: Callable[[], Any]) -> Any:
    """`make()`, which stays while `owner` lives."""
    own = _staged.setdefault(owner, {})
    if key not in own:
        own[key] = make()
    return own[key]


def staged(owner: object, key: Any, make: Callable[[], Any], device: Any) -> Any:
    """`make()` on `device`, where it stays while `owner` lives."""
    return kept(owner, (key, device), lambda: put(make(), device))


@dataclass(frozen=True, eq=False)
class Chunk:
    """The rows `start` to `stop`, which are the `recipe`'s rows from `first` on."""

    index: int
    start: int
    stop: int
    plan: Plan
    recipe: Recipe
    first: int

    @property
    def rows(self) -> slice:
        return slice(self.start, self.stop)

    @property
    def own_rows(self) -> slice:
        return slice(self.first, self.first + self.stop - self.start)

    @property
    def blocks(self) -> np.int32:
        """How many blocks hold rows."""
        return np.int32(-(-(self.stop - self.start) // self.plan.block_rows))

    @property
    def x(self) -> Columns:
        """Its blocks on the host, which are built when they are first needed."""
        return kept(self, "host", lambda: on_host(self.plan, self.recipe, self.own_rows))

    def blocked(self, values: np.ndarray, members: int) -> np.ndarray:
        """This chunk's part of `values` (members × all rows), laid out as `x` is."""
        out = aligned((self.plan.capacity, members, self.plan.block_rows), values.dtype, np.empty)
        out[: self.blocks, len(values) :] = 0
        write_rows(values[:, self.rows], out[:, : len(values)])
        return out

    def take(self, rows: np.ndarray) -> np.ndarray:
        """Some of its rows, counted from its own first, as rows × all columns."""
        plan = replace(self.plan, capacity=1, block_rows=max(len(rows), 1))
        x = on_host(plan, lambda _: self.recipe(self.first + rows), slice(0, len(rows)))
        return np.asarray(as_dense(take(x, 0))[:, : len(rows)].T)


@dataclass(frozen=True, eq=False)
class Matrix:
    """A design matrix. `chunks` is a tuple if it is resident, or else is read anew on each pass.

    If it is `sharded`, other processes hold the rest of the `rows`, and sums include theirs.
    """

    chunks: Iterable[Chunk]
    rows: int
    plan: Plan
    placement: Placement
    sharded: bool = False

    @property
    def width(self) -> int:
        return self.plan.width

    @property
    def is_empty(self) -> bool:
        """Whether this process has none of the rows."""
        return isinstance(self.chunks, tuple) and all(c.start == c.stop for c in self.chunks)

    @cached_property
    def stays(self) -> bool:
        """Whether its blocks are kept on the devices between passes."""
        is_resident = isinstance(self.chunks, tuple)
        return is_resident and self.placement.holds(self.rows * (self.plan.row_bytes + 12))

    @property
    def only_chunk(self) -> Chunk | None:
        """The chunk that holds all the rows and stays, if there is such."""
        is_whole = self.stays and not self.sharded and len(tuple(self.chunks)) == 1
        return next(iter(self.chunks)) if is_whole else None

    def times(self, weights: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        """By stretches of this process's rows: the matrix times `weights`, which is width × k."""

        def product(chunk: Chunk) -> tuple[slice, np.ndarray]:
            x, table = chunk.x, np.ascontiguousarray(weights.T)
            blocks = [times(table, take(x, k)) for k in range(chunk.blocks)]
            return chunk.rows, np.hstack(blocks).T[: chunk.stop - chunk.start]

        return in_parallel(product, (one for one in self.chunks if one.blocks), cores())

    def take(self, positions: np.ndarray) -> np.ndarray:
        """The rows at these rising positions. Those that other processes hold are zero."""
        x = np.zeros((len(positions), self.width))
        for chunk in self.chunks:
            here = slice(*np.searchsorted(positions, [chunk.start, chunk.stop]))
            x[here] = chunk.take(positions[here] - chunk.start)
        return x

    def blocks_on(self, device: Any, chunk: Chunk) -> Columns:
        if self.placement.on_cpu:
            return chunk.x
        build = partial(on_card, self.plan, chunk.recipe, chunk.own_rows, device)
        return kept(chunk, device, build) if self.stays else build()

    def vectors_on(
        self, device: Any, chunk: Chunk, values: np.ndarray, members: int, owner: object, key: Any
    ) -> Any:
        """The chunk's part of `values`, kept while `owner` lives if there is room."""

        def make() -> Any:
            if self.placement.on_cpu:
                return chunk.blocked(values, members)
            if members == 1 and not values.strides[1]:
                return constant_on_card(self.plan, values[0, 0], chunk.stop - chunk.start, device)
            return put(chunk.blocked(values, members), device)

        return kept(owner, (key, chunk.index, device), make) if self.stays else make()

    def map[Result](
        self, task: Callable[[Chunk, Columns, Any], Result], jobs: Sequence[Any] = (None,)
    ) -> Iterator[Result]:
        """Run `task(chunk, x, job)` for every chunk and, within it, every job."""

        def blocks(chunk: Chunk) -> Columns:
            return self.blocks_on(self.placement.device(chunk.index), chunk)

        workers = self.placement.workers
        if len(jobs) == 1:
            return in_parallel(lambda one: task(one, blocks(one), jobs[0]), self.chunks, workers)
        built = ((chunk, blocks(chunk)) for chunk in self.chunks)
        items = ((chunk, x, job) for chunk, x in built for job in jobs)
        return in_parallel(lambda item: task(*item), items, workers)

    def sum(self, task: Callable[[Chunk, Columns, Any], Any], jobs: Sequence[Any] = (None,)) -> Any:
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
        joined = processes.total(joined) if self.sharded else joined
        return joined if self.plan.arrangement is None else expanded(joined)


def cut_into_chunks(
    recipe: Recipe, rows: int, plan: Plan, placement: Placement, first: tuple[int, int] = (0, 0)
) -> tuple[Chunk, ...]:
    """Chunks of about equal size for `rows` rows. `first` is the first one's index and start."""
    blocks, workers = max(1, -(-rows // plan.block_rows)), placement.sharing(rows)
    count = -(-blocks // plan.capacity)
    if blocks >= workers:  # as many for each worker, so that none waits
        count = -(-count // workers) * workers
    edges = np.minimum(np.arange(count + 1) * blocks // count * plan.block_rows, rows).tolist()
    return tuple(
        Chunk(first[0] + k, first[1] + start, first[1] + stop, plan, recipe, start)
        for k, (start, stop) in enumerate(pairwise(edges))
    )


def block_of(data: Any, index: Any, parts: int = 1) -> Any:
    """Inside a kernel: one block of each array, where every stored one is cut into `parts`."""

    def one(array: Any) -> Any:
        block = jax.lax.dynamic_index_in_dim(array, jax.lax.div(index, np.int32(parts)), 0, False)
        rows = array.shape[-1] // parts
        within = jax.lax.rem(index, np.int32(parts)) * rows
        return block if parts == 1 else jax.lax.dynamic_slice_in_dim(block, within, rows, -1)

    return jax.tree.map(one, data)


def sum_blocks(function: Callable[..., Any], blocks: Any, vectors: Any = (), parts: int = 1) -> Any:
    """Inside a kernel: Σ `function(i, *vectors[i])` over so many `blocks`, whose count is data."""

    # Vectors are fetched a turn ahead. Fused with their slicing, loops would not vectorise.
    def add(index: Any, state: tuple[Any, Any]) -> tuple[Any, Any]:
        total = jax.tree.map(jnp.add, state[0], function(index, *state[1]))
        return total, block_of(vectors, index + 1, parts)

    function = jax.jit(function)  # traced once, for its shapes and for the loop
    first = block_of(vectors, np.int32(0), parts)
    shapes = function.eval_shape(blocks, *first)
    zeros = jax.tree.map(lambda s: jnp.zeros(s.shape, s.dtype), shapes)
    return jax.lax.fori_loop(np.int32(0), blocks * parts, add, (zeros, first))[0]


def add_up(parts: Iterable[Any]) -> Any:
    """The sum of arrays, or of like containers of arrays."""
    return reduce(lambda a, b: jax.tree.map(np.add, a, b), parts)
