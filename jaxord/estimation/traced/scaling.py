"""A centre and a scale for each column of a traced matrix, which outliers do not decide."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxord.engine.arrays import where_needed

_LOOKED_AT = 64
_EXTREME = 1e-2
"""Outliers decide the deviation if most of the values span less than this share of it."""


def centres_and_scales(matrix: Array, weights: Array) -> tuple[Array, Array]:
    """`matrix` is columns × rows."""
    shares = weights / weights.sum()
    centres = matrix @ shares
    away = jnp.where(shares > 0, matrix - centres[:, None], 0)
    largest = jnp.maximum(abs(away).max(1), 1e-300)  # or the squares of tiny values would vanish
    scales = 4 * largest * jnp.sqrt((away / largest[:, None]) ** 2 @ shares)
    scales = jnp.where(scales > 1e-13 * abs(centres), scales, jnp.maximum(abs(centres), 1))
    step = -(-len(weights) // _LOOKED_AT)
    some = jnp.where(weights[::step] > 0, matrix[:, ::step], np.nan)
    # A sort is dear in a batch. Outliers show without one, as gaps that are tiny but not zero.
    gaps, tiny = abs(jnp.diff(some)), _EXTREME * scales[:, None]
    suspect = ((gaps > 0) & (gaps < tiny)).sum(1) > (gaps >= tiny).sum(1)
    usual = (centres[None], scales[None])
    centres, scales = where_needed(suspect.any()[None], _of_the_bulk, usual, some[None], *usual)
    return centres[0], scales[0]


def _of_the_bulk(some: Array, centres: Array, scales: Array) -> tuple[Array, Array]:
    """The median, and the median distance from it of the values that differ."""
    middle = jnp.nanquantile(some, 0.5, axis=-1, method="nearest")
    distances = abs(some - middle[..., None])
    typical = jnp.nanmedian(jnp.where(distances > 0, distances, np.nan), axis=-1)
    is_narrow = typical < _EXTREME * scales
    return jnp.where(is_narrow, middle, centres), jnp.where(is_narrow, 4 * typical, scales)
