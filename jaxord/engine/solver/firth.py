"""Firth's mean bias reduction for any model of rows, by adjusted scores.

See Firth (1993, Biometrika 80), and Kosmidis (2014, JRSS B 76) for cumulative models.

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

from jaxord.engine.arrays import over_members, select
from jaxord.engine.columns import as_dense
from jaxord.engine.likelihoods.assembly import assemble
from jaxord.engine.likelihoods.derivatives import Sums, every_level, level_sums, pooled_level_sums
from jaxord.engine.likelihoods.rows import RowLikelihood
from jaxord.engine.likelihoods.slots import Inputs, RowModel, over_rows
from jaxord.engine.solver.information import Dense, Evaluation
from jaxord.engine.solver.newton import Objective
from jaxord.models.links import FAR


def bias_reduced(
    likelihood: RowLikelihood, levels: int, basis: Any, fixed: np.ndarray
) -> Objective:
    """The adjusted score and the expected information, as functions of the free parameters.

    The adjusted score is the gradient of nothing, so the value is minus the log of its length.
    """

    def evaluate(free: np.ndarray, members: np.ndarray, order: int) -> Evaluation:
        params, model = free @ basis.T + fixed, likelihood.model
        expected = likelihood.sum_members(_each_member, params, members, _expected, levels)
        information = assemble(model, expected).information.restricted(basis)
        defined = np.isfinite(information.matrix).all((1, 2))
        identity = np.broadcast_to(np.eye(free.shape[1]), information.matrix.shape)
        information = select(defined, information, Dense(identity))
        inverse = information.solve(identity)[0]
        covariance = Dense(inverse).restricted(basis.T).matrix
        adjusted = likelihood.sum_members(
            _each_member, (params, covariance), members, _adjusted, levels
        )
        score = assemble(model, adjusted).gradient @ basis
        length = np.einsum("mi,mij,mj->m", score, inverse, score)
        return Evaluation(np.where(defined, -np.log(length + 1e-300), np.nan), score, information)

    return evaluate


def _each_member(
    model: RowModel,
    params: Any,
    inputs: Inputs,
    y: Array,
    weights: Array,
    function: Any,
    levels: int,
) -> Sums:
    shape = (len(jax.tree.leaves(params)[0]), y.shape[-1])

    def one(params: Any, y: Array, weights: Array) -> Sums:
        return function(model, params, inputs, y[None], weights[None], levels)

    return over_members(one, params, jnp.broadcast_to(y, shape), jnp.broadcast_to(weights, shape))


def _over_levels(model: RowModel, params: Array, inputs: Inputs, counts: Array, order: int) -> Sums:
    """The sums for `counts` (levels × rows) at every level."""
    if model.slots[0].form == "interval":  # each level has thresholds of its own
        sums = level_sums(model, params[None], inputs, counts, order)
    else:
        sums = pooled_level_sums(model, params[None], inputs, counts, order)
    return jax.tree.map(lambda total: total.sum(0), sums)


def _expected(
    model: RowModel, params: Array, inputs: Inputs, y: Array, weights: Array, levels: int
) -> Sums:
    probabilities = jnp.exp(every_level(model, params[None], inputs, y, weights, levels))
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
    columns = [jnp.ones((1, rows)) if x is None else as_dense(x) for x in inputs]
    spans = [slice(*pair) for pair in pairwise(bounds)]
    parts = list(zip(slots, spans, columns, strict=True))
    values = jnp.concatenate([params[at].reshape(slot.size, -1) @ x for slot, at, x in parts])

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
    arguments, start = [], 0
    for slot in model.slots:
        own, start = values[start : start + slot.size], start + slot.size
        if slot.form == "interval":
            padded = jnp.concatenate([np.array([-FAR]), own, np.array([FAR])])
            arguments += [padded[level], padded[level + 1]]
        else:
            arguments.append(own[0] if slot.form == "scalar" else own)
    return arguments
