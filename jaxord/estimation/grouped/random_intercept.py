"""Set up a model with a random intercept, and choose how finely to integrate."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from jaxord.data.samples.cases import constant_within
from jaxord.data.samples.sample import Sample, describe_sampling
from jaxord.engine.solver.newton import Status
from jaxord.errors import ConvergenceError, DataError
from jaxord.estimation.estimate import Estimate
from jaxord.estimation.fitting import fit_problem
from jaxord.estimation.grouped.quadrature import GroupedRows, integrated
from jaxord.estimation.model import Model
from jaxord.estimation.problem import Problem
from jaxord.estimation.remote_scale import climb, remote_scale
from jaxord.estimation.starts import ROUGH, find_start
from jaxord.estimation.uncertainty.centred_scale import variances_at_centres
from jaxord.models.random_intercept import (
    RandomIntercept,
)

FEWEST_POINTS = 11
_MORE_POINTS = (25, 50, 100, 200)
_SMOOTH_SD = 1.5
"""Up to this standard deviation the integrand is so nearly normal that the fewest points do."""
_SETTLED = 0.02
"""How far, in standard errors, more points may still move an estimate."""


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
        rough = climb(pooled.model.layout, pooled.objective(), find_start(pooled)[None], ROUGH)
        start = self.cold_start()
        if rough.status[0] != Status.CONVERGED:
            return self, start
        layout = self.model.layout
        is_pooled = layout.free_slots != RandomIntercept.slot
        stretch = np.where(layout.free_slots == layout.scale_slot, 1, 1.15)
        start[is_pooled] = stretch[is_pooled] * rough.params[0]
        if rescaling := remote_scale(layout):
            start[~is_pooled] *= rescaling.factors(start)[~is_pooled]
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
    rows = GroupedRows(
        pooled.matrices.whole, np.arange(len(group)), group, sample.y, sample.weights
    )
    likelihood = integrated(model, rows)
    sampling = describe_sampling(sample.request, sample.auxiliary.iloc[first], None, None, len(ids))
    return ClusteredProblem(
        model, sample, likelihood, sampling, pooled.placement, pooled.row_matrices, ids, group
    )


def with_enough_points(fit: Estimate) -> Estimate:
    """`fit`, or the first with more quadrature points that still more would hardly move."""
    if fit.model.at_centres(fit.params)[-1] <= _SMOOTH_SD:
        return fit
    for points in _MORE_POINTS:
        optimum, model = fit.rows("points"), fit.model
        problem = fit.problem.with_model(replace(model, latent=RandomIntercept(points)))
        finer = fit_problem(problem, optimum.free)
        finite = (fit.diverging == 0) & (finer.diverging == 0)
        change = model.at_centres(finer.params) - model.at_centres(fit.params)
        variances = variances_at_centres(model.layout, fit.params, optimum.naive)
        moved = change**2 > _SETTLED**2 * variances
        if not moved[finite].any() and abs(finer.loglik - fit.loglik) < 0.05:
            return fit
        fit = replace(finer, steps=fit.steps)
    raise ConvergenceError(
        f"The fit had not settled at {points} quadrature points: the random intercept's standard "
        f"deviation is about {fit.params[-1]:.3g}, so nearly every group keeps to one level. Fit "
        "one row for each group instead."
    )
