"""The binary model fitted at one cutpoint of an ordinal one: P(Y = 0) = F(−α − xβ)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jax import Array

from jaxord.models.base.family import Bound, Family, Linear
from jaxord.models.base.spec import Spec
from jaxord.models.links import LINKS, Link


def log_prob(link: Link, y: Array, eta: Array) -> Array:
    return link.log_binary(y > 0, -eta)


def _start(link: Link, shares: np.ndarray) -> np.ndarray:
    return -link.quantile(shares[:1])


@dataclass(frozen=True)
class Binary(Spec):
    link: str = "logit"

    name = "binary"
    takes_firth = True

    @cached_property
    def family(self) -> Family:
        link = LINKS[self.link]
        eta = Linear(intercept=True, start=Bound(_start, link))
        return Family(f"binary {link.name}", Bound(log_prob, link), {"eta": eta})

    @property
    def is_linear(self) -> bool:
        return True
