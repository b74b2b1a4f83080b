"""Fit many numeric exposures at once, where that gives just what the user's own call would.

One that turns out to need more, such as a closer look at its codes, is left to that call.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from jaxord import progress
from jaxord.api.call import Call
from jaxord.api.scans.results import NUMBERS, Finding
from jaxord.api.updating import updated
from jaxord.data.labels.suspects import may_hold_suspects
from jaxord.data.source import Source
from jaxord.engine.likelihoods.added_column import Solved, solve_with_each
from jaxord.estimation.corrections.screen import POORLY_KNOWN
from jaxord.estimation.estimate import Estimate
from jaxord.estimation.problem import Problem
from jaxord.estimation.starts import start_from
from jaxord.estimation.uncertainty.distributions import chi2_p
from jaxord.inference.calibration.reference import reference
from jaxord.inference.calibration.sparse import has_few_rows
from jaxord.inference.parameters.coefficients import wald_table

FEWEST_BATCHED = 24
"""Fewer would not repay compiling the batch."""
_STAND_IN, _MOST_PARAMETERS = "exposure?", 200


def batched_exposures(
    fit: Estimate, call: Call, exposures: Sequence[str], conf_level: float
) -> dict[str, Finding]:
    """The findings for those of `exposures` that a batch can settle."""
    if len(exposures) < FEWEST_BATCHED or not _is_plain(fit, call):
        return {}
    values = _plain_numbers(fit, call.source, exposures)
    if len(values) < FEWEST_BATCHED or (problem := _with_stand_in(fit, call)) is None:
        return {}
    layout = problem.model.layout
    (column,) = problem.model.coding.terms()[_STAND_IN]
    start = start_from(fit.params, fit.model.layout, layout)
    rows: Any = problem.likelihood
    maps, pieces = (layout.basis, layout.fixed), []
    with progress.task("Exposures", len(values)) as advance:
        for piece in solve_with_each(rows, column, list(values.values()), maps, start):
            pieces.append(piece)
            advance(len(piece.free))
    solved = jax.tree.map(lambda *own: np.concatenate(own), *pieces)
    with np.errstate(all="ignore"):
        return _findings(problem, column, values, solved, conf_level)


def _is_plain(fit: Estimate, call: Call) -> bool:
    """Whether it is maximum likelihood with the model's own errors, on rows in memory."""
    problem, model, nonparallel = fit.problem, fit.model, call.options.get("nonparallel")
    needs_more = (
        problem.units is not None or problem.sample.positions is not None,
        problem.sampling is not None or fit.draws is not None,
        not (model.spec.is_linear and model.estimator.maximises_likelihood) or model.may_cross,
        isinstance(nonparallel, str) and nonparallel == "auto",
        bool(model.coding.aliases) or fit.diverging.any(),
    )
    return not any(needs_more)


def _plain_numbers(fit: Estimate, source: Source, names: Sequence[str]) -> dict[str, np.ndarray]:
    """On the fit's rows."""
    sample = fit.problem.sample
    available = set(source.columns).difference(sample.request.needed, fit.model.layout.labels)
    frame = source.frame([name for name in names if name in available])
    used = slice(None) if sample.used.all() else sample.used
    values = {
        str(name): column.to_numpy()[used]
        for name, column in frame.items()
        if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf"
    }
    learns = any(factor.state for factor in fit.model.coding.factors)

    def keeps_the_model(is_missing: np.ndarray) -> bool:
        """On fewer rows a spline would learn other knots, and a level might be left out."""
        if not is_missing.any():
            return True
        return not learns and np.bincount(sample.y[~is_missing], minlength=len(sample.levels)).all()

    return {name: own for name, own in values.items() if keeps_the_model(np.isnan(own))}


def _with_stand_in(fit: Estimate, call: Call) -> Problem | None:
    """The problem with one more column, which each exposure will replace."""
    data = call.source.pandas()
    data[_STAND_IN] = np.random.default_rng(list(_STAND_IN.encode())).normal(size=len(data))
    wider = updated(replace(call, source=Source(data)), f". ~ . + `{_STAND_IN}`", {})
    problem = wider.set_up()[0]
    model, matrix = problem.model, problem.matrices.whole
    is_dense = matrix.plan.arrangement is None and isinstance(model.layout.basis, np.ndarray)
    is_small = model.layout.size <= _MOST_PARAMETERS and matrix.only_chunk is not None
    return (
        problem if is_dense and is_small and not (model.may_cross or model.coding.aliases) else None
    )


def _findings(
    problem: Problem, column: int, values: dict[str, np.ndarray], solved: Solved, conf_level: float
) -> dict[str, Finding]:
    layout, own = problem.model.layout, problem.model.layout.where(column=column)
    report = layout.report[own]
    slopes, covariance = solved.free @ report.T, report @ solved.covariance @ report.T
    variances = covariance.diagonal(axis1=1, axis2=2)
    settled = (
        np.isfinite(slopes).all(1) & (variances > 0).all(1) & (variances < POORLY_KNOWN).all(1)
    )
    # A column that varies only in its last digits is a constant.
    settled &= solved.scale > 1e-10 * np.maximum(abs(solved.low), abs(solved.high))
    for k in np.flatnonzero(settled):
        settled[k] = not may_hold_suspects(solved.low[k], solved.high[k])
    names = np.array(list(values), object)
    if len(own) > 1 and not problem.sample.request.asymptotic:
        exposures = [values[name] for name in names[settled]]
        settled[settled] = ~_may_be_sparse(problem, column, exposures, len(own))
    slopes, scales = slopes[settled], solved.scale[settled, None]
    statistics = (slopes * np.linalg.solve(covariance[settled], slopes[:, :, None])[:, :, 0]).sum(1)
    errors = (np.sqrt(variances[settled]) / scales).ravel()
    table = wald_table((slopes / scales).ravel(), errors, reference(errors, None), conf_level)
    numbers = table[NUMBERS].to_numpy().reshape(len(slopes), len(own), len(NUMBERS))
    parameters = [layout.parameters[k] for k in own]
    nobs, p_values = solved.total_weight[settled].round(), chi2_p(statistics, len(own))
    return {
        name: Finding(
            [(p.kind, p.level, name) for p in parameters], numbers[k], int(nobs[k]), p_values[k]
        )
        for k, name in enumerate(names[settled])
    }


def _may_be_sparse(
    problem: Problem, column: int, exposures: Sequence[np.ndarray], slopes: int
) -> np.ndarray:
    """For each, whether its joint test might be corrected."""
    model, sample = problem.model, problem.sample
    x = problem.matrices.whole.take(np.arange(len(sample.y)))
    doubtful = []
    for values in exposures:
        weights = np.where(np.isnan(values), 0, sample.weights)
        x[:, column] = np.nan_to_num(values - np.nanmean(values))
        doubtful.append(has_few_rows(model, x, sample.y, weights, [column], slopes))
    return np.array(doubtful, bool)
