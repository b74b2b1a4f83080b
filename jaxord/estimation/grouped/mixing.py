"""A mixed logit's draws: make them, move each person's to where they count, and near the peak."""

from dataclasses import replace
from typing import Any

import numpy as np
lazy from scipy.stats import qmc

from jaxord.engine.arrays import power_of_two_above
from jaxord.engine.likelihoods.groups import GroupChunk
from jaxord.engine.solver.quasi_newton import approach
from jaxord.errors import DataError
from jaxord.estimation.model import Model
from jaxord.estimation.problem import Problem
from jaxord.models.base.family import Bound
from jaxord.models.choice.probabilities import DRAWS_AT_ONCE, Common, posterior_moments
from jaxord.models.choice.spec import Choice

_SCOUTING_DRAWS, _PILOT_DRAWS = 64, 256
_PRIOR_SHARE = 0.25
"""How much of the population's spread a person's draws keep, so that no weight is extreme."""


def choice_of(model: Model) -> Choice:
    assert isinstance(model.spec, Choice)
    return model.spec


def common_arrays(spec: Choice) -> Common:
    nest_of = np.zeros(spec.levels, np.int32)
    for position, (_, members) in enumerate(spec.nests):
        nest_of[list(members)] = position
    count = len(spec.random)
    batches = max(1, -(-spec.draws // DRAWS_AT_ONCE))
    each = -(-spec.draws // batches)
    points = np.zeros((batches, count, each), np.uint32)
    if count:
        sobol = qmc.Sobol(count, bits=32, rng=spec.seed).random(power_of_two_above(batches * each))
        points[:] = (sobol[: batches * each] * 2.0**32).reshape(batches, each, count).swapaxes(1, 2)
    log_weights = np.where(
        np.arange(batches * each) < spec.draws, -np.log(spec.draws or 1), -np.inf
    )
    columns = np.array([one.column for one in spec.random], np.int32)
    return Common(nest_of, columns, points, log_weights.reshape(batches, each), np.ones(count))


def settle_draws(problem: Problem, start: np.ndarray) -> tuple[Problem, np.ndarray]:
    """Climb by L-BFGS on a few draws, moving them as the estimates move, and then on all."""
    spec, start = choice_of(problem.model), _lognormal_start(problem, start)
    for _ in range(3 if spec.panel else 1):
        problem = _concentrated(problem, start) if spec.panel else problem
        few = _with_draws(problem, min(spec.draws, _SCOUTING_DRAWS), spec.seed)
        metric = _outer_products(few, start)
        start = approach(few.objective(), start, metric, gain=0.3)
    return problem, approach(problem.objective(), start, _outer_products(few, start), gain=1e-7)


def _lognormal_start(problem: Problem, start: np.ndarray) -> np.ndarray:
    layout = problem.model.layout
    params = layout.report @ start
    for one in problem.model.spec.random:
        if one.distribution == "lognormal":
            (at,) = layout.where(column=one.column)
            if params[at] <= 0:
                raise DataError(
                    f"A lognormal coefficient is positive, but {one.name!r} has a negative "
                    f"effect. Enter it with its sign reversed, as I(-{one.name})."
                )
            params[at] = np.log(params[at])
    return layout.free(params)


def _with_draws(problem: Problem, draws: int, seed: int) -> Problem:
    likelihood: Any = problem.likelihood
    other = common_arrays(replace(choice_of(problem.model), draws=draws, seed=seed))
    shared = likelihood.shared._replace(points=other.points, log_weights=other.log_weights)
    return replace(problem, likelihood=replace(likelihood, shared=shared))


def _concentrated(problem: Problem, free: np.ndarray) -> Problem:
    """Centre each person's draws on their coefficients' distribution given their choices.

    That is estimated from other draws, so that the simulated likelihood stays unbiased.
    """
    layout, spec = problem.model.layout, choice_of(problem.model)
    pilot: Any = _with_draws(problem, _PILOT_DRAWS, spec.seed + 1).likelihood
    pilot = replace(pilot, function=Bound(posterior_moments, pilot.function.setting))
    moments = pilot.each(layout.full_from_free(free))
    roots = np.linalg.cholesky(
        (1 - _PRIOR_SHARE) * moments[:, 1:] + _PRIOR_SHARE * np.eye(len(spec.random))
    )

    def moved(chunk: GroupChunk) -> GroupChunk:
        centre, root = (
            np.moveaxis(values[chunk.units], 1, -1) for values in (moments[:, 0], roots)
        )
        return replace(chunk, data=chunk.data._replace(centre=centre, root=root))

    likelihood: Any = problem.likelihood
    return replace(
        problem, likelihood=replace(likelihood, chunks=list(map(moved, likelihood.chunks)))
    )


def _outer_products(problem: Problem, free: np.ndarray) -> np.ndarray:
    """The scores' outer products, which stand in for the information."""
    layout, weights = problem.model.layout, problem.likelihood.weights[0]
    total = np.eye(layout.size)
    for units, scores in problem.likelihood.scores(layout.full_from_free(free)):
        total += (scores @ layout.basis).T @ (scores @ layout.basis * weights[units, None])
    return total
