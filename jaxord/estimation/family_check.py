"""Catch the usual slips in a user's own family before the solver meets them."""

import numpy as np

from jaxord.engine.likelihoods.derivatives import every_level
from jaxord.errors import DataError
from jaxord.estimation.problem import Problem
from jaxord.messages import listed


def check_family(problem: Problem) -> None:
    """Refuse a user's family whose probabilities do not sum to one, which is usually a slip."""
    model = problem.model
    full = model.layout.full_from_free(problem.cold_start())
    count = len(model.levels)
    rows, empty = model.on(problem.matrices.whole), problem.sample.summary.empty_levels
    lost = f" No row has {listed(empty)}, so there are {count} levels." if empty else ""
    try:
        first = next(rows.each(every_level, full[None], count, count), None)
    except (TypeError, ValueError, IndexError) as error:
        if not empty:
            raise
        raise DataError(f"The family's log_prob fails: {error}{lost}") from error
    if first is not None and not np.allclose(np.exp(first[1]).sum(1), 1, atol=1e-6):
        raise DataError(
            f"The family's probabilities sum to {np.exp(first[1][0]).sum():.6g} over the levels "
            "at the starting values, not to 1. log_prob must return log P(Y = y), with y counted "
            f"from 0.{lost}"
        )
