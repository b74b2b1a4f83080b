"""A formula's model on the core, for runs that each have rows of their own."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from jaxord.data.formulas.coding import Coding
from jaxord.engine.arrays import each_member, power_of_two_below
from jaxord.engine.execution.building import aligned
from jaxord.engine.execution.compilation import Kernel
from jaxord.engine.execution.devices import Placement
from jaxord.engine.likelihoods.derivatives import at_level
from jaxord.estimation.model import Model
from jaxord.estimation.traced.design import Design, design_of
from jaxord.estimation.traced.solving import Hints, solve
from jaxord.models.base.family import MAIN

_ROWS_IN_A_BLOCK, _MOST_RUNS = 1 << 17, 128


def runs_in_a_block(n: int) -> int:
    """It depends on `n` alone, so that a seed gives the same runs on any machine."""
    return min(power_of_two_below(max(_ROWS_IN_A_BLOCK // _padded(n), 1)), _MOST_RUNS)


def _padded(n: int) -> int:
    """Sizes within a quarter of each other share their compiled code."""
    step = max(power_of_two_below(n) // 4, 32)
    return -(-n // step) * step


@dataclass(frozen=True, eq=False)
class OnArrays:
    """`model` within a group. If it `is_shifted`, its offset is to take the groups' intercepts."""

    model: Model
    placement: Placement
    is_shifted: bool = False

    @cached_property
    def _formulas(self) -> dict[str, tuple[int, ...]]:
        formulas = self.model.coding.formulas
        return {name: formulas[name] for name in sorted(formulas, key=lambda name: name != MAIN)}

    @cached_property
    def places(self) -> dict[int, int]:
        """Where each of the model's columns is in `matrices`."""
        return {column: k for k, column in enumerate(sum(self._formulas.values(), ()), 1)}

    @cached_property
    def _design(self) -> Design:
        spec, coding = self.model.spec, self.model.coding
        if spec.nonparallel:
            terms = [coding.columns[k].term for k in coding.formulas[MAIN]]
            free = [k for k, term in enumerate(terms) if term in spec.nonparallel]
            spec = spec.from_options(spec.levels, spec.options() | {"nonparallel": free})
        widths = tuple((name, len(columns)) for name, columns in self._formulas.items())
        return design_of(spec, widths, self.is_shifted or coding.offset is not None)

    @cached_property
    def _static(self) -> tuple[Any, ...]:
        """A user's function may have changed, which only its snapshot would show."""
        return self._design, self.model.layout.rows.log_prob

    @cached_property
    def _uncentred(self) -> Coding:
        coding = self.model.coding
        return replace(coding, columns=tuple(replace(one, centre=0.0) for one in coding.columns))

    def matrices(self, frame: pd.DataFrame, n: int, shift: Any = 0.0) -> np.ndarray:
        """Runs × columns × padded rows, from the runs' rows end to end. The constant is first."""
        coding, design = self._uncentred, self._design.coding
        values, runs = coding.values(frame), len(frame) // n
        x = aligned((runs, len(design.columns), _padded(n)), float, np.empty)
        x[:, 0], x[:, :, n:] = 1, 0
        for place, column in enumerate(sum(self._formulas.values(), ()), 1):
            x[:, place, :n] = coding.column(values, column).reshape(runs, n)
        if design.offset is not None:
            offset = 0 if coding.offset is None else coding.column(values, coding.offset)
            x[:, -1, :n] = np.broadcast_to(offset + shift, len(frame)).reshape(runs, n)
        return x

    def outcomes(self, params: np.ndarray, x: np.ndarray, uniform: np.ndarray, on: int) -> Any:
        """Runs × rows of levels, or −1 where curves cross. `on` numbers the device."""
        padded = np.pad(uniform, [(0, 0), (0, x.shape[2] - uniform.shape[1])])
        y = _outcomes(self.placement.device(on), self._static, params, x, padded)
        return y[:, : uniform.shape[1]]

    def fits(self, start: np.ndarray, x: np.ndarray, y: np.ndarray, on: int) -> tuple[Any, Any]:
        """Each run's estimates, which are NaN or infinite where it has none, and covariance."""
        n, rows = y.shape[1], x.shape[2]
        static, weights = (*self._static, not self.placement.on_cpu), 1.0 * (np.arange(rows) < n)
        centres, scales = np.zeros(x.shape[1]), np.ones(x.shape[1])
        for place, k in enumerate(sum(self._formulas.values(), ()), 1):
            column = self.model.coding.columns[k]
            centres[place], scales[place] = column.centre, column.scale
        y = np.pad(y, [(0, 0), (0, rows - n)])
        return _fits(
            self.placement.device(on), static, Hints(start, centres, scales), x, y, weights
        )


@Kernel
def _outcomes(static: Any, params: Array, x: Array, uniform: Array) -> Array:
    design = static[0]
    layout, full = design.layout, design.full(params)

    def one_run(matrix: Array, uniform: Array) -> Array:
        inputs = layout.rows.inputs(matrix, layout.columns)

        def add(level: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
            logs = at_level(layout.rows, full[None], inputs, len(uniform), level)
            below = state[0] + jnp.exp(logs)
            return below, state[1] + (uniform >= below)

        none = jnp.zeros_like(uniform), jnp.zeros(uniform.shape, np.int32)
        below, y = jax.lax.fori_loop(np.int32(0), np.int32(design.spec.levels - 1), add, none)
        return jnp.where(jnp.isnan(below), -1, y)

    return each_member(one_run, x, uniform)


@Kernel
def _fits(static: Any, hints: Hints, x: Array, y: Array, weights: Array) -> Any:
    design, _, together = static

    def one_run(matrix: Array, levels: Array) -> tuple[Array, Array]:
        solution = solve(design, matrix, levels, weights, hints)
        return solution.params, solution.vcov

    return jax.vmap(one_run)(x, y) if together else each_member(one_run, x, y)
