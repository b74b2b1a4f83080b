"""A scale whose columns lie far from zero, as a calendar year does.

The other parameters are stated where those columns are zero. So they are exp(shift) times what
they are amid the data, and the likelihood is a narrow, curved valley. Newton's method is run on
their values amid the data, where it is not.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxord.engine.solver.information import Dense, Evaluation, Information
from jaxord.engine.solver.newton import Objective, Rules, State, maximise
from jaxord.engine.solver.objectives import composed, holding
from jaxord.estimation.layout import Layout
from jaxord.estimation.uncertainty.covariance import Covariance, std_errors
from jaxord.messages import listed

LARGEST_SHIFT = 300.0
"""Beyond it the variances would overflow."""
_OFFSET_GONE = 10.0


@dataclass(frozen=True)
class Rescaling:
    """Multiplies the `rescaled` parameters by exp(params @ `shifts` − `magnitude`)."""

    shifts: np.ndarray
    rescaled: np.ndarray
    magnitude: float

    @property
    def inverse(self) -> Rescaling:
        return Rescaling(-self.shifts, self.rescaled, -self.magnitude)

    def factors(self, points: np.ndarray) -> np.ndarray:
        shift = (points @ self.shifts)[..., None]
        shift = np.where(abs(shift) < LARGEST_SHIFT, shift, np.nan)
        return np.asarray(np.exp((shift - self.magnitude) * self.rescaled))

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return points * self.factors(points)

    def with_derivatives(self, points: np.ndarray, members: Any) -> tuple[Any, Any, Any]:
        """As `composed` takes them."""
        factors, shifts = self.factors(points), self.shifts
        moving = points * factors * self.rescaled
        jacobian = factors[:, :, None] * np.eye(len(shifts)) + moving[:, :, None] * shifts

        def bend(gradient: np.ndarray) -> np.ndarray:
            across = (gradient * factors * self.rescaled)[:, :, None] * shifts
            along = (gradient * moving).sum(1)[:, None, None] * np.outer(shifts, shifts)
            return np.asarray(across + across.mT + along)

        return points * factors, jacobian, bend

    def keeps(self, held: np.ndarray, starts: np.ndarray) -> bool:
        """Whether holding these directions is the same constraint before and after it."""
        projection = held.mT @ held
        mixes = projection * np.not_equal.outer(self.rescaled, self.rescaled)
        targets = projection @ (self.inverse(starts) * self.rescaled)[..., None]
        return bool(abs(mixes).max() < 1e-9 and not (abs(targets) > 1e-9).any())


def remote_scale(layout: Layout) -> Rescaling | None:
    """The map from the parameters amid the data to the free ones, if the scale needs one."""
    if layout.scale_slot is None:
        return None
    shifts = layout.scale_shifts @ layout.report
    if abs(shifts).max() <= 1:
        return None
    return Rescaling(shifts, layout.free_slots != layout.scale_slot, layout.magnitude)


def gradient_amid_data(layout: Layout, free: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    """Members × parameters, in units in which 1 is a large change."""
    rescaling = remote_scale(layout)
    if rescaling is None:
        return gradient
    jacobian = rescaling.with_derivatives(rescaling.inverse(free), None)[1]
    return np.asarray((gradient[:, None] @ jacobian)[:, 0])


def information_amid_data(layout: Layout, gradient: np.ndarray, information: Information) -> Dense:
    """Away from a peak the information depends on the coordinates. This is that amid the data.

    The point must be a peak along the common multiple of the rescaled parameters.
    """
    rescaled = gradient * (layout.free_slots != layout.scale_slot)
    bend = rescaled[:, :, None] * (layout.scale_shifts @ layout.report)
    return Dense(information.dense() - bend - bend.mT)


def without_offset(shifts: Any) -> Any:
    """A step to where the scale all but hides an offset, since there may be another peak there."""
    return shifts * _OFFSET_GONE / (shifts @ shifts).clip(min=_OFFSET_GONE**2)


def climb(
    layout: Layout,
    objective: Objective,
    starts: np.ndarray,
    rules: Rules,
    held: np.ndarray | None = None,
) -> State:
    """`maximise` over the layout's free parameters, at rest along each member's `held` ones."""

    def restricted(objective: Objective) -> Objective:
        return objective if held is None else holding(objective, held)

    rescaling = remote_scale(layout)
    if rescaling is None or not (held is None or rescaling.keeps(held, starts)):
        return maximise(restricted(objective), starts, rules)
    amid_data = restricted(composed(objective, rescaling.with_derivatives))
    with np.errstate(all="ignore"):
        state = maximise(amid_data, rescaling.inverse(starts), rules)
        free = rescaling(state.params)
        jacobian = rescaling.inverse.with_derivatives(free, None)[1]
        # The map's bend is left out. It would multiply a gradient that is stale, and soon zero.
        information = Dense(jacobian.mT @ state.information.dense() @ jacobian)
        gradient = (state.gradient[:, None] @ jacobian)[:, 0]
        return state.at(free, Evaluation(state.value, gradient, information))


def in_units_of(state: State, units: np.ndarray) -> State:
    """The same solution, with each parameter measured in its own of these units."""
    information = Dense(state.information.dense() * units * units[:, None])
    return state._replace(
        params=state.params / units, gradient=state.gradient * units, information=information
    )


def far_columns(layout: Layout) -> str:
    """A sentence that names the scale's remote columns, if it has any."""
    own = {p.column for p in layout.parameters if p.slot == layout.scale_slot}
    columns = [layout.coding.columns[k] for k in sorted(own)]
    far = listed([column.name for column in columns if abs(column.centre) > column.scale])
    return f"The scale's {far} lies far from zero: write center(...) around it." if far else ""


def stated_afar(layout: Layout, covariance: Covariance) -> list[str]:
    """A caution, if the other parameters are extrapolated so far that they say little."""
    if layout.scale_slot is None or not far_columns(layout):
        return []
    if not std_errors(covariance, layout.scale_shifts[None])[0] > 0.5:
        return []
    return [
        f"{far_columns(layout)} The other estimates are stated where it is zero, so they may be "
        "vast or tiny, and their intervals very wide."
    ]
