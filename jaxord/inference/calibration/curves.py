"""Limits and tests for a curved function of estimates that are themselves nearly normal.

The limits are the function's extremes over the parameters' confidence ellipsoid, with the radius of
a single comparison. For exp(β) that gives exp of β's limits, and for a ratio Fieller's (1954, JRSS
B 16). The test is by the distance to the nearest parameters at which the function is zero.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

Heights = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""The values and gradients at rows of points."""

_STARTS, _STEPS, _PATIENCE, _HALVINGS = 32, 80, 15, 20
_FARTHEST = 40.0


@dataclass(frozen=True)
class Curve:
    """`heights` takes coordinates in which the estimates are 0, with errors independent and 1."""

    heights: Heights
    size: int

    @cached_property
    def _directions(self) -> np.ndarray:
        """The steepest way, back along it, and some others, since there may be several peaks."""
        directions = np.random.default_rng(0).normal(size=(_STARTS // 2, self.size))
        steepest = self.heights(np.zeros((_STARTS, self.size)))[1][0]
        directions[0] = steepest if np.isfinite(steepest).all() and steepest.any() else 1
        return _unit(np.vstack([directions, -directions]))

    def _climb(
        self, heights: Heights, radius: float, enough: float = np.inf
    ) -> tuple[np.ndarray, np.ndarray]:
        """The highest point within `radius`, and the greatest height after each step."""
        points, steps = np.zeros((_STARTS, self.size)), np.full((_STARTS, 1), radius)
        values, slopes, best = np.full(_STARTS, -np.inf), self._directions, []
        for _ in range(_STEPS):
            trial = points + steps * slopes
            trial /= np.maximum(np.linalg.norm(trial, axis=1, keepdims=True) / radius, 1)
            new_values, gradients = heights(trial)
            better = (new_values > values)[:, None]  # and so not undefined
            points, slopes = (
                np.where(better, trial, points),
                np.where(better, _unit(gradients), slopes),
            )
            values, steps = np.fmax(values, new_values), np.where(better, steps, steps / 2)
            best.append(values.max())
            has_stalled = len(best) > _PATIENCE and best[-1] - best[-_PATIENCE] <= 1e-9 * abs(
                best[-1]
            )
            if best[-1] > enough or (has_stalled and np.isfinite(enough)):
                break
        return points[values.argmax()], np.array(best)

    def _highest(self, sign: int, radius: float) -> float:
        def signed(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            values, gradients = self.heights(points)
            return sign * values, sign * gradients

        best, centre = self._climb(signed, radius)[1], signed(np.zeros((_STARTS, self.size)))[0][0]
        # Towards a pole, the height still grows when the steps have become tiny.
        is_unbounded = not best[-1] - best[_STEPS // 2] <= 0.02 * abs(best[-1] - centre)
        return np.inf if is_unbounded else float(max(best[-1], centre))

    def limits(self, radius: float) -> tuple[float, float]:
        return -self._highest(-1, radius), self._highest(1, radius)

    def nearest_zero(self) -> np.ndarray | None:
        """None unless the function passes through zero, and does not merely touch it."""
        centre = self.heights(np.zeros((_STARTS, self.size)))[0][0]
        near, has_crossed = -1e-7 * abs(centre), False

        def closeness(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            nonlocal has_crossed
            values, gradients = self.heights(points)
            has_crossed |= bool((values * centre < 0).any())
            return -abs(values), -np.sign(values)[:, None] * gradients

        low, high, nearest = 0.0, _FARTHEST, None
        for halving in range(_HALVINGS):
            radius = (low + high) / 2 if halving else high
            point, best = self._climb(closeness, radius, near)
            if best[-1] >= near and has_crossed:
                high, nearest = float(np.linalg.norm(point)), point
            else:
                low = radius
            if high - low < 1e-4:
                break
        return nearest


def _unit(vectors: np.ndarray) -> np.ndarray:
    vectors = np.nan_to_num(vectors, posinf=1e150, neginf=-1e150).clip(-1e150, 1e150)
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-300))
