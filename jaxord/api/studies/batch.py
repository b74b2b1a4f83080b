"""Analyse many runs at once, where that gives just what the user's own call would.

A run that turns out to need more, such as a correction for sparse data, is left to that call.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from jaxord.api.studies.analysis import Analysis
from jaxord.api.studies.answers import Answers, Cause
from jaxord.api.studies.population import Block
from jaxord.api.studies.predictors import FixedRows
from jaxord.data.source import Source
from jaxord.engine.solver.information import Dense
from jaxord.errors import DataError
from jaxord.estimation.corrections.screen import POORLY_KNOWN
from jaxord.estimation.traced.runs import OnArrays
from jaxord.estimation.uncertainty.distributions import chi2_p, critical_value, two_sided_p
from jaxord.inference.calibration.sparse import has_few_rows

_MOST_PARAMETERS = 200


def level_map(analysis: Analysis) -> np.ndarray | None:
    """The level that the left side makes of each true one, if nothing else has a say in that."""
    population, sample, call = analysis.population, analysis.problem.sample, analysis.call
    levels, name = len(population.truth.model.levels), population.truth.summary.outcome
    if call is None:
        return np.arange(levels, dtype=np.int32)
    if list(sample.request.outcome.variables) != [name]:
        return None
    frame = call.source.pandas()
    true, table = frame[name].cat.codes.to_numpy()[sample.used], np.full(levels, -1, np.int32)
    table[true] = sample.y
    if table.min() < 0:
        return None
    # A cut at the median, say, would move when most rows are at one end.
    for end in () if sample.request.outcome.is_column else (0, levels - 1):
        y = np.where(np.arange(len(frame)) < levels, np.arange(len(frame)), end)
        try:
            other = replace(call, source=Source(population.with_outcome(frame, y))).set_up()[0]
        except DataError:
            return None
        if not np.array_equal(other.sample.y, table[y][other.sample.used]):
            return None
    return table


def batch_for(analysis: Analysis, levels: np.ndarray | None) -> Batch | None:
    """None unless the analysis is plain maximum likelihood, with Wald's tests and fixed columns."""
    model, request = analysis.model, analysis.problem.sample.request
    nonparallel = analysis.call and analysis.call.options.get("nonparallel")
    is_fixed = isinstance(analysis.population.predictors, FixedRows)
    needs_more = (
        analysis.question.brant or analysis.question.test not in (None, "wald"),
        analysis.problem.sampling is not None or request.subset is not None,
        not analysis.problem.sample.used.all(),
        model.latent is not None or not model.estimator.maximises_likelihood,
        isinstance(nonparallel, str) and nonparallel == "auto",
        (model.spec.scale or model.spec.has_scores) and not request.asymptotic,
        any(factor.state for factor in model.coding.factors) and not is_fixed,
        bool(model.coding.aliases) or model.spec.crossing == "allow",
        not model.layout.size == len(model.layout.parameters) <= _MOST_PARAMETERS,
    )
    return None if any(needs_more) or levels is None else Batch(analysis, levels)


