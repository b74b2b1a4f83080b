"""An `Analysis`: the call that a user would make on one run's data, and what is read from it."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from jaxord.api.call import Call
from jaxord.api.front_doors import own_options
from jaxord.api.studies.answers import BRANT, FIELDS, Answers, Cause
from jaxord.api.studies.assumed import model_of, refuse_weights, require_options
from jaxord.api.studies.meanings import is_rescaled, recoded
from jaxord.api.studies.population import Population
from jaxord.api.updating import updated
from jaxord.data.formulas.parsing import parse_model
from jaxord.data.source import Source
from jaxord.data.values import as_numbers
from jaxord.errors import ConvergenceError, DataError, FitWarning, SeparationError
from jaxord.estimation.estimate import Estimate
from jaxord.estimation.fitting import fit_problem, frame_problem
from jaxord.estimation.model import Model
from jaxord.estimation.problem import Problem
from jaxord.inference.parallel.brant import brant, require_brant_test
from jaxord.inference.parallel.unconstrained import parallel_terms
from jaxord.inference.parameters.coefficients import tidy
from jaxord.inference.parameters.terms import term_tests

_INHERITED = (
    *("base", "offset", "penalty", "cluster", "robust", "random_intercept", "points"),
    *("inference", "device"),
)


@dataclass(frozen=True)
class Question:
    """Each term's `test`, or if there is none, each parameter's estimate."""

    test: str | None
    alpha: float
    brant: bool


@dataclass(frozen=True, eq=False)
class Analysis:
    """`problem` is the call's on example rows. A loaded fit has no call, and is its own model."""

    population: Population
    call: Call | None
    problem: Problem
    question: Question

    @property
    def model(self) -> Model:
        return self.problem.model

    @cached_property
    def names(self) -> list[str]:
        terms, labels = list(self.model.coding.containing_terms()), self.model.layout.labels
        return (terms if self.question.test else labels) + [BRANT] * self.question.brant

    def hypothesis(self, place: int) -> str:
        """What the test of a term, or Brant's, would reject."""
        if self.question.brant and place == len(self.names) - 1:
            return "the slopes are equal at every cutpoint"
        term, layout = self.names[place], self.model.layout
        equation = " = ".join([*(layout.labels[k] for k in layout.where(variable=term)), "0"])
        above = self.model.coding.containing_terms()[term]
        return f"{equation}, in the model without {' and '.join(above)}" if above else equation

    def record(self, data: pd.DataFrame, answers: Answers, run: int) -> None:
        """Analyse one run's `data`."""
        values, causes = answers.values[run], answers.causes[run]
        own = slice(len(self.names) - self.question.brant)
        try:
            with warnings.catch_warnings(action="ignore", category=FitWarning):
                fit = self._fitted(data)
                read = self._terms if self.question.test else self._parameters
                values[own], causes[own] = read(fit, self.names[own])
                if self.question.brant:
                    values[-1, -1] = brant(fit).p_value.iloc[0]
                    causes[-1] = _cause_in(fit) if np.isnan(values[-1, -1]) else Cause.NONE
        except (ConvergenceError, DataError) as error:
            causes[np.isnan(values).all(1) & (causes == Cause.NONE)] = _cause_of(error)
            if isinstance(error, DataError) and not answers.refusals:
                answers.refusals.append(str(error))

    def _fitted(self, data: pd.DataFrame) -> Estimate:
        if self.call is not None:
            return replace(self.call, source=Source(data)).run()[0]
        y = data[self.population.truth.summary.outcome].cat.codes.to_numpy(np.int32)
        if len(np.unique(y)) < len(self.model.levels):
            raise DataError("A loaded model cannot be refitted to a run that lacks a level.")
        return fit_problem(frame_problem(self.model, data, y, self.problem.placement))

    def _terms(self, fit: Estimate, names: list[str]) -> tuple[np.ndarray, np.ndarray]:
        tests = term_tests(fit, self.question.test)
        is_absent = ~pd.Index(names).isin(tests.index[tests["df"] != 0])
        values = np.full((len(names), len(FIELDS)), np.nan)
        values[:, -1] = tests.p_value.reindex(names)
        causes = np.where(is_absent, Cause.EMPTY_GROUP, _cause_in(fit))
        return values, np.where(np.isnan(values[:, -1]), causes, Cause.NONE)

    def _parameters(self, fit: Estimate, names: list[str]) -> tuple[np.ndarray, np.ndarray]:
        table = tidy(fit, conf_level=1 - self.question.alpha).set_axis(fit.model.layout.labels)
        table = table[table.estimable] if "estimable" in table else table
        is_absent, parameters = ~pd.Index(names).isin(table.index), self.model.layout.parameters
        values = table[FIELDS].reindex(names).to_numpy(float, copy=True)
        lacks_a_level = len(fit.model.levels) < len(self.model.levels)
        is_of_a_level = np.array([one.level is not None for one in parameters])
        is_sd = np.array([one.kind == "sd" for one in parameters])
        is_moved = is_rescaled(self.model, fit.model)
        conditions = {
            Cause.EMPTY_LEVEL: (is_absent & is_of_a_level & lacks_a_level) | is_moved,
            Cause.EMPTY_GROUP: is_absent | recoded(self.model, fit.model.coding),
            Cause.SEPARATION: ~np.isfinite(values[:, 0]),
            Cause.NO_VARIANCE: np.isnan(values[:, 2]) & ~is_sd,
        }
        causes = np.select(list(conditions.values()), list(conditions))
        values[causes != Cause.NONE] = np.nan
        return values, causes


