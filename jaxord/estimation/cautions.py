"""What a reader must be told about an estimate that converged."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxord.engine.rows import every_level
from jaxord.estimation.model import Model
from jaxord.estimation.problem import Problem

ZERO_SD = 1e-5


def _count_crossing(*block: Any) -> Array:
    weights = block[4]
    return (jnp.isnan(every_level(*block)).any(0) & (weights > 0)).sum(1).astype(float)


def crossing_note(problem: Problem, full: np.ndarray) -> list[str]:
    if not problem.model.may_cross:
        return []
    rows = problem.model.on(problem.matrices.whole)
    count = int(rows.sum(_count_crossing, full[None], len(problem.model.levels))[0])
    note = (
        f"The cumulative curves cross for {count:,} of the rows, whose predictions are therefore "
        "NaN. Free fewer terms, or use an adjacent-category or continuation-ratio model."
    )
    return [note] if count else []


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
