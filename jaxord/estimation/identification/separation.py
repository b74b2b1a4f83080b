"""When the likelihood has no peak: find the directions in which it is flat, and say why."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from jaxord.engine.solver.flatness import NEARLY_SINGULAR, curved_ridge, flatness, is_rising
from jaxord.engine.solver.information import Dense
from jaxord.engine.solver.newton import State, Status
from jaxord.errors import ConvergenceError, SeparationError
from jaxord.estimation.identification.recession import forced_signs
from jaxord.estimation.problem import Problem
from jaxord.estimation.remote_scale import far_columns
from jaxord.messages import listed

_MOST_ANALYSED = 3000
_ONE = np.zeros(1, int)


@dataclass(frozen=True)
class Separation:
    """`signs` is ±1 for each reported parameter that diverges, and NaN if it could be anything.

    `inverse` is the covariance over the ways that stay finite.
    """

    signs: np.ndarray
    inverse: np.ndarray
    note: str
    heading: np.ndarray


def _remedy(problem: Problem) -> str:
    model = problem.model
    offered = (
        model.spec.takes_firth and model.spec.is_linear and model.estimator.maximises_likelihood
    )
    if offered and not (model.latent or problem.sample.weighted):
        return 'Merge levels or drop the term, or use penalty="firth" for finite estimates.'
    return "Merge levels or drop the term."


def diagnose(problem: Problem, solution: State) -> Separation:
    """Describe quasi-separation, or raise the error that explains any other failure."""
    layout, free, status = problem.model.layout, solution.params[0], solution.status[0]
    if status == Status.UNDEFINED:
        raise ConvergenceError(
            "The log-likelihood or its gradient is not finite at the starting values. For your "
            "own family, check log_prob there or give start=; otherwise look for an extreme "
            "offset."
        )
    objective, cold = problem.objective(), problem.cold_start()
    at_cold = objective(cold[None], _ONE, 2)
    crossed = solution.value[0] > 1e-6  # nothing else gives a log-likelihood above zero
    if crossed or not problem.model.estimator.has_objective:
        raise _unconverged(problem, solution)
    if solution.value[0] > 1e-6 * at_cold.value[0]:
        raise SeparationError(
            "Complete separation: the predictors give the outcome exactly, so no estimate is "
            f"finite. {_remedy(problem)}"
        )
    if status != Status.FLAT or layout.size > _MOST_ANALYSED:
        raise _unconverged(problem, solution)
    shape = flatness(solution.information.dense()[0], at_cold.information.dense()[0])
    if not shape.is_explained:
        raise _unconverged(problem, solution)

    def values(points: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.asarray(objective(points, np.zeros(len(points), int), 2).value)

    value, involved = solution.value[0], shape.involved(layout.report)
    if not problem.model.spec.is_linear:
        if _is_flat_everywhere(problem, cold, free):
            raise _unidentified(problem, involved)
        if (shape.unsettled(layout.report) & ~involved).any():
            raise _unconverged(problem, solution)
    travelled = shape.along(free - cold)
    if not is_rising(values, free, value, travelled):
        raise _unidentified(problem, involved)
    heading = layout.report @ travelled
    signs = np.where(involved, np.where(heading < 0, -1.0, 1.0), 0)
    signs = forced_signs(problem, free, shape.directions[:, shape.flat], signs)
    return Separation(signs, shape.inverse(), _note(problem, signs), heading)


def _is_flat_everywhere(problem: Problem, cold: np.ndarray, free: np.ndarray) -> bool:
    """Separation is flat only far out. A ridge leaves the scores dependent near the start too."""
    point = cold + (free - cold) / max(1, abs(free - cold).max())
    products = Dense(_score_products(problem, point, np.eye(len(free)))[None]).scaled()[0][0]
    return bool(np.isfinite(products).all() and np.linalg.eigvalsh(products)[0] < 1e-12)


def _score_products(problem: Problem, free: np.ndarray, directions: np.ndarray) -> np.ndarray:
    layout = problem.model.layout
    weights, along = problem.likelihood.weights[0], layout.basis @ directions
    products = np.zeros((layout.size, layout.size))
    for units, scores in problem.likelihood.scores(layout.full_from_free(free)):
        projected = scores @ along
        products += (projected.T * weights[units]) @ projected
    return np.asarray(problem.total(products))


def _note(problem: Problem, signs: np.ndarray) -> str:
    note = (
        f"Quasi-separation: the likelihood keeps rising as {_labels(problem, np.abs(signs) == 1)} "
        "go to infinity, so they have no standard errors. "
    )
    if np.isnan(signs).any():
        note += f"Any value of {_labels(problem, np.isnan(signs))} then fits as well as another. "
    return (
        f"{note}The other estimates, and predictions for the fitted rows, stand. {_remedy(problem)}"
    )


def headings(
    problem: Problem, first: np.ndarray, last: np.ndarray, reference: np.ndarray, moved: np.ndarray
) -> np.ndarray:
    """For a refit that `moved` to a flat place: ±1 where it diverges, NaN where it is unknown.

    Its information was `first` at its start and `last` at its end. A way that was flat from the
    start, as for a group that it lacks, leads nowhere, however far rounding has moved along it.
    """
    layout, shape = problem.model.layout, flatness(last, reference)
    heading = layout.report @ shape.along(moved)
    scales = np.array([layout.coding.columns[p.column].scale for p in layout.parameters])
    ends = np.where(np.abs(heading) * scales > 0.5, np.sign(heading), np.nan)
    ends[flatness(first, reference).involved(layout.report)] = np.nan
    return np.where(shape.involved(layout.report), ends, 0)


def refuse_ridge(problem: Problem, solution: State) -> None:
    """Refuse a fit that has settled on a curved ridge."""
    layout = problem.model.layout
    if problem.model.spec.is_linear or layout.size > _MOST_ANALYSED:
        return
    information = Dense(solution.information.dense())
    if np.linalg.eigvalsh(information.scaled()[0][0])[0] > NEARLY_SINGULAR:
        return
    products = partial(_score_products, problem, solution.params[0])
    ridge = curved_ridge(information.matrix[0], products)
    if ridge.flat.any():
        raise _unidentified(problem, ridge.involved(layout.report, 0.5))


def _labels(problem: Problem, chosen: np.ndarray) -> str:
    return listed(np.array(problem.model.layout.labels, object)[chosen], 20)


def _unidentified(problem: Problem, involved: np.ndarray) -> ConvergenceError:
    remedy = far_columns(problem.model.layout) or "Drop one of the terms or options involved."
    return ConvergenceError(
        f"The model is not identified: {_labels(problem, involved)} can change together without "
        f"changing the likelihood. {remedy}"
    )


def _unconverged(problem: Problem, solution: State) -> ConvergenceError:
    layout = problem.model.layout
    moved = np.abs(solution.params[0] - problem.cold_start())
    farthest = layout.labels[
        int(np.argmax(np.abs(layout.report @ np.eye(1, layout.size, int(np.argmax(moved)))[0])))
    ]
    cause = (
        "Cumulative curves that cross, in a group that lacks a level, often cause this: free "
        "fewer terms, or merge sparse levels."
        if problem.model.may_cross and not problem.model.needs_barrier
        else f"The data may be too sparse to estimate it. {_remedy(problem)}"
    )
    if problem.model.spec.is_users:
        cause = (
            "Centre the predictors, give the family other starts, or see that its log_prob is "
            f"smooth. {cause}"
        )
    return ConvergenceError(
        f"The fit did not converge in {solution.iterations[0]} steps; {farthest!r} had moved "
        f"farthest. {far_columns(layout) or cause}"
    )
