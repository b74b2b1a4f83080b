"""Draw outcomes from a fitted or an assumed model, and study how analyses of them behave."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from jaxord.api.assumed import Truth, draw_predictors, model_of, refuse_sampling, with_placeholder
from jaxord.api.call import Call
from jaxord.api.fit import Fit
from jaxord.api.front_doors import own_options
from jaxord.data.screening import complete_rows
from jaxord.data.source import Source
from jaxord.errors import DataError
from jaxord.estimation.fitting import pose_frame
from jaxord.estimation.matrices import matrix_of, refuse_too_large
from jaxord.estimation.problem import Problem
from jaxord.inference import simulation
from jaxord.inference.bootstrap import checked_count, defined_probabilities, settled_seed
from jaxord.inference.brant import require_brant_test
from jaxord.inference.draws import draw_outcomes
from jaxord.inference.results import noted
from jaxord.inference.unconstrained import parallel_terms


def _population(
    source: Fit | Truth, n: int | None, data: Any, seed: int, purpose: str
) -> tuple[pd.DataFrame, np.ndarray]:
    """The rows of one simulated data set, and each one's probabilities."""
    found = source.estimate
    found.require_rows_as_units(purpose)
    if n is not None and (not isinstance(n, int | np.integer) or n < 1):
        raise DataError(f"n must be a positive whole number; got {n!r}.")
    refuse_too_large(
        16 * (n or found.census.nobs) * (len(found.model.coding.columns) + len(found.model.levels)),
        "The simulated data",
        "Use a smaller n.",
    )
    weights = None
    if data is not None:
        given = Source(data)
        given.require(found.model.coding.variables, "a predictor")
        frame = found.model.coding.as_fitted(given.frame(given.columns))
        frame = frame[complete_rows(frame[list(found.model.coding.variables)])]
    elif isinstance(source, Truth):
        if n is None:
            raise DataError(f"{purpose} from assumed parameters needs n= or data=.")
        frame, n = draw_predictors(source.predictors, n, seed), None
    else:
        sample = found.rows(f"{purpose} without data=").problem.sample
        frame = sample.in_memory(purpose)[sample.request.predictors]
        weights = sample.weights
        if n is None and sample.request.freq_weights:
            frame = frame.iloc[np.arange(len(frame)).repeat(weights.astype(int))].reset_index(
                drop=True
            )
    if n is not None:  # systematic sampling, so that each row appears in proportion to its weight
        rng = np.random.default_rng([seed, 1])
        order = rng.permutation(len(frame))
        below = np.cumsum(np.ones(len(frame)) if weights is None else weights[order])
        frame = frame.iloc[
            order[np.searchsorted(below, (np.arange(n) + rng.random()) / n * below[-1])]
        ].reset_index(drop=True)
    return frame, defined_probabilities(
        found, purpose, matrix_of(found.model.coding, frame, found.placement)
    )


def simulate(
    source: Fit | Truth, n: int | None = None, seed: int | None = None, data: Any = None
) -> pd.DataFrame:
    """One data set: predictors, and an outcome drawn from the model.

    Args:
        source: A fit, or a model from `jo.assume`.
        n: How many rows to draw. By default a fit's own rows are kept.
        seed: For the draws.
        data: Rows to use instead. Those with a missing predictor are left out.
    """
    found, seed = source.estimate, settled_seed(seed)
    frame, p = _population(source, n, data, seed, "simulate")
    outcome = pd.Categorical.from_codes(
        draw_outcomes(p, seed, range(1))[0], list(found.model.levels), found.census.ordered
    )
    return frame.assign(**{found.census.outcome: outcome})


