"""Refits that start from the fit at hand and reuse its matrix and compiled kernels."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from jaxord.engine.newton import Rules, Solution, Status, maximise
from jaxord.engine.objectives import holding
from jaxord.estimation.estimate import Estimate
from jaxord.estimation.fitting import estimate as solve
from jaxord.estimation.problem import Problem
from jaxord.estimation.starts import carried_over

_VALUE_ONLY = Rules(tolerance=1e-3, gain=1e-4)
"""Enough where only the maximum is wanted, since the last step's gain is added to it."""


def variant(found: Estimate, purpose: str, **changes: Any) -> Problem:
    """The problem for the same rows and columns, with these changes to the model's `Spec`."""
    model = found.model
    return found.rows(purpose).problem.with_model(
        replace(model, spec=replace(model.spec, **changes))
    )


def refit(found: Estimate, purpose: str, **changes: Any) -> Estimate:
    """`variant`, solved."""
    problem = variant(found, purpose, **changes)
    near = problem.model.spec.name == found.model.spec.name and not found.diverging.any()
    return solve(
        problem,
        carried_over(found.params, found.model.layout, problem.model.layout) if near else None,
    )


def orthonormal_rows(matrix: np.ndarray) -> np.ndarray:
    """A basis for the rows' span. Each row counts equally, whatever its units."""
    lengths = np.linalg.norm(matrix, axis=1)
    _, values, vectors = np.linalg.svd(
        matrix[lengths > 0] / lengths[lengths > 0, None], full_matrices=False
    )
    return np.asarray(vectors[values > 1e-10])


def hold(
    found: Estimate,
    purpose: str,
    constraints: Sequence[tuple[np.ndarray, np.ndarray]],
    near: np.ndarray | None = None,
) -> Solution:
    """One batch of refits, each under a constraint (L, c) that L @ reported = c.

    Each starts where a quadratic likelihood would peak, seen from the optimum or from its row of
    `near`. A member that fails has the value NaN.
    """
    optimum, layout = found.rows(purpose), found.model.layout
    problem, cold = optimum.problem, optimum.problem.cold_start()
    directions = np.zeros(
        (len(constraints), max(len(rows) for rows, _ in constraints), layout.size)
    )
    starts = np.empty((2, len(constraints), layout.size))
    for k, (rows, target) in enumerate(constraints):
        on_free = rows @ layout.report
        basis = orthonormal_rows(on_free)
        directions[k, : len(basis)] = basis
        origin = optimum.free if near is None else near[k]
        pull = layout.free(optimum.naive.times(rows.T).T).T
        for choice, (point, along) in enumerate([(origin, pull), (cold, basis.T)]):
            lengths = np.linalg.norm(on_free, axis=1)[:, None]
            gap = (target - on_free @ point)[:, None] / lengths
            unit = np.linalg.norm(along, axis=0) + 1e-300
            starts[choice, k] = (
                point
                + along / unit @ np.linalg.lstsq(on_free @ (along / unit) / lengths, gap)[0][:, 0]
            )
    if found.diverging.any():  # the quadratic says nothing about a parameter at infinity
        starts = starts[1:]
    solution = maximise(holding(problem.objective(), directions), starts, _VALUE_ONLY)
    solution.value[~np.isin(solution.status, (Status.CONVERGED, Status.FLAT))] = np.nan
    return solution
