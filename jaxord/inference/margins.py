"""Average probabilities under scenarios, within groups, with the pieces of their intervals."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from jaxord import progress
from jaxord.data.source import as_list, listed, nearest
from jaxord.data.values import distinct, position_of
from jaxord.errors import DataError
from jaxord.estimation.covariance import std_errors
from jaxord.estimation.estimate import Estimate
from jaxord.inference.averaging import Averager, Scenario, Totals
from jaxord.inference.choice_averaging import CaseAverager
from jaxord.inference.distributions import critical_value, two_sided_p
from jaxord.inference.percentiles import bootstrap_interval
from jaxord.inference.row_averaging import RowAverager

MOST_CELLS = 20_000


@dataclass(frozen=True)
class Margin:
    """Functions of the parameters: `values` is (1 + draws) × k, and `jacobian` k × reported."""

    values: np.ndarray
    jacobian: np.ndarray

    def __sub__(self, other: "Margin") -> "Margin":
        return Margin(self.values - other.values, self.jacobian - other.jacobian)

    def __truediv__(self, other: "Margin") -> "Margin":
        ratio = self.values / other.values
        return Margin(
            ratio, (self.jacobian - ratio[0, :, None] * other.jacobian) / other.values[0, :, None]
        )

    def cumulative(self) -> "Margin":
        return Margin(self.values.cumsum(1)[:, :-1], self.jacobian.cumsum(0)[:-1])


def mean_of(found: Estimate, totals: Totals) -> Margin:
    with np.errstate(invalid="ignore", divide="ignore"):
        return Margin(
            totals.values / totals.weight,
            totals.jacobian @ found.model.layout.expand / totals.weight,
        )


def grid(found: Estimate, at: Mapping[str, Any] | None) -> list[dict[str, Any]]:
    """Every combination of the values in `at`, with levels spelt as the fit spells them."""
    if at is not None and not isinstance(at, Mapping):
        raise TypeError('at must be a dict, as in at={"age": [30, 50, 70]}.')
    choices = {}
    for name, given in (at or {}).items():
        variable = find_variable(found, name, "at")
        values = list(given) if np.iterable(given) and not isinstance(given, str) else [given]
        if variable.levels is not None:
            values = [
                variable.levels[position_of(value, variable.levels, name)] for value in values
            ]
        elif not all(
            isinstance(value, int | float | np.number) and np.isfinite(value) for value in values
        ):
            raise DataError(f"at gives {listed(values)} for {name!r}, which takes finite numbers.")
        if not values:
            raise DataError(f"at gives no value for {name!r}.")
        choices[name] = values
    if np.prod([len(values) for values in choices.values()], dtype=float) > MOST_CELLS:
        raise DataError(f"at makes more than {MOST_CELLS:,} combinations. Use fewer values.")
    return [dict(zip(choices, values, strict=True)) for values in product(*choices.values())]


def find_variable(found: Estimate, name: str, option: str) -> Any:
    variables = found.model.coding.variables
    if name not in variables:
        raise DataError(
            f"{option} names {name!r}, which is not a predictor. They are "
            f"{listed(variables, 30)}.{nearest(name, variables)}"
        )
    return variables[name]


def subgroups(
    found: Estimate, by: str | Sequence[str] | None, purpose: str
) -> tuple[list[dict[str, Any]], np.ndarray | None]:
    """The groups' values, and the group of each row used; −1 where that is missing."""
    if not (names := as_list(by)):
        return [{}], None
    sample = found.rows(purpose).problem.sample
    if sample.source.sharded:
        raise found.refuse("by=", "its rows are sharded. Fit each group with subset=.")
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
    found: Estimate, purpose: str, group: np.ndarray | None, draws: bool
) -> Iterator[tuple[int, Averager]]:
    """Each group's rows, a piece of the data at a time."""
    found.require_few_levels(purpose)
    problem = found.rows(purpose).problem
    sample = problem.sample
    if found.model.spec.choice:
        yield from CaseAverager.by_group(found, group, draws)
    elif group is None and sample.positions is None:
        yield 0, RowAverager(found, sample.frame, sample.weights, draws, problem.matrices.whole)
    else:
        for start, frame in sample.pieces():
            weights = sample.weights[start : start + len(frame)]
            if group is None:
                yield 0, RowAverager(found, frame, weights, draws)
                continue
            for k, rows in (
                pd.Series(weights).groupby(group[start : start + len(frame)]).indices.items()
            ):
                if k >= 0:
                    yield int(k), RowAverager(found, frame.iloc[rows], weights[rows], draws)


def average(
    found: Estimate,
    purpose: str,
    scenarios: Sequence[Scenario],
    groups: int,
    group: np.ndarray | None,
    draws: bool,
) -> list[list[Margin]]:
    """For each group and scenario, the mean probability of each level, or its mean slope."""
    levels = len(found.model.levels)
    rows = 1 + (len(found.draws.params) if draws and found.draws else 0)
    nothing = Totals(
        np.zeros((rows, levels)), np.zeros((levels, len(found.model.layout.fixed))), np.zeros(1)
    )
    totals = [[nothing] * len(scenarios) for _ in range(groups)]
    problem = found.rows(purpose).problem
    with progress.task(
        purpose.capitalize(),
        None if problem.sample.positions is not None else groups * len(scenarios),
    ) as advance:
        for k, averager in averagers(found, purpose, group, draws):
            for position, scenario in enumerate(scenarios):
                totals[k][position] += averager.totals(scenario)
                advance(1)
    summed = problem.total(
        [[(one.values, one.jacobian, one.weight) for one in row] for row in totals]
    )
    return [[mean_of(found, Totals(*parts)) for parts in row] for row in summed]


def margin_table(
    found: Estimate,
    keys: Sequence[dict[str, Any]],
    margins: Sequence[Margin],
    scale: str,
    conf_level: float,
    interval: str,
) -> pd.DataFrame:
    """A row for each key. Wald intervals are symmetric on `scale`: "logit", "log" or "identity"."""
    values = np.hstack([m.values for m in margins])
    jacobian = np.vstack([m.jacobian for m in margins])
    estimate, errors = values[0], std_errors(found.covariance, jacobian)
    df = found.df
    reach = critical_value(conf_level, df) * errors * np.array([[-1], [1]])
    with np.errstate(all="ignore"):
        if interval != "wald":
            bounds = bootstrap_interval(
                found, estimate, values[1:], jacobian, conf_level, interval
            ).T
        elif scale == "logit":
            inner = np.clip(estimate, 1e-300, 1 - 1e-16)
            bounds = special.expit(special.logit(inner) + reach / (inner * (1 - inner)))
        else:
            bounds = estimate * np.exp(reach / estimate) if scale == "log" else estimate + reach
        statistic = np.log(estimate) * estimate / errors if scale == "log" else estimate / errors
    tests = (
        {} if scale == "logit" else {"statistic": statistic, "p_value": two_sided_p(statistic, df)}
    )
    names = pd.DataFrame(keys)
    numbers = pd.DataFrame(
        {
            "estimate": estimate,
            "std_error": errors,
            **tests,
            "conf_low": bounds[0],
            "conf_high": bounds[1],
        }
    )
    return pd.concat([names, numbers], axis=1)


def interval_kind(found: Estimate, interval: str | None) -> str:
    interval = interval or ("percentile" if found.draws else "wald")
    if interval not in ("wald", "percentile", "bca"):
        raise DataError(f'interval must be "wald", "percentile" or "bca"; got {interval!r}.')
    return interval