def _analysis(
    source: Fit | Truth, frame: pd.DataFrame, changes: dict[str, Any]
) -> tuple[Problem, np.ndarray | None]:
    """The problem that each run solves, and the true free parameters if it is the true model."""
    found, call = source.estimate, source._call
    if not changes:
        y = np.arange(len(frame), dtype=np.int32) % len(found.model.levels)
        return pose_frame(
            found.model, frame, y, found.placement
        ), None if found.diverging.any() else found.model.layout.free(found.params)
    if call is None:
        raise DataError(
            "Fitting another model in a simulation needs the original fit, not a loaded or "
            "pooled one."
        )
    refuse_sampling(changes)
    if isinstance(changes.get("nonparallel"), str) and changes["nonparallel"] == "auto":
        raise DataError(
            'nonparallel="auto" is not available in a simulation, whose runs share one model.'
        )
    spec, family = (
        model_of(changes.pop("model")) if "model" in changes else (call.model, call.family)
    )
    kept = {
        key: value
        for key, value in call.options.items()
        if key in ("base", "offset", "penalty", "device", *own_options(spec))
    }
    kept |= {"nonparallel": list(found.model.spec.nonparallel)} if "nonparallel" in kept else {}
    outcome = found.census.outcome.replace("`", "")
    formula = f"`{outcome}` ~{changes.pop('formula', call.formula).split('~', 1)[-1]}"
    return Call(
        spec,
        formula,
        with_placeholder(frame, outcome, found.model.levels),
        kept | changes,
        family,
        call.context,
    ).pose()[0], None


def _runs(
    source: Fit | Truth,
    n: int | None,
    data: Any,
    runs: int,
    seed: int,
    terms: bool,
    brant: bool,
    changes: dict[str, Any],
) -> tuple[simulation.Runs, Problem]:
    frame, p = _population(source, n, data, seed, "power" if terms else "simulation_study")
    if len(frame) < 2 * p.shape[1]:
        raise DataError(f"n = {len(frame)} is too few for {p.shape[1]} levels.")
    problem, start = _analysis(source, frame, dict(changes))
    if brant:
        analysed = replace(source.estimate, model=problem.model)
        require_brant_test(analysed, "brant=True")
        parallel_terms(analysed, "brant=True")
    start = (
        problem.model.layout.free(problem.model.layout.cold_start(p.mean(0)))
        if start is None
        else start
    )
    return simulation.run_study(
        problem, p, start, checked_count("runs", runs), seed, terms, brant
    ), problem


def _notes(source: Fit | Truth) -> list[str]:
    optimum = source.estimate.optimum
    return (
        [
            "Each run is a simple random sample: the fit's weights, strata and clusters are not "
            "simulated."
        ]
        if optimum and optimum.problem.sampling
        else []
    )


def simulation_study(
    source: Fit | Truth,
    n: int | None = None,
    runs: int = 1000,
    seed: int | None = None,
    *,
    data: Any = None,
    alpha: float = 0.05,
    brant: bool = False,
    **changes: Any,
) -> pd.DataFrame:
    """Bias, RMSE, coverage and rejection rates for each parameter, with Monte Carlo errors.

    The predictors are drawn once, and the outcome anew in every run.

    Args:
        source: A fit, or a model from `jo.assume`.
        n: The sample size. By default a fit's own rows are kept.
        runs: How many data sets to draw and fit.
        seed: For the draws.
        data: Rows of predictors to use instead.
        alpha: The tests' level; intervals have coverage 1 − alpha.
        brant: Add a row for the rejection rate of the Brant test.
        **changes: To fit something other than the true model: `model=`, `formula=` or options.
            A parameter that the true model lacks has no bias or coverage.
    """
    found = source.estimate
    results, problem = _runs(source, n, data, runs, settled_seed(seed), False, brant, changes)
    alike = found.model.spec.meaning == problem.model.spec.meaning
    table = simulation.summarise(
        results,
        dict(zip(found.model.layout.labels, found.params, strict=True)) if alike else {},
        alpha,
    )
    return noted(table, table.attrs["notes"] + _notes(source))


def power(
    source: Fit | Truth,
    n: int | Sequence[int],
    runs: int = 1000,
    seed: int | None = None,
    *,
    alpha: float = 0.05,
    brant: bool = False,
    **changes: Any,
) -> pd.DataFrame:
    """The power of each term's Wald test at each sample size in `n`.

    Arguments are as for `simulation_study`. The result has `n`, `term`, `power`, `mc_error`, and
    the number of runs that `failed` to give an estimate; those count as not rejecting.
    """
    rows, seed = [], settled_seed(seed)
    for size in np.atleast_1d(n).tolist():
        for term, p_values in _runs(source, size, None, runs, seed, True, brant, changes)[
            0
        ].p_values.items():
            rows.append(
                (
                    size,
                    term,
                    *simulation.rejection_rate(np.nan_to_num(p_values, nan=1), alpha),
                    int(np.isnan(p_values).sum()),
                )
            )
    return noted(
        pd.DataFrame(rows, columns=["n", "term", "power", "mc_error", "failed"]), _notes(source)
    )
