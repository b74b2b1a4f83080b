"""Probabilities in a choice model: for each row of long data, and totalled over cases."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from jaxord.data.samples.cases import Cases, find_cases, whole_cases
from jaxord.data.samples.screening import complete_rows
from jaxord.data.source import Source
from jaxord.data.values import distinct, locate
from jaxord.errors import DataError, warn
from jaxord.estimation.estimate import Estimate
from jaxord.estimation.grouped.choice import LongRows, long_matrix, on_cases
from jaxord.estimation.grouped.mixing import choice_of
from jaxord.estimation.identification.estimability import NOT_ESTIMABLE, unsupported
from jaxord.inference.effects.averaging import Averager, Scenario, Totals, with_values
from jaxord.messages import listed, nearest
from jaxord.models.choice.probabilities import alternative_probabilities, place_probabilities
from jaxord.models.choice.spec import Choice


def choice_spec(fit: Estimate, purpose: str = "This function") -> Choice:
    if not fit.model.spec.has_cases:
        raise fit.refuse(purpose, "it concerns jo.choice.")
    return choice_of(fit.model)


def complete_cases(
    fit: Estimate, source: Source, extra: tuple[str, ...] = ()
) -> tuple[pd.DataFrame, np.ndarray]:
    """New long data's rows in cases with nothing missing, and their mask."""
    spec = choice_spec(fit)
    frame = source.frame([spec.case, spec.alternative, *fit.model.coding.variables, *extra])
    frame = fit.model.coding.as_fitted(frame)
    keep = whole_cases(frame[spec.case], complete_rows(frame), np.ones(len(frame), bool))
    if not keep.any():
        raise DataError("The data has no case without missing values.")
    return frame[keep], keep


def with_new_alternatives(fit: Estimate, frame: pd.DataFrame) -> Estimate:
    """`fit` with any that `frame` adds, if nothing but its attributes describes an alternative."""
    model, spec = fit.model, choice_spec(fit)
    *factors, which = model.coding.factors
    present = distinct(frame[spec.alternative])[1]
    new = [
        one for one, k in zip(present, locate(present, which.levels or ()), strict=True) if k < 0
    ]
    if not new:
        return fit
    if spec.nests or any(one.level is not None for one in model.coding.columns):
        raise DataError(
            f"{spec.alternative} has {listed(new)}, which the fit never saw and has no constant, "
            f"slope or nest for.{nearest(new[0], which.levels or ())} To predict a new "
            "alternative, fit with constants=False, and with no individual= or nests=."
        )
    which = replace(which, levels=(*(which.levels or ()), *new))
    coding = replace(model.coding, factors=(*factors, which))
    levels = (*model.levels, *new)
    spec = replace(spec, levels=len(levels))
    return replace(fit, model=replace(model, spec=spec, coding=coding, levels=levels))


def long_rows(fit: Estimate, frame: pd.DataFrame, cases: Cases | None = None) -> LongRows:
    coding, spec = fit.model.coding, choice_spec(fit)
    values = coding.values(frame)
    alternative = values[-1][0]
    cases = cases or find_cases(frame[spec.case], alternative, fit.model.levels)
    return LongRows(
        long_matrix(coding, values, len(frame)), cases, alternative, np.zeros(len(frame), bool)
    )


def unsupported_rows(fit: Estimate, frame: pd.DataFrame, cases: Cases) -> np.ndarray:
    """The rows of cases whose probabilities are not estimable."""
    coding = fit.model.coding
    if not coding.aliases:
        return np.zeros(len(frame), bool)
    broken = unsupported(coding, coding.values(frame), len(frame), cases.first_rows[cases.case])
    return np.asarray(np.bincount(cases.case, broken)[cases.case] > 0)


