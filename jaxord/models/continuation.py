"""Continuation-ratio models, in which the outcome is a chain of binary stages.

Against lower levels, P(Y ≤ k | Y ≤ k+1) = F(θk − xβ); against higher, P(Y = k | Y ≥ k) is.
See Agresti (2010), Analysis of Ordinal Categorical Data, section 4.2.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxord.messages import one_of
from jaxord.models.base.cutpoints import WithCutpoints
from jaxord.models.base.family import Bound, Family, Linear, Thresholds
from jaxord.models.links import LINKS, Link, link_name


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


@dataclass(frozen=True)
class ContinuationRatio(WithCutpoints):
    """The continuation-ratio model.

    Attributes:
        levels: How many levels the outcome has.
        against: `"lower"` for P(Y ≤ k | Y ≤ k+1) = F(θk − xβ), or `"higher"` for P(Y = k | Y ≥ k).
        link: As for `Ordinal`.
        nonparallel: The columns of x that have a slope at each cutpoint.
    """

    against: str
    link: str = "logit"

    name = "continuation_ratio"

    def __post_init__(self) -> None:
        super().__post_init__()
        one_of("against", self.against, ["lower", "higher"])
        object.__setattr__(self, "link", link_name(self.link))

    @cached_property
    def family(self) -> Family:
        setting, free = (LINKS[self.link], self.against), self.nonparallel
        event = "Y ≤ k | Y ≤ k+1" if self.against == "lower" else "Y = k | Y ≥ k"
        ratio = "odds ratio" if self.link == "logit" else None
        return Family(
            f"continuation-ratio {self.link}, against {self.against} levels",
            Bound(log_prob, setting),
            {
                "eta": Linear(without=free, subtracted_from="cuts"),
                "cuts": Thresholds(whole=True, terms=free, start=Bound(_start, setting)),
            },
            equation=f"{self.link} P({event}) = θk − xβ{'k' if free else ''}",
            measure="hazard ratio" if self.ratio_sign < 0 else ratio,
        )

    @property
    def meaning(self) -> tuple[Any, ...]:
        return *super().meaning, self.against

    @property
    def latent_variance(self) -> float:
        return LINKS[self.link].variance

    @property
    def ratio_sign(self) -> int:
        """A positive β means later levels, and so a lower hazard."""
        return -1 if self.link == "cloglog" and self.against == "higher" else 1

    def sides(self, cutpoint: int, low: Any, high: Any) -> tuple[np.ndarray, tuple[str, str]]:
        included = np.asarray(at_risk(self.against, np.arange(self.levels), cutpoint))
        if self.against == "lower":
            return included, (f"≤ {low}", str(high))
        return included, (str(low), f"> {low}")

    def at_cutpoint(self, low: Any, high: Any) -> str:
        if self.against == "lower":
            return f"{high} rather than below it"
        return f"beyond {low} rather than at it, once {low} is reached"

    def at_any_cutpoint(self) -> str:
        if self.against == "lower":
            return "at any given level rather than below it"
        return "beyond any given level, once that is reached, rather than at it"
