"""Choice models, in which each alternative j of a case has a utility Vj = xj·β.

- Conditional logit: P(j) = exp(Vj) / Σk exp(Vk).
- Nested logit: P(j) = P(j | m) P(m) for j in nest m, where P(j | m) ∝ exp(Vj / λm) and
  P(m) ∝ exp(λm Im), with Im = log Σ exp(Vk / λm) over the nest.
- Mixed logit: conditional logit averaged over random β, which a person keeps across cases.

A person's many choices confine their β to a small part of its distribution, where few plain draws
would fall. So their draws are concentrated there, and weighted back (importance sampling).

See Train (2009), Discrete Choice Methods with Simulation, chapters 3, 4, 6 and 9.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

DRAWS_AT_ONCE = 640
_ABSENT = -1e30


class Shape(NamedTuple):
    """What a kernel must know of a `Choice`. It has no names, so that more fits share it."""

    nests: tuple[bool, ...]
    """For each nest, whether it has a parameter: one with a single alternative has none."""
    distributions: tuple[str, ...]
    entries: tuple[tuple[int, int], ...]
    alternatives: int


class Block(NamedTuple):
    """Arrays end in places × tasks × units. `alternative` is −1 where a place is empty."""

    x: Any
    alternative: Any
    chosen: Any
    shift: Any
    """Random coefficients × units: the bits that turn the common draws into each unit's own."""
    centre: Any
    root: Any
    """Each unit's normal draws have this mean (k × units) and Cholesky factor (k × k × units)."""


class Common(NamedTuple):
    nest_of: Any
    columns: Any
    """The random coefficients' columns."""
    points: Any
    """Quasi-random integers, as batches × random coefficients × draws."""
    log_weights: Any
    signs: Any


def _log_softmax(v: Array, present: Array) -> tuple[Array, Array]:
    """Over the first axis, among those present: the log-probabilities, and the log of the sum."""
    v = jnp.where(present, v, _ABSENT)
    top = jax.lax.stop_gradient(v.max(0))
    total = top + jnp.log(jnp.exp(v - top).sum(0))
    return v - total, total


def _nested(v: Array, nest: Array, lambdas: list[Array]) -> Array:
    within, inclusive = zip(
        *(_log_softmax(v / lam, nest == m) for m, lam in enumerate(lambdas)), strict=True
    )
    filled = jnp.stack([(nest == m).any(0) for m in range(len(lambdas))])
    upper = _log_softmax(
        jnp.stack([lam * i for lam, i in zip(lambdas, inclusive, strict=True)]), filled
    )[0]
    return sum(
        (jnp.where(nest == m, within[m] + upper[m], 0) for m in range(len(lambdas))),
        jnp.where(nest < 0, _ABSENT, 0),
    )


def _normal_draws(points: Array, block: Block) -> tuple[Array, Array]:
    """Each unit's draws (k × units × draws), and the log-weights that make them standard normal."""
    bits = (points[:, None] ^ block.shift[:, :, None]).astype(float)
    plain = np.sqrt(2) * jax.lax.erf_inv((bits + 0.5) / 2.0**31 - 1)
    z = block.centre[..., None] + jnp.einsum("kju,jur->kur", block.root, plain)
    return z, (plain**2 - z**2).sum(0) / 2 + jnp.log(jnp.diagonal(block.root)).sum(1)[:, None]


def _standardised(distribution: str, z: Array) -> Array:
    """Normal draws as ones with mean 0 and variance 1, so that every spread is a deviation."""
    if distribution == "uniform":
        return np.sqrt(3) * jax.lax.erf(z / np.sqrt(2))
    if distribution == "triangular":
        return np.sqrt(6) * jnp.sign(z) * (1 - jnp.sqrt(jax.lax.erfc(jnp.abs(z) / np.sqrt(2))))
    return z


def log_probabilities(
    shape: Shape, params: Array, common: Common, block: Block, z: Array | None
) -> Array:
    """Places × tasks × units, and then × draws if there are normal draws `z`."""
    width = len(block.x)
    beta, extra, present = params[:width], params[width:], block.alternative >= 0
    v = jnp.tensordot(beta, block.x, 1)
    if shape.nests:
        free = iter(extra)
        nest = jnp.where(present, common.nest_of[block.alternative], -1)
        return _nested(v, nest, [next(free) if has else jnp.ones(()) for has in shape.nests])
    if z is None:
        return _log_softmax(v, present)[0]
    u = [_standardised(name, z[k] * common.signs[k]) for k, name in enumerate(shape.distributions)]
    deviations = []
    for k, name in enumerate(shape.distributions):
        mean = beta[common.columns[k]]
        away = sum(extra[at] * u[j] for at, (i, j) in enumerate(shape.entries) if i == k)
        deviations.append(jnp.exp(mean + away) - mean if name == "lognormal" else away)
    random = jnp.einsum("kjtu,kur->jtur", block.x[common.columns], jnp.stack(deviations))
    return _log_softmax(v[..., None] + random, present[..., None])[0]


def _over_draws(function: Any, common: Common, block: Block) -> Array:
    """The log of the mean of exp(function(z)) over the draws, a batch at a time to bound memory."""

    def batch(arrays: tuple[Array, Array]) -> Array:
        z, log_weights = _normal_draws(arrays[0], block)
        return jax.nn.logsumexp(function(z) + log_weights + arrays[1], axis=-1)

    if len(common.points) == 1:
        return batch((common.points[0], common.log_weights[0]))
    batches = jax.lax.map(jax.checkpoint(batch), (common.points, common.log_weights))
    return jax.nn.logsumexp(batches, axis=0)


def _chosen(shape: Shape, params: Array, common: Common, block: Block, z: Array | None) -> Array:
    logs = log_probabilities(shape, params, common, block, z)
    return jnp.where(block.chosen if z is None else block.chosen[..., None], logs, 0).sum((0, 1))


def log_likelihoods(shape: Shape, params: Array, common: Common, block: Block) -> Array:
    """Each unit's log-probability of all its choices."""
    chosen = partial(_chosen, shape, params, common, block)
    return _over_draws(chosen, common, block) if shape.distributions else chosen(None)


def posterior_moments(shape: Shape, params: Array, common: Common, block: Block) -> Array:
    """Units × (1 + k) × k: the mean of z given the unit's choices, and then its covariance."""
    z, log_weights = _normal_draws(jnp.concatenate(common.points, axis=1), block)
    log_weights += common.log_weights.ravel()
    weights = jax.nn.softmax(_chosen(shape, params, common, block, z) + log_weights)
    mean = (z * weights).sum(-1)
    away = z - mean[..., None]
    return jnp.concatenate([mean.T[:, None], jnp.einsum("kur,jur->ukj", away * weights, away)], 1)


def place_probabilities(shape: Shape, params: Array, common: Common, block: Block) -> Array:
    """Units × places, where each unit is one case."""
    given = partial(log_probabilities, shape, params, common, block)
    logs = _over_draws(given, common, block) if shape.distributions else given(None)
    return jnp.exp(logs[:, 0]).T


def alternative_probabilities(shape: Shape, params: Array, common: Common, block: Block) -> Array:
    """Units × alternatives, where each unit is one case."""
    is_it = block.alternative[:, 0].T[:, :, None] == np.arange(shape.alternatives)
    return (place_probabilities(shape, params, common, block)[:, :, None] * is_it).sum(1)
