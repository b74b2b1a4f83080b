"""The adjacent-category logit model: log P(k+1)/P(k) = xβ − θk.

See Agresti (2010), Analysis of Ordinal Categorical Data, section 4.1.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxord.models import multinomial
from jaxord.models.base.cutpoints import WithCutpoints
from jaxord.models.base.family import Family, Linear, Thresholds


def log_prob(y: Array, cuts: Array, eta: Array) -> Array:
    return multinomial.log_prob(0, y, jnp.cumsum(eta - cuts))


def _start(shares: np.ndarray) -> np.ndarray:
    return -np.diff(np.log(shares))


@dataclass(frozen=True)
class AdjacentCategory(WithCutpoints):
    """The adjacent-category logit model, log P(k+1)/P(k) = xβ − θk.

    Attributes:
        levels: How many levels the outcome has.
        nonparallel: The columns of x that have a slope at each cutpoint.
    """

    name = "adjacent_category"

    @property
    def counts_steps(self) -> bool:
        return True

    @cached_property
    def family(self) -> Family:
        return Family(
            "adjacent-category logit",
            log_prob,
            {
                "eta": Linear(without=self.nonparallel, subtracted_from="cuts"),
                "cuts": Thresholds(whole=True, terms=self.nonparallel, start=_start),
            },
            equation=f"log P(k+1)/P(k) = xβ{'k' if self.nonparallel else ''} − θk",
            measure="odds ratio",
        )

    def sides(self, cutpoint: int, low: Any, high: Any) -> tuple[np.ndarray, tuple[str, str]]:
        return np.isin(np.arange(self.levels), (cutpoint, cutpoint + 1)), (str(low), str(high))

    def at_cutpoint(self, low: Any, high: Any) -> str:
        return f"{high} rather than the adjacent {low}"

    def at_any_cutpoint(self) -> str:
        return "at the higher of any two adjacent levels"
