"""When the likelihood has no peak: find the directions in which it is flat, and say why."""

from dataclasses import dataclass

import numpy as np

from jaxord.data.names import listed
from jaxord.engine.newton import Solution, Status
from jaxord.errors import ConvergenceError
from jaxord.estimation.problem import Problem

_VANISHED = 1e-5
"""The information along a direction has vanished at this share of what it was with no slopes."""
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
    spec = problem.model.spec
    offered = spec.name not in ("stereotype", "choice", "custom") and not (
        spec.points or spec.firth
    )
    firth = (
        ', or use penalty="firth" for finite estimates'
        if offered and not problem.sample.weighted
        else ""
    )
    return f"Merge levels or drop the term{firth}."


def diagnose(problem: Problem, solution: Solution) -> Separation:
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
    if problem.model.spec.firth or solution.value[0] > 1e-6:  # above 0 only where curves cross
        raise _unconverged(problem, solution)
    if solution.value[0] > 1e-6 * at_cold.value[0]:
        raise ConvergenceError(
            "Complete separation: the predictors give the outcome exactly, so no estimate is "
            f"finite. {_remedy(problem)}"
        )
    if status != Status.FLAT or layout.size > _MOST_ANALYSED:
        raise _unconverged(problem, solution)
    ratios, directions, metric = _against(
        solution.information.dense()[0], at_cold.information.dense()[0]
    )
    flat = _vanished(ratios, directions)
    if not flat.any() or (ratios[~flat] < 0).any():
        raise _unconverged(problem, solution)
    involved, labels = _involved(problem, directions, flat)
    travelled = directions[:, flat] @ (directions[:, flat].T @ metric @ (free - cold))
    back, onward = (objective((free + k * travelled)[None], _ONE, 2).value[0] for k in (-1, 0.1))
    if back > solution.value[0] - 1e-4 or onward < solution.value[0] - 1e-4:
        raise _unidentified(labels)
    heading = layout.report @ travelled
    signs = np.where(involved, np.where(heading < 0, -1.0, 1.0), 0)
    signs[_undetermined(problem, solution, directions[:, flat], metric, involved)] = np.nan
    names = np.array(layout.labels, object)
    note = (
        f"Quasi-separation: the likelihood keeps rising as {listed(names[np.abs(signs) == 1], 20)} "
        "go to infinity, so they have no standard errors. "
    )
    if np.isnan(signs).any():
        note += f"Any value of {listed(names[np.isnan(signs)], 20)} then fits as well as another. "
    note += f"The other estimates, and predictions for the fitted rows, stand. {_remedy(problem)}"
    inverse = (directions[:, ~flat] / ratios[~flat]) @ directions[:, ~flat].T
    return Separation(signs, inverse, note, heading)


def _undetermined(
    problem: Problem, solution: Solution, flat: np.ndarray, metric: np.ndarray, involved: np.ndarray
) -> np.ndarray:
    """The parameters that could stay at their start while the others run off, at no loss.

    Such is the log of 0/0, which compares two levels that a group both lacks. If only one of
    several must run off, the data do not say which, and all are left as infinite.
    """
    free, positions = solution.params[0], np.flatnonzero(involved)
    if flat.shape[1] == 1:
        return positions[:0]
    travelled = flat.T @ metric @ (free - problem.cold_start())
    loadings = (problem.model.layout.report @ flat)[positions]
    loadings /= np.linalg.norm(loadings, axis=1, keepdims=True)
    without = travelled - loadings * (loadings @ travelled)[:, None]
    points = free + (3 * without - travelled) @ flat.T
    with np.errstate(all="ignore"):
        values = problem.objective()(points, np.zeros(len(points), int), 1).value
    idle = np.abs(values - solution.value[0]) < 1e-4
    return positions[:0] if idle.all() else positions[idle]


