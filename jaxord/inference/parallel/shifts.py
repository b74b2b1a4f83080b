"""How much a freer model changes the predictions, in the group where it changes them most."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxord.data.surveys.sampling import add_by_group
from jaxord.data.values import distinct
from jaxord.engine.likelihoods.derivatives import every_level
from jaxord.estimation.corrections.scores import telling_rows
from jaxord.estimation.estimate import Estimate
from jaxord.estimation.matrices import matrix_of
from jaxord.estimation.model import Model
from jaxord.inference.effects.predict import gathered
from jaxord.inference.effects.row_averaging import as_probabilities

ALPHA, TOLERANCE, MOST_RATIO = 0.05, 0.01, 1.25
NOT_PARALLEL, NEGLIGIBLE = "not parallel", "differs too little to matter"
NO_EVIDENCE, UNTESTABLE = "no evidence against", "cannot be tested"
BY_CHANCE = "no more than chance, among these terms"
_ROWS, _BINS = 8192, 5


class Shift(NamedTuple):
    """The largest change in a group's mean probability of a level, and the largest ratio."""

    change: float
    ratio: float

    def is_near(self, tolerance: float) -> bool:
        """Whether an error of a third or so could put it on the other side of mattering."""
        size = max(self.change / max(tolerance, 1e-12), np.log(self.ratio) / np.log(MOST_RATIO))
        return bool(0.7 < size < 1.4)


def verdicts(
    evidence: pd.DataFrame, alpha: float = ALPHA, tolerance: float = TOLERANCE
) -> list[str]:
    """For the omnibus test, which comes first, and then each term.

    Among many terms some reject by chance. So unless the omnibus test rejects too, a term's must
    do so at Bonferroni's level.
    """
    whole, *p_values = evidence.p_value
    first, *shifts = map(Shift, evidence.probability_shift, evidence.probability_ratio, strict=True)
    level = alpha if whole < alpha else alpha / len(p_values)
    each = [
        BY_CHANCE if level <= p < alpha else verdict(p, shift, alpha, tolerance)
        for p, shift in zip(p_values, shifts, strict=True)
    ]
    return [
        NOT_PARALLEL if NOT_PARALLEL in each else verdict(whole, first, alpha, tolerance),
        *each,
    ]


def verdict(p_value: float, shift: Shift, alpha: float, tolerance: float) -> str:
    """A departure matters if its test rejects and it is large, in points or as a ratio."""
    if np.isnan(p_value):
        return UNTESTABLE
    if p_value >= alpha:
        return NO_EVIDENCE
    small = shift.change <= tolerance and shift.ratio <= MOST_RATIO
    return NEGLIGIBLE if small else NOT_PARALLEL


class Groups:
    """A fit's rows by each term's groups. Many rows are sampled, but small groups stay whole."""

    def __init__(self, fit: Estimate) -> None:
        self.coding, self.placement, sample = fit.model.coding, fit.placement, fit.problem.sample
        if sample.positions is None:
            rows, copies = telling_rows(fit.problem, _ROWS)
            self.frame, self.weights = sample.frame.iloc[rows], sample.weights[rows] * copies
        else:
            self.frame, self.weights = sample.subsample(4 * _ROWS)
        self.nobs = fit.summary.nobs
        self.matrix = matrix_of(self.coding, self.frame, self.placement)

    def probabilities(self, model: Model, params: np.ndarray) -> np.ndarray:
        """Rows × levels. Where curves cross one is negative, which leaves the means right."""
        rows, count = as_probabilities(model, model.on(self.matrix)), len(model.levels)
        return gathered(rows, every_level, model.layout.full(params), count, count)

    def shift(self, before: np.ndarray, after: np.ndarray, terms: Iterable[str]) -> Shift:
        """From the probabilities `before` to those `after`, over these terms' groups."""
        change, ratio = 0.0, 1.0
        weighted = np.column_stack([np.ones(len(before)), before, after]) * self.weights[:, None]
        for group in (one for term in terms for one in self._groups[term]):
            totals = np.zeros((group.max() + 1, weighted.shape[1]))
            add_by_group(totals, group, weighted)
            means = np.maximum(totals[:, 1:] / totals[:, :1], 0)
            old, new = np.split(means, 2, axis=1)
            change = np.maximum(change, np.abs(new - old).max())
            # Less than half an event cannot be told from none, and would give a ratio of any size.
            least = 0.5 / (self.nobs * totals[:, :1] / totals[:, 0].sum() + 1)
            old, new = np.maximum(old, least), np.maximum(new, least)
            ratio = np.maximum(ratio, np.exp(np.abs(np.log(new / old)).max()))
        return Shift(float(change), float(ratio))

    @cached_property
    def _groups(self) -> dict[str, list[np.ndarray]]:
        """For each term, its variables' groups; for an interaction, their cells too."""
        by_variable = {name: self._of(name) for name in self.coding.predictors()}
        return {
            term: list(_with_cells([by_variable[name] for name in self.coding.variables_of(at[0])]))
            for term, at in self.coding.terms().items()
        }

    def _of(self, name: str) -> np.ndarray:
        """A factor's levels, or a number's fifths. Rows that tie stay together."""
        variable, column = self.coding.variables[name], self.frame[name]
        if variable.levels or 0 < len(variable.codes) <= _BINS:
            return np.asarray(pd.factorize(distinct(column)[0])[0])
        position = np.unique(column.to_numpy(float), return_inverse=True)[1]
        tied = np.bincount(position, self.weights)
        fifth = ((tied.cumsum() - tied / 2) / tied.sum() * _BINS + 1e-9).astype(int)
        return np.asarray(pd.factorize(fifth[position])[0])


def _with_cells(groups: list[np.ndarray]) -> Iterator[np.ndarray]:
    yield from groups
    if len(groups) > 1:
        yield np.unique(np.column_stack(groups), axis=0, return_inverse=True)[1].ravel()
