"""The bootstrap: a scheme of resampling that suits the fit, and one batch of refits."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from jaxord.data.surveys.sampling import independent
from jaxord.engine.execution import processes
from jaxord.errors import ConvergenceError, DataError, warn
from jaxord.estimation.corrections.protocol import Corrector, Inflated
from jaxord.estimation.estimate import Estimate, refuse_many_levels
from jaxord.estimation.fitting import frame_problem, refuse_if_separated
from jaxord.estimation.problem import Problem
from jaxord.estimation.refits.replicates import Variation, batches, limits_of, solve_replicates
from jaxord.estimation.uncertainty.centred_scale import centred_scale
from jaxord.estimation.uncertainty.covariance import FullCovariance
from jaxord.estimation.uncertainty.kinds import Bootstrap, Draws
from jaxord.inference.effects.predict import probabilities
from jaxord.inference.resampling.draws import (
    counts_resampler,
    draw_counts,
    outcome_draws,
    resampler,
)
from jaxord.messages import listed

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
    fit: Estimate,
    replicates: int,
    seed: int | None,
    parametric: bool,
    strata: str | None,
    across_processes: bool,
) -> Estimate:
    optimum, restated = fit.rows("bootstrap").for_refits()
    count = checked_count("replicates", replicates)
    problem, members = optimum.problem, range(count)
    refuse_many_levels(fit.model, "The bootstrap")
    if fit.diverging.any():
        raise fit.refuse(
            "bootstrap", 'some estimates are infinite. Use interval="profile" or penalty="firth".'
        )
    if not parametric:
        refuse_if_separated(fit, "bootstrap")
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
        _parametric(fit, problem, seed, strata)
        if parametric
        else (problem, *_resampled(fit, seed, strata))
    )
    params, ends = np.zeros((2, count, len(fit.params)))
    for batch in solve_replicates(problem, optimum, members, variation, False):
        params[batch.members], ends[batch.members] = limits_of(problem, optimum, batch, variation)
    if len(members) < count:
        params, ends = processes.total((params, ends))
    params = restated(params)
    solved = ~np.isnan(params).any(1)
    failed = int((~solved).sum())
    if solved.sum() < max(2, count / 2):
        raise ConvergenceError(
            f"{failed:,} of {count:,} bootstrap replicates did not converge. Merge sparse levels, "
            "or use fewer terms."
        )
    infinite = ends[solved] if ends[solved].any() else None
    draws = Draws(
        params[solved],
        np.flatnonzero(solved),
        infinite,
        failed,
        None if parametric else seed,
        (count, seed, parametric, strata),
    )
    notes = _notes(fit, draws)
    for note in notes:
        warn(note)
    uncertainty = Bootstrap(
        covariance=FullCovariance(_covariance(fit, draws)),
        description=f"bootstrap {how}, {count:,} replicates, seed {seed}",
        df=fit.df,
        is_sampled=fit.is_sampled,
        corrector=None if parametric or fit.asymptotic else _corrector(fit),
        draws=draws,
    )
    return replace(fit, uncertainty=uncertainty, notes=(*fit.notes, *notes))


def _covariance(fit: Estimate, draws: Draws) -> np.ndarray:
    """Of each parameter's finite replicates. `Draws.unbounded` says where that means nothing."""
    finite = np.ones(draws.params.shape, bool) if draws.ends is None else draws.ends == 0
    counts = finite.sum(0)
    scale = centred_scale(fit.model.layout, fit.params, fit.covariance)
    params = scale.on_tangent(draws.params) if scale else draws.params
    mean = np.where(finite, params, 0).sum(0) / np.maximum(counts, 1)
    away = np.where(finite, params - mean, 0) / np.sqrt(np.maximum(counts - 1, 1))
    return np.asarray(away.T @ away)


def _corrector(fit: Estimate) -> Corrector | None:
    """Resampling units estimates the sandwich, and so shares its bias and its noise."""
    problem, optimum = fit.problem, fit.rows("bootstrap")
    if problem.sampling is None:
        units = problem.likelihood.weights.shape[1]
        count = units if fit.model.latent else fit.summary.nobs
        problem = replace(problem, sampling=independent(units, count, weighted=False))
        optimum = replace(optimum, problem=problem)
    if problem.sample.request.design or optimum.corrector is None:
        return optimum.corrector
    assert problem.sampling is not None
    # Unlike Rao and Wu's, the plain bootstrap lacks the sandwich's factor G/(G − 1).
    factor = float(problem.sampling.first_stage.factor[0])
    return Inflated(optimum.corrector, len(fit.params), factor, factor)


