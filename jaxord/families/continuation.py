"""Continuation-ratio models, in which the outcome is a chain of binary stages.

Against lower levels, P(Y ≤ k | Y ≤ k+1) = F(θk − xβ); against higher, P(Y = k | Y ≥ k) is.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxord.families.links import Link
from jaxord.families.protocol import Bound, Family, Linear, Thresholds


def at_risk(against: str, y: Array | np.ndarray, stage: np.ndarray | int) -> Array | np.ndarray:
    """Whether a row at level `y` takes part in `stage`."""
    return y <= stage + 1 if against == "lower" else y >= stage


def log_prob(setting: tuple[Link, str], y: Array, cuts: Array, eta: Array) -> Array:
    link, against = setting
    stage = np.arange(len(cuts), dtype=np.int32)
    return jnp.where(at_risk(against, y, stage), link.log_binary(y > stage, cuts - eta), 0).sum()


def _start(setting: tuple[Link, str], shares: np.ndarray) -> np.ndarray:
    link, against = setting
    below, beyond = np.cumsum(shares), np.cumsum(shares[::-1])[::-1]
    return link.quantile(below[:-1] / below[1:] if against == "lower" else (shares / beyond)[:-1])


def continuation_ratio(link: Link, against: str, nonparallel: tuple[str, ...]) -> Family:
    event = "Y ≤ k | Y ≤ k+1" if against == "lower" else "Y = k | Y ≥ k"
    hazard = link.name == "cloglog" and against == "higher"
    return Family(
        f"continuation-ratio {link.name}, against {against} levels",
        Bound(log_prob, (link, against)),
        {
            "eta": Linear(without=nonparallel, subtracted_from="cuts"),
            "cuts": Thresholds(whole=True, terms=nonparallel, start=Bound(_start, (link, against))),
        },
        equation=f"{link.name} P({event}) = θk − xβ{'k' if nonparallel else ''}",
        measure="odds ratio" if link.name == "logit" else "hazard ratio" if hazard else None,
    )
