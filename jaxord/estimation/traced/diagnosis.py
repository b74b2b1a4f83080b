"""How a traced fit ended. It cannot raise, so it says which estimates do not stand."""

from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxord.engine.arrays import take, where_needed
from jaxord.engine.solver import newton
from jaxord.engine.solver.flatness import Values, curved_ridge, flatness, is_rising
from jaxord.engine.solver.information import Dense
from jaxord.engine.solver.linear import smallest_pivots


class Status(IntEnum):
    """How `core.fit` ended. Only if it is `CONVERGED` are all the estimates finite."""

    CONVERGED = 0
    SEPARATED = 1
    """Some estimates are infinite, since a level is empty or the predictors separate the levels."""
    UNIDENTIFIED = 2
    """Some parameters can change together without changing the likelihood."""
    NOT_CONVERGED = 3
    """No maximum was found, or the data hold values that are not allowed."""


class Diagnosis(NamedTuple):
    signs: Array
    """For each parameter: 0 if it stands, ±1 if it is infinite, and otherwise NaN."""
    stiffness: Array
    """What makes the information definite, by adding to it in the flat directions alone."""
    status: Array


def diagnose(
    objective: newton.Objective,
    values: Values,
    state: newton.State,
    cold: Array,
    to_params: Callable[[Array], Array],
    score_products: Callable[[Array], Array] | None,
) -> Diagnosis:
    """For a batch of one. A model that may have a curved ridge gives its `score_products`."""
    free, value, information = state.params[0], state.value[0], state.information.dense()
    pivots = smallest_pivots(Dense(information).scaled()[0])
    is_sound = (state.status == newton.Status.CONVERGED) & (
        pivots > (1e-2 if score_products else 1e-5)
    )
    # Rounding in heavy rows can stop the steps of a parameter that only light ones inform.
    curvatures = jnp.diag(information[0])
    is_sound &= curvatures.min(initial=1) > 1e-10 * curvatures.max(initial=0)

    def examine(point: Array, information: Array, cold: Array) -> Diagnosis:
        free, report = point[0], jax.jacfwd(to_params)(point[0])
        at_cold = objective(cold, np.zeros(1, int), 2)
        shape = flatness(information[0], at_cold.information.matrix[0])
        travelled = shape.along(free - cold[0])
        converged = state.status[0] == newton.Status.CONVERGED
        separated = shape.flat.any() & ~converged & is_rising(values, free, value, travelled)
        # Among several flat directions, the one that was taken is arbitrary.
        heading = jnp.where(
            separated & (shape.flat.sum() == 1), jnp.sign(report @ travelled), np.nan
        )
        signs = jnp.where(shape.involved(report), heading, 0)
        if score_products:
            # The reported parameters can be flat where the free ones are not.
            at_first = jax.jacfwd(to_params)(cold[0])
            lost = shape.unsettled(report) | (separated & shape.vanished(report, at_first))
            signs = jnp.where((signs == 0) & lost, np.nan, signs)
            ridge = curved_ridge(information[0], score_products)
            signs = jnp.where(converged & ridge.involved(report), np.nan, signs)
            # A curved path that is not seen to rise may yet move any parameter.
            signs = jnp.where(converged | separated, signs, np.nan)
        status = jnp.where((signs == 0).all(), Status.CONVERGED, Status.UNIDENTIFIED)
        status = jnp.where(separated, Status.SEPARATED, status)
        is_flat = (state.status[0] == newton.Status.FLAT) & shape.is_explained
        status = jnp.where(converged | is_flat, status, Status.NOT_CONVERGED)
        is_exact = (value >= 1e-6 * at_cold.value[0] - 1e-12) & (value < 1e-6)
        pinned = shape.metric @ (shape.directions * shape.flat)
        return Diagnosis(
            jnp.where(is_exact, np.nan, signs)[None],
            (pinned @ pinned.T)[None],
            jnp.where(is_exact, Status.SEPARATED, status)[None],
        )

    signs = jnp.zeros((1, len(to_params(free))))
    usual = Diagnosis(signs, jnp.zeros_like(information), jnp.full(1, Status.CONVERGED))
    return take(where_needed(~is_sound, examine, usual, free[None], information, cold[None]), 0)
