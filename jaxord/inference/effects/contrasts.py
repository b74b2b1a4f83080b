"""Which two scenarios each marginal effect compares."""

from collections.abc import Iterator, Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from jaxord.data.formulas.shapes import Shape, shape_of
from jaxord.errors import DataError
from jaxord.estimation.estimate import Estimate
from jaxord.inference.effects.averaging import Scenario
from jaxord.inference.effects.margins import (
    Margin,
    find_variable,
)


class Contrast(NamedTuple):
    """The scenarios that an effect compares. A derivative has only the first."""

    term: str
    label: str
    point: dict[str, Any]
    after: Scenario
    before: Scenario | None = None

    def of(self, means: Mapping[Scenario, Margin], ratio: bool) -> Margin:
        if self.before is None:
            return means[self.after]
        after, before = means[self.after], means[self.before]
        return after / before if ratio else after - before


def checked_steps(fit: Estimate, names: list[str], step: Any) -> dict[str, float | None]:
    given = step if isinstance(step, Mapping) else dict.fromkeys(names, step)
    for name, size in given.items():
        find_variable(fit, name, "step" if isinstance(step, Mapping) else "variables")
        if size is not None and not (isinstance(size, Real) and np.isfinite(float(size))):
            raise DataError(f"step must be a finite number; got {size!r}.")
    return {name: given.get(name) for name in names}


def variable_shape(fit: Estimate, name: str) -> Shape:
    if find_variable(fit, name, "variables").levels is not None:
        return Shape()
    return shape_of(fit.model.coding, fit.rows("effects").problem.sample.frame, name)


def contrasts(
    fit: Estimate, name: str, shape: Shape, step: float | None, at: dict[str, Any], ratio: bool
) -> Iterator[Contrast]:
    variable, spec = fit.model.coding.variables[name], fit.model.spec
    # Neither a derivative nor a step from every row means anything between just two values.
    two_sided = step is None and (ratio or shape.jumps)
    levels = variable.levels or (variable.groups if two_sided else ())
    if step is None and not levels and (ratio or shape.jumps):
        step = (
            1.0 if ratio else min(1.0, 10 ** np.floor(np.log10((variable.high - variable.low) / 2)))
        )
    for value in [at[name], at[name] + (step or 0)] if name in at and not levels else ():
        if not shape.low <= value <= shape.high:
            raise DataError(
                f"The formula is undefined where {name!r} is {value:g}: its spline ends at the "
                f"data's range, {variable.low:g} to {variable.high:g}."
            )
    # An attribute of the alternatives moves for one alternative at a time.
    alternatives = range(len(fit.model.levels)) if spec.varies_by_alternative(name) else [None]
    for k in alternatives:
        where = "" if k is None else f" of {fit.model.levels[k]}"
        if levels:
            factors = [f for f in fit.model.coding.factors if name in f.expression.variables]
            base = levels[next((factor.base for factor in factors if factor.levels == levels), 0)]
            for level in (level for level in levels if level != base):
                after, before = (Scenario(at | {name: one}, alternative=k) for one in (level, base))
                yield Contrast(
                    name, f"{level} {'/' if ratio else '-'} {base}{where}", at, after, before
                )
        elif step is None:
            yield Contrast(
                name, f"dY/dX{where}", at, Scenario(at, name, alternative=k, shape=shape)
            )
        else:
            room = step if np.isfinite(shape.high if step > 0 else shape.low) else 0
            if abs(room) >= variable.high - variable.low > 0:
                raise DataError(
                    f"A step of {step:g} takes every row beyond the spline of {name!r}."
                )
            before = Scenario(at, name, 0.0, room, shape=shape) if room else Scenario(at)
            yield Contrast(
                name, f"{step:+g}{where}", at, Scenario(at, name, step, room, k, shape), before
            )
