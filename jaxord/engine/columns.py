"""A block's columns and their products: an array of columns × rows, or `Indexed` ones.

A factor's indicators are held as each row's level, so that more levels cost no more for each row.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxord.engine.arrays import namespace
from jaxord.models.elementary import materialised

Places = tuple[int, ...]
_LIBRARY_WIDTH, _LIBRARY_PRODUCTS = 8, 128


@jax.tree_util.register_static
@dataclass(frozen=True)
class Arrangement:
    """Which of `width` columns each dense one is, and each level of each factor.

    The place `width` is none of them, as for padding and base levels.
    """

    width: int
    dense: Places
    factors: tuple[Places, ...]

    @cached_property
    def dense_places(self) -> np.ndarray:
        return np.array(self.dense, np.int32)

    @cached_property
    def level_places(self) -> dict[int, np.ndarray]:
        """By their numbers, the factors that have some of the columns."""
        places = map(np.int32, self.factors)
        return {k: np.asarray(own) for k, own in enumerate(places) if (own < self.width).any()}


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Indexed:
    """`dense` is columns × rows, and `codes` factors × rows. Both may have blocks in front."""

    dense: Any
    codes: Any
    arrangement: Arrangement


Columns = Any
"""An array or an `Indexed`. Where it may be None, that is the constant alone."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Products:
    """Those of two `Indexed`, in parts that are far smaller than the whole, and add as it would.

    `levels` is by pair of factors. For a factor with itself it holds the diagonal.
    """

    dense_by_all: Any
    all_by_dense: Any
    levels: dict[tuple[int, int], Any]
    left: Arrangement
    right: Arrangement

    def whole(self) -> np.ndarray:
        left, right = self.left, self.right
        total = np.zeros((*self.dense_by_all.shape[:-2], left.width + 1, right.width + 1))
        for (f, g), part in self.levels.items():
            rows = left.level_places[f]
            is_diagonal = part.ndim < total.ndim
            total[..., rows if is_diagonal else rows[:, None], right.level_places[g]] = part
        total[..., :-1, right.dense_places] = self.all_by_dense
        total[..., left.dense_places, :-1] = self.dense_by_all
        return total[..., :-1, :-1]


def expanded(sums: Any) -> Any:
    """`sums`, with each `Products` in it as an array."""

    def is_compact(node: Any) -> bool:
        return isinstance(node, Products)

    return jax.tree.map(lambda s: s.whole() if is_compact(s) else s, sums, is_leaf=is_compact)


@lru_cache(maxsize=64)
def selection(arrangement: Arrangement, wanted: Places) -> Any:
    """What `chosen` takes, to give the `wanted` columns of an indexed matrix."""
    if set(wanted) <= set(arrangement.dense):
        return np.array([arrangement.dense.index(column) for column in wanted], np.int32)
    place = {column: k for k, column in reversed(list(enumerate(wanted)))}

    def moved(columns: Places) -> Places:
        return tuple(place.get(column, len(wanted)) for column in columns)

    return Arrangement(
        len(wanted), moved(arrangement.dense), tuple(map(moved, arrangement.factors))
    )


def chosen(x: Columns, index: Any) -> Columns:
    """Some of the columns, or all if there is no `index`."""
    if index is None:
        return x
    if isinstance(index, Arrangement):
        return Indexed(x.dense, x.codes, index)
    return (x.dense if isinstance(x, Indexed) else x).at[index].get(mode="clip")


def as_dense(x: Columns) -> Any:
    if not isinstance(x, Indexed):
        return x
    return times(np.eye(x.arrangement.width), x)


def times(table: Any, x: Columns) -> Any:
    """… × columns of coefficients, times the columns × rows."""
    if not isinstance(x, Indexed):
        return table @ x
    xp = namespace(table, x.dense)
    padded = xp.concatenate([table, xp.zeros_like(table[..., :1])], axis=-1)
    total = padded[..., x.arrangement.dense_places] @ x.dense
    for f, places in x.arrangement.level_places.items():
        total += xp.take(padded[..., places], x.codes[f], axis=-1, mode="clip")
    return total


