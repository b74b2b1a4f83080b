"""Each row's score at every level, with that level's probability.

From these come the moments of any score statistic or sandwich under the fitted model.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxord.data.surveys.sampling import Sampling
from jaxord.engine.execution.blocks import Matrix, cut_into_chunks
from jaxord.engine.execution.building import Stored
from jaxord.engine.likelihoods.derivatives import every_level, row_scores
from jaxord.engine.likelihoods.slots import Inputs, RowModel
from jaxord.estimation.identification.aliasing import cross_products
from jaxord.estimation.problem import Problem

MOST_VALUES = 1 << 25
MOST_LEVELS = 30
_ENOUGH_ROWS, _ROWS_PER_PARAMETER, _FEWEST_PER_PARAMETER = 20_000, 100, 10


@dataclass(frozen=True, eq=False)
class Scores:
    """`values` is units × outcomes × free parameters, and `p` each outcome's probability.

    Where the outcomes cannot be listed, there is only the one that was observed. Each of the
    `units` stands for `copies` independent ones with its sampling weight. `report` turns free
    parameters into those that callers ask about.
    """

    units: np.ndarray
    p: np.ndarray
    values: np.ndarray
    weights: np.ndarray
    copies: np.ndarray
    sampling: Sampling | None
    report: Any

    @cached_property
    def _rooted(self) -> np.ndarray:
        return np.asarray(self.values * np.sqrt(self.p * self.weights[:, None])[:, :, None])

    @cached_property
    def whitening(self) -> np.ndarray:
        """A matrix R such that R′ (expected information) R is the identity."""
        flat = (self._rooted * np.sqrt(self.copies)[:, None, None]).reshape(self.p.size, -1)
        return inverse_root(flat.T @ flat)

    @cached_property
    def factors(self) -> np.ndarray:
        """F for each unit, where F′F is one copy's share of the whitened information."""
        flat = self._rooted.reshape(self.p.size, -1) @ self.whitening
        return np.asarray(flat.reshape(*self.p.shape, -1))

    def directions(self, jacobian: np.ndarray) -> np.ndarray:
        """As columns, the whitened scores' weights in the functions with these gradients."""
        return np.asarray(self.whitening.T @ (jacobian @ self.report).T)

    def along(self, directions: np.ndarray) -> np.ndarray:
        """Units × outcomes × directions: the weighted score, times the root of its probability."""
        flat = self.factors.reshape(self.p.size, -1) @ directions
        return np.asarray(flat.reshape(*self.p.shape, -1) * np.sqrt(self.weights)[:, None, None])

    def total(self, values: np.ndarray) -> np.ndarray:
        """The sum over all the units that these stand for."""
        return np.tensordot(self.copies, values, 1)

    def products(self, along: np.ndarray) -> np.ndarray:
        """The covariance of the scores' total `along` some directions, for independent units."""
        flat = (along * np.sqrt(self.copies)[:, None, None]).reshape(self.p.size, -1)
        return np.asarray(flat.T @ flat)

    def information(self, multiples: np.ndarray | float) -> np.ndarray:
        """The covariance of the whitened scores' total, with each unit's share so multiplied."""
        flat = self.factors * np.sqrt(self.copies * self.weights * multiples)[:, None, None]
        flat = flat.reshape(self.p.size, -1)
        return np.asarray(flat.T @ flat)

    @cached_property
    def rarity(self) -> np.ndarray:
        """One over each outcome's probability, or zero if it has none.

        It is capped, or under separation it would magnify the scores' rounding error.
        """
        return np.asarray((self.p > 0) / np.maximum(self.p, 1e-20))


def inverse_root(covariance: np.ndarray) -> np.ndarray:
    """R with R′ covariance R = I, over the directions that vary at all."""
    variances = np.diag(covariance)
    unit = np.where(variances > 1e-200, np.maximum(variances, 1e-200) ** -0.5, 0)
    values, vectors = np.linalg.eigh(covariance * unit * unit[:, None])
    kept = values > 1e-14 * len(values)
    return np.asarray(unit[:, None] * vectors[:, kept] / np.sqrt(values[kept]))


def lists_outcomes(problem: Problem) -> bool:
    """Whether a unit has few enough possible outcomes to visit them all."""
    return problem.units is None and len(problem.model.levels) <= MOST_LEVELS


