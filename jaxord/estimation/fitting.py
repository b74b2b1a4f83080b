"""From a request to a problem, and from a problem to its `Estimate`."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

import numpy as np
import pandas as pd

from jaxord.data.coding import Coding
from jaxord.data.request import Request
from jaxord.data.sample import Sample, draw_sample, plain_sample
from jaxord.data.source import Source
from jaxord.data.variables import doubtful_codes
from jaxord.engine import processes
from jaxord.engine.devices import Placement
from jaxord.engine.information import Bordered
from jaxord.engine.newton import Status, maximise
from jaxord.errors import ConvergenceError
from jaxord.estimation.aliasing import without_aliased
from jaxord.estimation.cautions import boundary_notes, crossing_note
from jaxord.estimation.covariance import Covariance, Implied, Known, carried, inverse
from jaxord.estimation.estimate import Estimate, Optimum
from jaxord.estimation.matrices import Matrices, sample_matrices
from jaxord.estimation.model import Model
from jaxord.estimation.problem import Problem, pose_rows
from jaxord.estimation.replicates import converged_params, solve_replicates
from jaxord.estimation.separation import diagnose, refuse_ridge
from jaxord.estimation.starts import find_start


def together(source: Source) -> AbstractContextManager[None]:
    """If the rows are sharded, an error on one process stops them all."""
    return processes.failing_together() if source.sharded else nullcontext()


def prepare(
    source: Source, request: Request, placement: Placement
) -> tuple[Sample, Coding, Matrices, list[str]]:
    """The rows, their coding and their matrix, with warnings about codes and dropped columns."""
    peers = (processes.rank(), processes.gather) if source.sharded else None
    sample, coding, values = draw_sample(source, request, peers)
    matrices = sample_matrices(sample, coding, values, placement)
    coding, notes = without_aliased(coding, matrices)
    return (
        sample,
        coding,
        matrices,
        doubtful_codes(coding.variables[name] for name in coding.predictors()) + notes,
    )


def estimate(
    problem: Problem, start: np.ndarray | None = None, notes: Sequence[str] = ()
) -> Estimate:
    """Solve `problem`, from the free parameters `start` if they are given and feasible."""
    model, layout, notes = problem.model, problem.model.layout, list(notes)
    if start is None:
        problem, start = problem.prepared() or (problem, find_start(problem))
    starts = np.stack([start, problem.cold_start()])
    solution = maximise(problem.objective(), starts[:, None], problem.rules)
    if (mirrored := model.mirrored_draws(layout.report @ solution.params[0])).any():
        problem, positive = (
            problem.mirrored(mirrored),
            model.with_positive_spreads(layout.report @ solution.params[0]),
        )
        solution = maximise(problem.objective(), layout.free(positive)[None], problem.rules)
    free, diverging = solution.params[0], np.zeros(len(layout.parameters), int)
    naive: Covariance
    if solution.status[0] != Status.CONVERGED:
        separation = diagnose(problem, solution)
        naive, diverging = Known(carried(separation.inverse, layout.report)), separation.signs
        notes.append(separation.note)
    elif isinstance(solution.information, Bordered):
        naive = Implied(solution.information, layout.report)
    else:
        refuse_ridge(problem, solution)
        naive = Known(carried(inverse(solution.information), layout.report))
    full, loglik = layout.basis @ free + layout.fixed, float(solution.value[0])
    if model.spec.firth or problem.ridge:
        loglik = float(problem.likelihood(full[None], np.zeros(1, int), 2).value[0])
    optimum = Optimum(problem, free, naive)
    sampling = problem.sampling
    found = Estimate(
        model,
        problem.sample.census,
        layout.report @ free,
        diverging,
        naive,
        sampling.description
        if sampling
        else f"{'expected' if model.spec.firth else 'observed'} information",
        sampling.df if sampling else None,
        loglik,
        int(solution.iterations[0]),
        float(np.abs(solution.gradient[0]).max(initial=0)),
        str(problem.placement),
        (*notes, *crossing_note(problem, full), *boundary_notes(model, layout.report @ free)),
        optimum,
    )
    if sampling is None:
        return found
    if sampling.replicates is None or diverging.any():
        return replace(found, covariance=Known(optimum.variance(optimum.influences())))
    return _with_replicate_covariance(found, optimum)


def _with_replicate_covariance(found: Estimate, optimum: Optimum) -> Estimate:
    problem = optimum.problem
    assert problem.sampling is not None
    weights, factors = problem.sampling.replicates, problem.sampling.replicate_factors
    assert weights is not None
    assert factors is not None
    solved = solve_replicates(
        problem,
        optimum.free,
        range(len(weights)),
        lambda wave: (weights[wave.start : wave.stop], None),
        optimum,
    )
    away = (
        np.concatenate([converged_params(problem, solution) for _, solution in solved])
        - found.params
    )
    usable = np.isfinite(away).all(1)
    if usable.sum() < max(2, len(usable) / 2):
        raise ConvergenceError(
            f"Only {usable.sum()} of {len(usable)} replicates have an estimate; the others lose a "
            "level or are separated. Merge sparse levels or drop sparse terms."
        )
    matrix = (
        (away[usable].T * factors[usable]) @ away[usable] * factors.sum() / factors[usable].sum()
    )
    lost = (
        f"{(~usable).sum()} of {len(usable)} replicates lost a level or were separated. They were "
        "left out and the rest scaled up, which may understate the standard errors."
    )
    return replace(
        found, covariance=Known(matrix), notes=found.notes + (() if usable.all() else (lost,))
    )


def pose_frame(model: Model, frame: pd.DataFrame, y: np.ndarray, placement: Placement) -> Problem:
    """`model`, as it is already coded, on other rows that are independent and unweighted."""
    sample = plain_sample(frame, y, model.levels)
    return pose_rows(
        model, sample, sample_matrices(sample, model.coding, model.coding.values(frame), placement)
    )
