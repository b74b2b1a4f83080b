"""From a request to a problem, and from a problem to its `Estimate`."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

import numpy as np
import pandas as pd

from jaxord.data.formulas.coding import Coding
from jaxord.data.samples.request import Request
from jaxord.data.samples.sample import Sample, draw_sample, plain_sample
from jaxord.data.source import Source
from jaxord.data.surveys.sampling import Sampling
from jaxord.engine.execution import processes
from jaxord.engine.execution.devices import Placement
from jaxord.engine.solver.information import Bordered
from jaxord.engine.solver.newton import State, Status
from jaxord.errors import ConvergenceError
from jaxord.estimation.estimate import Estimate, Optimum
from jaxord.estimation.estimators import MAXIMUM_LIKELIHOOD
from jaxord.estimation.identification.aliasing import without_aliased
from jaxord.estimation.identification.crossing import CROSSED, TOUCHING, crosses, solve
from jaxord.estimation.identification.separation import Separation, diagnose, refuse_ridge
from jaxord.estimation.matrices import Matrices, sample_matrices
from jaxord.estimation.model import Model
from jaxord.estimation.problem import Problem, rows_problem
from jaxord.estimation.refits.replicates import converged_params, solve_replicates
from jaxord.estimation.remote_scale import in_units_of, remote_scale, stated_afar
from jaxord.estimation.starts import find_start
from jaxord.estimation.uncertainty.centred_scale import centred_scale
from jaxord.estimation.uncertainty.covariance import (
    BorderedCovariance,
    Covariance,
    FullCovariance,
    inverse,
    transformed,
)
from jaxord.estimation.uncertainty.kinds import Uncertainty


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


def fit_problem(problem: Problem, start: np.ndarray | None = None) -> Estimate:
    """Solve `problem`, from the free parameters `start` if they are given and feasible."""
    problem, solution = _solve(problem, start)
    model, layout, free = problem.model, problem.model.layout, solution.params[0]
    params, full = layout.report @ free, layout.full_from_free(free)
    naive, separation = _model_covariance(problem, solution)
    loglik = solution.value[0]
    if not model.estimator.maximises_likelihood:
        loglik = problem.likelihood(full[None], np.zeros(1, int), 2).value[0]
    crossed = model.spec.crossing == "allow" and bool(crosses(problem, free[None])[0])
    cautions = [CROSSED] if crossed else [TOUCHING] if solution.on_boundary[0] else []
    cautions += model.cautions(params) + stated_afar(layout, naive)
    fit = Estimate(
        model=model,
        summary=problem.sample.summary,
        params=params,
        diverging=separation.signs if separation else np.zeros(len(params)),
        uncertainty=Uncertainty(covariance=naive, description=model.estimator.information),
        loglik=float(loglik),
        iterations=int(solution.iterations[0]),
        largest_gradient=float(np.abs(solution.gradient[0]).max(initial=0)),
        device=str(problem.placement),
        notes=(*([separation.note] if separation else []), *cautions),
        optimum=Optimum(problem, free, naive),
        crossed=crossed,
        heading=separation.heading if separation else None,
        asymptotic=problem.sample.request.asymptotic,
    )
    return _allowing_for(problem.sampling, fit) if problem.sampling else fit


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
    return _in_suitable_units(problem, solution)


def _in_suitable_units(problem: Problem, solution: State) -> tuple[Problem, State]:
    """All that follows expects free parameters of about one, which a remote scale multiplies."""
    rescaling = remote_scale(problem.model.layout)
    if rescaling is None or solution.status[0] != Status.CONVERGED:
        return problem, solution
    model = replace(problem.model, magnitude=float(solution.params[0] @ rescaling.shifts))
    return replace(problem, model=model), in_units_of(
        solution, rescaling.factors(solution.params[0])
    )


def _model_covariance(problem: Problem, solution: State) -> tuple[Covariance, Separation | None]:
    """The inverse of the information; under separation, over the ways that stay finite."""
    report = problem.model.layout.report
    if solution.status[0] != Status.CONVERGED:
        separation = diagnose(problem, solution)
        return FullCovariance(transformed(separation.inverse, report)), separation
    if isinstance(solution.information, Bordered):
        return BorderedCovariance(solution.information, report), None
    refuse_ridge(problem, solution)
    return FullCovariance(transformed(inverse(solution.information), report)), None


def _allowing_for(sampling: Sampling, fit: Estimate) -> Estimate:
    """By refitting any replicate weights, or else by linearisation (Binder 1983, ISR 51)."""
    refuse_if_separated(fit, "A sandwich (robust= or cluster=)")
    optimum, matrix, notes = fit.rows("A sandwich"), None, fit.notes
    if sampling.replicates is not None and not fit.diverging.any():
        refitted = _refitted(optimum, sampling.replicates)
        scale = centred_scale(fit.model.layout, fit.params, optimum.naive)
        deviations = (scale.on_tangent(refitted) if scale else refitted) - fit.params
        if lost := np.isnan(deviations).any(1).sum():
            notes += (
                f"{lost} of {len(deviations)} replicates lose a level or are separated, so the "
                "replicate weights are applied to the scores instead of refitting.",
            )
        else:
            matrix = (deviations.T * sampling.replicate_factors) @ deviations
    covariance = FullCovariance(optimum.sandwich() if matrix is None else matrix)
    uncertainty = Uncertainty(
        covariance=covariance, description=sampling.description, df=sampling.df, is_sampled=True
    )
    return replace(fit, uncertainty=uncertainty, notes=notes)


def _refitted(optimum: Optimum, weights: np.ndarray) -> np.ndarray:
    def variation(members: range) -> tuple[np.ndarray, None]:
        return weights[members.start : members.stop], None

    optimum, restated = optimum.for_refits()
    problem = optimum.problem
    solved = solve_replicates(problem, optimum, range(len(weights)), variation)
    return restated(np.concatenate([converged_params(problem, one.solution) for one in solved]))


def refuse_if_separated(fit: Estimate, purpose: str) -> None:
    """A penalty can hide separation. Such rows have next to no residuals to build on."""
    if fit.model.estimator.maximises_likelihood:
        return
    plain = fit.problem.with_model(replace(fit.model, estimator=MAXIMUM_LIKELIHOOD))
    try:
        separated = any(fit_problem(replace(plain, sampling=None)).diverging)
    except ConvergenceError:
        separated = True
    if separated:
        raise fit.refuse(
            purpose,
            "the data are separated, so the rows show none of the uncertainty. Use the standard "
            f'errors of penalty="{fit.model.estimator.penalty}" itself.',
        )


def frame_problem(
    model: Model, frame: pd.DataFrame, y: np.ndarray, placement: Placement
) -> Problem:
    """`model`, as it is already coded, on other rows that are independent and unweighted."""
    sample = plain_sample(frame, y, model.levels)
    return rows_problem(
        model, sample, sample_matrices(sample, model.coding, model.coding.values(frame), placement)
    )