def cross_product(weights: Array, xa: Columns, xb: Columns) -> Any:
    """Σ over rows of weights × xa × xb, from members × sets × rows to members × sets × a × b."""
    if isinstance(xa, Indexed) and isinstance(xb, Indexed):
        return _both_indexed(weights, xa, xb)
    if isinstance(xa, Indexed):
        return _one_indexed(weights, xa, xb)
    if isinstance(xb, Indexed):
        return _one_indexed(weights, xb, xa).mT
    members, sets, rows = weights.shape
    flat = weights.reshape(-1, rows)
    p, q = (1 if x is None else x.shape[0] for x in (xa, xb))
    if xa is None or xb is None:
        x = xb if xa is None else xa
        total = flat.sum(-1) if x is None else along_rows(x[None], flat)
    elif members * sets <= q:  # whichever product is smaller is formed first
        total = inner_products((flat[:, None] * xa).reshape(-1, rows), xb)
    else:
        total = inner_products(flat, (xa[:, None] * xb).reshape(-1, rows))
    return total.reshape(members, sets, p, q)


def pair_products(first: Array, second: Array, x: Columns) -> Any:
    """Σ over rows of first[k] × second[m] × x x′, as one member's sets, for each k ≤ m."""
    k, m = (np.eye(len(first))[at] for at in np.triu_indices(len(first)))  # a gather is slower
    return cross_product(materialised((k @ first) * (m @ second))[None], x, x)


def along_rows(matrices: Array, vectors: Array) -> Array:
    """Each member's matrix (k × rows) times its vector. All may share one matrix."""
    if len(matrices) > 1:
        return jnp.einsum("mkr,mr->mk", matrices, jnp.broadcast_to(vectors, matrices.shape[::2]))
    return inner_products(vectors, matrices[0])


def inner_products(left: Array, right: Array) -> Array:
    """`left @ right.T`, for rows that are long.

    XLA's CPU library transposes its right side, which takes longer than a few rows' products do.
    """
    if len(left) < len(right):
        return inner_products(right, left).T
    if len(right) == 1:
        return (left @ right[0])[:, None]
    if len(right) >= _LIBRARY_WIDTH and len(left) * len(right) >= _LIBRARY_PRODUCTS:
        return left @ right.T
    return jax.lax.platform_dependent(
        cpu=lambda: jax.lax.map(lambda row: left @ row, right).T, default=lambda: left @ right.T
    )


def _by_level(values: Array, codes: Array, levels: int) -> Array:
    """From … × rows to levels × …"""
    return jax.ops.segment_sum(jnp.moveaxis(values, -1, 0), codes, levels, mode="clip")


def _one_indexed(weights: Array, x: Indexed, other: Array | None) -> Array:
    arrangement, dense = x.arrangement, cross_product(weights, x.dense, other)
    total = jnp.zeros((*weights.shape[:2], arrangement.width + 1, dense.shape[3]), dense.dtype)
    total = total.at[:, :, arrangement.dense_places].set(dense)
    terms = weights[:, :, None] if other is None else weights[:, :, None] * other
    for f, places in arrangement.level_places.items():
        sums = _by_level(terms, x.codes[f], len(places))
        total = total.at[:, :, places].set(jnp.moveaxis(sums, 0, 2))
    return total[:, :, :-1]


def _both_indexed(weights: Array, xa: Indexed, xb: Indexed) -> Products:
    levels = {}
    for f, rows in xa.arrangement.level_places.items():
        for g, columns in xb.arrangement.level_places.items():
            is_itself = xa.codes is xb.codes and f == g
            shape = (len(rows),) if is_itself else (len(rows), len(columns))
            cells = xa.codes[f] if is_itself else xa.codes[f] * len(columns) + xb.codes[g]
            sums = jnp.moveaxis(_by_level(weights, cells, int(np.prod(shape))), 0, 2)
            levels[f, g] = sums.reshape(*weights.shape[:2], *shape)
    across, down = _one_indexed(weights, xb, xa.dense).mT, _one_indexed(weights, xa, xb.dense)
    return Products(across, down, levels, xa.arrangement, xb.arrangement)
