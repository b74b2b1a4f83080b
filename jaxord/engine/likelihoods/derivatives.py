"""The log-likelihood of one block of rows, with its gradient and the pieces of its Hessian.

Autodiff differentiates each row with respect to its few slots. The chain rule to the parameters
is then a weighted cross-product of the block's columns.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxord.engine.likelihoods.slots import Inputs, RowModel, Slot, over_rows


class Sums(NamedTuple):
    """Sums over rows, per member.

    `gradient[a]` is members × equations × width for slot a. `hessian[a, b]`, for a ≤ b, is
    members × pairs × width × width, for the pairs of equations that `equation_pairs` lists.
    """

    value: Array
    gradient: list[Array]
    hessian: dict[tuple[int, int], Array]


def equation_pairs(a: Slot, b: Slot) -> tuple[np.ndarray, np.ndarray]:
    """The pairs of equations whose cross-derivative is computed; the rest mirror them or vanish."""
    if a is not b:
        first, second = np.indices((a.size, b.size)).reshape(2, -1)
    elif a.form == "interval":
        k = np.arange(a.size)
        first, second = np.r_[k, k[:-1]], np.r_[k, k[1:]]
    else:
        first, second = np.triu_indices(a.size)
    return first, second


def block_sums(
    model: RowModel, params: Array, inputs: Inputs, y: Array, weights: Array, order: int
) -> Sums:
    """Sum one block's weighted log-probabilities and their derivatives up to `order` (1 or 2)."""
    value, first, second = row_derivatives(model, params, inputs, y, weights, order)
    slots, owners = model.slots, argument_owners(model)
    gradient = [
        _reduce(slot, [first[i] for i in owners[a]], y, inputs[a], None)
        for a, slot in enumerate(slots)
    ]
    hessian = {}
    for a in range(len(slots) if order == 2 else 0):
        for b in range(a, len(slots)):
            cross = [[second[min(i, j)][max(i, j)] for j in owners[b]] for i in owners[a]]
            hessian[a, b] = _hessian_piece(slots[a], slots[b], cross, y, inputs[a], inputs[b])
    return Sums(value.sum(-1), [g[..., 0] for g in gradient], hessian)


def level_sums(model: RowModel, params: Array, inputs: Inputs, counts: Array, order: int) -> Sums:
    """One member's sums at each level in turn, where `counts` (levels × rows) are the weights."""
    levels = len(counts)
    y = jnp.broadcast_to(np.arange(levels, dtype=np.int32)[:, None], counts.shape)
    return block_sums(model, jnp.repeat(params, levels, axis=0), inputs, y, counts, order)


def argument_owners(model: RowModel) -> list[range]:
    """Per slot, the positions of its arguments."""
    owners, start = [], 0
    for slot in model.slots:
        owners.append(range(start, start + (2 if slot.form == "interval" else 1)))
        start = owners[-1].stop
    return owners


def row_derivatives(
    model: RowModel, params: Array, inputs: Inputs, y: Array, weights: Array, order: int
) -> tuple[Array, list[Array], list[dict[int, Array]]]:
    """Each row's weighted log-probability and derivatives by argument: `second[i][j]`, i ≤ j."""

    def one_row(y: Array, weight: Array, values: list[Array]) -> object:
        def slope(values: list[Array]) -> tuple[Array, list[Array]]:
            return jax.value_and_grad(lambda v: model.row(y, v))(values)

        (value, first), second = slope(values), []
        for i, at in enumerate(values if order == 2 else []):
            # One argument at a time, so that the others' zero tangents cost nothing.
            def along(v: Array, i: int = i) -> list[Array]:
                return slope([*values[:i], v, *values[i + 1 :]])[1][i:]

            def push(tangent: Any, at: Array = at) -> list[Array]:
                return jax.jvp(along, (at,), (tangent,))[1]

            rows = jax.vmap(push)(np.eye(at.size)) if at.ndim else push(np.float64(1))
            second.append(dict(enumerate(rows, start=i)))
        # A row with no weight may lie where the model is undefined.
        return jax.tree.map(lambda d: jnp.where(weight == 0, 0, weight * d), (value, first, second))

    shape = (params.shape[0], y.shape[-1])
    values = model.arguments(params, inputs, y)
    return over_rows(one_row)(jnp.broadcast_to(y, shape), jnp.broadcast_to(weights, shape), values)


