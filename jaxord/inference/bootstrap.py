"""The bootstrap: a scheme of resampling that suits the fit, and one batch of refits."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from jaxord.engine import processes
from jaxord.engine.blocks import Matrix
from jaxord.errors import ConvergenceError, DataError, warn
from jaxord.estimation.covariance import Known
from jaxord.estimation.estimate import Draws, Estimate, refuse_many_levels
from jaxord.estimation.fitting import pose_frame
from jaxord.estimation.problem import Problem
from jaxord.estimation.replicates import Variation, converged_params, solve_replicates
from jaxord.inference.draws import draw_counts, draw_outcomes, resampler
from jaxord.inference.predict import probabilities

MOST_REPLICATES = 1_000_000


def checked_count(name: str, count: Any) -> int:
    if not isinstance(count, int | np.integer) or not 2 <= count <= MOST_REPLICATES:
        raise DataError(
            f"{name} must be a whole number from 2 to {MOST_REPLICATES:,}; got {count!r}."
        )
    return int(count)


def settled_seed(seed: int | None) -> int:
    return int(np.random.default_rng().integers(2**48)) if seed is None else int(seed)


def bootstrap(
    found: Estimate,
    replicates: int,
    seed: int | None,
    parametric: bool,
    strata: str | None,
    across_processes: bool,
) -> Estimate:
    optimum = found.rows("bootstrap")
    count = checked_count("replicates", replicates)
    problem, members = optimum.problem, range(count)
    refuse_many_levels(found.model, "The bootstrap")
    if found.diverging.any():
        raise found.refuse(
            "bootstrap", 'some estimates are infinite. Use penalty="firth", or drop the term.'
        )
    if seed is None and (across_processes or problem.sample.source.sharded):
        raise DataError("Processes must draw the same replicates: give bootstrap a seed.")
    if across_processes and not problem.sample.source.sharded:
        members = range(
            *(
                count * rank // processes.count()
                for rank in (processes.rank(), processes.rank() + 1)
            )
        )
    seed = settled_seed(seed)
    problem, variation, how = (
        _parametric(found, seed, strata)
        if parametric
        else (problem, *_resampled(found, seed, strata))
    )
    params = np.zeros((count, len(found.params)))
    for wave, solution in solve_replicates(
        problem, optimum.free, members, variation, None if parametric else optimum
    ):
        params[wave.start : wave.stop] = converged_params(problem, solution)
    params = processes.total(params) if len(members) < count else params
    usable = np.isfinite(params).all(1)
    lost = (
        f"{(~usable).sum():,} of {count:,} bootstrap replicates lost a level, were separated or "
        "did not converge"
    )
    if usable.sum() < max(2, count / 2):
        raise ConvergenceError(f'{lost}. Merge sparse levels, or use penalty="firth".')
    notes = [] if usable.all() else [f"{lost}; they are left out, which may narrow the intervals."]
    for note in notes:
        warn(note)
    return replace(
        found,
        covariance=Known(np.atleast_2d(np.cov(params[usable], rowvar=False))),
        errors=f"bootstrap {how}, {usable.sum():,} replicates, seed {seed}",
        draws=Draws(params[usable], np.flatnonzero(usable)),
        notes=(*found.notes, *notes),
    )


def _resampled(found: Estimate, seed: int, strata: str | None) -> tuple[Variation, str]:
    problem = found.rows("bootstrap").problem
    sample, sampling, weights = problem.sample, problem.sampling, problem.likelihood.weights[0]
    if sampling and (sampling.replicates is not None or len(sampling.stages) > 1):
        raise found.refuse(
            "bootstrap",
            "its design has replicate weights, or finite populations at several stages, and "
            "already gives its standard errors.",
        )
    stage = sampling.stages[0] if sampling else None
    cluster = stage.cluster if stage else None
    if strata is not None and (
        found.weighted or cluster is not None or problem.units is not None or sample.source.sharded
    ):
        raise found.refuse(
            "bootstrap(strata=)",
            "that resamples plain rows. Give the strata in a jo.SurveyDesign instead.",
        )
    stratum = stage.stratum if stage else np.zeros(len(weights), np.int8)
    if strata is not None:
        stratum = pd.factorize(sample.source.frame([strata])[strata][sample.used])[0]
        if stratum.min() < 0:
            raise DataError(
                f"strata={strata!r} is missing in {(stratum < 0).sum():,} of the rows used."
            )
    within = f" within {strata}" if strata is not None else ""
    if sample.request.freq_weights and cluster is None:
        totals = np.bincount(stratum, weights)
        shares = (stratum == np.arange(len(totals))[:, None]) * weights / totals[:, None]

        def individuals(wave: range) -> tuple[np.ndarray, None]:
            counts = draw_counts(np.round(totals).astype(np.int64), shares, seed, wave)
            return counts.reshape(len(wave), len(totals), -1).sum(1), None

        return individuals, f"of individuals{within}"
    scheme = resampler(cluster, stratum, weights, stage if sample.request.design else None)
    units = "rows" if problem.units is None else f"units of {problem.units.name}"
    how = f"of {units if cluster is None else 'clusters'}{within}"
    how = "by Rao and Wu, within strata" if sample.request.design else how
    return (lambda wave: (scheme.weights(seed, wave), None)), how


def _parametric(found: Estimate, seed: int, strata: str | None) -> tuple[Problem, Variation, str]:
    purpose = "bootstrap(parametric=True)"
    found.require_rows_as_units(purpose)
    problem = found.rows(purpose).problem
    sample, levels = problem.sample, len(found.model.levels)
    if problem.sampling is not None or strata is not None:
        raise found.refuse(
            purpose, "drawing outcomes from the model would ignore its weights, clusters or strata."
        )
    frame = sample.in_memory(purpose)
    p = defined_probabilities(found, purpose)
    if not sample.request.freq_weights:
        return problem, lambda wave: (None, draw_outcomes(p, seed, wave)), "from the model"
    # Each row's count is split over the levels, so each row is needed once at every level.
    y = np.tile(np.arange(levels, dtype=np.int32), len(frame))
    table = pose_frame(
        found.model, frame.iloc[np.arange(len(frame)).repeat(levels)], y, problem.placement
    )
    totals = np.round(sample.weights).astype(np.int64)
    shares = p / p.sum(1, keepdims=True)
    return table, lambda wave: (draw_counts(totals, shares, seed, wave), None), "from the model"


def defined_probabilities(
    found: Estimate, purpose: str, matrix: Matrix | None = None
) -> np.ndarray:
    p = probabilities(found, matrix)
    if np.isnan(p).any():
        raise found.refuse(
            purpose, "its curves cross, so some rows have no probabilities to draw from."
        )
    return p
