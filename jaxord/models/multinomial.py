"""The multinomial logit model: log P(k)/P(reference) = αk + xβk.

See Agresti (2013), Categorical Data Analysis, section 8.1.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxord.errors import DataError
from jaxord.models.base.family import Bound, Family, Linear
from jaxord.models.base.spec import Spec, Split, Words
from jaxord.models.elementary import log


def log_prob(reference: int, y: Array, eta: Array) -> Array:
    """`eta` holds the log-odds against the reference of every other level, in order."""
    others = np.delete(np.arange(len(eta) + 1, dtype=np.int32), reference)
    top = jax.lax.stop_gradient(jnp.maximum(eta.max(), 0))  # keeps exp from overflowing
    total = jnp.exp(-top) + jnp.exp(eta - top).sum()
    return jnp.where(others == y, eta, 0).sum() - top - log(total)


def log_odds(reference: int, shares: np.ndarray) -> np.ndarray:
    return np.delete(np.log(shares / shares[reference]), reference)


@dataclass(frozen=True)
class AgainstReference(Spec):
    """What the models share that compare each level with a reference."""

    @property
    def null_is_saturated(self) -> bool:
        return True

    def splits(self, levels: Sequence[Any]) -> Iterator[Split]:
        position, base = np.arange(self.levels), levels[self.reference]
        for k, level in enumerate(levels):
            if k != self.reference:
                included = np.isin(position, (k, self.reference))
                yield Split(f"{level} vs {base}", included, position == k, (str(base), str(level)))

    def event(self, words: Words) -> str:
        level = words.levels[-1] if words.parameter.level is None else words.parameter.level
        return f"{words.outcome} being {level} rather than {words.levels[self.reference]}"

    def slope_clause(self, words: Words) -> str:
        return f"the relative risk of {self.event(words)} is multiplied by {words.figure(1)}"

    def intercept_clause(self, words: Words) -> str:
        return f"the relative risk of {self.event(words)} is {words.figure(1)}"


@dataclass(frozen=True)
class Multinomial(AgainstReference):
    """The multinomial logit model, log P(k)/P(reference) = αk + xβk.

    Attributes:
        levels: How many levels the outcome has.
        reference: The level, counted from 0, that has no equation.
    """

    reference: int = 0

    name = "multinomial"
    ordered = False
    has_level_equations = True
    takes_firth = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.reference not in range(self.levels):
            raise DataError(
                f"reference must be from 0 to {self.levels - 1}; got {self.reference!r}."
            )

    @cached_property
    def family(self) -> Family:
        start = Bound(log_odds, self.reference)
        eta = Linear(intercept=True, per_level=True, reference=self.reference, start=start)
        return Family(
            "multinomial logit",
            Bound(log_prob, self.reference),
            {"eta": eta},
            equation="log P(k)/P(reference) = αk + xβk",
            ordered=False,
            measure="relative risk ratio",
        )

    @property
    def is_linear(self) -> bool:
        return True

    @property
    def assumes_iia(self) -> bool:
        return True

    def without_level(self, level: int) -> Self:
        reference = 0 if self.reference == level else self.reference - (self.reference > level)
        return replace(self, levels=self.levels - 1, reference=reference)

    def direction(self, levels: Sequence[Any], as_ratio: bool) -> str:
        return f"towards that level, away from {levels[self.reference]}"
