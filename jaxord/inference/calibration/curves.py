"""Limits and tests for a curved function of estimates that are themselves nearly normal.

The limits are the function's extremes over the parameters' confidence ellipsoid, with the radius of
a single comparison. For exp(β) that gives exp of β's limits, and for a ratio Fieller's (1954, JRSS
B 16). The test is by the distance to the nearest parameters at which the function is zero.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxord.estimation.uncertainty.covariance import Covariance

_STEPS, _RADII = 12, 41
_ALONG_A_RAY = np.linspace(0, 1, 17)
_FARTHEST = 40.0


@dataclass(frozen=True)
class Curve:
    """`function` takes rows of parameters to their values and gradients."""

    function: Callable[[Any], Any]
    params: np.ndarray
    covariance: Covariance

    def _at(self, moves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # Batches of one size are compiled once.
        padded = np.resize(moves, (-(-len(moves) // _RADII), _RADII, len(self.params)))
        results = [self.function(self.params + batch) for batch in padded]
        values, gradients = (
            np.concatenate(own)[: len(moves)] for own in zip(*results, strict=True)
        )
        return values, gradients

    def _climb(self, radii: np.ndarray) -> np.ndarray:
        """Steps × radii × parameters: moves towards the highest value at each distance.

        A negative radius seeks the lowest. This is Hasofer and Lind's (1974) iteration.
        """
        moves, path = np.zeros((len(radii), len(self.params))), []
        for _ in range(_STEPS):
            gradients = np.nan_to_num(self._at(moves)[1], posinf=0, neginf=0)
            pulls = self.covariance.times(gradients.T).T
            lengths = np.sqrt((pulls * gradients).sum(1, keepdims=True))
            moves = np.where(lengths > 0, radii[:, None] * pulls / lengths, moves)
            path.append(moves)
        return np.array(path)

    def limits(self, radius: float) -> tuple[float, float]:
        ends = self._climb(np.array([-radius, radius])).reshape(-1, 1, len(self.params))
        moves = ends * _ALONG_A_RAY[:, None]
        values, gradients = self._at(moves.reshape(-1, len(self.params)))
        values = values.reshape(len(ends), -1)
        slopes = np.sign((gradients.reshape(moves.shape) * ends).sum(2))
        # A ratio whose denominator passes zero falls, though it rises on either side.
        against = np.diff(values) * slopes[:, 1:] < -1e-9 * abs(values[:, 1:])
        if (against & (slopes[:, 1:] == slopes[:, :-1])).any():
            return -np.inf, np.inf
        return np.nanmin(values), np.nanmax(values)

    def distance_to_zero(self) -> float:
        """In standard errors. NaN if the function never gets there."""
        side = np.sign(self._at(np.zeros((1, len(self.params))))[0][0])
        low, high = 0.0, _FARTHEST
        for _ in range(3):
            radii = np.linspace(low, high, _RADII)
            path = self._climb(-side * radii)
            values = self._at(path.reshape(-1, len(self.params)))[0].reshape(_STEPS, -1)
            crossed = (side * values < 0).any(0) | (side == 0)
            if not crossed.any():
                return np.nan
            first = int(crossed.argmax())
            low, high = radii[max(first - 1, 0)], radii[first]
        return float(low + high) / 2
