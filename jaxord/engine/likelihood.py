"""What the rest of the library may ask of a likelihood, whatever its units are."""

from collections.abc import Iterator
from typing import Protocol, Self

import numpy as np

from jaxord.engine.information import Evaluation


class Likelihood(Protocol):
    """A weighted sum of log-likelihoods over units: rows, or groups of rows."""

    @property
    def weights(self) -> np.ndarray:
        """Members × units, or one row that all members share."""

    def __call__(self, params: np.ndarray, members: np.ndarray, order: int) -> Evaluation:
        """The sum and its derivatives up to `order`, for `members` of the batch at `params`."""

    def scores(self, params: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        """Each unit's unweighted gradient, as units × parameters, a stretch of units at a time."""

    def varied(self, weights: np.ndarray | None = None, y: np.ndarray | None = None) -> Self:
        """The same data with a batch of weights or outcomes, one row per member."""
