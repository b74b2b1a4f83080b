"""Firth's mean bias reduction for any model of rows, by Kosmidis's adjusted scores.

With V the inverse of the expected information, the adjustment to the score is

    ½ Σ_rows Σ_levels tr(V ∇²p) ∇log p,

which is the ordinary score of a small extra count, ½ tr(V ∇²p), at every level of every row.
"""

from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxord.engine.assembly import assemble
from jaxord.engine.derivatives import Sums, level_sums
from jaxord.engine.information import Dense, Evaluation
from jaxord.engine.newton import Objective
from jaxord.engine.rows import RowLikelihood, every_level
from jaxord.engine.slots import Inputs, RowModel, over_rows
from jaxord.models.links import FAR


def bias_reduced(
    likelihood: RowLikelihood, levels: int, basis: Any, fixed: np.ndarray
) -> Objective:
    """The adjusted score and the expected information, as functions of the free parameters.

    The adjusted score is the gradient of nothing, so the value is minus the log of its length.
    """

    def one(free: np.ndarray, member: int) -> tuple[float, np.ndarray, np.ndarray]:
        alone, params = likelihood.member(member), (basis @ free + fixed)[None]
        expected = assemble(alone.model, alone.sum(_expected, params, levels))
        information = expected.information.restricted(basis)
        if not np.isfinite(information.matrix).all():
            return np.nan, free * np.nan, np.eye(len(free))
        inverse = information.solve(np.eye(len(free))[None])[0][0]
        covariance = basis @ (basis @ inverse).T
        score = (
            assemble(alone.model, alone.sum(_adjusted, (params, covariance), levels)).gradient[0]
            @ basis
        )
        return -np.log(score @ inverse @ score + 1e-300), score, information.matrix[0]

    def evaluate(free: np.ndarray, members: np.ndarray, order: int) -> Evaluation:
        merit, score, information = map(np.array, zip(*map(one, free, members), strict=True))
        return Evaluation(merit, score, Dense(information))

    return evaluate


def _over_levels(model: RowModel, params: Array, inputs: Inputs, counts: Array, order: int) -> Sums:
    sums = level_sums(model, params, inputs, counts, order)
    return jax.tree.map(lambda total: total.sum(0, keepdims=True), sums)


def _expected(
    model: RowModel, params: Array, inputs: Inputs, y: Array, weights: Array, levels: int
) -> Sums:
    probabilities = jnp.exp(every_level(model, params, inputs, y, weights, levels))
    return _over_levels(
        model, params, inputs, jnp.where(weights > 0, weights * probabilities, 0), 2
    )


def _adjusted(
    model: RowModel,
    arrays: tuple[Array, Array],
    inputs: Inputs,
    y: Array,
    weights: Array,
    levels: int,
) -> Sums:
    params, covariance = arrays
    rows, slots, bounds = y.shape[-1], model.slots, model.bounds
    columns = [jnp.ones((1, rows)) if x is None else x for x in inputs]
    spans = [slice(*pair) for pair in pairwise(bounds)]
    parts = list(zip(slots, spans, columns, strict=True))
    values = jnp.concatenate([params[0, at].reshape(slot.size, -1) @ x for slot, at, x in parts])

    def between(one: Any, other: Any) -> Array:
        (a, at_a, xa), (b, at_b, xb) = one, other
        block = covariance[at_a, at_b].reshape(a.size, a.width, b.size, b.width)
        return ((block @ xb) * xa[:, None]).sum(1)

    spread = jnp.concatenate([jnp.concatenate([between(a, b) for b in parts], 1) for a in parts])

    def extra_count(level: Array, values: Array, spread: Array) -> Array:
        curvature = jax.hessian(lambda v: jnp.exp(model.row(level, _arguments(model, level, v))))(
            values
        )
        return (curvature * spread).sum() / 2

    level = jnp.broadcast_to(np.arange(levels, dtype=np.int32)[:, None], (levels, rows))
    extra = jax.vmap(lambda k: over_rows(extra_count)(k[None], values[None], spread[None])[0])(
        level
    )
    return _over_levels(
        model, params, inputs, jnp.where(weights > 0, weights * ((level == y) + extra), 0), 1
    )


def _arguments(model: RowModel, level: Array, values: Array) -> list[Array]:
    """One row's arguments, from the values of all its equations."""
    found, start = [], 0
    for slot in model.slots:
        own, start = values[start : start + slot.size], start + slot.size
        if slot.form == "interval":
            padded = jnp.concatenate([np.array([-FAR]), own, np.array([FAR])])
            found += [padded[level], padded[level + 1]]
        else:
            found.append(own[0] if slot.form == "scalar" else own)
    return found
