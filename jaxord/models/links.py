"""Link functions: the latent distribution F, in forms that stay exact far into both tails."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from jaxord.messages import one_of

FAR = 1e30
"""Stands for infinity beyond the outer thresholds; unlike infinity, zero times it is zero."""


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
    # F(u) − F(l) = F(u) F(−l) (1 − exp(l − u)). Branching with `where` rather than `abs`
    # keeps the derivatives right at exactly zero.
    up, low = upper > 0, lower > 0
    tails = (1 + jnp.exp(jnp.where(up, -upper, upper))) * (
        1 + jnp.exp(jnp.where(low, -lower, lower))
    )
    return (
        jnp.where(up, 0, upper)
        - jnp.where(low, lower, 0)
        + _log_ratio(-jnp.expm1(lower - upper), tails)
    )


@jax.custom_jvp
def _log_ratio(a: Array, b: Array) -> Array:
    """log(a / b), with one logarithm but the simple derivatives of two."""
    return jnp.log(a / b)


@_log_ratio.defjvp
def _log_ratio_jvp(
    primals: tuple[Array, Array], tangents: tuple[Array, Array]
) -> tuple[Array, Array]:
    (a, b), (da, db) = primals, tangents
    return _log_ratio(a, b), da * (1 / a) - db * (1 / b)


_SERIES_BEYOND = 25.0


def _log_normal_cdf(x: Array) -> Array:
    """log Φ(x). It takes one logarithm, where `jax.scipy.special.log_ndtr` takes several."""
    beyond = _SERIES_BEYOND if x.dtype == np.float64 else 8.0  # before erfc underflows
    far = x < -beyond
    near = jnp.where(far, 0, jnp.minimum(x, 40))
    tail = jnp.where(far, -x, beyond)
    r = 1 / (tail * tail)
    mills = 1 - r * (1 - 3 * r * (1 - 5 * r * (1 - 7 * r * (1 - 9 * r * (1 - 11 * r)))))
    scaled = jnp.where(
        far, mills / (tail * np.sqrt(2 * np.pi)), jax.lax.erfc(-near / np.sqrt(2)) / 2
    )
    return jnp.log(scaled) - jnp.where(far, tail * tail / 2, 0)


def _normal_between(lower: Array, upper: Array) -> Array:
    flip = lower + upper > 0  # the lower tail keeps its digits
    a, b = jnp.where(flip, -upper, lower), jnp.where(flip, -lower, upper)
    unbounded = a < -np.sqrt(FAR)
    top = _log_normal_cdf(b)
    gap = jnp.where(unbounded, -FAR, _log_normal_cdf(jnp.where(unbounded, 0, a)) - top)
    return top + jnp.log(-jnp.expm1(gap))


def _gumbel_min_between(lower: Array, upper: Array) -> Array:
    # exp(−eˡ) − exp(−eᵘ) = exp(−eˡ) (1 − exp(−gap)), with gap = eᵘ (1 − exp(l − u)).
    log_gap = upper + jnp.log(-jnp.expm1(lower - upper))
    tiny = log_gap < -35
    gap = jnp.exp(jnp.clip(log_gap, -40, 7))
    return jnp.where(tiny, log_gap, jnp.log(-jnp.expm1(-gap))) - jnp.exp(jnp.minimum(lower, 300))


def _gumbel_max_between(lower: Array, upper: Array) -> Array:
    return _gumbel_min_between(-upper, -lower)


def _cauchy_between(lower: Array, upper: Array) -> Array:
    if jnp.result_type(upper) == np.float32:  # FAR times itself would overflow
        lower, upper = jnp.clip(lower, -1e8, 1e8), jnp.clip(upper, -1e8, 1e8)
    # The difference of two arctangents is one arctangent, which does not cancel in the tails.
    return jnp.log(jnp.arctan2(upper - lower, 1 + upper * lower) / np.pi)


def _normal_quantile(p: NDArray[np.float64]) -> NDArray[np.float64]:
    from scipy.special import ndtri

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


def link_name(link: "str | Link") -> str:
    """The name of a link that an option gives, by name or as one of those above."""
    name = link.name if isinstance(link, Link) and LINKS.get(link.name) is link else link
    return str(one_of("link", name, list(LINKS)))
