"""Blocks from the data's own columns: on the host, or on a card, which is sent only the columns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxord.engine.arrays import namespace
from jaxord.engine.columns import Arrangement, Columns, Indexed
from jaxord.engine.execution.compilation import Kernel, put
from jaxord.errors import DataError


class Stored(NamedTuple):
    """A column: `values` less `centre`, or else whether they are the `level`."""

    values: Any
    centre: Any = 0.0
    level: Any = None

    def written(self, values: Any, **into: Any) -> Any:
        xp = namespace(values)
        if self.level is not None:
            return xp.equal(values, self.level, **into)
        return xp.subtract(values, xp.float64(self.centre), **into)


Recipe = Callable[[Any], tuple[Sequence[Stored], Sequence[np.ndarray]]]
"""For some rows: the dense columns after the constant, and each indexed factor's codes."""


@dataclass(frozen=True)
class Plan:
    """A chunk has room for `capacity` blocks, each of `block_rows` rows and `width` columns."""

    capacity: int
    width: int
    block_rows: int
    arrangement: Arrangement | None = None

    @property
    def held_columns(self) -> tuple[int, int]:
        """How many are dense, and how many are codes."""
        if self.arrangement is None:
            return self.width, 0
        return len(self.arrangement.dense), len(self.arrangement.factors)

    @property
    def row_bytes(self) -> int:
        dense, codes = self.held_columns
        return 8 * dense + 4 * codes

    def more_parts(self, parts: int, excess: int) -> int:
        """Into how many to cut a block whose `parts` overfill a card `excess` times."""
        if parts >= self.block_rows:
            raise DataError('The model is too large for the card\'s memory. Use device="cpu".')
        return min(parts * excess, self.block_rows)

    def joined(self, dense: Any, codes: Any) -> Columns:
        return dense if self.arrangement is None else Indexed(dense, codes, self.arrangement)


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


def on_host(plan: Plan, recipe: Recipe, rows: slice) -> Columns:
    """Blocks × columns × rows per block, padded with zeros."""
    (columns, factors), (width, coded) = recipe(rows), plan.held_columns
    count, size = rows.stop - rows.start, plan.block_rows
    whole, rest = divmod(count, size)
    blocks = whole + bool(rest)
    dense = aligned((plan.capacity, width, size), np.float64, np.empty)
    dense[:blocks, 1 + len(columns) :] = dense[whole:blocks] = 0
    for k, column in enumerate([Stored(np.broadcast_to(1.0, count)), *columns]):
        column.written(column.values[: whole * size].reshape(whole, size), out=dense[:whole, k])
        if rest:
            column.written(column.values[whole * size :], out=dense[whole, k, :rest])
    codes = aligned((plan.capacity, coded, size), np.int32, np.empty)
    for k, values in enumerate(factors):
        write_rows(values[None], codes[:, k : k + 1])
    return plan.joined(dense, codes)


def on_card(plan: Plan, recipe: Recipe, rows: slice, device: Any) -> Columns:
    """The same, built there a block at a time."""
    x = _zeros.staying(device, plan)
    for index, start in enumerate(range(rows.start, rows.stop, plan.block_rows)):
        stop = min(start + plan.block_rows, rows.stop)
        columns, factors = recipe(slice(start, stop))
        # A factor's indicators share their codes, which are sent once.
        sources = {id(one): one for one in (*(column.values for column in columns), *factors)}
        sent = put([_padded(one, plan.block_rows) for one in sources.values()], device)
        places = {key: k for k, key in enumerate(sources)}
        dense = tuple((places[id(one.values)], one.level is not None) for one in columns)
        static = plan, dense, tuple(places[id(one)] for one in factors)
        settings = np.array(
            [one.centre if one.level is None else one.level for one in columns], float
        )
        x = _with_block.staying(device, static, x, sent, settings, np.int32([index, stop - start]))
    return x


def constant_on_card(plan: Plan, value: np.ndarray, rows: int, device: Any) -> Array:
    """Blocks of one number, as the weights of unweighted rows are."""
    return _repeated.staying(device, (plan.capacity, plan.block_rows), value, np.int64(rows))


def _padded(values: np.ndarray, length: int) -> np.ndarray:
    return values if len(values) == length else np.pad(values, (0, length - len(values)))


@Kernel
def _zeros(plan: Plan) -> Columns:
    dense, codes = ((plan.capacity, count, plan.block_rows) for count in plan.held_columns)
    return plan.joined(jnp.zeros(dense), jnp.zeros(codes, np.int32))


def _write_block(static: Any, x: Columns, sent: list[Array], settings: Array, at: Array) -> Columns:
    (plan, dense, factors), (index, rows) = static, at
    columns = [jnp.ones(plan.block_rows)]
    for (source, is_indicator), setting in zip(dense, settings, strict=True):
        column = Stored(None, level=setting) if is_indicator else Stored(None, setting)
        columns.append(column.written(sent[source]))
    block = jnp.where(jnp.arange(plan.block_rows) < rows, jnp.stack(columns), 0)
    codes = jnp.array([sent[source] for source in factors], np.int32).reshape(-1, plan.block_rows)
    return jax.tree.map(
        lambda whole, part: whole.at[index, : len(part)].set(part), x, plan.joined(block, codes)
    )


_with_block = Kernel(_write_block, overwrites=True)


@Kernel
def _repeated(shape: tuple[int, int], value: Array, rows: Array) -> Array:
    return jnp.where(jnp.arange(prod(shape)) < rows, value, 0).reshape(shape[0], 1, shape[1])