def _cause_in(fit: Estimate) -> Cause:
    return Cause.SEPARATION if fit.diverging.any() else Cause.NO_VARIANCE


def _cause_of(error: Exception) -> Cause:
    if isinstance(error, SeparationError):
        return Cause.SEPARATION
    return Cause.REFUSED if isinstance(error, DataError) else Cause.NO_CONVERGENCE


def analysis(
    population: Population, n: int, changes: Mapping[str, Any], question: Question
) -> Analysis:
    """The truth's own, with `changes`. A call that no data could satisfy is refused here."""
    truth, frame = population.truth, population.predictors.examples(n)
    levels, call = len(truth.model.levels), None
    if n < 2 * levels:
        raise DataError(f"n = {n} is too few for {levels} levels.")
    y = np.random.default_rng(0).permutation(len(frame)).astype(np.int32) % levels
    if population.call is not None:
        call = _changed(population, Source(population.with_outcome(frame, y)), dict(changes))
        problem = call.set_up()[0]
        call = replace(call, context=problem.sample.request.context)
    elif changes:
        raise DataError(
            "Fitting another model in a simulation needs the original fit, not a loaded or "
            "pooled one."
        )
    else:
        problem = frame_problem(truth.model, frame, y, truth.placement)
    if question.brant:
        require_brant_test(replace(truth, model=problem.model), "brant=True")
        parallel_terms(replace(truth, model=problem.model), "brant=True")
    if question.test and not problem.model.coding.containing_terms():
        raise DataError(f"The analysis {problem.model.formula!r} has no term to test.")
    return Analysis(population, call, problem, question)


def _changed(population: Population, source: Source, changes: dict[str, Any]) -> Call:
    call, truth = population.call, population.truth
    assert call is not None
    refuse_weights(changes)
    if "data" in changes:
        raise DataError("All analyses share their runs, so data= belongs to the study itself.")
    spec, family = call.model, call.family
    if "model" in changes:
        spec, family = model_of(changes.pop("model"))
    names = {*_INHERITED, *own_options(spec)}
    kept = {name: value for name, value in call.options.items() if name in names}
    if "nonparallel" in kept:
        kept["nonparallel"] = list(truth.model.spec.nonparallel)
    if kept.get("reference") is not None:  # it may have been given as a code
        kept["reference"] = truth.model.levels[truth.model.spec.reference]
    if not changes.get("random_intercept", True):
        kept.pop("points", None)
    # A run's outcome is a column, even if the pilot's was an expression.
    left, right = call.formula.split("~", 1)
    own = Call(spec, f"`{truth.summary.outcome}` ~{right}", source, kept, family, call.context)
    formula = changes.pop("formula", None)
    if formula is not None:
        sides = formula.split("~", 1)
        is_the_same = len(sides) == 1 or "".join(sides[0].split()) == "".join(left.split())
        formula = f"~{sides[-1]}" if is_the_same else formula
    changed = updated(own, formula, changes)
    require_options(spec, changed.options)
    is_expression = not parse_model(changed.formula, source.columns)[0].is_column
    if is_expression and _recodes(call.options.get("levels")):
        raise DataError(
            f"The pilot's levels= renames or reorders its outcome, so {formula!r} could mean the "
            "codes or the levels. Recode the outcome with jo.recode, and fit the pilot to that."
        )
    return changed


def _recodes(levels: Any) -> bool:
    if levels is None or isinstance(levels, Mapping):
        return levels is not None
    return bool((np.diff(as_numbers(list(levels))) < 0).any())
