"""The stereotype logit model: log P(k)/P(1) = αk + φk·xβ, with φ1 = 0 and φK = 1."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxord.families import multinomial
from jaxord.families.protocol import Bound, Family, Linear, Parameters, Shared


def log_prob(y: Array, eta: Array, alpha: Array, scores: Array | None = None) -> Array:
    phi = 1 if scores is None else jnp.append(scores, 1.0)
    return multinomial.log_prob(0, y, alpha + phi * eta)


def stereotype(levels: int) -> Family:
    start = Bound(multinomial.log_odds, 0)
    parameters: dict[str, Parameters] = {
        "eta": Linear(),
        "alpha": Linear(formula=None, intercept=True, per_level=True, start=start),
    }
    if inner := range(1, levels - 1):
        even = np.linspace(0, 1, levels)[1:-1].tolist()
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
