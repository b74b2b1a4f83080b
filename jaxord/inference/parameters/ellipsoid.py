"""The confidence region over which a function of the parameters is followed."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxord.estimation.corrections.scores import inverse_root
from jaxord.estimation.estimate import Estimate
from jaxord.estimation.uncertainty.covariance import covariance_of
from jaxord.inference.calibration.curves import Curve
from jaxord.inference.parameters.coefficients import LIMITS, tidy
from jaxord.inference.parameters.wald import selector

Vector = Callable[[Any], Array]
"""From all the parameters to some values."""


class Ellipsoid:
    """The parameters that a function uses, in coordinates with independent errors of 1.

    A standard deviation is stretched on each side, so as to reach the limits that `tidy` gives it.
    """

    def __init__(self, fit: Estimate, vector: Vector, used: np.ndarray, conf_level: float) -> None:
        self.centred = fit.centred_scale
        if self.centred:
            used = np.union1d(used, np.flatnonzero(self.centred.shifts))
        covariance = covariance_of(fit.covariance, fit.gradient(selector(used, len(fit.params))))
        self.loadings = covariance @ inverse_root(covariance)
        self.is_sd = np.isin(used, fit.model.standard_deviations())
        self.sides = np.ones((2, len(used)))
        self.is_sd &= self.centred is None  # its limits in `tidy` then include the shift's error
        if self.is_sd.any():
            limits = tidy(fit, conf_level=conf_level, interval="wald")[LIMITS].to_numpy()[used]
            self.sides = abs(limits.T - fit.params[used]) / np.sqrt(np.diag(covariance))
        self.used, self.params = used, fit.params

        def value(row: Array, radius: Array, point: Array) -> Array:
            return vector(self.params_at(point, radius))[row]

        # In forward mode, a branch or a value that is undefined cannot spoil another's slope.
        both = jax.vmap(lambda *at: (value(*at), jax.jacfwd(value, 2)(*at)), (None, None, 0))
        self._heights = jax.jit(both)

    def params_at(self, point: Any, radius: Any) -> Array:
        move, estimates = self.loadings @ point, self.params[self.used]
        stretch = jnp.where(move < 0, *self.sides) / radius
        moved = jnp.where(self.is_sd, jnp.maximum(estimates + stretch * move, 0), estimates + move)
        params = jnp.asarray(self.params).at[self.used].set(moved)
        if self.centred is None:
            return params
        shift = (params - self.params) @ self.centred.shifts
        return params * jnp.exp(shift * self.centred.rescaled)

    def curve(self, row: int, radius: float) -> Curve:
        def heights(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            values, gradients = self._heights(row, radius, points)
            return np.asarray(values), np.asarray(gradients)

        return Curve(heights, self.loadings.shape[1])
