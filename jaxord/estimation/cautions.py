"""What a reader must be told about an estimate that converged."""

import numpy as np

from jaxord.estimation.model import Model

ZERO_SD = 1e-5
TOUCHING = (
    "Unconstrained, the cumulative curves would cross, and give some rows a negative probability. "
    "This is the best fit in which they do not; in it, some rows have no chance of some level."
)
CROSSED = (
    "The cumulative curves cross for some of the rows, whose predictions are therefore NaN. This "
    "is no probability model, so no test or criterion uses its log-likelihood."
)


def boundary_notes(model: Model, params: np.ndarray) -> list[str]:
    notes = []
    for k in model.layout.where(kind="nest") if model.spec.choice else ():
        if not 0 < params[k] <= 1:
            notes.append(
                f"{model.layout.labels[k]} is {params[k]:.3g}, outside (0, 1], so the model is "
                "not consistent with utility maximisation everywhere. Try other nests."
            )
    if model.spec.points and params[-1] < ZERO_SD:
        notes.append(
            "The random intercept's variance is at zero: the groups differ no more than chance "
            "would make them."
        )
    return notes
