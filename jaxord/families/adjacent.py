"""The adjacent-category logit model: log P(k+1)/P(k) = xβ − θk."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxord.families import multinomial
from jaxord.families.protocol import Family, Linear, Thresholds


def log_prob(y: Array, cuts: Array, eta: Array) -> Array:
    return multinomial.log_prob(0, y, jnp.cumsum(eta - cuts))


def _start(shares: np.ndarray) -> np.ndarray:
    return -np.diff(np.log(shares))


def adjacent_category(nonparallel: tuple[str, ...]) -> Family:
    return Family(
        "adjacent-category logit",
        log_prob,
        {
            "eta": Linear(without=nonparallel, subtracted_from="cuts"),
            "cuts": Thresholds(whole=True, terms=nonparallel, start=_start),
        },
        equation=f"log P(k+1)/P(k) = xβ{'k' if nonparallel else ''} − θk",
        measure="odds ratio",
    )