def rows_to_keep(rows: int, outcomes: int, parameters: int) -> int:
    """How many rows' scores are held, or 0 if there is no room for enough of them."""
    room = MOST_VALUES // (outcomes * parameters)
    wanted = min(rows, room, max(_ENOUGH_ROWS, _ROWS_PER_PARAMETER * parameters))
    return wanted if wanted >= min(rows, _FEWEST_PER_PARAMETER * parameters) else 0


def scores_at(problem: Problem, free: np.ndarray) -> Scores | None:
    """The scores at the parameters `free`, or None if even a sample of them would be too large."""
    model, layout = problem.model, problem.model.layout
    weights, full = problem.likelihood.weights[0], layout.full_from_free(free)
    outcomes = len(model.levels) if lists_outcomes(problem) else 1
    wanted = rows_to_keep(len(weights), outcomes, layout.size)
    if not wanted or (problem.units is not None and len(weights) * layout.size > MOST_VALUES):
        return None
    units, copies = np.arange(len(weights)), np.ones(len(weights))
    likelihood: Any = problem.likelihood
    if problem.units is None and (len(units) > wanted or problem.sample.source.sharded):
        units, copies = telling_rows(problem, wanted)
        likelihood = model.on(_rows_of(problem, units), problem.sample.y[units])
    p, values = np.ones((len(units), outcomes)), np.empty((len(units), outcomes, layout.size))
    if outcomes == 1:
        for rows, scores in likelihood.scores(full):
            values[rows, 0] = scores @ layout.basis
    else:
        for rows, logs, scores in level_scores(likelihood, full, outcomes):
            p[rows] = np.nan_to_num(np.exp(logs))
            values[rows] = (scores @ layout.basis).reshape(*logs.shape, -1)
    values[(p < 1e-100) | ~np.isfinite(values).all(2)] = 0
    if problem.sample.weighted:
        return Scores(units, p, values, weights[units], copies, problem.sampling, layout.report)
    counts = copies * weights[units]
    return Scores(units, p, values, np.ones(len(units)), counts, problem.sampling, layout.report)


def level_scores(
    likelihood: Any, full: np.ndarray, levels: int
) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
    """By stretches of rows: log-probabilities as rows × levels, and a row of scores for each."""
    size = levels * (1 + len(full))
    for rows, piece in likelihood.each(_block_scores, full[None], size, levels):
        piece = piece.reshape(-1, 1 + len(full))
        yield rows, piece[:, 0].reshape(-1, levels), np.nan_to_num(piece[:, 1:], posinf=0, neginf=0)


def _block_scores(
    model: RowModel, params: Array, inputs: Inputs, y: Array, weights: Array, levels: int
) -> Array:
    def at(level: Any) -> Array:
        return row_scores(model, params, inputs, jnp.full((1, y.shape[-1]), level), weights)

    logs = every_level(model, params, inputs, y, weights, levels)
    scores = jax.vmap(at)(np.arange(levels, dtype=np.int32))
    return jnp.concatenate([logs[:, None], scores], axis=1).reshape(-1, y.shape[-1])


def telling_rows(problem: Problem, wanted: int) -> tuple[np.ndarray, np.ndarray]:
    """About so many rows, and how many each stands for. Those with high leverage are all kept."""
    matrix, weights = problem.matrices.whole, problem.sample.weights
    if wanted >= len(weights):
        return np.arange(len(weights)), np.ones(len(weights))
    leverage = np.zeros(len(weights))
    for rows, whitened in matrix.times(inverse_root(cross_products(matrix))):
        leverage[rows] = np.einsum("rc,rc->r", whitened, whitened)
    size = problem.total(leverage) * weights
    chance = np.minimum(1, wanted * size / size.sum())
    # The golden ratio's multiples are evenly spread, and in step with no cycle in the data.
    chosen = np.flatnonzero(np.arange(len(size)) * 0.6180339887498949 % 1 < chance)
    return chosen, 1 / chance[chosen]


def _rows_of(problem: Problem, positions: np.ndarray) -> Matrix:
    """A matrix of these rows, which every process holds."""
    matrix = problem.matrices.whole
    if problem.sample.positions is None:
        return problem.matrices.of_rows(positions, len(positions))
    x, plan = problem.total(matrix.take(positions)), replace(matrix.plan, arrangement=None)

    def recipe(rows: slice) -> tuple[list[Stored], list[np.ndarray]]:
        return [Stored(column) for column in x[rows].T[1:]], []

    return Matrix(
        cut_into_chunks(recipe, len(x), plan, matrix.placement), len(x), plan, matrix.placement
    )
