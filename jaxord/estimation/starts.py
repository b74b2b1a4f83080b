"""Where the solver starts. A good start saves passes, and for some models finds the best peak."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from jaxord.engine.arrays import namespace, take
from jaxord.engine.solver.information import Information
from jaxord.engine.solver.newton import Objective, Rules, State, Status, maximise
from jaxord.engine.solver.objectives import composed, penalised
from jaxord.engine.solver.quasi_newton import approach
from jaxord.estimation.estimators import MAXIMUM_LIKELIHOOD
from jaxord.estimation.layout import Layout
from jaxord.estimation.problem import Problem
from jaxord.estimation.remote_scale import Rescaling, remote_scale, without_offset
from jaxord.models.base.search import PilotFit, Search

ROUGH = Rules(tolerance=3e-2, gain=np.inf, iterations=40)
_SEARCH = Rules(tolerance=1e-3, gain=np.inf, iterations=40)
PULL, _FAINT_PULL = 0.25, 1e-5
_FEW_ROWS, _FEW_STARTS = 2000, 3
_NEAR_ENOUGH = Rules.tolerance / 2
"""From there, Newton's method needs only the one pass that gives the exact information."""


def find_start(problem: Problem) -> np.ndarray:
    """Free parameters near the maximum."""
    model, cold = problem.model, problem.cold_start()
    if not model.estimator.has_objective:
        plain = replace(model, estimator=MAXIMUM_LIKELIHOOD)
        return _rough(replace(problem, model=plain), cold[None], whole=True)
    if rescaling := remote_scale(model.layout):
        return _amid_the_data(problem, rescaling)
    # Centring a scale would rescale an offset, whose coefficient is fixed.
    if model.spec.shifted_slot and not (model.spec.scale_slot and model.coding.offset is not None):
        return _from_centred(problem, model.spec.shifted_slot)
    return _rough(problem, cold[None])


def _amid_the_data(problem: Problem, rescaling: Rescaling) -> np.ndarray:
    cold = rescaling.inverse(problem.cold_start())
    starts = cold[None]
    if problem.model.coding.offset is not None:
        starts = np.stack([cold, cold + without_offset(rescaling.shifts)])
    objective = composed(problem.objective(problem.thinned()), rescaling.with_derivatives)
    return rescaling(_best_of_rough(problem, objective, starts, cold)[0])


def _rough(
    problem: Problem, starts: np.ndarray, layout: Layout | None = None, whole: bool = False
) -> np.ndarray:
    """The best of rough fits to a few rows. Without those, to all rows if `whole`, or no fit.

    A weak pull to the cold start keeps the fit finite where the few rows are separated.
    """
    thin, cold = problem.thinned(), problem.cold_start()
    if thin is None and not whole:
        return np.asarray(starts[0])
    start, information = _best_of_rough(problem, problem.objective(thin, layout), starts, cold)
    # A stream's passes cost what reading does, whatever they compute.
    if thin is None or whole or problem.sample.positions is not None:
        return start
    information = information.dense()[0] * problem.sample.weights.sum() / thin.weights.sum()
    objective = problem.objective(layout=layout)
    return approach(objective, start, information, error=_NEAR_ENOUGH, steps=8, halvings=1)


def _best_of_rough(
    problem: Problem, objective: Objective, starts: np.ndarray, cold: np.ndarray
) -> tuple[np.ndarray, Information]:
    rough = maximise(penalised(objective, np.full(len(cold), PULL), cold), starts, ROUGH)
    best = np.argmax(np.where(rough.status == Status.UNDEFINED, -np.inf, rough.value))
    return _agreed(problem, rough.params[best]), take(rough.information, [best])


def _agreed(problem: Problem, values: Any) -> np.ndarray:
    """Processes must agree to the last digit."""
    if problem.sample.source.sharded:
        values = problem.total(np.asarray(values, float)) / problem.total(np.ones(1))[0]
    return np.asarray(values)


def _from_centred(problem: Problem, slot: str) -> np.ndarray:
    """Fit with centred columns, and move the answer to the model as it was stated.

    In these models no intercept absorbs a shift linearly, and a column far from zero would bend
    the likelihood into a narrow curved valley.
    """
    model = problem.model
    centred = Layout(model.family, model.coding, model.levels, as_centred=True)
    if model.spec.pilot:
        start = _from_pilot(problem, centred)
    else:
        start = _rough(problem, problem.cold_start()[None], centred)
    free = maximise(problem.objective(layout=centred), start[None]).params[0]
    shift = (model.layout.basis @ free)[model.layout.position(slot, 0)]
    return np.asarray(model.spec.uncentred(free, model.layout.free_slots, shift))


def _from_pilot(problem: Problem, centred: Layout) -> np.ndarray:
    model, pilot = problem.model, problem.with_model(problem.model.pilot())
    cold, thin, slots = pilot.cold_start()[None], pilot.thinned(), model.layout.free_slots
    information = pilot.objective(thin)(cold, np.zeros(1, int), 2).information.matrix[0]
    rows = problem.sample.summary.nobs if thin is None else thin.weights.shape[1]
    information, (rows,) = _agreed(problem, information), _agreed(problem, [rows])
    fitted = PilotFit(_rough(pilot, cold, whole=True), information, problem.shares, rows)
    search = model.spec.search(fitted)
    has_offset, rows = model.coding.offset is not None, problem.sample.summary.used
    if search.is_clear and not has_offset:
        return _rough(problem, search.free(search.starts[:1], np.zeros(1, int), slots), centred)
    own = problem.objective(layout=centred) if has_offset else None
    return np.asarray(searched(search, slots, rows, pilot.objective(), own, maximise))


def searched(
    search: Search,
    slots: np.ndarray,
    rows: int,
    pilot: Objective,
    own: Objective | None,
    solve: Callable[[Objective, Any, Rules], State],
) -> Any:
    """The best of the maxima. An offset, which the pilot lacks, needs the model's `own` objective.

    In many rows the likelihood is nearly quadratic, and has no maxima far from the first starts.
    """
    starts = search.starts if rows <= _FEW_ROWS or own else search.starts[:_FEW_STARTS]
    xp, members = namespace(starts), np.arange(len(starts))

    def climbed(objective: Objective, points: Any) -> tuple[Any, Any]:
        # So faint a pull keeps a start that heads for infinity finite, and still lets it win.
        pull = np.full(points.shape[1], _FAINT_PULL)
        state = solve(penalised(objective, pull, 0), points, _SEARCH)
        value = state.value + state.params**2 @ pull / 2
        return state.params, xp.argmax(xp.where(state.status == Status.UNDEFINED, -np.inf, value))

    points, best = climbed(composed(pilot, search.in_pilot), starts)
    free = search.free(points, members, slots)
    if own is not None:
        free, best = climbed(own, xp.vstack([free, search.free(starts, members, slots)]))
    return free[best]


def start_from(params: np.ndarray, old: Layout, new: Layout) -> np.ndarray:
    """Free parameters for `new`, from those reported for `old`, which frees other slopes."""
    exact, by_term = dict(zip(old.labels, params, strict=True)), {}  # type: ignore[var-annotated]
    for parameter, value in zip(old.parameters, params, strict=True):
        by_term.setdefault((parameter.kind, parameter.term), []).append(value)
    values = [
        exact.get(p.label, np.mean(by_term.get((p.kind, p.term), 0.0))) for p in new.parameters
    ]
    return new.free(np.array(values))
