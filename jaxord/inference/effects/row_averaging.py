"""Totals of each level's probability in a model of rows.

Most changes to the predictors need no new design matrix. Setting a column to a constant, or
shifting it, only moves the constant's coefficient, so it is a linear map of the parameters.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from jaxord.engine.execution.blocks import Matrix
from jaxord.engine.likelihoods.assembly import assemble
from jaxord.engine.likelihoods.derivatives import Sums, every_level, level_sums
from jaxord.engine.likelihoods.rows import RowLikelihood
from jaxord.engine.likelihoods.slots import Inputs, RowModel
from jaxord.engine.solver.information import Evaluation
from jaxord.estimation.estimate import Estimate
from jaxord.estimation.identification.estimability import unsupported
from jaxord.estimation.matrices import build_matrix
from jaxord.estimation.model import Model
from jaxord.inference.effects.averaging import (
    RELATIVE_STEP,
    Averager,
    Scenario,
    Totals,
    with_values,
)
from jaxord.inference.effects.predict import gathered
from jaxord.models.base.family import Bound
from jaxord.models.links import FAR

_DRAWS_AT_ONCE = 16


class RowAverager(Averager):
    """For models of rows. `matrix` is the frame's own, if it has been built."""

    def __init__(
        self,
        fit: Estimate,
        frame: pd.DataFrame,
        weights: np.ndarray,
        draws: bool,
        matrix: Matrix | None = None,
    ) -> None:
        super().__init__(fit, frame, weights, draws)
        self._matrix, self._curved = matrix, {}  # type: ignore[var-annotated]

    @cached_property
    def values(self) -> list[Any]:
        return self.fit.model.coding.values(self.frame)

    @cached_property
    def matrix(self) -> Matrix:
        return self._matrix or self._recoded(self.values)

    @cached_property
    def _rows(self) -> Any:
        return self._probabilities(self.matrix, self.weights)

    def totals(self, scenario: Scenario) -> Totals:
        coding, at, name = self.fit.model.coding, scenario.at, scenario.variable
        involved = {k: coding.variables_of(k) for k in range(1, len(coding.columns))}
        fixed = [k for k, names in involved.items() if names & at.keys()]
        moved = [k for k, names in involved.items() if name in names]
        plain = all([f.expression.is_column for f in coding.factors_of(k)] == [True] for k in moved)
        if not plain or coding.aliases or any(involved[k] - at.keys() for k in fixed):
            return super().totals(scenario)
        one = coding.values(with_values(self.frame.iloc[:1], at)) if fixed else []
        setting = self._to_constant({k: float(coding.column(one, k)[0]) for k in fixed}, clear=True)
        shift = self._to_constant(dict.fromkeys(moved, 1.0), clear=False)
        if name is None or scenario.step is not None:
            return self._mapped(self._rows, setting + (scenario.step or 0) * shift)
        if self.by_unit:
            step = RELATIVE_STEP * coding.columns[moved[0]].scale
            up, down = (self._mapped(self._rows, setting + one * shift) for one in (step, -step))
            return replace(up, values=(up.values - down.values) / (2 * step))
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
        values = self._values_at(at)
        rows = self._probabilities(self._recoded(values), weights)
        totals = self._mapped(rows, self._to_constant({}, clear=True))
        return totals.unless(
            unsupported(self.fit.model.coding, values, len(weights))[weights > 0].any()
        )

    def at_column_means(self, at: Mapping[str, Any]) -> Totals:
        """The probabilities of one row, whose every column is at its mean with everyone at `at`."""
        coding = self.fit.model.coding
        values = self._values_at(at)
        means = {
            k: float(np.average(coding.column(values, k), weights=self.weights))
            for k in range(1, len(coding.columns))
        }
        alone = RowAverager(self.fit, self.frame.iloc[:1], np.ones(1), draws=False)
        totals = self._mapped(alone._rows, self._to_constant(means, clear=True))
        return totals.unless(unsupported(coding, values, len(self.frame)).any())

    def _values_at(self, at: Mapping[str, Any]) -> list[Any]:
        changed = with_values(self.frame, at)
        pairs = zip(self.fit.model.coding.factors, self.values, strict=True)
        return [
            factor.values(changed) if at.keys() & factor.expression.variables else old
            for factor, old in pairs
        ]

    def _recoded(self, values: list[Any]) -> Matrix:
        fit = self.fit
        plan = fit.problem.matrices.whole.plan if fit.placement.on_cpu and fit.optimum else None
        return build_matrix(fit.model.coding, values, len(self.frame), fit.placement, plan)

    def _to_constant(self, amounts: Mapping[int, float], clear: bool) -> Any:
        """The map that adds each column's coefficient × amount to the constant's.

        With `clear` it also keeps all other coefficients and zeroes these, which sets the columns.
        """
        layout = self.fit.model.layout
        size = len(layout.fixed)
        kept, entries = np.full(size, float(clear)), []
        for slot in layout.rows.slots:
            for column in amounts.keys() & layout.reads(slot.name):
                source = layout.position(slot.name, column)
                kept[source] = 0
                entries.append((layout.position(slot.name, 0), source, amounts[column]))
        return layout.linear_map([(np.arange(size), np.arange(size), kept), *entries], size, size)

    def _probabilities(self, matrix: Matrix, weights: np.ndarray) -> Any:
        model = self.fit.model
        return as_probabilities(model, model.on(matrix, None, weights))

    def _mapped(self, rows: Any, linear: Any) -> Totals:
        params, levels = self.params @ linear.T, len(self.fit.model.levels)
        if self.by_unit:
            weights = rows.weights[0][:, None]
            return Totals(
                gathered(rows, every_level, params[0], levels, levels) * weights,
                np.empty(0),
                weights,
            )
        first = self._evaluate(rows, params[:1], 1)
        drawn = self._evaluate(rows, params[1:], 1)
        values = np.concatenate([first.value, drawn.value]).reshape(-1, levels)
        return Totals(values, first.gradient @ linear, rows.weights.sum(1))

    def _evaluate(self, rows: Any, params: np.ndarray, order: int) -> Evaluation:
        """The totals for each row of `params` and, within it, each level."""
        levels, count = len(self.fit.model.levels), len(params)
        if not count:
            return Evaluation(np.empty(0), np.empty((0, params.shape[1])), None)
        size = 1 if count == 1 else _DRAWS_AT_ONCE
        groups = np.resize(params, (-(-count // size), size, params.shape[1]))
        sums = rows.sum_each(_level_totals, list(groups), levels, order)
        return assemble(rows.model, jax.tree.map(lambda total: total[: count * levels], sums))


def as_probabilities(model: Model, rows: RowLikelihood) -> RowLikelihood:
    """`rows`, with each level's probability in place of its logarithm."""
    function = Bound(_probability, rows.model.log_prob)
    if model.may_cross:
        function = Bound(_signed_probability, (rows.model.log_prob, rows.model.slots[0].name))
    return replace(rows, model=replace(rows.model, log_prob=function))


def _probability(log_prob: Callable[..., Array], y: Array, **slots: Any) -> Array:
    return jnp.exp(log_prob(y, **slots))


def _signed_probability(setting: tuple[Callable[..., Array], str], y: Array, **slots: Any) -> Array:
    """Negative where curves cross, so that means are still those of cumulative probabilities."""
    log_prob, thresholds = setting
    lower, upper = slots[thresholds]
    crossed = (lower > upper) & (lower != -FAR) & (upper != FAR)
    ordered = jnp.where(crossed, upper, lower), jnp.where(crossed, lower, upper)
    return jnp.where(crossed, -1, 1) * jnp.exp(log_prob(y, **slots | {thresholds: ordered}))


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
