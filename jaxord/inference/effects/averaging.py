"""Weighted totals of each level's probability over some rows, with the predictors changed."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from jaxord.data.formulas.shapes import Shape
from jaxord.estimation.estimate import Estimate

RELATIVE_STEP = 1e-5
"""Of a variable's spread, for derivatives through transforms; the error is about its square."""


@dataclass(frozen=True)
class Scenario:
    """Set everyone to `at`; then move `variable` by `step`, or take the slope if that is None."""

    at: Mapping[str, Any] = field(default_factory=dict)
    variable: str | None = None
    step: float | None = None
    room: float = 0.0
    """Only rows that could move this far within the formula's range are counted."""
    alternative: int | None = None
    """In a choice model, the one alternative whose attribute moves."""
    shape: Shape = field(default_factory=Shape)
    factor: float = 1.0
    """What the variable is multiplied by, in the rows that move."""

    def __hash__(self) -> int:
        return hash((frozenset(self.at.items()), self.variable, self.step, self.alternative))

    @property
    def is_slope(self) -> bool:
        return self.variable is not None and self.step is None


@dataclass(frozen=True)
class Totals:
    """`values` is (1 + bootstrap draws) × levels, and `jacobian` is levels × full parameters."""

    values: np.ndarray
    jacobian: np.ndarray
    weight: np.ndarray

    def __add__(self, other: Totals) -> Totals:
        return Totals(
            self.values + other.values, self.jacobian + other.jacobian, self.weight + other.weight
        )

    def __sub__(self, other: Totals) -> Totals:
        return Totals(self.values - other.values, self.jacobian - other.jacobian, self.weight)

    def unless(self, unknown: object) -> Totals:
        return replace(self, values=np.full(self.values.shape, np.nan)) if unknown else self


def with_values(frame: pd.DataFrame, at: Mapping[str, Any]) -> pd.DataFrame:
    """`frame` with columns replaced. A level becomes a categorical, which is quick to code."""
    frame = frame.copy(deep=False)
    for name, value in at.items():
        kind = frame[name].dtype
        if isinstance(value, str) or (isinstance(kind, pd.CategoricalDtype) and np.isscalar(value)):
            known = isinstance(kind, pd.CategoricalDtype) and value in kind.categories
            kind = kind if known else pd.CategoricalDtype([value])
            value = pd.Categorical.from_codes(
                np.full(len(frame), kind.categories.get_loc(value)), dtype=kind
            )
        frame[name] = value
    return frame


class Averager(ABC):
    """Totals over `frame`, by coding it again for each scenario. Subclasses say how to sum.

    `by_unit` leaves them unsummed: `values` and `weight` then have a row for each of `weights`.
    """

    def __init__(
        self, fit: Estimate, frame: pd.DataFrame, weights: np.ndarray, draws: bool
    ) -> None:
        self.fit, self.frame, self.weights, self.by_unit = fit, frame, weights, False
        params = np.vstack([fit.params, fit.other_params(draws)])
        self.params = fit.model.layout.full(params)

    @abstractmethod
    def recoded_totals(self, at: Mapping[str, Any], weights: np.ndarray) -> Totals:
        """The totals with these columns replaced. They are NaN if that is not estimable."""

    def moving(self, scenario: Scenario) -> np.ndarray | float:
        """1 for the rows of the frame in which the variable moves."""
        return 1.0

    def totals(self, scenario: Scenario) -> Totals:
        at, name, (low, high, _) = scenario.at, scenario.variable, scenario.shape
        if name is None:
            return self.recoded_totals(at, self.weights)
        here = np.broadcast_to(np.asarray(at.get(name, self.frame[name]), float), len(self.frame))

        def moved(by: Any) -> np.ndarray:
            return np.asarray(np.clip(here + by * self.moving(scenario), low, high))

        if scenario.step is not None:
            inside = self.per_unit((here + scenario.room >= low) & (here + scenario.room <= high))
            after = moved(scenario.step + (scenario.factor - 1) * here)
            return self.recoded_totals({**at, name: after}, self.weights * inside)
        step = self.difference_step(name, here)
        up, down = moved(step), moved(-step)  # one-sided at a spline's ends
        width = self.per_unit(up - down)
        weights = self.weights / np.maximum(width, 1e-300) * (width > 0)
        slope = self.recoded_totals({**at, name: up}, weights) - self.recoded_totals(
            {**at, name: down}, weights
        )
        if self.fit.model.coding.aliases:  # so small a step would not show that it is not estimable
            farther = self.recoded_totals({**at, name: moved(1000 * step)}, self.weights)
            slope = slope.unless(np.isnan(farther.values).any())
        return replace(slope, weight=self.summed(self.weights))

    def summed(self, weights: np.ndarray) -> np.ndarray:
        return weights[:, None] if self.by_unit else weights.sum(keepdims=True)

    def per_unit(self, values: np.ndarray) -> np.ndarray:
        """One value for each weight, given one for each row of the frame."""
        return values

    def difference_step(self, name: str, here: np.ndarray) -> np.ndarray | float:
        variable = self.fit.model.coding.variables[name]
        step = RELATIVE_STEP * ((variable.high - variable.low) or 1)
        # A positive variable may be under a logarithm, whose curvature is relative to its value.
        return (
            np.minimum(step, 10 * RELATIVE_STEP * np.abs(here))
            if variable.low > 0 and here.all()
            else step
        )
