"""The directions in which a likelihood has no peak, and where the parameters go along them.

Under separation the likelihood rises for ever along a cone of directions (Albert and Anderson 1984,
Biometrika 71), in which the information vanishes. These functions take NumPy or JAX arrays.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from jaxord.engine.arrays import namespace

_VANISHED = 1e-5
"""The information along a direction has vanished at this share of what it was with no slopes."""
_SAME_VALUE = 1e-4
NEARLY_SINGULAR = 1e-5
"""Of the smallest eigenvalue of an information matrix that has a unit diagonal."""

Values = Callable[[Any], Any]
"""The log-likelihood at each of some points."""


class Flatness(NamedTuple):
    """`directions` (columns) are orthonormal in `metric`. Each has the information `ratios`."""

    directions: Any
    ratios: Any
    flat: Any
    metric: Any

    def involved(self, report: Any, share: float = 1e-4) -> Any:
        """Which of the parameters `report @ free` move along the flat directions."""
        squares = (report @ self.directions) ** 2
        return (squares * self.flat).sum(1) > share**2 * squares.sum(1)

    def unsettled(self, report: Any) -> Any:
        """Which owe their variance to the flat directions, though they hardly move along them.

        On a curved path one parameter can be the logarithm of another, and go to infinity too.
        """
        xp = namespace(self.ratios)
        variances = (report @ self.directions) ** 2 / xp.maximum(abs(self.ratios), 1e-18)
        return (variances * self.flat).sum(1) > (variances * ~self.flat).sum(1)

    def vanished(self, report: Any, at_reference: Any) -> Any:
        """Which have lost their information, where their map from the free parameters is curved."""
        variances = ((report @ self.inverse()) * report).sum(1)
        return _VANISHED * variances > ((at_reference @ self.directions) ** 2).sum(1)

    def along(self, move: Any) -> Any:
        """The part of `move` that lies in the flat directions."""
        return self.directions @ (self.flat * (self.directions.T @ self.metric @ move))

    def inverse(self) -> Any:
        """The inverse of the information, over the directions that are not flat."""
        xp = namespace(self.ratios)
        variances = xp.where(self.flat, 0, 1 / xp.where(self.flat, 1, self.ratios))
        return (self.directions * variances) @ self.directions.T

    @property
    def is_explained(self) -> Any:
        """Whether some directions are flat, and there is a peak in all the others."""
        return self.flat.any() & (self.flat | (self.ratios >= 0)).all()


def flatness(information: Any, reference: Any) -> Flatness:
    """By generalised eigenvalues against `reference`, which is first made definite."""
    xp = namespace(information, reference)
    values, vectors = xp.linalg.eigh(reference)
    values = xp.maximum(abs(values), 1e-9 * abs(values).max())
    whitening = vectors / xp.sqrt(values)
    ratios, rotation = xp.linalg.eigh(whitening.T @ information @ whitening)
    directions = whitening @ rotation
    # An extreme row inflates the reference, so the curvature must be small in itself too.
    curvatures = abs(ratios) / (directions**2).sum(0)
    flat = (abs(ratios) < _VANISHED) & (curvatures < 1e-3)
    return Flatness(directions, ratios, flat, (vectors * values) @ vectors.T)


def is_rising(values: Values, free: Any, value: Any, travelled: Any) -> Any:
    """Whether the likelihood rose over what was `travelled` and goes on, as under separation."""
    back, onward = values(free + np.array([[-1], [0.1]]) * travelled)
    return ~((back > value - _SAME_VALUE) | (onward < value - _SAME_VALUE))


def curved_ridge(information: Any, score_products: Callable[[Any], Any]) -> Flatness:
    """Newton's method can settle on a curved ridge, whose Hessian is singular only at its crest.

    Every unit's score is flat along such a ridge, which tells it from mere collinearity.
    `score_products(directions)` is the sum of the outer products of the scores along those.
    """
    xp = namespace(information)
    unit = xp.diag(information) ** -0.5
    values, vectors = xp.linalg.eigh(information * xp.outer(unit, unit))
    directions = vectors * unit[:, None] / xp.sqrt(abs(values))
    ratios, rotation = xp.linalg.eigh(score_products(directions))
    flat = (ratios < 1e-4) & (values[0] <= NEARLY_SINGULAR)
    return Flatness(directions @ rotation, xp.ones(len(flat)), flat, information)
