"""Set up a model with a random intercept: pack whole groups into blocks, and integrate."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array

from jaxord.data.samples.cases import constant_within
from jaxord.data.samples.sample import Sample, describe_sampling
from jaxord.data.values import places_within
from jaxord.engine.arrays import power_of_two_above
from jaxord.engine.likelihoods.groups import GroupLikelihood, group_chunks, size_classes
from jaxord.engine.likelihoods.slots import RowModel
from jaxord.engine.solver.newton import Status, maximise
from jaxord.errors import ConvergenceError, DataError
from jaxord.estimation.estimate import Estimate
from jaxord.estimation.fitting import fit_problem
from jaxord.estimation.model import Model
from jaxord.estimation.problem import Problem
from jaxord.estimation.starts import ROUGH, find_start
from jaxord.models.base.family import Bound
from jaxord.models.random_intercept import (
    RandomIntercept,
    given_group,
    group_modes,
    integrate,
    slope_and_curvature,
)

FEWEST_POINTS = 11
_MORE_POINTS = (25, 50, 100, 200)
_SMALL_GROUP = 128
_SMOOTH_SD = 1.5
"""Up to this standard deviation the integrand is so nearly normal that the fewest points do."""
_SETTLED = 0.02
"""How far, in standard errors, more points may still move an estimate."""


class Block(NamedTuple):
    """Whole groups' rows, end to end. `group` counts from 0 within the block."""

    x: Any
    y: Any
    weights: Any
    group: Any
    units: Any
    """The group in each place, or −1."""
    rows: Any
    """Each row's position in the sample."""


class Shape(NamedTuple):
    model: RowModel
    points: int


def _joint(shape: Shape, params: Array, columns: Any, block: Block) -> Callable[[Array], Array]:
    """Each group's log-density of its outcomes and its intercept u, up to a constant."""
    model = shape.model
    values = [
        v[0] for v in model.arguments(params[None], model.inputs(block.x, columns), block.y[None])
    ]

    def row(y: Array, u: Array, values: list[Array]) -> Array:
        return replace(model, log_prob=lambda y, **slots: model.log_prob(y, u=u, **slots)).row(
            y, values
        )

    def joint(u: Array) -> Array:
        logs = block.weights * jax.vmap(row, in_axes=-1)(block.y, u[block.group], values)
        return (
            jax.ops.segment_sum(logs, block.group, len(block.units), indices_are_sorted=True)
            - u**2 / 2
        )

    return joint


def group_logliks(shape: Shape, params: Array, columns: Any, block: Block) -> Array:
    joint = _joint(shape, params, columns, block)
    mode, curvature = group_modes(
        _joint(shape, jax.lax.stop_gradient(params), columns, block), len(block.units)
    )
    # Each step from the mode changes nothing, but makes one more of its derivatives exact.
    for _ in range(2):
        mode += jax.grad(lambda u: joint(u).sum())(mode) / curvature
    return integrate(joint, mode, slope_and_curvature(joint, mode)[1], shape.points)


def group_posteriors(shape: Shape, params: Array, columns: Any, block: Block) -> Array:
    """Groups × 2: the mode of u, and its standard deviation there."""
    mode, curvature = group_modes(_joint(shape, params, columns, block), len(block.units))
    return jnp.stack([mode, curvature**-0.5], axis=1)


@dataclass(frozen=True, eq=False, kw_only=True)
class ClusteredProblem(Problem):
    def with_model(self, model: Model, sample: Sample | None = None) -> Problem:
        rows = Problem(
            self.model, self.sample, self.likelihood, None, self.placement, self.row_matrices
        )
        pooled = rows.with_model(model.within_a_group(), sample)
        return with_groups(pooled, model.latent) if model.latent else pooled

    def prepared(self) -> tuple[Problem, np.ndarray]:
        """The fit that ignores the groups, stretched for the variance that they add."""
        pooled = self.with_model(self.model.within_a_group())
        rough = maximise(
            pooled.objective(),
            find_start(pooled)[None],
            ROUGH,
        )
        start = self.cold_start()
        if rough.status[0] == Status.CONVERGED:
            start[self.model.layout.free_slots != RandomIntercept.slot] = 1.15 * rough.params[0]
        return self, start