def _notes(fit: Estimate, draws: Draws) -> list[str]:
    notes, count = [], len(draws.params) + draws.failed
    if draws.ends is not None and draws.unbounded.any():
        labels = np.array(fit.model.layout.labels, object)[draws.unbounded]
        notes.append(
            f"In {(np.abs(draws.ends) == 1).any(1).sum():,} of {count:,} bootstrap replicates, "
            f"{listed(labels, 20)} is infinite, since a level is lost or the data are separated. "
            "They count in its interval, which its test inverts; it has no standard error."
        )
    if draws.failed:
        notes.append(
            f"{draws.failed:,} of {count:,} bootstrap replicates did not converge. They count as "
            "lying beyond both ends of every interval."
        )
    return notes


def replicate_weights(fit: Estimate) -> Iterator[np.ndarray]:
    """The units' weights in the replicates that a resampled fit kept, a batch at a time."""
    assert fit.draws is not None
    assert fit.draws.seed is not None
    variation = _resampled(fit, fit.draws.seed, None)[0]
    for batch in batches(fit.problem, range(len(fit.draws.params) + fit.draws.failed)):
        weights = variation(batch)[0]
        assert weights is not None
        yield weights[np.isin(batch, fit.draws.numbers)]


def _resampled(fit: Estimate, seed: int, strata: str | None) -> tuple[Variation, str]:
    problem = fit.rows("bootstrap").problem
    sample, sampling, weights = problem.sample, problem.sampling, problem.likelihood.weights[0]
    if sampling and (sampling.replicates is not None or len(sampling.stages) > 1):
        raise fit.refuse(
            "bootstrap",
            "its design has replicate weights, or finite populations at several stages, and "
            "already gives its standard errors.",
        )
    stage = sampling.stages[0] if sampling else None
    cluster = stage.cluster if stage else None
    if strata is not None and (
        fit.weighted or cluster is not None or problem.units is not None or sample.source.sharded
    ):
        raise fit.refuse(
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
        split = counts_resampler(stratum, weights)
        return (lambda batch: (split(seed, batch), None)), f"of individuals{within}"
    design = stage if sample.request.design else None
    scheme = resampler(cluster, stratum, weights, seed, problem.placement, design)
    units = "rows" if problem.units is None else f"units of {problem.units.name}"
    how = f"of {units if cluster is None else 'clusters'}{within}"
    how = "by Rao and Wu, within strata" if sample.request.design else how
    return scheme, how


def _parametric(
    fit: Estimate, problem: Problem, seed: int, strata: str | None
) -> tuple[Problem, Variation, str]:
    purpose = "bootstrap(parametric=True)"
    fit.require_rows_as_units(purpose)
    sample, levels = problem.sample, len(fit.model.levels)
    if problem.sampling is not None or strata is not None:
        raise fit.refuse(
            purpose, "drawing outcomes from the model would ignore its weights, clusters or strata."
        )
    frame = sample.in_memory(purpose)
    p = defined_probabilities(fit, purpose)
    if not sample.request.freq_weights:
        return problem, outcome_draws(p, seed, problem.placement), "from the model"
    # Each row's count is split over the levels, so each row is needed once at every level.
    y = np.tile(np.arange(levels, dtype=np.int32), len(frame))
    table = frame_problem(
        problem.model, frame.iloc[np.arange(len(frame)).repeat(levels)], y, problem.placement
    )
    totals = np.round(sample.weights).astype(np.int64)
    shares = p / p.sum(1, keepdims=True)
    return table, lambda batch: (draw_counts(totals, shares, seed, batch), None), "from the model"


def defined_probabilities(fit: Estimate, purpose: str) -> np.ndarray:
    p = probabilities(fit)
    if np.isnan(p).any():
        raise fit.refuse(
            purpose, "its curves cross, so some rows have no probabilities to draw from."
        )
    return p