def predict_choices(fit: Estimate, data: Any, kind: str) -> pd.DataFrame | pd.Series:
    """Probabilities or utilities for each row, on the input's index; or the likeliest by case."""
    if data is None:
        sample = fit.rows("predict() without data").problem.sample
        source, frame, keep = sample.source, sample.frame, sample.used
    else:
        source = Source(data)
        frame, keep = complete_cases(fit, source)
        fit = with_new_alternatives(fit, frame)
    rows, model = long_rows(fit, frame), fit.model
    count, values = len(rows.cases.ids), np.full(len(keep), np.nan)
    if kind == "linear":
        if any(one.distribution == "lognormal" for one in choice_spec(fit).random):
            raise fit.refuse('kind="linear"', "a lognormal coefficient does not enter linearly.")
        weights = {
            p.column: value
            for p, value in zip(model.layout.parameters, fit.params, strict=True)
            if p.column
        }
        weights |= {} if model.coding.offset is None else {model.coding.offset: 1.0}
        values[keep] = sum(
            w * (rows.x[k] + model.coding.columns[k].centre) for k, w in weights.items()
        )
    else:
        cases = on_cases(
            model, place_probabilities, rows, np.arange(count), np.ones(count), fit.placement
        )
        values[keep] = _by_row(cases.pieces(fit.full), rows.cases)
    if (unknown := unsupported_rows(fit, frame, rows.cases)).any():
        warn(f"The prediction for {unknown.sum():,} rows {NOT_ESTIMABLE}. It is NaN.")
        values[np.flatnonzero(keep)[unknown]] = np.nan
    if kind == "level":
        best = pd.Series(values[keep]).fillna(0).groupby(rows.cases.case).idxmax().to_numpy()
        codes = np.where(unknown[best], -1, rows.alternative[best])
        return pd.Series(
            pd.Categorical.from_codes(codes, list(model.levels)),
            rows.cases.ids,
            name=fit.summary.outcome,
        )
    return pd.Series(
        values, source.data.index if isinstance(source.data, pd.DataFrame) else None, name=kind
    )


def _by_row(pieces: Iterator[tuple[np.ndarray, np.ndarray]], cases: Cases) -> np.ndarray:
    """From some cases at a time, with their values as cases × places."""
    sizes = np.bincount(cases.case)
    starts, in_order = np.cumsum(sizes) - sizes, np.empty(len(cases.case))
    for units, values in pieces:
        places = np.arange(values.shape[1])
        filled = places < sizes[units, None]
        in_order[(starts[units, None] + places)[filled]] = values[filled]
    return np.asarray(in_order[starts[cases.case] + cases.place])


class CaseAverager(Averager):
    """`frame` is long, and `weights` has a value for each of its cases, in order of name."""

    def __init__(
        self, fit: Estimate, frame: pd.DataFrame, weights: np.ndarray, draws: bool
    ) -> None:
        super().__init__(fit, frame, weights, draws)
        self.rows = long_rows(fit, frame)

    @classmethod
    def by_group(
        cls, fit: Estimate, group: np.ndarray | None, draws: bool
    ) -> Iterator[tuple[int, Any, Averager]]:
        problem: Any = fit.problem
        sample, cases = problem.sample, problem.rows.cases
        group = np.zeros(len(sample.frame), int) if group is None else group
        if (group != group[cases.first_rows][cases.case]).any():
            raise DataError("by= must be the same in all the rows of a case.")
        for k in np.unique(group[group >= 0]):
            own = np.flatnonzero(group[cases.first_rows] == k)
            yield int(k), own, cls(fit, sample.frame[group == k], sample.weights[own], draws)

    def moving(self, scenario: Scenario) -> np.ndarray | float:
        return (
            1.0 if scenario.alternative is None else self.rows.alternative == scenario.alternative
        )

    def per_unit(self, values: np.ndarray) -> np.ndarray:
        """A case counts if all its rows do, and moves as far as the row that moves farthest."""
        by_case = pd.Series(values).groupby(self.rows.cases.case)
        return np.asarray(by_case.all() if values.dtype == bool else by_case.max())

    def totals(self, scenario: Scenario) -> Totals:
        if scenario.alternative is None or scenario.variable is not None:
            return super().totals(scenario)
        name, value = list(scenario.at.items())[-1]  # the factor that is set for one alternative
        column = (
            self.frame[name]
            .astype(object)
            .mask(self.rows.alternative == scenario.alternative, value)
        )
        return self.recoded_totals({**scenario.at, name: column.infer_objects()}, self.weights)

    def recoded_totals(self, at: Mapping[str, Any], weights: np.ndarray) -> Totals:
        frame = with_values(self.frame, at) if at else self.frame
        rows = long_rows(self.fit, frame, self.rows.cases) if at else self.rows
        rows = replace(rows, alternative=self.rows.alternative)
        shares = on_cases(
            self.fit.model,
            alternative_probabilities,
            rows,
            np.arange(len(weights)),
            weights,
            self.fit.placement,
        )
        if self.by_unit:
            values = shares.each(self.params[0]) * weights[:, None]
            return Totals(values, np.empty(0), self.summed(weights))
        totals, jacobians = zip(*map(shares.totals, self.params), strict=True)
        unknown = unsupported_rows(self.fit, frame, self.rows.cases).any()
        return Totals(np.array(totals), jacobians[0], self.summed(weights)).unless(unknown)
