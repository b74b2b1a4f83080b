"""The multinomial logit model: log P(k)/P(reference) = αk + xβk."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxord.families.protocol import Bound, Family, Linear


def log_prob(reference: int, y: Array, eta: Array) -> Array:
    """`eta` holds the log-odds against the reference of every other level, in order."""
    others = np.delete(np.arange(len(eta) + 1, dtype=np.int32), reference)
    top = jax.lax.stop_gradient(jnp.maximum(eta.max(), 0))  # keeps exp from overflowing
    total = jnp.exp(-top) + jnp.exp(eta - top).sum()
    return jnp.where(others == y, eta, 0).sum() - top - jnp.log(total)


def log_odds(reference: int, shares: np.ndarray) -> np.ndarray:
    return np.delete(np.log(shares / shares[reference]), reference)


def multinomial(reference: int) -> Family:
    eta = Linear(
        intercept=True, per_level=True, reference=reference, start=Bound(log_odds, reference)
    )
    return Family(
        "multinomial logit",
        Bound(log_prob, reference),
        {"eta": eta},
        equation="log P(k)/P(reference) = αk + xβk",
        ordered=False,
        measure="relative risk ratio",
    )
