"""The binary model fitted at one cutpoint of an ordinal one: P(Y = 0) = F(−α − xβ)."""

import numpy as np
from jax import Array

from jaxord.families.links import Link
from jaxord.families.protocol import Bound, Family, Linear


def log_prob(link: Link, y: Array, eta: Array) -> Array:
    return link.log_binary(y > 0, -eta)


def _start(link: Link, shares: np.ndarray) -> np.ndarray:
    return -link.quantile(shares[:1])


def binary(link: Link) -> Family:
    eta = Linear(intercept=True, start=Bound(_start, link))
    return Family(f"binary {link.name}", Bound(log_prob, link), {"eta": eta})
