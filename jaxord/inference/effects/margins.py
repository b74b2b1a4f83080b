"""Average probabilities under scenarios, within groups."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from jaxord import progress
from jaxord.data.values import distinct, position_of
from jaxord.errors import DataError
from jaxord.estimation.estimate import Estimate
from jaxord.estimation.uncertainty.kinds import Draws
from jaxord.inference.choice.cases import CaseAverager
from jaxord.inference.effects.averaging import Averager, Scenario, Totals
from jaxord.inference.effects.row_averaging import RowAverager
from jaxord.messages import as_list, listed, nearest

MOST_CELLS = 20_000
LARGEST = 1e100
"""A derivative beyond this would overflow when it is squared and summed."""
_NO_CHANCE = 1e-6
_VALUES_KEPT = 1 << 25

Deviations = Callable[[], np.ndarray]
"""Rows or cases × k: how far each one's own predictors pull the means."""


@dataclass(frozen=True)
class Margin:
    """Functions of the parameters: `values` is (1 + other_params) × k, and `jacobian` k × reported.

    They are sums of `terms`, each with its Jacobian and that of the log of its standard error.
    Those `at_edge` rest on a probability of exactly 0 or 1.
    """

    values: np.ndarray
    jacobian: np.ndarray
    at_edge: np.ndarray
    terms: tuple[tuple[np.ndarray, np.ndarray], ...] = ()
    deviations: Deviations | None = None

    def __sub__(self, other: Margin) -> Margin:
        one = np.ones(len(self.jacobian))
        gaps = self.values - other.values
        # Means that are equal by construction differ only by rounding, which is not to be tested.
        gaps[np.abs(gaps) < 1e-13 * np.abs(self.values)] = 0
        difference = self._combined(other, gaps, one, -one)
        return replace(difference, terms=(*self.terms, *((-a, b) for a, b in other.terms)))

    def __truediv__(self, other: Margin) -> Margin:
        with np.errstate(all="ignore"):
            ratio, inverse = self.values / other.values, 1 / other.values[0]
            return self._combined(other, ratio, inverse, -ratio[0] * inverse)

    def __mul__(self, factor: float) -> Margin:
        scale = np.full(len(self.jacobian), factor)
        return self._combined(self, self.values * factor, scale, np.zeros(len(scale)))

    def _combined(self, other: Margin, values: np.ndarray, a: np.ndarray, b: np.ndarray) -> Margin:
        """A function of both, with the derivatives `a` and `b`."""
        mine, theirs = self.deviations, other.deviations

        def deviations() -> np.ndarray:
            assert mine is not None
            assert theirs is not None
            # A ratio to nothing has no derivative, and its row no standard error.
            first, second = (np.where(np.abs(one) < LARGEST, one, 0) for one in (a, b))
            return np.asarray(first * mine() + second * theirs())

        jacobian = a[:, None] * self.jacobian + b[:, None] * other.jacobian
        at_edge = self.at_edge | other.at_edge
        return Margin(values, jacobian, at_edge, (), deviations if mine and theirs else None)

    def as_multiple(self, factor: float, gradient: np.ndarray) -> Margin:
        """The same, known to be `factor` times something else that is estimated too.

        A product's standard error grows with it (MacKinnon, Lockwood and Williams 2004).
        """
        if not np.isfinite(factor) or factor == 0:
            return self
        rest = self.jacobian - np.outer(self.values[0] / factor, gradient)
        growth = np.broadcast_to(gradient / factor, rest.shape)
        return replace(self, terms=(*self.terms, (2 * rest, growth)))

    def cumulative(self, fit: Estimate) -> Margin:
        own = self.deviations
        deviations = own and (lambda: own().cumsum(1)[:, :-1])
        margin = probability(fit, self.values.cumsum(1)[:, :-1], self.jacobian.cumsum(0)[:-1])
        return replace(margin, deviations=deviations)


