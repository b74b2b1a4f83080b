"""A group's scores at outcomes drawn from the model, since its outcomes are too many to list.

Its one observed score would pass for its variance, and so make like groups look very unequal.
"""

from dataclasses import replace

import numpy as np
from scipy import special

from jaxord.engine.likelihoods.derivatives import every_level
from jaxord.estimation.corrections.scores import MOST_LEVELS, MOST_VALUES, Scores, scores_at
from jaxord.estimation.problem import Problem

_DRAWS = 32
_ENOUGH_GROUPS = 400
"""With more, the observed scores overstate too little to matter."""


def group_scores(problem: Problem, free: np.ndarray) -> Scores | None:
    """For a model with a random intercept."""
    observed, layout = scores_at(problem, free), problem.model.layout
    if observed is None or not _can_draw(problem):
        return observed
    intercepts = special.ndtri((np.arange(_DRAWS) + 0.5) / _DRAWS)
    outcomes = _drawn(problem, layout.reported(free), intercepts)
    full = layout.full_from_free(free)
    drawn = [
        np.concatenate([one for _, one in problem.likelihood.varied(y=y[None]).scores(full)])
        for y in outcomes
    ]
    values = np.nan_to_num(np.stack(drawn, axis=1) @ layout.basis, posinf=0, neginf=0)
    return replace(observed, p=np.full(values.shape[:2], 1 / _DRAWS), values=values)


def _can_draw(problem: Problem) -> bool:
    """A row that stands for several has only one outcome to draw."""
    groups, sample = problem.likelihood.weights.shape[1], problem.sample
    is_small = groups <= _ENOUGH_GROUPS and _DRAWS * len(sample.y) <= MOST_VALUES
    return is_small and len(sample.levels) <= MOST_LEVELS and bool((sample.weights == 1).all())


def _drawn(problem: Problem, params: np.ndarray, intercepts: np.ndarray) -> np.ndarray:
    """Intercepts × rows: an outcome for each row, in a group with that intercept."""
    model, levels = problem.model.within_a_group(), len(problem.model.levels)
    rows, rng = model.on(problem.matrices.whole), np.random.default_rng(0)
    outcomes = np.empty((len(intercepts), len(problem.sample.y)), np.int32)
    for y, intercept in zip(outcomes, intercepts, strict=True):
        full = model.layout.full(params[:-1])
        full[model.layout.position("eta", 0)] += params[-1] * intercept
        for stretch, logs in rows.each(every_level, full[None], levels, levels):
            cumulative = np.exp(logs).cumsum(1)[:, :-1]
            y[stretch] = (rng.random((len(logs), 1)) >= cumulative).sum(1)
    return outcomes
