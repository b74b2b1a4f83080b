"""The log-likelihood of one block of rows, with its gradient and the pieces of its Hessian.

Autodiff differentiates each row with respect to its few slots. The chain rule to the parameters
is then a weighted cross-product of the block's columns.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxord.engine.columns import Arrangement, Columns, Indexed, along_rows, as_dense, cross_product
from jaxord.engine.likelihoods.slots import (
    Inputs,
    RowModel,
    Slot,
    indicators,
    over_rows,
)
from jaxord.models.elementary import materialised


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
    return _chained(model, inputs, y, *row_derivatives(model, params, inputs, y, weights, order))


def score_products(
    model: RowModel, params: Array, inputs: Inputs, y: Array, weights: Array
) -> Sums:
    """As `block_sums`, with minus the weighted outer products of the scores for the Hessian."""
    value, first, _ = row_derivatives(model, params, inputs, y, jnp.ones(y.shape), 1)
    first = [materialised(jnp.where(weights[0] == 0, 0, one)) for one in first]
    outer = over_rows(partial(jnp.tensordot, axes=0))
    second = [
        {j: -weights[0] * outer(first[i], first[j]) for j in range(i, len(first))}
        for i in range(len(first))
    ]
    return _chained(model, inputs, y, value, first, second)


def score_totals(
    model: RowModel,
    params: Array,
    inputs: Inputs,
    y: Array,
    weights: Array,
    count: int,
    group: Array,
) -> list[Any]:
    """For each slot, members × equations × width × groups: the weighted scores' totals."""
    groups = Indexed(weights[:1], group, Arrangement(count, (count,), (tuple(range(count)),)))
    first = jax.tree.map(materialised, row_derivatives(model, params, inputs, y, weights, 1)[1])
    slots = zip(model.slots, argument_owners(model), inputs, strict=True)
    return [_reduce(slot, [first[i] for i in own], y, x, groups) for slot, own, x in slots]


def _chained(model: RowModel, inputs: Inputs, y: Array, *derivatives: Any) -> Sums:
    value, first, second = jax.tree.map(materialised, derivatives)
    slots, owners = model.slots, argument_owners(model)
    gradient = [
        _reduce(slot, [first[i] for i in owners[a]], y, inputs[a], None)
        for a, slot in enumerate(slots)
    ]
    hessian = {}
    for a in range(len(slots) if second else 0):
        for b in range(a, len(slots)):
            cross = [[second[min(i, j)][max(i, j)] for j in owners[b]] for i in owners[a]]
            hessian[a, b] = _hessian_piece(slots[a], slots[b], cross, y, inputs[a], inputs[b])
    return Sums(value.sum(-1), [g[..., 0] for g in gradient], hessian)


def level_sums(model: RowModel, params: Array, inputs: Inputs, counts: Array, order: int) -> Sums:
    """One member's sums at each level in turn, where `counts` (levels × rows) are the weights."""
    levels = len(counts)
    y = jnp.broadcast_to(np.arange(levels, dtype=np.int32)[:, None], counts.shape)
    return block_sums(model, jnp.repeat(params, levels, axis=0), inputs, y, counts, order)


def pooled_level_sums(
    model: RowModel, params: Array, inputs: Inputs, counts: Array, order: int
) -> Sums:
    """Their total, by one cross-product, for a model whose arguments are the same at all levels."""

    def at(level: Array, weights: Array) -> Any:
        y = jnp.full((1, len(weights)), level)
        return row_derivatives(model, params, inputs, y, weights[None], order)

    def add(total: Any, one: tuple[Array, Array]) -> tuple[Any, None]:
        return jax.tree.map(jnp.add, total, at(*one)), None

    levels = np.arange(len(counts), dtype=np.int32)
    zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(at, levels[0], counts[0]))
    derivatives = jax.lax.scan(add, zeros, (levels, counts))[0]
    return _chained(model, inputs, jnp.zeros((1, counts.shape[1]), np.int32), *derivatives)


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
    of_level = indicators(y, slot.size + 1, lower.dtype).reshape(len(y), slot.size + 1, *inner, -1)
    return of_level[:, :-1] * upper + of_level[:, 1:] * lower


def _hessian_piece(
    a: Slot, b: Slot, cross: list[list[Array]], y: Array, xa: Columns, xb: Columns
) -> Array:
    if a is b and a.form == "interval":
        (lower, both), (_, upper) = cross
        diagonal = _reduce(a, [lower, upper], y, xa, xb)
        beside = _reduce(a, [both, jnp.zeros_like(both)], y, xa, xb)
        return jax.tree.map(lambda a, b: jnp.concatenate([a, b[:, :-1]], 1), diagonal, beside)
    if a is b and a.form == "vector":
        first, second = equation_pairs(a, b)
        return cross_product(cross[0][0][:, first, second], xa, xb)
    # Only the first slot may be an interval, so `b` has one argument.
    parts = [row[0] for row in cross]
    return _reduce(a, parts, y, xa, xb)


def _reduce(slot: Slot, parts: list[Array], y: Array, xa: Columns, xb: Columns) -> Array:
    """Σ over rows of derivative × xa × xb, for each of the slot's equations."""
    if slot.indexed and not isinstance(xb, Indexed):
        return _sum_by_level(slot, parts, y, xb)
    if slot.form == "interval" and xa is None and xb is None and parts[0].ndim == 2:
        of_level = indicators(y, slot.size + 1, parts[0].dtype)
        lower, upper = (along_rows(of_level, part) for part in parts)
        return (lower[:, 1:] + upper[:, :-1])[:, :, None, None]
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


def row_scores(model: RowModel, params: Array, inputs: Inputs, y: Array, weights: Array) -> Array:
    _, first, _ = row_derivatives(model, params, inputs, y, jnp.ones(y.shape), 1)
    parts = []
    for slot, owned, x in zip(model.slots, argument_owners(model), inputs, strict=True):
        by_equation = spread(slot, [first[i] for i in owned], y)
        scores = by_equation if x is None else by_equation[:, :, None] * as_dense(x)
        parts.append(scores.reshape(len(params), -1, y.shape[-1]))
    return jnp.concatenate(parts, axis=1).reshape(-1, y.shape[-1])


def every_level(
    model: RowModel, params: Array, inputs: Inputs, y: Array, weights: Array, levels: int
) -> Array:
    """One member's value of the model's function, usually log P, at each level: levels × rows."""
    at = partial(at_level, model, params, inputs, y.shape[-1])
    return jax.vmap(at)(np.arange(levels, dtype=np.int32))


def at_level(model: RowModel, params: Array, inputs: Inputs, rows: int, level: Any) -> Array:
    """The same at one level."""
    everyone = jnp.full((1, rows), level)
    return over_rows(model.row)(everyone, model.arguments(params, inputs, everyone))[0]