def probability(fit: Estimate, values: np.ndarray, jacobian: np.ndarray) -> Margin:
    """A probability's standard error grows as p(1 − p) does."""
    p = values[0]
    variance = np.maximum(p * (1 - p), 1e-300)
    can_reach_edge = fit.diverging.any() or fit.model.may_cross
    at_edge = (variance < _NO_CHANCE) & can_reach_edge & (p > -_NO_CHANCE)
    with np.errstate(all="ignore"):
        growth = jacobian * ((1 - 2 * p) / variance)[:, None]
    return Margin(values, jacobian, at_edge, ((jacobian, growth),))


def mean_of(fit: Estimate, totals: Totals) -> Margin:
    """Of probabilities. For slopes, `average` puts the terms right."""
    with np.errstate(invalid="ignore", divide="ignore"):
        jacobian = totals.jacobian @ fit.model.layout.expand / totals.weight
        return probability(fit, totals.values / totals.weight, jacobian)


def grid(fit: Estimate, at: Mapping[str, Any] | None) -> list[dict[str, Any]]:
    """Every combination of the values in `at`, with levels spelt as the fit spells them."""
    if at is not None and not isinstance(at, Mapping):
        raise TypeError('at must be a dict, as in at={"age": [30, 50, 70]}.')
    choices = {}
    for name, given in (at or {}).items():
        variable = find_variable(fit, name, "at")
        values = list(given) if np.iterable(given) and not isinstance(given, str) else [given]
        values = variable.as_held(values) if variable.codebook.labels else values
        if variable.levels is not None:
            values = [
                variable.levels[position_of(value, variable.levels, name)] for value in values
            ]
        elif not all(
            isinstance(value, int | float | np.number) and np.isfinite(value) for value in values
        ):
            raise DataError(f"at gives {listed(values)} for {name!r}, which takes finite numbers.")
        unanswered = set(map(variable.codebook.code_of, variable.codebook.non_answers)) & set(
            values
        )
        if variable.levels is None and unanswered:
            raise DataError(f"at gives {listed(unanswered)} for {name!r}, which is a non-answer.")
        if not values:
            raise DataError(f"at gives no value for {name!r}.")
        choices[name] = values
    if np.prod([len(values) for values in choices.values()], dtype=float) > MOST_CELLS:
        raise DataError(f"at makes more than {MOST_CELLS:,} combinations. Use fewer values.")
    return [dict(zip(choices, values, strict=True)) for values in product(*choices.values())]


def find_variable(fit: Estimate, name: str, option: str) -> Any:
    variables = fit.model.coding.variables
    if name not in variables:
        raise DataError(
            f"{option} names {name!r}, which is not a predictor. They are "
            f"{listed(variables, 30)}.{nearest(name, variables)}"
        )
    return variables[name]


def subgroups(
    fit: Estimate, by: str | Sequence[str] | None, purpose: str
) -> tuple[list[dict[str, Any]], np.ndarray | None]:
    """The groups' values, and the group of each row used; −1 where that is missing."""
    if not (names := as_list(by)):
        return [{}], None
    sample = fit.rows(purpose).problem.sample
    if sample.source.sharded:
        raise fit.refuse("by=", "its rows are sharded. Fit each group with subset=.")
    frame = sample.source.frame(names)[sample.used]
    codes, values = zip(*(distinct(frame[name]) for name in names), strict=True)
    known = np.min(codes, axis=0) >= 0
    flat = np.ravel_multi_index([one[known] for one in codes], [max(1, len(v)) for v in values])
    cells = np.unique(flat)
    group = np.full(len(frame), -1)
    if not 0 < len(cells) <= 1000:
        raise DataError(
            f"by={by!r} makes {len(cells):,} groups; it may make from 1 to 1,000. Use at= for a "
            "number."
        )
    group[known] = np.searchsorted(cells, flat)
    places = zip(*np.unravel_index(cells, [len(v) for v in values]), strict=True)
    return [
        {name: v[k] for name, v, k in zip(names, values, place, strict=True)} for place in places
    ], group