def with_groups(pooled: Problem, latent: RandomIntercept) -> ClusteredProblem:
    """`pooled`, with a random intercept for the groups that its request names."""
    sample = pooled.sample
    model = replace(pooled.model, latent=latent)
    (name,) = sample.request.groups
    sample.in_memory("random_intercept=")
    model.check_size()
    group, labels = pd.factorize(sample.auxiliary[name], sort=True)
    ids = pd.Index(labels, name=name)
    first = np.unique(group, return_index=True)[1]
    if len(ids) < 3 or len(ids) == sample.summary.nobs:
        raise DataError(
            f"random_intercept={name!r} has {len(ids):,} groups in {sample.summary.nobs:,} rows. "
            "It needs at least three groups, and some with several rows."
        )
    constant_within(
        sample.auxiliary,
        [sample.request.cluster] if sample.request.cluster else [],
        group,
        first,
        ids,
    )
    conditional = replace(
        model.layout.rows, log_prob=Bound(given_group, pooled.model.family.log_prob)
    )
    function = Bound(group_logliks, Shape(conditional, latent.points))
    classes = size_classes(np.bincount(group), floor=_SMALL_GROUP, ratio=16)
    blocks = [_pack(pooled, group, members) for members in classes]
    chunks = [one for data in blocks for one in group_chunks(data, data.units, pooled.placement)]
    weights = np.ones((1, len(ids)))
    likelihood = GroupLikelihood(
        function,
        model.layout.columns,
        chunks,
        model.layout.active(),
        weights,
        pooled.placement,
        latent.points,
    )
    sampling = describe_sampling(sample.request, sample.auxiliary.iloc[first], None, None, len(ids))
    return ClusteredProblem(
        model, sample, likelihood, sampling, pooled.placement, pooled.row_matrices, ids, group
    )


def with_enough_points(fit: Estimate) -> Estimate:
    """`fit`, or the first with more quadrature points that still more would hardly move."""
    if fit.params[-1] <= _SMOOTH_SD:
        return fit
    for points in _MORE_POINTS:
        optimum, model = fit.rows("points"), fit.model
        problem = fit.problem.with_model(replace(model, latent=RandomIntercept(points)))
        finer = fit_problem(problem, optimum.free)
        finite = (fit.diverging == 0) & (finer.diverging == 0)
        moved = (finer.params - fit.params) ** 2 > _SETTLED**2 * optimum.naive.variances()
        if not moved[finite].any() and abs(finer.loglik - fit.loglik) < 0.05:
            return fit
        fit = replace(finer, steps=fit.steps)
    raise ConvergenceError(
        f"The fit had not settled at {points} quadrature points: the random intercept's standard "
        f"deviation is about {fit.params[-1]:.3g}, so nearly every group keeps to one level. Fit "
        "one row for each group instead."
    )


def _pack(pooled: Problem, group: np.ndarray, members: np.ndarray) -> Block:
    """Blocks of these groups, as many as fit."""
    matrix, sample = pooled.matrices.whole, pooled.sample
    rows = np.flatnonzero(np.isin(group, members))
    group = np.searchsorted(members, group[rows])
    sizes = np.bincount(group)
    shortest = 2 * _SMALL_GROUP if pooled.placement.on_cpu else min(len(rows), 1 << 16)
    length = power_of_two_above(max(min(2 * sizes.max(), len(rows)), shortest))
    ends, edges = np.cumsum(sizes), [0]
    begins = ends - sizes
    while edges[-1] < len(sizes):
        edges.append(int(np.searchsorted(ends, begins[edges[-1]] + length, "right")))
    counts, first = np.diff(edges), np.array(edges[:-1])
    places = power_of_two_above(counts.max())
    block = np.repeat(np.arange(len(counts)), counts)[group]
    within = begins[group] - begins[first][block] + places_within(group)
    units = members[np.minimum(first[:, None] + np.arange(places), len(members) - 1)]
    data = Block(
        np.zeros((len(counts), matrix.width, length)),
        np.zeros((len(counts), length), np.int32),
        np.zeros((len(counts), length)),
        np.full((len(counts), length), places - 1, np.int32),
        np.where(np.arange(places) < counts[:, None], units, -1),
        np.zeros((len(counts), length), np.int32),
    )
    data.x[block, :, within] = matrix.take(rows)
    data.y[block, within], data.weights[block, within] = sample.y[rows], sample.weights[rows]
    data.group[block, within], data.rows[block, within] = group - first[block], rows
    return data
