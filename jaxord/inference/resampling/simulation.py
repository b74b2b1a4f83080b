"""Simulation studies: fit many drawn outcomes on one design matrix, and see how the fits behave.

The Monte Carlo errors are those of Morris, White and Crowther (2019, Statistics in Medicine 38).
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from jaxord.engine.solver.information import Dense
from jaxord.engine.solver.newton import State, Status
from jaxord.errors import ConvergenceError
from jaxord.estimation.problem import Problem
from jaxord.estimation.refits.replicates import converged_params, solve_replicates
from jaxord.estimation.uncertainty.distributions import chi2_p, critical_value
from jaxord.inference.parallel.brant import omnibus_constraints
from jaxord.inference.parallel.cutpoints import binary_problem, joint_covariances
from jaxord.inference.parameters.wald import independent_constraints, selector
from jaxord.inference.resampling.draws import draw_outcomes
from jaxord.inference.results import annotated

BRANT = "brant"


@dataclass(frozen=True)
class Runs:
    """Each run's estimates, standard errors and p-values by test. Failed runs are NaN."""

    labels: list[str]
    params: np.ndarray
    errors: np.ndarray
    p_values: dict[str, np.ndarray]


def _covariances(solution: State) -> np.ndarray:
    """Of the free parameters."""
    good, identity = solution.status == Status.CONVERGED, np.eye(solution.params.shape[1])
    information = np.where(good[:, None, None], solution.information.dense(), identity)
    return Dense(information).solve(np.broadcast_to(identity, information.shape))[0]


def _wald_p_values(params: np.ndarray, covariances: np.ndarray, rows: np.ndarray) -> np.ndarray:
    gaps = params @ rows.T
    solved = Dense(rows @ covariances @ rows.T).solve(np.nan_to_num(gaps)[:, :, None])[0][:, :, 0]
    return np.asarray(chi2_p((gaps * solved).sum(1), len(rows)))


def run_study(
    problem: Problem,
    probabilities: np.ndarray,
    start: np.ndarray,
    runs: int,
    seed: int,
    terms: bool,
    brant: bool,
) -> Runs:
    """Fit `problem` to outcomes drawn from `probabilities`, and test its terms or its slopes."""
    layout = problem.model.layout
    params, errors = np.empty((2, runs, len(layout.parameters)))
    constraints = {
        term: selector(layout.where(variable=term), len(layout.parameters))
        for term in problem.model.coding.terms()
        if terms
    }
    constraints = {
        term: independent_constraints(rows, layout) for term, rows in constraints.items()
    }
    p_values = {name: np.empty(runs) for name in [*constraints, *([BRANT] if brant else [])]}
    for batch, solution, _ in solve_replicates(
        problem, start, range(runs), lambda batch: (None, draw_outcomes(probabilities, seed, batch))
    ):
        at = slice(batch.start, batch.stop)
        report = problem.model.layout.report @ np.eye(problem.model.layout.size)
        covariances = report @ _covariances(solution) @ report.T
        params[at] = converged_params(problem, solution)
        errors[at] = np.sqrt(np.einsum("rii->ri", covariances))
        for term, rows in constraints.items():
            p_values[term][at] = _wald_p_values(params[at], covariances, rows)
        if brant:
            p_values[BRANT][at] = _brant_p_values(
                problem, draw_outcomes(probabilities, seed, batch)
            )
    if np.isfinite(params).all(1).sum() < 2:
        raise ConvergenceError(
            f"In {'power' if terms else 'simulation_study'}, nearly every run lost a level or was "
            'separated. Use a larger n, fewer levels, or penalty="firth".'
        )
    return Runs(layout.labels, params, errors, p_values)


def _brant_p_values(problem: Problem, y: np.ndarray) -> np.ndarray:
    """The omnibus test in each run, from one batch of all the runs' cutpoint fits."""
    binary, count = binary_problem(problem), len(problem.model.levels) - 1
    layout = binary.model.layout
    outcomes = (y[:, None] > np.arange(count)[:, None]).reshape(-1, y.shape[1]).astype(np.int32)
    solved = solve_replicates(
        binary,
        np.zeros(layout.size),
        range(len(outcomes)),
        lambda batch: (None, outcomes[batch.start : batch.stop]),
    )
    solutions = [batch.solution for batch in solved]
    params = np.concatenate([converged_params(binary, one) for one in solutions])
    naive = np.concatenate(list(map(_covariances, solutions)))
    free = layout.free(np.nan_to_num(params)).reshape(len(y), count, -1)
    covariances = joint_covariances(binary, free, naive.reshape(*free.shape, -1))
    rows = omnibus_constraints(problem.model, binary.model)
    return _wald_p_values(params.reshape(len(y), -1), covariances, rows)


def _rate(hits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A proportion over the first axis, and its Monte Carlo error."""
    rate = hits.mean(0) if len(hits) else np.full(hits.shape[1:], np.nan)
    return rate, np.sqrt(rate * (1 - rate) / max(len(hits), 1))


def rejection_rate(p_values: np.ndarray, alpha: float) -> tuple[float, float]:
    rate, error = _rate(p_values[np.isfinite(p_values)] < alpha)
    return float(rate), float(error)


def summarise(runs: Runs, truth: Mapping[str, float], alpha: float) -> pd.DataFrame:
    """Bias, RMSE, coverage and rejection by parameter, each with its Monte Carlo error."""
    usable = np.isfinite(runs.params).all(1)
    params = runs.params[usable]
    errors = runs.errors[usable]
    count = int(usable.sum())
    true = np.array([truth.get(label, np.nan) for label in runs.labels])
    reach = critical_value(1 - alpha, None) * errors
    away, known = params - true, ~np.isnan(true)
    rmse = np.sqrt((away**2).mean(0))
    coverage = _rate(np.abs(away) <= reach)
    rejection = _rate(np.abs(params) > reach)
    columns = {
        "truth": true,
        "mean": params.mean(0),
        "sd": params.std(0, ddof=1),
        "mean_std_error": errors.mean(0),
        "bias": away.mean(0),
        "bias_mc_error": away.std(0, ddof=1) / np.sqrt(count),
        "rmse": rmse,
        "rmse_mc_error": (away**2).std(0, ddof=1) / np.sqrt(count) / (2 * rmse),
        "coverage": np.where(known, coverage[0], np.nan),
        "coverage_mc_error": np.where(known, coverage[1], np.nan),
        "rejection": rejection[0],
        "rejection_mc_error": rejection[1],
        "runs": count,
    }
    table = pd.DataFrame(columns, runs.labels)
    for name, p_values in runs.p_values.items():
        table.loc[name, ["rejection", "rejection_mc_error", "runs"]] = (
            *rejection_rate(p_values, alpha),
            np.isfinite(p_values).sum(),
        )
    lost = (
        f"{len(usable) - count:,} of {len(usable):,} runs lost a level, were separated or did not "
        "converge, and are left out."
    )
    return annotated(table.astype({"runs": int}), [lost] if not usable.all() else [])
