"""Link functions: the latent distribution F, in forms that stay exact far into both tails."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray
lazy from scipy.special import ndtri

from jaxord.messages import one_of
from jaxord.models.elementary import log, materialised, mills_ratio

FAR = 1e30
"""Stands for infinity beyond the outer thresholds; unlike infinity, zero times it is zero."""
Pair = tuple[Array, Array]


@dataclass(frozen=True)
class Link:
    """A latent distribution.

    `log_between(lower, upper)` is log(F(upper) − F(lower)), where either bound may be ±`FAR`.
    It is NaN if the bounds are crossed. `quantile` is the inverse of F, on NumPy arrays.
    """

    name: str
    log_between: Callable[[Array, Array], Array]
    quantile: Callable[[NDArray[np.float64]], NDArray[np.float64]]
    variance: float
    mean: float = 0.0

    def __reduce__(self) -> str:
        return self.name  # pickled as a reference, so that a copy shares the compiled kernels

    def log_cdf(self, x: Array) -> Array:
        """log F(x)."""
        return self.log_between(jnp.full_like(x, -FAR), x)

    def log_sf(self, x: Array) -> Array:
        """log(1 − F(x))."""
        return self.log_between(x, jnp.full_like(x, FAR))

    def log_binary(self, above: Array, x: Array) -> Array:
        """log(1 − F(x)) where `above`, and log F(x) elsewhere."""
        return self.log_between(jnp.where(above, x, -FAR), jnp.where(above, FAR, x))


def _logistic_between(lower: Array, upper: Array) -> Array:
    return _logistic_parts(*_alike(lower, upper))[0]


@jax.custom_jvp
@jax.jit
def _logistic_parts(lower: Array, upper: Array) -> tuple[Array, ...]:
    """The log-probability, then F(l), F(−l), F(u), F(−u) and 1/(exp(u − l) − 1).

    The probability is F(u) F(−l) (1 − exp(l − u)). The others make its derivatives of any order.
    """
    (low, not_low, near_low), (up, not_up, near_up) = _logistic(lower), _logistic(upper)
    apart = -jnp.expm1(lower - upper)
    value = jnp.minimum(upper, 0) - jnp.maximum(lower, 0) + log(apart * near_low * near_up)
    return value, low, not_low, up, not_up, (1 - apart) / apart


def _logistic(x: Array) -> tuple[Array, Array, Array]:
    """F(x), F(−x), and the larger of the two."""
    tail = jnp.exp(-abs(x))
    near = 1 / (1 + tail)
    return jnp.where(x > 0, 1, tail) * near, jnp.where(x > 0, tail, 1) * near, near


@_logistic_parts.defjvp
def _logistic_tangents(bounds: Pair, tangents: Pair) -> tuple[Any, Any]:
    parts, (d_lower, d_upper) = _logistic_parts(*bounds), tangents
    _, low, not_low, up, not_up, close = parts
    d_low, d_up = low * not_low * d_lower, up * not_up * d_upper
    d_value = (not_up + close) * d_upper - (low + close) * d_lower
    return parts, (d_value, d_low, -d_low, d_up, -d_up, close * (1 + close) * (d_lower - d_upper))


def _normal_between(lower: Array, upper: Array) -> Array:
    return _normal_parts(*_alike(lower, upper))[0]


@jax.custom_jvp
@jax.jit
def _normal_parts(lower: Array, upper: Array) -> tuple[Array, Array, Array]:
    """The log-probability, and the density at each bound over the probability."""
    flip = lower + upper > 0  # the lower tail keeps its digits
    a, b = jnp.where(flip, -upper, lower), jnp.where(flip, -lower, upper)
    log_density = -(b * b + np.log(2 * np.pi).item()) / 2
    density, falls_by = jnp.exp(log_density), jnp.exp((b - a) * (b + a) / 2)
    near, far = mills_ratio(abs(b)), falls_by * mills_ratio(abs(a))
    # Where both bounds are in one tail, this is the probability over the density at b.
    inside = materialised(jnp.where(b > 0, 1 - density * (near + far), near - far))
    at_b = jnp.where(b > 0, density, 1) / inside
    at_lower, at_upper = jnp.where(flip, 1, falls_by) * at_b, jnp.where(flip, falls_by, 1) * at_b
    return log(inside) + jnp.where(b > 0, 0, log_density), at_lower, at_upper


@_normal_parts.defjvp
def _normal_tangents(bounds: Pair, tangents: Pair) -> tuple[Any, Any]:
    (lower, upper), (d_lower, d_upper) = bounds, tangents
    _, at_lower, at_upper = parts = _normal_parts(lower, upper)
    d_value = at_upper * d_upper - at_lower * d_lower
    d_at_lower = -at_lower * lower * d_lower - at_lower * d_value
    return parts, (d_value, d_at_lower, -at_upper * upper * d_upper - at_upper * d_value)


def _alike(lower: Any, upper: Any) -> Sequence[Array]:
    dtype = jnp.result_type(lower, upper, float)
    return jnp.broadcast_arrays(jnp.asarray(lower, dtype), jnp.asarray(upper, dtype))


def _gumbel_min_between(lower: Array, upper: Array) -> Array:
    # exp(−eˡ) − exp(−eᵘ) = exp(−eˡ) (1 − exp(−gap)), with gap = eᵘ (1 − exp(l − u)).
    log_gap = upper + log(-jnp.expm1(lower - upper))
    tiny = log_gap < -35
    gap = jnp.exp(jnp.clip(log_gap, -40, 7))
    return jnp.where(tiny, log_gap, log(-jnp.expm1(-gap))) - jnp.exp(jnp.minimum(lower, 300))


def _gumbel_max_between(lower: Array, upper: Array) -> Array:
    return _gumbel_min_between(-upper, -lower)


def _cauchy_between(lower: Array, upper: Array) -> Array:
    if jnp.result_type(upper) == np.float32:  # FAR times itself would overflow
        lower, upper = jnp.clip(lower, -1e8, 1e8), jnp.clip(upper, -1e8, 1e8)
    # The difference of two arctangents is one arctangent, which does not cancel in the tails.
    return log(jnp.arctan2(upper - lower, 1 + upper * lower) / np.pi)


def _normal_quantile(p: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray(ndtri(p))


def _gumbel_quantile(sign: int, p: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray(sign * np.log(-(np.log1p(-p) if sign > 0 else np.log(p))))


logit = Link("logit", _logistic_between, lambda p: np.log(p / (1 - p)), np.pi**2 / 3)
probit = Link("probit", _normal_between, _normal_quantile, 1.0)
cloglog = Link(
    "cloglog", _gumbel_min_between, partial(_gumbel_quantile, 1), np.pi**2 / 6, -np.euler_gamma
)
loglog = Link(
    "loglog", _gumbel_max_between, partial(_gumbel_quantile, -1), np.pi**2 / 6, np.euler_gamma
)
cauchit = Link("cauchit", _cauchy_between, lambda p: np.tan(np.pi * (p - 0.5)), np.nan)

LINKS = {link.name: link for link in (logit, probit, cloglog, loglog, cauchit)}


def link_name(link: str | Link) -> str:
    """The name of a link that an option gives, by name or as one of those above."""
    name = link.name if isinstance(link, Link) and LINKS.get(link.name) is link else link
    return str(one_of("link", name, list(LINKS)))