def headings(
    problem: Problem, information: np.ndarray, reference: np.ndarray, moved: np.ndarray
) -> np.ndarray:
    """For a refit that `moved` to a flat place: ±1 where it diverges, NaN where it is unknown."""
    layout = problem.model.layout
    ratios, directions, metric = _against(information, reference)
    flat = _vanished(ratios, directions)
    heading = layout.report @ (directions[:, flat] @ (directions[:, flat].T @ metric @ moved))
    scales = np.array([layout.coding.columns[p.column].scale for p in layout.parameters])
    ends = np.where(np.abs(heading) * scales > 0.5, np.sign(heading), np.nan)
    return np.where(_involved(problem, directions, flat)[0], ends, 0)


def _vanished(ratios: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """An extreme row inflates the reference, so the curvature must be small in itself too."""
    curvatures = np.abs(ratios) / (directions**2).sum(-2)
    return np.asarray((np.abs(ratios) < _VANISHED) & (curvatures < 1e-3))


def refuse_ridge(problem: Problem, solution: Solution) -> None:
    """Newton's method can settle on a curved ridge, whose Hessian is singular only at its crest.

    Every unit's score is flat along such a ridge, which tells it from mere collinearity.
    """
    spec, layout = problem.model.spec, problem.model.layout
    if (
        not (spec.scaled or spec.custom or spec.choice or spec.name == "stereotype")
        or layout.size > _MOST_ANALYSED
    ):
        return
    information = solution.information.dense()[0]
    unit = np.diag(information) ** -0.5
    values, vectors = np.linalg.eigh(information * np.outer(unit, unit))
    if values[0] > 1e-5:
        return
    directions = vectors * unit[:, None] / np.sqrt(np.abs(values))
    weights, along = problem.likelihood.weights[0], layout.basis @ directions
    pieces = problem.likelihood.scores(layout.full_from_free(solution.params[0]))
    products = problem.total(
        sum(((s := scores @ along).T * weights[units]) @ s for units, scores in pieces)
    )
    ratios, rotation = np.linalg.eigh(products)
    if (flat := ratios < 1e-4).any():
        raise _unidentified(_involved(problem, directions @ rotation, flat, 0.5)[1])


def _involved(
    problem: Problem, directions: np.ndarray, flat: np.ndarray, share: float = 1e-4
) -> tuple[np.ndarray, str]:
    """Which reported parameters move along the flat directions, and their labels."""
    layout = problem.model.layout
    loadings = layout.report @ directions
    involved = np.linalg.norm(loadings[:, flat], axis=1) > share * np.linalg.norm(loadings, axis=1)
    return involved, listed(
        [label for label, hit in zip(layout.labels, involved, strict=True) if hit], 20
    )


def _unidentified(labels: str) -> ConvergenceError:
    return ConvergenceError(
        f"The model is not identified: {labels} can change together without changing the "
        "likelihood. Drop one of the terms or options involved."
    )


def _against(
    information: np.ndarray, reference: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Generalised eigenvalues and vectors against `reference`, which is first made definite."""
    values, vectors = np.linalg.eigh(reference)
    values = np.maximum(np.abs(values), 1e-9 * np.abs(values).max())
    whiten = vectors / np.sqrt(values)
    ratios, rotation = np.linalg.eigh(whiten.T @ information @ whiten)
    return ratios, whiten @ rotation, (vectors * values) @ vectors.T


def _unconverged(problem: Problem, solution: Solution) -> ConvergenceError:
    layout = problem.model.layout
    moved = np.abs(solution.params[0] - problem.cold_start())
    farthest = layout.labels[
        int(np.argmax(np.abs(layout.report @ np.eye(1, layout.size, int(np.argmax(moved)))[0])))
    ]
    cause = (
        "Cumulative curves that cross, in a group that lacks a level, often cause this: free "
        "fewer terms, or merge sparse levels."
        if problem.model.may_cross and (problem.allows_crossing or problem.model.spec.firth)
        else f"The data may be too sparse to estimate it. {_remedy(problem)}"
    )
    return ConvergenceError(
        f"The fit did not converge in {solution.iterations[0]} steps; {farthest!r} had moved "
        f"farthest. {cause}"
    )
