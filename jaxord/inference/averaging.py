"""Weighted totals of each level's probability over some rows, with the predictors changed."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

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
    """Only rows that could move this far within a spline's range are counted."""
    alternative: int | None = None
    """In a choice model, the one alternative whose attribute moves."""

    def __hash__(self) -> int:
        return hash((frozenset(self.at.items()), self.variable, self.step, self.alternative))


@dataclass(frozen=True)
class Totals:
    """`values` is (1 + bootstrap draws) × levels, and `jacobian` is levels × full parameters."""

    values: np.ndarray
    jacobian: np.ndarray
    weight: np.ndarray

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(
            self.values + other.values, self.jacobian + other.jacobian, self.weight + other.weight
        )

    def __sub__(self, other: "Totals") -> "Totals":
        return Totals(self.values - other.values, self.jacobian - other.jacobian, self.weight)


def spline_range(found: Estimate, variable: str) -> tuple[float, float]:
    """The range outside which a B-spline of `variable` is undefined."""
    coding = found.model.coding
    if any(
        "bs(" in f.expression.code and variable in f.expression.variables for f in coding.factors
    ):
        return coding.variables[variable].low, coding.variables[variable].high
    return -np.inf, np.inf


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
    """Totals over `frame`, by coding it again for each scenario. Subclasses say how to sum."""

    def __init__(
        self, found: Estimate, frame: pd.DataFrame, weights: np.ndarray, draws: bool
    ) -> None:
        self.found, self.frame, self.weights = found, frame, weights
        params = (
            np.vstack([found.params, found.draws.params])
            if draws and found.draws
            else found.params[None]
        )
        self.params = found.model.layout.full(params)

    @abstractmethod
    def recoded_totals(self, at: Mapping[str, Any], weights: np.ndarray) -> Totals:
        """The totals with these columns replaced."""

    def moving(self, scenario: Scenario) -> np.ndarray | float:
        """1 for the rows of the frame in which the variable moves."""
        return 1.0

    def totals(self, scenario: Scenario) -> Totals:
        at, name = scenario.at, scenario.variable
        if name is None:
            return self.recoded_totals(at, self.weights)
        here = np.broadcast_to(np.asarray(at.get(name, self.frame[name]), float), len(self.frame))
        low, high = spline_range(self.found, name)

        def moved(by: Any) -> np.ndarray:
            return np.asarray(np.clip(here + by * self.moving(scenario), low, high))

        if scenario.step is not None:
            inside = self.per_unit((here + scenario.room >= low) & (here + scenario.room <= high))
            return self.recoded_totals({**at, name: moved(scenario.step)}, self.weights * inside)
        step = self.difference_step(name, here)
        up, down = moved(step), moved(-step)  # one-sided at a spline's ends
        width = self.per_unit(up - down)
        weights = self.weights / np.maximum(width, 1e-300) * (width > 0)
        slope = self.recoded_totals({**at, name: up}, weights) - self.recoded_totals(
            {**at, name: down}, weights
        )
        return replace(slope, weight=self.weights.sum(keepdims=True))

    def per_unit(self, values: np.ndarray) -> np.ndarray:
        """One value for each weight, given one for each row of the frame."""
        return values

    def difference_step(self, name: str, here: np.ndarray) -> np.ndarray | float:
        variable = self.found.model.coding.variables[name]
        step = RELATIVE_STEP * ((variable.high - variable.low) or 1)
        # A positive variable may be under a logarithm, whose curvature is relative to its value.
        return (
            np.minimum(step, 10 * RELATIVE_STEP * np.abs(here))
            if variable.low > 0 and here.all()
            else step
        )
