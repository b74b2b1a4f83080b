"""Where the solver starts. A good start saves passes, and for some models finds the best peak."""

from dataclasses import replace

import numpy as np

from jaxord.engine.newton import Rules, Status, maximise
from jaxord.engine.objectives import penalised
from jaxord.estimation.layout import Layout
from jaxord.estimation.model import Model
from jaxord.estimation.problem import Problem
from jaxord.families.catalogue import Spec

ROUGH = Rules(tolerance=3e-2, gain=np.inf, iterations=40)


def find_start(problem: Problem) -> np.ndarray:
    """Free parameters near the maximum."""
    spec, cold = problem.model.spec, problem.cold_start()
    if spec.firth:
        plain = replace(problem.model, spec=replace(spec, firth=False))
        return _rough(replace(problem, model=plain), cold[None], whole=True)
    if spec.name == "stereotype" or (spec.scaled and problem.model.coding.offset is None):
        return _from_centred(problem)
    return _rough(problem, cold[None])


def _rough(
    problem: Problem, starts: np.ndarray, layout: Layout | None = None, whole: bool = False
) -> np.ndarray:
    """The best of rough fits to a few rows. Without those, to all rows if `whole`, or no fit.

    A weak pull to the cold start keeps the fit finite where the few rows are separated.
    """
    thin, cold = problem.thinned(), problem.cold_start()
    if thin is None and not whole:
        return np.asarray(starts[0])
    pull = np.full(len(cold), 0.25)
    found = maximise(penalised(problem.objective(thin, layout), pull, cold), starts, ROUGH)
    value = np.where(found.status == Status.UNDEFINED, -np.inf, found.value)
    best = found.params[np.argmax(value)]
    if problem.sample.source.sharded:  # processes must agree to the last digit
        best = problem.total(best) / problem.total(np.ones(1))
    return np.asarray(best)


def _from_centred(problem: Problem) -> np.ndarray:
    """Fit with centred columns, and move the answer to the model as it was stated.

    In these models no intercept absorbs a shift linearly, and a column far from zero would bend
    the likelihood into a narrow curved valley.
    """
    model = problem.model
    centred = Layout(model.family, model.coding, model.levels, as_centred=True)
    stereotype = model.spec.name == "stereotype"
    starts = _stereotype_starts(problem) if stereotype else problem.cold_start()[None]
    start = _rough(problem, starts, centred, whole=len(starts) > 1)
    free = maximise(problem.objective(layout=centred), start[None]).params[0]
    layout = model.layout
    slot = layout.free_slots
    shift = (layout.basis @ free)[layout.position("eta" if stereotype else "scale", 0)]
    if stereotype:
        free[slot == "alpha"] -= np.append(free[slot == "scores"], 1) * shift
    else:
        free[slot != "scale"] *= np.exp(shift)
    return np.asarray(free)


def _stereotype_starts(problem: Problem) -> np.ndarray:
    """Rank-one approximations to the multinomial fit, and evenly spaced scores."""
    model = problem.model
    shares = problem.shares
    cold = problem.cold_start()
    count, slot = len(shares), model.layout.free_slots
    if count == 2:
        return cold[None]
    coding = replace(model.coding, offset=None)
    free = problem.with_model(Model(Spec("multinomial"), coding, model.levels, model.formula))
    table = _rough(free, free.cold_start()[None], whole=True).reshape(-1, count - 1).T
    slopes = np.vstack([np.zeros(table.shape[1] - 1), table[:, 1:]])
    slopes -= shares @ slopes
    objective = free.objective(free.thinned())
    information = objective(free.cold_start()[None], np.zeros(1, int), 2).information.matrix[0]
    products = information[:: count - 1, :: count - 1]
    covariance = products[1:, 1:] - np.outer(products[0, 1:], products[0, 1:]) / products[0, 0]
    weighted = np.sqrt(shares)[:, None] * slopes
    patterns = np.linalg.eigh(weighted @ covariance @ weighted.T)[1][:, ::-1].T / np.sqrt(shares)
    starts = []
    for pattern in [*patterns[: min(3, count - 1, slopes.shape[1])], np.arange(count)]:
        span = pattern[-1] - pattern[0]
        scores = (pattern - pattern[0]) / (span or 1)
        away = shares * (scores - shares @ scores)
        start = cold.copy()
        start[slot == "scores"], start[slot == "alpha"] = scores[1:-1], table[:, 0]
        start[slot == "eta"] = away @ slopes / (away @ scores or 1)
        starts.append(start)
    return np.array(starts)


def carried_over(params: np.ndarray, old: Layout, new: Layout) -> np.ndarray:
    """Free parameters for `new`, from those reported for `old`, which frees other slopes."""
    exact, by_term = dict(zip(old.labels, params, strict=True)), {}  # type: ignore[var-annotated]
    for parameter, value in zip(old.parameters, params, strict=True):
        by_term.setdefault((parameter.kind, parameter.term), []).append(value)
    values = [
        exact.get(p.label, np.mean(by_term.get((p.kind, p.term), 0.0))) for p in new.parameters
    ]
    return new.free(np.array(values))
