"""Random weights and outcomes for batches of replicates.

Under a design the weights are Rao and Wu's (1988, JASA 83).
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxord.data.surveys.sampling import Stage
from jaxord.data.values import places_within
from jaxord.engine.execution.devices import Placement
from jaxord.engine.execution.drawing import Drawn, padded_length
from jaxord.errors import DataError
from jaxord.models.base.family import Bound

_NOWHERE = np.iinfo(np.int32).max


def _padded(values: np.ndarray | None, fill: Any = 0) -> Any:
    """Along its last axis."""
    if values is None:
        return None
    *leading, count = values.shape
    ends = [*[(0, 0)] * len(leading), (0, padded_length(count) - count)]
    return np.pad(values, ends, constant_values=fill)


def outcome_draws(probabilities: np.ndarray, seed: int, placement: Placement) -> Drawn:
    """Levels, from rows × levels of probabilities."""
    bounds, rows = _padded(probabilities.cumsum(1).T[:-1], 1), len(probabilities)
    return Drawn(_outcomes, bounds, seed, rows, rows, placement)


def _outcomes(bounds: Array, uniform: Array) -> tuple[None, Array]:
    def add(y: Array, bound: Array) -> tuple[Array, None]:
        return y + (uniform > bound), None

    return None, jax.lax.scan(add, jnp.zeros(uniform.shape, np.int32), bounds)[0]


def draw_counts(totals: np.ndarray, shares: np.ndarray, seed: int, members: range) -> np.ndarray:
    """For each replicate, each of `totals` split at random by its row of `shares`, end to end."""
    draws = (
        np.random.default_rng([seed, member]).multinomial(totals, shares) for member in members
    )
    return np.array([one.ravel() for one in draws], float)


def counts_resampler(stratum: np.ndarray, counts: np.ndarray) -> Callable[[int, range], np.ndarray]:
    """Resample the individuals behind rows with `counts`, within strata."""
    order = np.argsort(stratum, kind="stable")
    members = np.split(order, np.cumsum(np.bincount(stratum))[:-1])
    strata = [
        (rows, round(counts[rows].sum()), counts[rows] / counts[rows].sum()) for rows in members
    ]

    def draw(seed: int, replicates: range) -> np.ndarray:
        drawn = np.empty((len(replicates), len(counts)))
        for own, replicate in zip(drawn, replicates, strict=True):
            rng = np.random.default_rng([seed, replicate])
            for rows, total, shares in strata:
                own[rows] = rng.multinomial(total, shares)
        return drawn

    return draw


class _Scheme(NamedTuple):
    """Draws with replacement within strata, whose members are numbered one stratum after another.

    Each draw picks from `size` members that begin at `start`. Each unit of the likelihood belongs
    to the member at its `position`, and gets the weight `base + slope × times that was drawn`.
    """

    start: Any
    size: Any
    position: Any
    base: Any
    slope: Any


def _weights(members: int, scheme: _Scheme, uniform: Array) -> tuple[Array, None]:
    picks = (uniform * scheme.size).astype(np.int32) + scheme.start
    times = jax.vmap(lambda own: jnp.zeros(members, np.int32).at[own].add(1, mode="drop"))(picks)
    if scheme.position is not None:
        times = jnp.take(times, scheme.position, axis=1, fill_value=0)
    weights = times.astype(float) if scheme.slope is None else times * scheme.slope
    return weights if scheme.base is None else weights + scheme.base, None


def resampler(
    cluster: np.ndarray | None,
    stratum: np.ndarray,
    weights: np.ndarray,
    seed: int,
    placement: Placement,
    design: Stage | None = None,
) -> Drawn:
    """Resample clusters, or else units, within strata; by Rao and Wu under a `design`."""
    size = np.bincount(stratum) if design is None else design.size.astype(int)
    first = np.cumsum(size) - size
    present = np.bincount(stratum, minlength=len(size))
    position = first[stratum] + places_within(stratum)
    position, of_unit = (
        (position, stratum) if cluster is None else (position[cluster], stratum[cluster])
    )
    draws = size
    base = None
    slope = None if (weights == 1).all() else weights
    if design is not None:
        share = np.sqrt(design.factor * (size - 1) / size)  # below 1 if the population is finite
        if (share > 1 + 1e-9).any() or ((size == 1) & (design.factor > 0) & (present > 0)).any():
            raise DataError(
                "The bootstrap cannot resample a stratum with one PSU. Merge it, or use "
                'lonely_psu="certainty".'
            )
        draws, share = size - 1, np.minimum(share, 1)
        base = weights * (1 - share)[of_unit]
        slope = weights * (share * size / np.maximum(size - 1, 1))[of_unit]
    in_order = len(position) == size.sum() and (position == np.arange(len(position))).all()
    scheme = _Scheme(
        _padded(first.repeat(draws).astype(np.int32), _NOWHERE),
        _padded(size.repeat(draws).astype(float)),
        None if in_order else _padded(position.astype(np.int32), _NOWHERE),
        _padded(base),
        _padded(slope),
    )
    function = Bound(_weights, padded_length(size.sum()))
    return Drawn(function, scheme, seed, max(int(draws.sum()), 1), len(weights), placement)