@dataclass(frozen=True, eq=False)
class Batch:
    analysis: Analysis
    levels: np.ndarray

    @cached_property
    def _on_arrays(self) -> OnArrays:
        return OnArrays(self.analysis.model, self.analysis.problem.placement)

    @cached_property
    def _start(self) -> np.ndarray:
        """The truth, if this is the true model."""
        truth, model = self.analysis.population.truth, self.analysis.model
        is_true = (model.spec, model.layout.labels) == (truth.model.spec, truth.model.layout.labels)
        is_usable = is_true and not truth.diverging.any() and (np.diff(self.levels) == 1).all()
        return truth.params if is_usable else np.full(model.layout.size, np.nan)

    @cached_property
    def _shares_the_matrix(self) -> bool:
        def made_of(one: OnArrays) -> tuple[Any, ...]:
            coding = one.model.coding
            columns = [column.parts for column in coding.columns]
            return columns, coding.formulas, coding.factors, coding.offset, one.is_shifted

        if any(factor.state for factor in self.analysis.model.coding.factors):
            return False
        return made_of(self._on_arrays) == made_of(self.analysis.population.on_arrays)

    def answers(self, block: Block) -> tuple[Answers, np.ndarray]:
        """For all the block's runs, and which of those are settled."""
        analysis, (runs, n) = self.analysis, block.y.shape
        answers = Answers.blank(analysis.names, runs)
        try:
            x = block.x if self._shares_the_matrix else self._on_arrays.matrices(block.frame, n)
        except DataError:  # a factor has a level that the examples lacked
            return answers, np.zeros(runs, bool)
        y = self.levels[block.y]
        params, vcov = self._on_arrays.fits(self._start, x, y, block.number)
        counts = np.array([np.bincount(one, minlength=len(analysis.model.levels)) for one in y])
        is_lost = self._beside_an_empty_level(counts)
        settled = (np.isfinite(params) | is_lost).all(1) & ((counts > 0).sum(1) > 1)
        settled &= counts.all(1) | is_lost.any(1)
        params = np.where(is_lost | ~settled[:, None], np.nan, params)
        if analysis.question.test:
            answers.values[:, :, -1] = self._p_values(params, vcov)
            settled[settled] = ~self._may_be_sparse(x[:, :, :n], y, vcov, settled)
        else:
            answers.values[:] = _wald(params, vcov, analysis.question.alpha)
            answers.causes[is_lost] = Cause.EMPTY_LEVEL
        return answers, settled

    def _beside_an_empty_level(self, counts: np.ndarray) -> np.ndarray:
        """Runs × parameters. With parallel cumulative curves, only those thresholds are lost."""
        model, is_empty = self.analysis.model, counts == 0
        is_lost = np.zeros((len(counts), model.layout.size), bool)
        if model.spec.is_cumulative and not model.spec.nonparallel:
            is_lost[:, model.layout.where(kind="threshold")] = is_empty[:, 1:] | is_empty[:, :-1]
        return is_lost

    @cached_property
    def _tested(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each term, its parameters and those of the interactions that contain it."""
        model = self.analysis.model

        def places(terms: tuple[str, ...]) -> np.ndarray:
            return np.flatnonzero([one.variable in terms for one in model.layout.parameters])

        containing = model.coding.containing_terms()
        return [(places((term,)), places(above)) for term, above in containing.items()]

    def _p_values(self, params: np.ndarray, vcov: np.ndarray) -> np.ndarray:
        """Type II Wald tests: what a term adds to the statistic of its interactions."""

        def statistic(at: np.ndarray) -> np.ndarray:
            if not len(at):
                return np.zeros(len(params))
            known = np.isfinite(params[:, at]).all(1)[:, None, None]
            covariance = Dense(np.where(known, vcov[:, at][:, :, at], np.eye(len(at))))
            solved = covariance.solve(np.nan_to_num(params[:, at, None]))[0][:, :, 0]
            return np.asarray((params[:, at] * solved).sum(1))

        columns = []
        for own, above in self._tested:
            added = statistic(np.r_[own, above]) - statistic(above)
            columns.append(chi2_p(np.maximum(added, 0), len(own)))
        return np.column_stack(columns)

    def _may_be_sparse(
        self, x: np.ndarray, y: np.ndarray, vcov: np.ndarray, settled: np.ndarray
    ) -> np.ndarray:
        """For each run that is `settled`, whether a joint test in it might be corrected."""
        model = self.analysis.model
        joint = [own for own, _ in self._tested if len(own) > 1]
        if not joint or self.analysis.problem.sample.request.asymptotic:
            return np.zeros(settled.sum(), bool)
        columns = np.array([one.column for one in model.layout.parameters])
        scales = np.array([model.coding.columns[k].scale for k in columns])
        variances = (vcov.diagonal(axis1=1, axis2=2) * scales**2)[:, columns > 0]
        places = [[self._on_arrays.places[k] for k in np.unique(columns[own])] for own in joint]

        def is_doubtful(run: int) -> bool:
            return bool(variances[run].max() > POORLY_KNOWN) or any(
                has_few_rows(model, x[run].T, y[run], np.ones(y.shape[1]), at, len(own))
                for at, own in zip(places, joint, strict=True)
            )

        return np.array(list(map(is_doubtful, np.flatnonzero(settled).tolist())), bool)


def _wald(params: np.ndarray, vcov: np.ndarray, alpha: float) -> np.ndarray:
    """Runs × parameters × `FIELDS`."""
    errors = np.sqrt(np.where(np.isnan(params), np.nan, vcov.diagonal(axis1=1, axis2=2)))
    reach, p_values = critical_value(1 - alpha, None) * errors, two_sided_p(params / errors, None)
    return np.stack([params, errors, params - reach, params + reach, p_values], axis=2)
