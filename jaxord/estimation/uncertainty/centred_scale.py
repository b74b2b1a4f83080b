"""A scale model's parameters are stated where its scale's columns are zero.

There they are exp(shift) times what they are at the columns' centres. If the shift is uncertain, as
with a calendar year, only the values at the centres are near normal. Wald's tests, which depend on
the coordinates (Gregory and Veall 1985, Econometrica 53), and averages of fits are made in those.
"""

from dataclasses import dataclass

import numpy as np
lazy from scipy.optimize import minimize_scalar

from jaxord.estimation.layout import Layout
from jaxord.estimation.uncertainty.covariance import Covariance, covariance_of, std_errors

METHOD = "with the scale centred"
_MOST_ERROR = 0.2
"""With this error in the shift, a symmetric 95% interval misses 5% of the time on one side."""
_ANGLES = np.linspace(0, 2 * np.pi, 4096, endpoint=False)
_LARGEST_SHIFT = 300.0


@dataclass(frozen=True, eq=False)
class CentredScale:
    """About the estimates `params`, with a shift of `params @ shifts` in the `rescaled` ones.

    Values at the centres are in the units of the estimates, so the two agree there.
    """

    params: np.ndarray
    shifts: np.ndarray
    rescaled: np.ndarray

    def gradient(self, rows: np.ndarray) -> np.ndarray:
        """That of `rows @` the parameters at the centres."""
        return rows - np.outer(rows @ (self.params * self.rescaled), self.shifts)

    @property
    def from_centres(self) -> np.ndarray:
        """The parameters' Jacobian in their values at the centres, which undoes `gradient`."""
        return np.eye(len(self.params)) + np.outer(self.params * self.rescaled, self.shifts)

    def moved(self, tangent: np.ndarray) -> np.ndarray:
        """The parameters for which the values at the centres are what `tangent` makes them."""
        shift = ((tangent - self.params) @ self.shifts)[..., None] * self.rescaled
        return (tangent - self.params * shift) * np.e**shift

    def derivative(self, params: np.ndarray) -> np.ndarray:
        """The Jacobian of `on_tangent` at these parameters."""
        factors = np.exp(-((params - self.params) @ self.shifts) * self.rescaled)
        moving = (self.params - params * factors) * self.rescaled
        return np.diag(factors) + np.outer(moving, self.shifts)

    def on_tangent(self, params: np.ndarray) -> np.ndarray:
        """The inverse of `moved`. Replicates and imputations vary there as the delta method has."""
        shift = ((params - self.params) @ self.shifts)[..., None] * self.rescaled
        return params * np.exp(-shift) + self.params * shift

    def hypothesis(
        self, rows: np.ndarray, target: np.ndarray, covariance: Covariance
    ) -> tuple[np.ndarray, np.ndarray]:
        """The gap and gradient of `rows @ params = target`, at the nearest point that holds."""
        own, fixed = rows * self.rescaled, rows * ~self.rescaled
        is_rescaled = own.any(1)
        stated = np.where(is_rescaled, target - fixed @ self.params, 0)
        gap, gradient = rows @ self.params - target, self.gradient(rows)
        if not stated.any():
            return gap, gradient
        values = np.where(is_rescaled, own @ self.params, gap)
        fall = self._nearest_fall(values, stated, gradient, covariance)
        factor = np.exp(fall)
        gap = values - stated * factor * (1 - fall)
        gradient += np.outer(stated * factor, self.shifts)
        return gap, gradient + (factor - 1) * fixed * is_rescaled[:, None]

    def _nearest_fall(
        self, values: np.ndarray, stated: np.ndarray, gradient: np.ndarray, covariance: Covariance
    ) -> float:
        """The fall in the shift at which `values = stated × exp(fall)` is the least surprising."""
        joint = covariance_of(covariance, np.vstack([gradient, self.shifts]))
        errors = np.sqrt(np.diag(joint))
        precision = np.linalg.pinv(joint / np.outer(errors, errors), hermitian=True)

        def distance(fall: float) -> float:
            away = np.append(values - stated * np.exp(fall), fall) / errors
            return float(away @ precision @ away)

        # The valley where the two sides are alike may be far narrower than the shift's own error.
        alike = np.log(abs(values).max() + errors[:-1].max()) - np.log(abs(stated).max())
        grid = np.r_[errors[-1] * np.linspace(-8, 8, 161), alike + np.linspace(-6, 1, 351)]
        grid = np.unique(grid.clip(-_LARGEST_SHIFT, min(max(alike, 0) + 5, _LARGEST_SHIFT)))
        best = int(np.argmin([distance(fall) for fall in grid]))
        bounds = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
        return float(minimize_scalar(distance, bounds=bounds, options={"xatol": 1e-9}).x)

    def limits(
        self, rows: np.ndarray, near: np.ndarray, radius: np.ndarray, covariance: Covariance
    ) -> np.ndarray:
        """The extremes of `rows @ params` over its and the shift's confidence ellipse.

        `near` (rows × 2) are the limits at the centres, and `radius` is in standard errors.
        """
        gradient, values = self.gradient(rows), rows @ self.params
        shared = gradient @ covariance.times(self.shifts[:, None])[:, 0]
        along = shared / std_errors(covariance, gradient)
        across = np.sqrt(np.maximum(std_errors(covariance, self.shifts[None]) ** 2 - along**2, 0))
        cos, sin = np.cos(_ANGLES), np.sin(_ANGLES)
        shift = radius[:, None] * (np.outer(along, cos) + np.outer(across, sin))
        reach = abs(near - values[:, None])
        at_centres = values[:, None] + cos * np.where(cos < 0, reach[:, :1], reach[:, 1:])
        stated = at_centres * np.exp(shift.clip(max=_LARGEST_SHIFT))
        return np.column_stack([stated.min(1), stated.max(1)])


def centred_scale(
    layout: Layout, params: np.ndarray, covariance: Covariance
) -> CentredScale | None:
    """None unless there is a scale whose shift is too uncertain to be ignored."""
    if layout.scale_slot is None:
        return None
    shifts = layout.scale_shifts
    if not std_errors(covariance, shifts[None])[0] > _MOST_ERROR:
        return None
    return CentredScale(params, shifts, layout.rescaled)


def variances_at_centres(layout: Layout, params: np.ndarray, covariance: Covariance) -> np.ndarray:
    """The parameters' variances, as they would be if a scale's columns were centred."""
    if layout.scale_slot is None:
        return covariance.variances()
    scale = CentredScale(params, layout.scale_shifts, layout.rescaled)
    errors = std_errors(covariance, scale.gradient(np.eye(len(params))))
    return np.asarray(errors * np.exp(-(params @ scale.shifts) * scale.rescaled)) ** 2
