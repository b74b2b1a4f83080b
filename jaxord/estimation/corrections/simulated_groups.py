"""A group's scores at outcomes drawn from the model, since its outcomes are too many to list.

Its one observed score would pass for its variance, and so make like groups look very unequal.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from jaxord.engine.likelihoods.derivatives import every_level
from jaxord.estimation.corrections.scores import MOST_VALUES, Scores, scores_at
from jaxord.estimation.grouped.quadrature import GroupedRows, integrated, with_outcomes
from jaxord.estimation.problem import Problem

_FEWEST_DRAWS, _DRAWS = 8, 32
_ENOUGH_GROUPS = 400
"""With more, the observed scores overstate too little to matter."""
_MOST_CELLS = 1 << 25


def group_scores(problem: Problem, free: np.ndarray) -> Scores | None:
    """For a model with a random intercept."""
    observed, layout = scores_at(problem, free), problem.model.layout
    if observed is None or len(observed.units) > _ENOUGH_GROUPS:
        return observed
    if len(problem.sample.y) * len(problem.model.levels) > _MOST_CELLS:
        return observed
    assert problem.unit_of is not None
    first, counts = _patterns(problem)
    # A pattern needs a row for each level that its observations could take between them.
    needed = np.minimum(counts, len(problem.model.levels))
    positions = first.repeat(needed)
    rising = np.argsort(positions, kind="stable")
    positions, ones = positions[rising], np.ones(len(rising), np.int32)
    rows = GroupedRows(problem.matrices.whole, positions, problem.unit_of[positions], ones, ones)
    likelihood, full = integrated(problem.model, rows), layout.full_from_free(free)

    draws = int(np.clip(MOST_VALUES // len(positions), _FEWEST_DRAWS, _DRAWS))
    rng, drawn = np.random.default_rng(0), []
    for intercept in special.ndtri((np.arange(draws) + 0.5) / draws):
        p = _probabilities(problem, layout.reported(free), intercept)[first]
        y, weights = _as_rows(rng.multinomial(counts, p), needed)
        pieces = with_outcomes(likelihood, y[rising], weights[rising]).scores(full)
        drawn.append(np.concatenate([scores for _, scores in pieces]))
    values = np.nan_to_num(np.stack(drawn, axis=1) @ layout.basis, posinf=0, neginf=0)
    return replace(observed, p=np.full(values.shape[:2], 1 / draws), values=values)


def _patterns(problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    """A row of each group and covariate pattern, and its number of observations.

    They are sorted, so that the draws depend neither on the rows' order nor on their being counted.
    """
    matrix, weights = problem.matrices.whole, problem.sample.weights
    table = pd.DataFrame(np.c_[problem.unit_of, matrix.take(np.arange(matrix.rows))])
    pattern = table.groupby(list(table)).ngroup().to_numpy()
    first = np.unique(pattern, return_index=True)[1]
    return first, np.ceil(np.bincount(pattern, weights)).astype(int)


def _probabilities(problem: Problem, params: np.ndarray, intercept: float) -> np.ndarray:
    """Rows × levels, in a group whose intercept is so many standard deviations."""
    model, levels = problem.model.within_a_group(), len(problem.model.levels)
    full = model.layout.full(params[:-1])
    full[model.layout.position("eta", 0)] += params[-1] * intercept
    pieces = model.on(problem.matrices.whole).each(every_level, full[None], levels, levels)
    p = np.nan_to_num(np.exp(np.concatenate([logs for _, logs in pieces])))
    return np.asarray(p / p.sum(1, keepdims=True))


def _as_rows(table: np.ndarray, needed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Patterns × levels of counts, as the outcomes and counts of so many rows for each pattern."""
    levels = np.argsort(table == 0, axis=1, kind="stable")
    used = np.arange(table.shape[1]) < needed[:, None]
    return levels[used].astype(np.int32), np.take_along_axis(table, levels, 1)[used].astype(float)
