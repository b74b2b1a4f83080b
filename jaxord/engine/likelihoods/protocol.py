"""What the rest of the library may ask of a likelihood, whatever its units are."""

from collections.abc import Callable, Iterator
from typing import Protocol, Self

import numpy as np
from jax import Array

from jaxord.engine.solver.information import Evaluation


class Likelihood(Protocol):
    """A weighted sum of log-likelihoods over units: rows, or groups of rows."""

    @property
    def weights(self) -> np.ndarray:
        """Members × units, or one row that all members share."""

    def __call__(self, params: np.ndarray, members: np.ndarray, order: int) -> Evaluation:
        """The sum and its derivatives up to `order`, for `members` of the batch at `params`."""

    def scores(self, params: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        """Each unit's unweighted gradient, as units × parameters, a stretch of units at a time.

        Given a row of `params` for each member, their gradients are laid side by side.
        """

    def traced(self) -> Callable[[Array], Array]:
        """A pure JAX function from the parameters to each unit's weighted term."""

    def varied(
        self, weights: np.ndarray | None = None, y: np.ndarray | None = None, batch: int = 0
    ) -> Self:
        """The same data with a batch of weights or outcomes, one row per member.

        `batch` members share a kernel call; by default, as many as suit the device.
        """