def averagers(
    fit: Estimate, purpose: str, group: np.ndarray | None, draws: bool
) -> Iterator[tuple[int, Any, Averager]]:
    """Each group's rows, a piece of the data at a time, with their positions among all rows."""
    fit.require_few_levels(purpose)
    problem = fit.rows(purpose).problem
    sample = problem.sample
    if fit.model.spec.has_cases:
        yield from CaseAverager.by_group(fit, group, draws)
    elif group is None and sample.positions is None:
        whole = problem.matrices.whole
        yield 0, slice(None), RowAverager(fit, sample.frame, sample.weights, draws, whole)
    else:
        for start, frame in sample.pieces():
            here = slice(start, start + len(frame))
            weights = sample.weights[here]
            if group is None:
                yield 0, here, RowAverager(fit, frame, weights, draws)
                continue
            for k, rows in pd.Series(weights).groupby(group[here]).indices.items():
                if k >= 0:
                    averager = RowAverager(fit, frame.iloc[rows], weights[rows], draws)
                    yield int(k), start + rows, averager


def _are_steps(fit: Estimate, draws: Draws, variable: str | None) -> np.ndarray:
    """The replicates that `variable` separates. Their curve is a step, and has no mean slope."""
    if draws.ends is None:
        return np.zeros(len(draws.params), bool)
    coding = fit.model.coding
    own = [
        p.column > 0 and variable in coding.variables_of(p.column)
        for p in fit.model.layout.parameters
    ]
    return np.asarray((draws.ends[:, own] != 0).any(1))


def average(
    fit: Estimate,
    purpose: str,
    scenarios: Sequence[Scenario],
    groups: int,
    group: np.ndarray | None,
    draws: bool,
    sampled: bool,
) -> list[list[Margin]]:
    """For each group and scenario, the mean probability of each level, or its mean slope.

    If the predictors count as `sampled`, each margin can also give its `deviations`.
    """
    levels, problem = len(fit.model.levels), fit.rows(purpose).problem
    needed = list(dict.fromkeys([*scenarios, *(Scenario(s.at) for s in scenarios if s.is_slope)]))
    rows = 1 + len(fit.other_params(draws))
    nothing = Totals(
        np.zeros((rows, levels)), np.zeros((levels, len(fit.model.layout.fixed))), np.zeros(1)
    )
    totals = [[nothing] * len(needed) for _ in range(groups)]
    resident, kept = problem.sample.positions is None, []
    with progress.task(purpose.capitalize(), groups * len(needed) if resident else None) as advance:
        for k, positions, averager in averagers(fit, purpose, group, draws):
            kept += [(k, positions, averager)] if resident and sampled else []
            for place, scenario in enumerate(needed):
                totals[k][place] += averager.totals(scenario)
                advance(1)
    summed = problem.total(
        [[(one.values, one.jacobian, one.weight) for one in row] for row in totals]
    )

    @lru_cache(max(2, _VALUES_KEPT // (levels * len(problem.sample.y))))
    def deviations(k: int, scenario: Scenario) -> np.ndarray:
        values, _, weight = summed[k][needed.index(scenario)]
        pulls = np.zeros((len(problem.sample.y), levels))
        for other, positions, averager in kept or averagers(fit, purpose, group, False):
            if other == k and weight.all():
                averager.by_unit = True
                own = averager.totals(scenario)
                pulls[positions] = (own.values - own.weight * values[0] / weight) / weight
        return pulls

    def margin(k: int, means: dict[Scenario, Margin], scenario: Scenario) -> Margin:
        mean = means[scenario]
        if scenario.is_slope:  # it scales with the probability that it is the slope of
            level = means[Scenario(scenario.at)]
            terms = ((mean.jacobian, level.terms[0][1]),)
            mean = replace(mean, at_edge=level.at_edge, terms=terms)
            if draws and fit.draws:
                mean.values[1:][_are_steps(fit, fit.draws, scenario.variable)] = np.nan
        return replace(mean, deviations=partial(deviations, k, scenario) if sampled else None)

    means = [
        {
            scenario: mean_of(fit, Totals(*parts))
            for scenario, parts in zip(needed, row, strict=True)
        }
        for row in summed
    ]
    return [[margin(k, own, scenario) for scenario in scenarios] for k, own in enumerate(means)]
