"""Functions that XLA computes one number at a time on a CPU, written so that they vectorise.

Each is within a few units in the last place of the library's own.
"""

from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.polynomial import chebyshev
lazy from scipy.special import erfcx

_ONE, _ROOT_HALF = np.array([1, np.sqrt(0.5)]).view(np.int64)
_MANTISSA_BITS, _EXPONENT_BIAS = 52, 1023
_ATANH_SERIES = 2 / np.arange(1, 22, 2)
_MILLS_BEND, _MILLS_DEGREE = 5.0, 22


def materialised(values: Array) -> Array:
    """`values`, computed once. XLA would repeat cheap arithmetic in every loop that reads them.

    It never repeats a division, and cannot know that this one changes nothing.
    """
    return values / jnp.where(values == values, 1, 2).astype(values.dtype)


@jax.custom_jvp
def log(x: Array) -> Array:
    """From x = 2ᵉ·m with m near 1, and log m = 2 atanh((m − 1)/(m + 1))."""
    if jnp.result_type(x) != np.float64:
        return jnp.log(x)
    bits = jax.lax.bitcast_convert_type(x, np.int64) + (_ONE - _ROOT_HALF)
    exponent = jax.lax.shift_right_logical(bits, np.int64(_MANTISSA_BITS)).astype(np.int32)
    m = jax.lax.bitcast_convert_type((bits & (1 << _MANTISSA_BITS) - 1) + _ROOT_HALF, np.float64)
    s = (m - 1) / (m + 1)
    value = (exponent - _EXPONENT_BIAS) * np.log(2) + s * _polynomial(_ATANH_SERIES, s * s)
    return jnp.where(x > 0, jnp.where(x < np.inf, value, x), jnp.where(x == 0, -np.inf, np.nan))


@log.defjvp
def _log_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    return log(*primals), tangents[0] * (1 / primals[0])


def mills_ratio(x: Array) -> Array:
    """(1 − Φ(x)) / φ(x) for x ≥ 0, by a series in (x − c)/(x + c).

    The method is Shepherd and Laframboise's (1981, Mathematics of Computation 36).
    """
    return _polynomial(_mills_series(), (x - _MILLS_BEND) / (x + _MILLS_BEND)) / (1 + x)


@cache
def _mills_series() -> np.ndarray:
    def smooth(t: np.ndarray) -> Any:
        x = _MILLS_BEND * (1 + t) / (1 - t)
        return (1 + x) * np.sqrt(np.pi / 2) * erfcx(x / np.sqrt(2))

    nodes = chebyshev.chebpts1(2000)
    return chebyshev.cheb2poly(chebyshev.chebfit(nodes, smooth(nodes), _MILLS_DEGREE))


def _polynomial(coefficients: np.ndarray, x: Array) -> Array:
    """Horner's rule, with the constant first."""
    last, *others = coefficients[::-1].astype(x.dtype)
    total = last
    for coefficient in others:
        total = jax.lax.add(jax.lax.mul(total, x), coefficient)
    return total
