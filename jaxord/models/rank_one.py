"""Search a multinomial logit's slopes for the best table φβ′, which is the stereotype fit.

With the last score fixed at 1, a solver cannot pass the scores at which the first and last levels
are alike. Here each start instead keeps its own direction of φ fixed. The arrays are NumPy or JAX.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from jaxord.models.base.search import PilotFit

_MOST_COLUMNS, _FAR = 4, 6
_PLENTY = 20
"""Observations at the rarest level, for each column."""


@dataclass(frozen=True, eq=False)
class RankOne:
    """A point is the intercepts, the scores' move from their start, and the slopes."""

    pilot: PilotFit

    @property
    def _xp(self) -> Any:
        return self.pilot.params.__array_namespace__()

    @property
    def _steps(self) -> int:
        return len(self.pilot.shares) - 1

    @cached_property
    def _slopes(self) -> Any:
        """Levels × columns, about their mean over the levels."""
        table = self.pilot.params.reshape(-1, self._steps).T[:, 1:]
        slopes = self._xp.vstack([np.zeros(table.shape[1]), table])
        return slopes - self.pilot.shares @ slopes

    @cached_property
    def _spectrum(self) -> tuple[Any, Any]:
        """The χ² of each pattern of scores, and the patterns as rows, from the strongest."""
        xp, shares = self._xp, self.pilot.shares
        products = self.pilot.information[:: self._steps, :: self._steps]
        covariance = products[1:, 1:] - xp.outer(products[0, 1:], products[0, 1:]) / products[0, 0]
        weighted = xp.sqrt(shares)[:, None] * self._slopes
        values, vectors = xp.linalg.eigh(weighted @ covariance @ weighted.T)
        sizes = values[::-1] * self.pilot.observations / products[0, 0]
        return sizes, vectors[:, ::-1].T / xp.sqrt(shares)

    @property
    def is_clear(self) -> Any:
        sizes, scores = self._spectrum[0], self._scores[0]
        rarest = self.pilot.observations * self.pilot.shares.min()
        dominates = sizes[0] > 4 * sizes[1] + 100
        return dominates & (abs(scores[-1]) > 0.1) & (rarest > _PLENTY * self._slopes.shape[1])

    @cached_property
    def _scores(self) -> Any:
        """Of length 1: the strongest patterns, even steps, each level alone, and each column's.

        All come twice, the second time for a start that is far towards separation.
        """
        xp, (levels, columns) = self._xp, self._slopes.shape
        strongest = self._spectrum[1][: min(3, self._steps, columns)]
        own = self._slopes.T[:_MOST_COLUMNS]
        patterns = xp.vstack([strongest, np.arange(levels), np.eye(levels), own])
        scores = patterns[:, 1:] - patterns[:, :1]
        scores = xp.where((scores == 0).all(1)[:, None], 1, scores)
        return xp.tile(scores / xp.linalg.norm(scores, axis=1, keepdims=True), (2, 1))

    @cached_property
    def starts(self) -> Any:
        xp, shares, count = self._xp, self.pilot.shares, len(self._scores)
        scores = xp.hstack([np.zeros((count, 1)), self._scores])
        centred = shares * (scores - (scores @ shares)[:, None])
        slopes = centred @ self._slopes / (centred * scores).sum(1)[:, None]
        intercepts = xp.tile(self.pilot.params[: self._steps], (count, 1))
        stretch = np.repeat([1, _FAR], count // 2)[:, None]
        return xp.hstack([intercepts, xp.zeros_like(self._scores), slopes]) * stretch

    def _parts(self, points: Any, members: Any) -> tuple[Any, Any, Any, Any]:
        """The intercepts, scores and slopes, and the scores' derivative in their move."""
        steps, start = self._steps, self._scores[members]
        across = np.eye(steps) - start[:, :, None] * start[:, None]
        scores = start + (across @ points[:, steps : 2 * steps, None])[:, :, 0]
        return points[:, :steps], scores, points[:, 2 * steps :], across

    def in_pilot(self, points: Any, members: Any) -> tuple[Any, Any, Callable[[Any], Any]]:
        xp, steps, (count, size) = self._xp, self._steps, points.shape
        intercepts, scores, slopes, across = self._parts(points, members)
        of_intercepts, of_move, of_slopes = np.split(np.eye(size), [steps, 2 * steps])
        of_scores = across @ of_move
        table = (slopes[:, :, None] * scores[:, None]).reshape(count, -1)
        of_table = slopes[:, :, None, None] * of_scores[:, None]
        of_table += scores[:, None, :, None] * of_slopes[:, None]
        jacobian = [xp.tile(of_intercepts, (count, 1, 1)), of_table.reshape(count, -1, size)]

        def bend(gradient: Any) -> Any:
            half = of_slopes.T @ gradient[:, steps:].reshape(count, -1, steps) @ of_scores
            return half + half.mT

        return xp.hstack([intercepts, table]), xp.concatenate(jacobian, axis=1), bend

    def free(self, points: Any, members: Any, slots: np.ndarray) -> Any:
        intercepts, scores, slopes, _ = self._parts(points, members)
        last = self._xp.where(abs(scores[:, -1:]) < 1e-9, 1e-9, scores[:, -1:])
        parts = {"eta": slopes * last, "alpha": intercepts, "scores": scores[:, :-1] / last}
        return self._xp.hstack([parts[slot] for slot in dict.fromkeys(slots)])
