"""A `Population`: a true model with a source of predictors, from which runs are drawn."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxord.api.call import Call
from jaxord.api.fit import Fit
from jaxord.api.studies.assumed import Truth
from jaxord.api.studies.dependence import correlated_uniforms, correlation
from jaxord.api.studies.predictors import FixedRows, Predictors, ResampledClusters, ResampledRows
from jaxord.data.samples.screening import complete_rows
from jaxord.data.source import Source
from jaxord.errors import DataError
from jaxord.estimation.estimate import Estimate
from jaxord.estimation.matrices import refuse_too_large
from jaxord.estimation.traced.runs import OnArrays, runs_in_a_block
from jaxord.inference.resampling.bootstrap import defined_probabilities


class Block(NamedTuple):
    """Some runs: their predictors end to end, the truth's matrices, and runs × rows of levels."""

    number: int
    frame: pd.DataFrame
    x: np.ndarray
    y: np.ndarray


@dataclass(frozen=True, eq=False)
class Population:
    """Rows of one `cluster` share a random intercept, or else have noise with a `correlation`."""

    truth: Estimate
    call: Call | None
    predictors: Predictors
    size: int | None
    """The number of rows, if none is asked for."""
    cluster: str | None = None
    correlation: float = 0.0

    @cached_property
    def on_arrays(self) -> OnArrays:
        model = self.truth.model
        return OnArrays(model.within_a_group(), self.truth.placement, model.latent is not None)

    def rows(self, n: Any) -> int:
        """The size of a run."""
        n, model = self.size if n is None else n, self.truth.model
        if n is None:
            raise DataError("A simulation from assumed parameters needs n= or data=.")
        if not isinstance(n, int | np.integer) or n < 1:
            raise DataError(f"n must be a positive whole number; got {n!r}.")
        size = 24 * n * (len(model.coding.columns) + len(model.levels))
        refuse_too_large(
            size + 64 * model.layout.size**2, "The simulation", "Use a smaller n, or fewer levels."
        )
        return int(n)

    def block(self, n: int, seed: int, number: int) -> Block:
        runs, rng = runs_in_a_block(n), np.random.default_rng([seed, n, number])
        frame, params = self.predictors.draw(n, runs, rng), self.truth.params
        shift: Any = 0.0
        if self.truth.model.latent:
            params, shift = params[:-1], params[-1] * self._by_cluster(frame, n, rng)
        if self.correlation:
            uniform = correlated_uniforms(self._by_cluster(frame, n, rng), self.correlation, rng)
        else:
            uniform = rng.random(len(frame))
        try:
            x = self.on_arrays.matrices(frame, n, shift)
        except DataError as error:
            raise DataError(
                f"The true model is not defined for some predictors that were drawn: {error} Bound "
                "their distribution, or widen the formula's range."
            ) from error
        y = self.on_arrays.outcomes(params, x, uniform.reshape(runs, n), number)
        if y.min() < 0:
            raise self.truth.refuse(
                "A simulation", "its curves cross, so some rows have no probabilities to draw from."
            )
        return Block(number, frame, x, y)

    def _by_cluster(self, frame: pd.DataFrame, n: int, rng: np.random.Generator) -> np.ndarray:
        """For each row, a standard normal draw that its cluster in its run shares."""
        codes, labels = pd.factorize(frame[self.cluster])
        own, distinct = pd.factorize(codes + len(labels) * (np.arange(len(frame)) // n))
        return rng.standard_normal(len(distinct))[own]

    def with_outcome(self, frame: pd.DataFrame, y: np.ndarray) -> pd.DataFrame:
        summary = self.truth.summary
        outcome = pd.Categorical.from_codes(y, list(self.truth.model.levels), summary.ordered)
        return frame.assign(**{summary.outcome: outcome})

    def data_set(self, block: Block, place: int) -> pd.DataFrame:
        n = block.y.shape[1]
        frame = block.frame.iloc[place * n : (place + 1) * n].reset_index(drop=True)
        return self.with_outcome(frame, block.y[place])


def population(source: Fit | Truth, data: Any, purpose: str, own_rows: bool = False) -> Population:
    """With `own_rows`, those of `data` or of a fit are kept as they are, and not resampled."""
    if not isinstance(source, Fit | Truth):
        raise TypeError(f"{purpose} takes a fit, or a model from jo.assume; got {source!r}.")
    truth = source.estimate
    if truth.model.spec.has_cases:
        truth.require_rows_as_units(purpose)
    cluster, rho = _clusters(source, purpose)
    is_resampled = not own_rows and (data is not None or isinstance(source, Fit))
    if is_resampled and cluster in truth.model.coding.variables:
        raise truth.refuse(
            purpose,
            f"new clusters have no value of {cluster!r}, which is a predictor too. Keep the rows "
            "fixed, with data= and no n.",
        )
    predictors: Predictors
    size: int | None
    if data is not None:
        frame = _given_rows(truth, data, cluster)
        counts = source._call and source._call.options.get("freq_weights")
        if counts and counts in frame:  # a table like the pilot's
            frame = frame.iloc[_individuals(frame[counts].fillna(0).to_numpy(float))]
            frame = frame.drop(columns=counts).reset_index(drop=True)
        size = len(frame)
        predictors = FixedRows(frame) if own_rows else _resampled(frame, np.ones(size), cluster)
    elif isinstance(source, Truth):
        predictors, size = source.predictors, None
    else:
        predictors, size = _pilot_rows(truth, cluster, purpose, own_rows), truth.summary.nobs
    return Population(truth, source._call, predictors, size, cluster, rho)


def _clusters(source: Fit | Truth, purpose: str) -> tuple[str | None, float]:
    """The column whose rows are alike, and their correlation unless a random intercept makes it."""
    truth = source.estimate
    if isinstance(source, Truth):
        return source._call.options.get("random_intercept"), 0.0
    if truth.optimum is None and not truth.model.latent:
        return None, 0.0
    sample = truth.rows(f"{purpose} with a random intercept").problem.sample
    request = sample.request
    if truth.model.latent:
        if request.cluster not in (None, *request.groups):
            raise truth.refuse(purpose, "it cannot draw both its clusters and the groups in them.")
        return request.groups[0], 0.0
    if request.cluster is None or sample.weighted:
        return None, 0.0
    if not truth.model.family.ordered:
        raise truth.refuse(purpose, "only ordered levels can be drawn alike within its clusters.")
    sample.in_memory(purpose)
    rows = _individuals(sample.weights)
    cluster = pd.factorize(sample.auxiliary[request.cluster])[0]
    p = defined_probabilities(truth, purpose)
    return request.cluster, correlation(p[rows], sample.y[rows], cluster[rows])


def _individuals(counts: np.ndarray) -> np.ndarray:
    refuse_too_large(256 * counts.sum(), "A row for each observation", "Give a smaller n.")
    return np.arange(len(counts)).repeat(counts.astype(int))


def _given_rows(truth: Estimate, data: Any, cluster: str | None) -> pd.DataFrame:
    given, coding = Source(data), truth.model.coding
    needed = list(dict.fromkeys([*coding.variables, *filter(None, [cluster])]))
    given.require(needed, "a predictor")
    frame = coding.as_fitted(given.frame(given.columns))
    frame = frame[complete_rows(frame[needed])]
    if not len(frame):
        raise DataError("data has no row without a missing predictor.")
    return frame


def _pilot_rows(truth: Estimate, cluster: str | None, purpose: str, own_rows: bool) -> Predictors:
    sample = truth.rows(f"{purpose} without data=").problem.sample
    frame = sample.in_memory(purpose)[sample.request.predictors]
    if cluster is not None:
        frame = frame.assign(**{cluster: sample.auxiliary[cluster].array})
    if sample.request.freq_weights and (own_rows or cluster is not None):
        frame = frame.iloc[_individuals(sample.weights)].reset_index(drop=True)
    return FixedRows(frame) if own_rows else _resampled(frame, sample.weights, cluster)


def _resampled(frame: pd.DataFrame, weights: np.ndarray, cluster: str | None) -> Predictors:
    return ResampledRows(frame, weights) if cluster is None else ResampledClusters(frame, cluster)
