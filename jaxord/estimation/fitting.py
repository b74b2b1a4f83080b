"""From a request to a problem, and from a problem to its `Estimate`."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

import numpy as np
import pandas as pd

from jaxord.data.coding import Coding
from jaxord.data.request import Request
from jaxord.data.sample import Sample, draw_sample, plain_sample
from jaxord.data.source import Source
from jaxord.engine import processes
from jaxord.engine.devices import Placement
from jaxord.engine.information import Bordered
from jaxord.engine.newton import State, Status
from jaxord.errors import ConvergenceError
from jaxord.estimation.aliasing import without_aliased
from jaxord.estimation.cautions import CROSSED, TOUCHING, boundary_notes
from jaxord.estimation.covariance import Covariance, Implied, Known, carried, inverse
from jaxord.estimation.crossing import crosses, solve
from jaxord.estimation.estimate import Estimate, Optimum
from jaxord.estimation.matrices import Matrices, sample_matrices
from jaxord.estimation.model import Model
from jaxord.estimation.problem import Problem, pose_rows
from jaxord.estimation.replicates import converged_params, solve_replicates
from jaxord.estimation.separation import Separation, diagnose, refuse_ridge
from jaxord.estimation.starts import find_start


def together(source: Source) -> AbstractContextManager[None]:
    """If the rows are sharded, an error on one process stops them all."""
    return processes.failing_together() if source.sharded else nullcontext()


def prepare(
    source: Source, request: Request, placement: Placement
) -> tuple[Sample, Coding, Matrices, list[str]]:
    """The rows, their coding and their matrix, with warnings about dropped columns."""
    peers = (processes.rank(), processes.gather) if source.sharded else None
    sample, coding, values = draw_sample(source, request, peers)
    matrices = sample_matrices(sample, coding, values, placement)
    coding, notes = without_aliased(coding, matrices)
    return sample, coding, matrices, notes


def estimate(problem: Problem, start: np.ndarray | None = None) -> Estimate:
    """Solve `problem`, from the free parameters `start` if they are given and feasible."""
    problem, solution = _solve(problem, start)
    model, layout, free = problem.model, problem.model.layout, solution.params[0]
    params, full = layout.report @ free, layout.full_from_free(free)
    naive, separation = _model_covariance(problem, solution)
    loglik = solution.value[0]
    if model.spec.firth or problem.ridge:  # what was maximised is not the log-likelihood
        loglik = problem.likelihood(full[None], np.zeros(1, int), 2).value[0]
    crossed = problem.allows_crossing and bool(crosses(problem, free[None])[0])
    cautions = [CROSSED] if crossed else [TOUCHING] if solution.on_boundary[0] else []
    cautions += boundary_notes(model, params)
    optimum = Optimum(problem, free, naive)
    found = Estimate(
        model=model,
        census=problem.sample.census,
        params=params,
        diverging=separation.signs if separation else np.zeros(len(params), int),
        covariance=naive,
        errors="expected information" if model.spec.firth else "observed information",
        df=None,
        loglik=float(loglik),
        iterations=int(solution.iterations[0]),
        largest_gradient=float(np.abs(solution.gradient[0]).max(initial=0)),
        device=str(problem.placement),
        notes=(*([separation.note] if separation else []), *cautions),
        optimum=optimum,
        crossed=crossed,
        heading=separation.heading if separation else None,
        asymptotic=problem.sample.request.asymptotic,
    )
    if (sampling := problem.sampling) is None:
        return found
    refuse_firth_on_separated(found, "A sandwich (robust= or cluster=)")
    found = replace(found, errors=sampling.description, df=sampling.df)
    if sampling.replicates is None or separation:
        return replace(found, covariance=Known(optimum.variance(optimum.influences())))
    return _with_replicate_covariance(found, optimum)


def _solve(problem: Problem, start: np.ndarray | None) -> tuple[Problem, State]:
    """The solution, with any standard deviations positive, and the problem that it solves."""
    if start is None:
        problem, start = problem.prepared() or (problem, find_start(problem))
    model, layout = problem.model, problem.model.layout
    starts = np.stack([start, problem.cold_start()])
    solution = solve(problem, starts[:, None], problem.rules)
    params = layout.report @ solution.params[0]
    if (mirrored := model.mirrored_draws(params)).any():
        problem = problem.mirrored(mirrored)
        positive = layout.free(model.with_positive_spreads(params))
        starts = np.stack([positive, problem.cold_start()])
        solution = solve(problem, starts[:, None], problem.rules)
    return problem, solution


def _model_covariance(problem: Problem, solution: State) -> tuple[Covariance, Separation | None]:
    """The inverse of the information; under separation, over the ways that stay finite."""
    report = problem.model.layout.report
    if solution.status[0] != Status.CONVERGED:
        separation = diagnose(problem, solution)
        return Known(carried(separation.inverse, report)), separation
    if isinstance(solution.information, Bordered):
        return Implied(solution.information, report), None
    refuse_ridge(problem, solution)
    return Known(carried(inverse(solution.information), report)), None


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
    params = np.concatenate([converged_params(problem, wave.solution) for wave in solved])
    away = params - found.params
    if np.isfinite(away).all():
        return replace(found, covariance=Known((away.T * factors) @ away))
    note = (
        f"{np.isnan(away).any(1).sum()} of {len(away)} replicates lose a level or are separated, "
        "so the replicate weights are applied to the scores instead of refitting."
    )
    linearised = Known(optimum.variance(optimum.influences()))
    return replace(found, covariance=linearised, notes=(*found.notes, note))


def refuse_firth_on_separated(fit: Estimate, purpose: str) -> None:
    """Separated rows have next to no residuals, so whatever is built on them is far too small."""
    if not fit.model.spec.firth:
        return
    plain = replace(fit.model, spec=replace(fit.model.spec, firth=False))
    try:
        separated = any(estimate(replace(fit.problem.with_model(plain), sampling=None)).diverging)
    except ConvergenceError:
        separated = True
    if separated:
        raise fit.refuse(
            purpose,
            "the data are separated, so the rows show none of the uncertainty. Use the standard "
            'errors of penalty="firth" itself.',
        )


def pose_frame(model: Model, frame: pd.DataFrame, y: np.ndarray, placement: Placement) -> Problem:
    """`model`, as it is already coded, on other rows that are independent and unweighted."""
    sample = plain_sample(frame, y, model.levels)
    return pose_rows(
        model, sample, sample_matrices(sample, model.coding, model.coding.values(frame), placement)
    )
