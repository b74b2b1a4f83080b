"""Slots: the few linear functions of the parameters that one row's likelihood depends on.

Every array keeps its rows on the last axis, and anything that varies by batch member keeps the
members on the first.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxord.engine.columns import Columns, chosen, times
from jaxord.models.elementary import materialised
from jaxord.models.links import FAR

Form = Literal["scalar", "vector", "interval"]
Inputs = tuple[Columns, ...]
"""Per slot, the block's columns that it reads, or None if it reads only the constant."""

INDEXED_BEYOND = 16
"""Beyond this many plain thresholds, a row looks its pair up instead of scanning them all."""


@dataclass(frozen=True)
class Slot:
    """`size` equations, each linear in `width` columns.

    A row's log-probability receives the one equation (`"scalar"`), all of them (`"vector"`), or
    the pair that bounds the row's level (`"interval"`). A width of 1 is the constant alone.
    """

    name: str
    form: Form
    size: int
    width: int

    @property
    def indexed(self) -> bool:
        return self.form == "interval" and self.width == 1 and self.size > INDEXED_BEYOND


@dataclass(frozen=True)
class RowModel:
    """All that is fixed at compile time: `log_prob(y, **slots)` and its slots' shapes.

    Only the first slot may be an interval.
    """

    log_prob: Callable[..., Array]
    slots: tuple[Slot, ...]

    @cached_property
    def bounds(self) -> list[int]:
        """Where each slot's coefficients begin in the flat vector, and where the last ends."""
        return list(accumulate((slot.size * slot.width for slot in self.slots), initial=0))

    @property
    def may_cross(self) -> bool:
        """Whether cumulative curves can cross, which leaves some rows without probabilities."""
        first = self.slots[0]
        return first.form == "interval" and first.width > 1 and first.size > 1

    def row(self, y: Array, values: Sequence[Array]) -> Array:
        """One row's log-probability, from its arguments: one per slot, or two for an interval."""
        remaining = iter(values)
        named: dict[str, Any] = {
            slot.name: (next(remaining), next(remaining))
            if slot.form == "interval"
            else next(remaining)
            for slot in self.slots
        }
        return self.log_prob(y, **named)

    def inputs(self, x: Columns, columns: Sequence[Any]) -> Inputs:
        """Each slot's columns of the block `x`. A slot with no index reads them all."""
        return tuple(
            None if slot.width == 1 else chosen(x, index)
            for slot, index in zip(self.slots, columns, strict=True)
        )

    def arguments(self, params: Array, inputs: Inputs, y: Array) -> list[Array]:
        """The arguments of `row` for every member and row, given `params` (members × P)."""
        members, rows = params.shape[0], y.shape[-1]
        arguments = []
        for slot, start, x in zip(self.slots, self.bounds, inputs, strict=False):
            table = params[:, start : start + slot.size * slot.width]
            table = table.reshape(members, slot.size, slot.width)
            if slot.indexed:
                arguments += _look_up(table[:, :, 0], y)
                continue
            if slot.form == "interval" and x is None:
                arguments += _picked(table[:, :, 0], y)
                continue
            values = table if x is None else times(table, x)
            values = jnp.broadcast_to(values, (members, slot.size, rows))
            if slot.form == "interval":
                arguments += _between(values, y)
            else:
                arguments.append(values[:, 0] if slot.form == "scalar" else values)
        return arguments


def over_rows(function: Callable[..., Any]) -> Callable[..., Any]:
    """Map a function of one row over members (first axis) and rows (last axis)."""
    return jax.vmap(jax.vmap(function, in_axes=-1, out_axes=-1))


def indicators(y: Array, levels: int, dtype: Any) -> Array:
    """Members × levels × rows. Products with it are quicker than gathers, selects and scatters."""
    return jnp.maximum(
        0, 1 - abs(y.astype(dtype)[:, None] - np.arange(levels, dtype=dtype)[:, None])
    )


def totals_by_level(y: Array, weights: Array, levels: int) -> Array:
    if levels > INDEXED_BEYOND:
        return jax.ops.segment_sum(weights, y, levels)
    return indicators(y[None], levels, weights.dtype)[0] @ weights


def _with_edges(thresholds: Array) -> list[Array]:
    """Each level's lower bound and its upper, along the second axis."""
    edge = jnp.full_like(thresholds[:, :1], FAR)
    return [jnp.concatenate(parts, axis=1) for parts in ([-edge, thresholds], [thresholds, edge])]


def _picked(thresholds: Array, y: Array) -> list[Array]:
    at_level = indicators(y, thresholds.shape[1] + 1, thresholds.dtype)
    if len(y) == 1:
        return [bounds @ at_level[0] for bounds in _with_edges(thresholds)]
    return [(bounds[:, None] @ at_level)[:, 0] for bounds in _with_edges(thresholds)]


def _between(values: Array, y: Array) -> list[Array]:
    """Each row's own pair, from members × thresholds × rows."""
    bounds = []
    for index, outside in (y - 1, -FAR), (y, FAR):
        bound = jnp.full(values[:, 0].shape, outside, values.dtype)
        for k in range(values.shape[1]):
            bound = jnp.where(index == k, values[:, k], bound)
        bounds.append(materialised(bound))
    return bounds


def _look_up(thresholds: Array, y: Array) -> list[Array]:
    return [jnp.take_along_axis(one, y, axis=1, mode="clip") for one in _with_edges(thresholds)]
