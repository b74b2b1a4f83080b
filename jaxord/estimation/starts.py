"""Where the solver starts. A good start saves passes, and for some models finds the best peak."""

from dataclasses import replace

import numpy as np

from jaxord.data.formulas.coding import Coding
from jaxord.engine.solver.newton import Rules, Status, maximise
from jaxord.engine.solver.objectives import penalised
from jaxord.estimation.estimators import MAXIMUM_LIKELIHOOD
from jaxord.estimation.layout import Layout
from jaxord.estimation.problem import Problem
from jaxord.models.base.spec import Spec

ROUGH = Rules(tolerance=3e-2, gain=np.inf, iterations=40)
PULL = 0.25


def find_start(problem: Problem) -> np.ndarray:
    """Free parameters near the maximum."""
    model, cold = problem.model, problem.cold_start()
    if not model.estimator.has_objective:
        plain = replace(model, estimator=MAXIMUM_LIKELIHOOD)
        return _rough(replace(problem, model=plain), cold[None], whole=True)
    if slot := centred_slot(model.spec, model.coding):
        return _from_centred(problem, slot)
    return _rough(problem, cold[None])


def centred_slot(spec: Spec, coding: Coding) -> str | None:
    """Centring a scale would rescale an offset, whose coefficient is fixed."""
    return None if spec.scale and coding.offset is not None else spec.shifted_slot


def _rough(
    problem: Problem, starts: np.ndarray, layout: Layout | None = None, whole: bool = False
) -> np.ndarray:
    """The best of rough fits to a few rows. Without those, to all rows if `whole`, or no fit.

    A weak pull to the cold start keeps the fit finite where the few rows are separated.
    """
    thin, cold = problem.thinned(), problem.cold_start()
    if thin is None and not whole:
        return np.asarray(starts[0])
    pull = np.full(len(cold), PULL)
    rough = maximise(penalised(problem.objective(thin, layout), pull, cold), starts, ROUGH)
    value = np.where(rough.status == Status.UNDEFINED, -np.inf, rough.value)
    best = rough.params[np.argmax(value)]
    if problem.sample.source.sharded:  # processes must agree to the last digit
        best = problem.total(best) / problem.total(np.ones(1))
    return np.asarray(best)


def _from_centred(problem: Problem, slot: str) -> np.ndarray:
    """Fit with centred columns, and move the answer to the model as it was stated.

    In these models no intercept absorbs a shift linearly, and a column far from zero would bend
    the likelihood into a narrow curved valley.
    """
    model = problem.model
    centred = Layout(model.family, model.coding, model.levels, as_centred=True)
    starts = _from_pilot(problem) if model.spec.pilot else problem.cold_start()[None]
    start = _rough(problem, starts, centred, whole=len(starts) > 1)
    free = maximise(problem.objective(layout=centred), start[None]).params[0]
    shift = (model.layout.basis @ free)[model.layout.position(slot, 0)]
    return np.asarray(model.spec.uncentred(free, model.layout.free_slots, shift))


def _from_pilot(problem: Problem) -> np.ndarray:
    model, pilot = problem.model, problem.with_model(problem.model.pilot())
    cold = pilot.cold_start()[None]
    information = pilot.objective(pilot.thinned())(cold, np.zeros(1, int), 2).information.matrix[0]
    fitted, slots = _rough(pilot, cold, whole=True), model.layout.free_slots
    return np.asarray(
        model.spec.starts(problem.cold_start(), slots, fitted, information, problem.shares)
    )


def start_from(params: np.ndarray, old: Layout, new: Layout) -> np.ndarray:
    """Free parameters for `new`, from those reported for `old`, which frees other slopes."""
    exact, by_term = dict(zip(old.labels, params, strict=True)), {}  # type: ignore[var-annotated]
    for parameter, value in zip(old.parameters, params, strict=True):
        by_term.setdefault((parameter.kind, parameter.term), []).append(value)
    values = [
        exact.get(p.label, np.mean(by_term.get((p.kind, p.term), 0.0))) for p in new.parameters
    ]
    return new.free(np.array(values))
