"""Refits that start from the fit at hand and reuse its matrix and compiled kernels."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jaxord.engine.solver.newton import Rules, Status, has_settled
from jaxord.estimation.estimate import Estimate, Optimum
from jaxord.estimation.fitting import fit_problem
from jaxord.estimation.identification import crossing
from jaxord.estimation.layout import Layout
from jaxord.estimation.model import Model
from jaxord.estimation.refits.replicates import BATCH_VALUES
from jaxord.estimation.remote_scale import remote_scale
from jaxord.estimation.starts import start_from

Constraint = tuple[np.ndarray, np.ndarray]
_VALUE_ONLY = Rules(tolerance=1e-3, gain=1e-4)
"""Enough where only the maximum is wanted, since the last step's gain is added to it."""


def refit(fit: Estimate, purpose: str, model: Model) -> Estimate:
    """Another model on the same rows and columns."""
    problem = fit.rows(purpose).problem.with_model(model)
    near = type(model.spec) is type(fit.model.spec) and not fit.diverging.any()
    start = start_from(fit.params, fit.model.layout, problem.model.layout) if near else None
    return fit_problem(problem, start)


def orthonormal_rows(matrix: np.ndarray) -> np.ndarray:
    """A basis for the rows' span. Each row counts equally, whatever its units."""
    lengths = np.linalg.norm(matrix, axis=1)
    _, values, vectors = np.linalg.svd(
        matrix[lengths > 0] / lengths[lengths > 0, None], full_matrices=False
    )
    return np.asarray(vectors[values > 1e-10])


class ConstrainedFits(NamedTuple):
    """Each constrained refit's maximum and its free parameters, which are NaN if it failed."""

    value: np.ndarray
    params: np.ndarray


def constrained_fits(
    fit: Estimate, purpose: str, constraints: Sequence[Constraint], near: np.ndarray | None = None
) -> ConstrainedFits:
    """A batch of refits, each under a constraint (L, c) that L @ reported = c.

    Each starts where a quadratic likelihood would peak, seen from the optimum or from its row of
    `near`.
    """
    optimum = fit.rows(purpose)
    near = np.repeat(optimum.free[None], len(constraints), axis=0) if near is None else near
    size = len(fit.model.layout.fixed)
    length = max(1, BATCH_VALUES // (size * (64 if fit.model.has_many_levels else size)))
    batches = [slice(first, first + length) for first in range(0, len(constraints), length)]
    solved = [
        _constrained_batch(fit, optimum, constraints[batch], near[batch]) for batch in batches
    ]
    return ConstrainedFits(*map(np.concatenate, zip(*solved, strict=True)))


def _constrained_batch(
    fit: Estimate, optimum: Optimum, constraints: Sequence[Constraint], near: np.ndarray
) -> ConstrainedFits:
    problem, layout = optimum.problem, fit.model.layout
    if problem.model.spec.crossing == "allow":  # tests compare probability models
        problem = replace(problem, model=fit.model.freeing(fit.model.spec.nonparallel))
    level, rescaling = _in_step(layout), remote_scale(layout)
    most = max(len(rows) for rows, _ in constraints)
    directions = np.zeros((len(constraints), most, layout.size))
    warm, cold = np.empty((2, len(constraints), layout.size))
    for k, (rows, target) in enumerate(constraints):
        on_free = rows @ layout.report
        basis = orthonormal_rows(on_free)
        directions[k, : len(basis)] = basis
        cheapest = layout.free(optimum.naive.times(rows.T).T).T
        warm[k] = _onto(on_free, target, near[k], cheapest)
        if rescaling:  # a straight line leaves its curved valley
            amid_data = _onto(on_free, target, rescaling.inverse(near[k]), basis.T)
            warm[k] = _onto(on_free, target, rescaling(amid_data), basis.T)
        uncrossed = _onto(on_free, target, problem.cold_start(), level)
        cold[k] = _onto(on_free, target, uncrossed, basis.T)
    # The quadratic says nothing about a parameter at infinity.
    starts = cold[None] if fit.diverging.any() else np.stack([warm, cold])
    solution = crossing.solve(problem, starts, _VALUE_ONLY, held=directions)
    lost = np.flatnonzero(np.isin(solution.status, (Status.STALLED, Status.EXHAUSTED)))
    if lost.size and len(starts) > 1:  # far from the optimum, the quadratic can mislead
        again = crossing.solve(problem, cold[None, lost], _VALUE_ONLY, held=directions[lost])
        solution.params[lost], solution.value[lost] = again.params, again.value
        solution.status[lost] = again.status
    solved = has_settled(solution)
    return ConstrainedFits(
        np.where(solved, solution.value, np.nan), np.where(solved[:, None], solution.params, np.nan)
    )


def _in_step(layout: Layout) -> np.ndarray:
    """Ways to move all of one column's cutpoints together, which keeps them in order."""
    thresholds = layout.rows.slots[0]
    columns = np.array([p.column if p.slot == thresholds.name else -1 for p in layout.parameters])
    moved = np.unique(columns[columns >= 0]) if thresholds.form == "interval" else columns[:0]
    return layout.free(1.0 * (columns == moved[:, None])).T


def _onto(rows: np.ndarray, target: np.ndarray, point: np.ndarray, ways: np.ndarray) -> np.ndarray:
    """`point`, moved along the columns of `ways` until `rows @ point = target`."""
    ways = ways / (np.linalg.norm(ways, axis=0) + 1e-300)
    lengths = np.linalg.norm(rows, axis=1)
    amounts = np.linalg.lstsq(rows @ ways / lengths[:, None], (target - rows @ point) / lengths)[0]
    return np.asarray(point + ways @ amounts)
