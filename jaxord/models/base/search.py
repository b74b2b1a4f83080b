"""How a model with several maxima looks for the best, inside a linear model that contains it."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np


class PilotFit(NamedTuple):
    """The linear model's rough free `params`, and its `information` with no slopes."""

    params: Any
    information: Any
    shares: Any
    observations: Any


class Search(Protocol):
    """It has coordinates of its own, which may differ by start. `members` says which starts."""

    @property
    def starts(self) -> Any:
        """As rows, the likeliest first."""

    @property
    def is_clear(self) -> Any:
        """Whether the data are so telling that the first start is surely by the best maximum."""

    def in_pilot(self, points: Any, members: Any) -> tuple[Any, Any, Callable[[Any], Any]]:
        """The pilot's parameters, their Jacobian, and the Hessian of their sum with any weights."""

    def free(self, points: Any, members: Any, slots: np.ndarray) -> Any:
        """The model's own free parameters, which belong to these `slots`."""
