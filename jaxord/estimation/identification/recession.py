"""Which way each parameter must go under separation, by linear programming.

The likelihood keeps its limit along any direction in which no vanishing probability grows. Those
directions form a cone (Geyer 2009, Electronic Journal of Statistics 3). A parameter that the cone
lets go either way has no value, like the log of 0/0.
"""

import numpy as np
lazy from scipy.optimize import linprog

from jaxord.estimation.corrections.scores import level_scores, lists_outcomes
from jaxord.estimation.problem import Problem

_MOST_PARAMETERS, _MOST_CONSTRAINTS = 200, 20_000
_VANISHING, _NOISE, _MOVES = 1e-5, 1e-5, 1e-2


def forced_signs(
    problem: Problem, free: np.ndarray, flat: np.ndarray, signs: np.ndarray
) -> np.ndarray:
    """`signs`, which show where Newton's method went, but NaN where it could have gone either way.

    The columns of `flat` span the directions without a peak.
    """
    positions, layout = np.flatnonzero(signs), problem.model.layout
    suitable = problem.model.spec.is_linear and lists_outcomes(problem)
    if not suitable or flat.shape[1] == 1 or len(positions) > _MOST_PARAMETERS:
        return signs
    flat = np.linalg.qr(flat)[0]
    cone = _vanishing_scores(problem, free, flat)
    if not 0 < len(cone) <= _MOST_CONSTRAINTS:
        return signs
    forced = signs.copy()
    for position, loading in zip(positions, (layout.report @ flat)[positions], strict=True):
        backwards = signs[position] * loading / np.linalg.norm(loading)
        farthest = linprog(backwards, cone, np.full(len(cone), _NOISE), bounds=(-1, 1))
        if farthest.success and -farthest.fun > _MOVES:
            forced[position] = np.nan
    # If only one of several must run off, the data do not say which.
    return forced if (np.abs(forced) == 1).any() else signs


def _vanishing_scores(problem: Problem, free: np.ndarray, flat: np.ndarray) -> np.ndarray:
    """The distinct gradients of the vanishing log-probabilities along `flat`, at unit length."""
    layout, levels = problem.model.layout, len(problem.model.levels)
    if problem.sample.source.sharded:
        return flat[:0]
    along, pieces = layout.basis @ flat, []
    for rows, logs, scores in level_scores(problem.likelihood, layout.full_from_free(free), levels):
        vanishing = (logs < np.log(_VANISHING)) & (problem.sample.weights[rows, None] > 0)
        projected = scores[vanishing.ravel()] @ along
        lengths = np.linalg.norm(projected, axis=1, keepdims=True)
        moving = lengths[:, 0] > 1e-4
        pieces.append(np.unique((projected[moving] / lengths[moving]).round(6), axis=0))
    return np.unique(np.concatenate(pieces), axis=0)
