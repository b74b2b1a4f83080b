"""The stereotype logit model: log P(k)/P(1) = αk + φk·xβ, with φ1 = 0 and φK = 1.

See Anderson (1984, JRSS B 46).
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxord.errors import DataError
from jaxord.models import multinomial
from jaxord.models.adjacent import AdjacentCategory
from jaxord.models.base.family import Bound, Family, Linear, Parameter, Parameters, Shared
from jaxord.models.base.search import PilotFit, Search
from jaxord.models.base.spec import Spec, Words
from jaxord.models.links import logit
from jaxord.models.multinomial import AgainstReference, Multinomial
from jaxord.models.rank_one import RankOne


def log_prob(y: Array, eta: Array, alpha: Array, scores: Array | None = None) -> Array:
    phi = 1 if scores is None else jnp.append(scores, 1.0)
    return multinomial.log_prob(0, y, alpha + phi * eta)


@dataclass(frozen=True)
class Stereotype(AgainstReference):
    """The stereotype logit model, log P(k)/P(first) = αk + φk·xβ, with φ running from 0 to 1.

    Attributes:
        levels: How many levels the outcome has.
    """

    name = "stereotype"
    takes_random_intercept = True
    symbols: ClassVar[Mapping[str, str]] = {"alpha": "α", "scores": "φ"}

    @cached_property
    def family(self) -> Family:
        start = Bound(multinomial.log_odds, 0)
        parameters: dict[str, Parameters] = {
            "eta": Linear(),
            "alpha": Linear(formula=None, intercept=True, per_level=True, start=start),
        }
        if inner := range(1, self.levels - 1):
            even = np.linspace(0, 1, self.levels)[1:-1].tolist()
            parameters["scores"] = Shared(["score"] * len(inner), even, kind="score", levels=inner)
        return Family(
            "stereotype logit",
            log_prob,
            parameters,
            equation=(
                "log P(k)/P(first) = αk + φk·xβ, with φ = 0 for the first level and 1 for the last"
            ),
            measure="relative risk ratio",
        )

    def check(self, has_terms: bool, empty_levels: Sequence[Any]) -> None:
        if self.has_scores and not has_terms:
            raise DataError(
                "The stereotype model's scores are not identified without a predictor. Add one."
            )

    @property
    def has_scores(self) -> bool:
        return self.levels > 2

    @property
    def latent_variance(self) -> float:
        return logit.variance

    @property
    def pilot(self) -> Spec | None:
        return Multinomial(self.levels) if self.has_scores else None

    def search(self, pilot: PilotFit) -> Search:
        return RankOne(pilot)

    @property
    def shifted_slot(self) -> str:
        return "eta"

    def uncentred(self, free: Any, slots: np.ndarray, shift: Any) -> Any:
        scores = free.__array_namespace__().append(free[slots == "scores"], 1)
        return free - np.eye(len(slots))[:, slots == "alpha"] @ scores * shift

    def labels_of(
        self, smaller: Spec, parameters: Sequence[Parameter], levels: Sequence[Any]
    ) -> set[str] | None:
        """With evenly spaced scores it is the adjacent-category model."""
        if smaller != AdjacentCategory(self.levels):
            return super().labels_of(smaller, parameters, levels)
        return {
            f"{levels[one.equation + 1]}: Intercept" if one.kind == "threshold" else one.label
            for one in parameters
        }

    def sentence(self, words: Words) -> str | None:
        if words.parameter.kind != "score":
            return None
        return (
            f"The predictors place {words.parameter.level} at {words.figure(None)}, on a scale "
            f"from 0 for {words.levels[0]} to 1 for {words.levels[-1]}."
        )
