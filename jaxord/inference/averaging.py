"""Weighted totals of each level's probability over some rows, with the predictors changed.

Most changes need no new design matrix. Setting a column to a constant, or shifting it, only moves
the constant's coefficient, so it is a linear map of the parameters.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array
from scipy import sparse

from jaxord.engine.assembly import assemble
from jaxord.engine.blocks import Matrix
from jaxord.engine.derivatives import Sums, level_sums
from jaxord.engine.information import Evaluation
from jaxord.engine.slots import Inputs, RowModel
from jaxord.estimation.estimate import Estimate
from jaxord.estimation.matrices import build_matrix
from jaxord.families.protocol import Bound

_DRAWS_AT_ONCE = 16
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


class Averager:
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

    def recoded_totals(self, at: Mapping[str, Any], weights: np.ndarray) -> Totals:
        raise NotImplementedError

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
        weights = (
            self.weights
            / np.maximum(self.per_unit(up - down), 1e-300)
            * (self.per_unit(up - down) > 0)
        )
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


class RowAverager(Averager):
    """For models of rows. `matrix` is the frame's own, if it has been built."""

    def __init__(
        self,
        found: Estimate,
        frame: pd.DataFrame,
        weights: np.ndarray,
        draws: bool,
        matrix: Matrix | None = None,
    ) -> None:
        super().__init__(found, frame, weights, draws)
        self._matrix, self._curved = matrix, {}  # type: ignore[var-annotated]

    @cached_property
    def values(self) -> list[Any]:
        return self.found.model.coding.values(self.frame)

    @cached_property
    def matrix(self) -> Matrix:
        return self._matrix or self._recoded({})

    @cached_property
    def _rows(self) -> Any:
        return self._probabilities(self.matrix, self.weights)

    def totals(self, scenario: Scenario) -> Totals:
        coding, at, name = self.found.model.coding, scenario.at, scenario.variable
        involved = {k: coding.variables_of(k) for k in range(1, len(coding.columns))}
        fixed = [k for k, names in involved.items() if names & at.keys()]
        moved = [k for k, names in involved.items() if name in names]
        plain = all([f.expression.is_column for f in coding.factors_of(k)] == [True] for k in moved)
        if not plain or any(involved[k] - at.keys() for k in fixed):
            return super().totals(scenario)
        one = coding.values(with_values(self.frame.iloc[:1], at)) if fixed else []
        setting = self._to_constant({k: float(coding.column(one, k)[0]) for k in fixed}, clear=True)
        shift = self._to_constant(dict.fromkeys(moved, 1.0), clear=False)
        if name is None or scenario.step is not None:
            return self._mapped(self._rows, setting + (scenario.step or 0) * shift)
        key = tuple(at.items())
        if key not in self._curved:  # one pass gives the slopes of every plain variable
            params = self.params @ setting.T
            self._curved[key] = (
                self._evaluate(self._rows, params[:1], 2),
                self._evaluate(self._rows, params[1:], 1),
            )
        (_, gradient, information), drawn = self._curved[key]
        directions = self.params @ shift.T
        gradients = np.concatenate([gradient, drawn.gradient]).reshape(
            len(directions), *gradient.shape
        )
        jacobian = gradient @ shift - (information.matrix @ directions[0]) @ setting
        return Totals(
            np.einsum("rkp,rp->rk", gradients, directions),
            jacobian,
            self.weights.sum(keepdims=True),
        )

    def recoded_totals(self, at: Mapping[str, Any], weights: np.ndarray) -> Totals:
        return self._mapped(
            self._probabilities(self._recoded(at), weights), self._to_constant({}, clear=True)
        )

    def at_column_means(self, at: Mapping[str, Any]) -> Totals:
        """The probabilities of one row, whose every column is at its mean with everyone at `at`."""
        coding = self.found.model.coding
        values = self._values_at(at)
        means = {
            k: float(np.average(coding.column(values, k), weights=self.weights))
            for k in range(1, len(coding.columns))
        }
        alone = RowAverager(self.found, self.frame.iloc[:1], np.ones(1), draws=False)
        return self._mapped(alone._rows, self._to_constant(means, clear=True))

    def _values_at(self, at: Mapping[str, Any]) -> list[Any]:
        changed = with_values(self.frame, at)
        pairs = zip(self.found.model.coding.factors, self.values, strict=True)
        return [
            factor.values(changed) if at.keys() & factor.expression.variables else old
            for factor, old in pairs
        ]

    def _recoded(self, at: Mapping[str, Any]) -> Matrix:
        shape = (
            self.found.rows("This").problem.matrices.whole.shape
            if self.found.placement.on_cpu and self.found.optimum
            else None
        )
        return build_matrix(
            self.found.model.coding,
            self._values_at(at),
            len(self.frame),
            self.found.placement,
            shape,
        )

    def _to_constant(self, amounts: Mapping[int, float], clear: bool) -> Any:
        """The map that adds each column's coefficient × amount to the constant's.

        With `clear` it also keeps all other coefficients and zeroes these, which sets the columns.
        """
        layout = self.found.model.layout
        size = len(layout.fixed)
        kept, entries = np.full(size, float(clear)), []
        for slot in layout.rows.slots:
            for column in amounts.keys() & layout.reads(slot.name):
                source = layout.position(slot.name, column)
                kept[source] = 0
                entries.append(
                    (np.full(slot.size, amounts[column]), layout.position(slot.name, 0), source)
                )
        values, i, j = map(
            np.concatenate, zip((kept, np.arange(size), np.arange(size)), *entries, strict=True)
        )
        return sparse.csr_array((values, (i, j)), (size, size))

    def _probabilities(self, matrix: Matrix, weights: np.ndarray) -> Any:
        model = self.found.model
        rows = model.on(matrix, None, weights)
        function = Bound(
            _signed_probability if model.may_cross else _probability, rows.model.log_prob
        )
        return replace(rows, model=replace(rows.model, log_prob=function))

    def _mapped(self, rows: Any, linear: Any) -> Totals:
        params, levels = self.params @ linear.T, len(self.found.model.levels)
        first, drawn = self._evaluate(rows, params[:1], 1), self._evaluate(rows, params[1:], 1)
        values = np.concatenate([first.value, drawn.value]).reshape(-1, levels)
        return Totals(values, first.gradient @ linear, rows.weights.sum(1))

    def _evaluate(self, rows: Any, params: np.ndarray, order: int) -> Evaluation:
        """The totals for each row of `params` and, within it, each level."""
        levels, count = len(self.found.model.levels), len(params)
        if not count:
            return Evaluation(np.empty(0), np.empty((0, params.shape[1])), None)
        size = 1 if count == 1 else _DRAWS_AT_ONCE
        groups = np.resize(params, (-(-count // size), size, params.shape[1]))
        sums = rows.sum_each(_level_totals, list(groups), levels, order)
        return assemble(rows.model, jax.tree.map(lambda total: total[: count * levels], sums))


def _probability(log_prob: Callable[..., Array], y: Array, **slots: Any) -> Array:
    return jnp.exp(log_prob(y, **slots))


def _signed_probability(
    log_prob: Callable[..., Array], y: Array, cuts: tuple[Array, Array], **slots: Any
) -> Array:
    """Negative where curves cross, so that the mean is still that of the cumulative probabilities."""
    lower, upper = cuts
    crossed = lower > upper
    ordered = jnp.where(crossed, upper, lower), jnp.where(crossed, lower, upper)
    return jnp.where(crossed, -1, 1) * jnp.exp(log_prob(y, cuts=ordered, **slots))


def _level_totals(
    model: RowModel,
    params: Array,
    inputs: Inputs,
    y: Array,
    weights: Array,
    levels: int,
    order: int,
) -> Sums:
    counts = jnp.broadcast_to(weights, (levels, weights.shape[-1]))
    sums = jax.lax.map(lambda one: level_sums(model, one[None], inputs, counts, order), params)
    return jax.tree.map(lambda total: total.reshape(-1, *total.shape[2:]), sums)