def spread(slot: Slot, parts: Sequence[Array], y: Array) -> Array:
    """Derivatives by argument (members × … × rows) as members × equations × … × rows."""
    if slot.form != "interval":
        return parts[0][:, None] if slot.form == "scalar" else parts[0]
    lower, upper = (part[:, None] for part in parts)
    inner = (1,) * (lower.ndim - 3)
    k = np.arange(slot.size, dtype=np.int32).reshape(-1, *inner, 1)
    level = y.reshape(y.shape[0], 1, *inner, -1)
    return jnp.where(level == k, upper, jnp.where(level == k + 1, lower, 0))


def _hessian_piece(
    a: Slot, b: Slot, cross: list[list[Array]], y: Array, xa: Array | None, xb: Array | None
) -> Array:
    if a is b and a.form == "interval":
        (lower, both), (_, upper) = cross
        diagonal = _reduce(a, [lower, upper], y, xa, xb)
        beside = _reduce(a, [both, jnp.zeros_like(both)], y, xa, xb)
        return jnp.concatenate([diagonal, beside[:, :-1]], axis=1)
    if a is b and a.form == "vector":
        first, second = equation_pairs(a, b)
        return cross_product(cross[0][0][:, first, second], xa, xb)
    # Only the first slot may be an interval, so `b` has one argument.
    parts = [row[0] for row in cross]
    return _reduce(a, parts, y, xa, xb)


def _reduce(slot: Slot, parts: list[Array], y: Array, xa: Array | None, xb: Array | None) -> Array:
    """Σ over rows of derivative × xa × xb, for each of the slot's equations."""
    if slot.indexed:
        return _sum_by_level(slot, parts, y, xb)
    weights = spread(slot, parts, y)
    return cross_product(weights.reshape(weights.shape[0], -1, weights.shape[-1]), xa, xb)


def _sum_by_level(slot: Slot, parts: list[Array], y: Array, x: Array | None) -> Array:
    rows, width = y.shape[-1], 1 if x is None else len(x)

    def one_member(y: Array, lower: Array, upper: Array) -> Array:
        def total(d: Array, level: Array) -> Array:
            terms = d if x is None else d.reshape(-1, 1, rows) * x
            return jax.ops.segment_sum(terms.reshape(-1, rows).T, level, slot.size)

        return (total(lower, y - 1) + total(upper, y)).reshape(-1, 1, width)

    return jax.vmap(one_member)(jnp.broadcast_to(y, (len(parts[0]), rows)), *parts)


def cross_product(weights: Array, xa: Array | None, xb: Array | None) -> Array:
    """Σ over rows of weights × xa × xb: members × sets × width × width. None is the constant."""
    members, sets, rows = weights.shape
    flat = weights.reshape(-1, rows)
    p, q = (1 if x is None else x.shape[0] for x in (xa, xb))
    if xa is None or xb is None:
        x = xb if xa is None else xa
        # XLA would copy x to transpose it for a single vector on the left.
        total = flat.sum(-1) if x is None else x @ flat[0] if len(flat) == 1 else flat @ x.T
    elif members * sets <= q:  # whichever product is smaller is formed first
        total = (flat[:, None] * xa).reshape(-1, rows) @ xb.T
    else:
        total = flat @ (xa[:, None] * xb).reshape(-1, rows).T
    return total.reshape(members, sets, p, q)


def row_scores(model: RowModel, params: Array, inputs: Inputs, y: Array, weights: Array) -> Array:
    _, first, _ = row_derivatives(model, params, inputs, y, jnp.ones(y.shape), 1)
    parts = []
    for slot, owned, x in zip(model.slots, argument_owners(model), inputs, strict=True):
        by_equation = spread(slot, [first[i] for i in owned], y)
        scores = by_equation if x is None else by_equation[:, :, None] * x
        parts.append(scores.reshape(len(params), -1, y.shape[-1]))
    return jnp.concatenate(parts, axis=1).reshape(-1, y.shape[-1])


def every_level(
    model: RowModel, params: Array, inputs: Inputs, y: Array, weights: Array, levels: int
) -> Array:
    """One member's value of the model's function, usually log P, at each level: levels × rows."""

    def at(level: Any) -> Array:
        everyone = jnp.full((1, y.shape[-1]), level)
        return over_rows(model.row)(everyone, model.arguments(params, inputs, everyone))[0]

    return jax.vmap(at)(np.arange(levels, dtype=np.int32))
