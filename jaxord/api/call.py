"""A `Call`: what the user asked for. It is run to get an estimate, and kept for `update`."""

from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from jaxord import progress
from jaxord.api.choice_call import set_up_choices
from jaxord.api.front_doors import check_names
from jaxord.api.options import caller_names, check_combination, settled
from jaxord.data.formulas.coding import Coding
from jaxord.data.formulas.parsing import Term, parse_model, parse_terms
from jaxord.data.formulas.transforms import outside_names
from jaxord.data.samples.request import Request, is_asymptotic
from jaxord.data.samples.sample import Sample
from jaxord.data.source import Source
from jaxord.engine.execution.devices import choose
from jaxord.errors import DataError, warn
from jaxord.estimation.estimate import Estimate
from jaxord.estimation.estimators import ESTIMATORS
from jaxord.estimation.family_check import check_family
from jaxord.estimation.fitting import fit_problem, prepare, together
from jaxord.estimation.grouped.random_intercept import (
    FEWEST_POINTS,
    with_enough_points,
    with_groups,
)
from jaxord.estimation.model import Model
from jaxord.estimation.problem import Problem, rows_problem
from jaxord.estimation.shifts import with_shift_declared
from jaxord.inference.parallel.omnibus import autofit
from jaxord.messages import as_list, listed
from jaxord.models.base.family import MAIN, Family, Linear
from jaxord.models.base.spec import Spec
from jaxord.models.random_intercept import RandomIntercept

_DATA_OPTIONS = (
    "levels",
    "base",
    "freq_weights",
    "sampling_weights",
    "design",
    "subset",
    "cluster",
    "offset",
)
_SIDE_FORMULAS = ("scale", "individual")


@dataclass(frozen=True, eq=False)
class Call:
    """`context` has the caller's functions that the formulas use."""

    model: type[Spec]
    formula: str
    source: Source
    options: Mapping[str, Any]
    family: Family | None = None
    context: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        object.__setattr__(self, "options", settled(self.options))

    def formulas(self) -> dict[str, tuple[Term, ...]]:
        return {MAIN: parse_model(self.formula, self.source.columns)[1], **self._side_formulas()}

    def run(self) -> tuple[Estimate, Call]:
        """The estimate, and this call with all that it needs to be run again."""
        with together(self.source), progress.showing(self.options.get("progress")):
            problem, notes = self.set_up()
            fit = fit_problem(problem)
            if _is_auto(self.options.get("nonparallel")):
                fit = autofit(fit)
            if problem.model.latent and not self.options.get("points"):
                fit = with_enough_points(fit)
            fit = replace(fit, notes=tuple(dict.fromkeys((*notes, *fit.notes))))
        for note in fit.notes:
            warn(note)
        return fit, replace(self, context=problem.sample.request.context)

    def set_up(self) -> tuple[Problem, list[str]]:
        """The problem to solve, with warnings about the data."""
        options = self.options
        check_names(self.model, options)
        check_combination(self.model, options)
        placement, request = choose(options.get("device")), self._request()
        if self.model.has_cases:
            return set_up_choices(self.formula, self.source, request, options, placement)
        sample, coding, matrices, notes = prepare(self.source, request, placement)
        estimator = ESTIMATORS[options.get("penalty") or ""]
        model = Model(self._spec(sample, coding), coding, sample.levels, self.formula, estimator)
        problem = rows_problem(model, sample, matrices)
        if self.family is not None:
            check_family(problem)
        if options.get("random_intercept"):
            problem = with_groups(problem, RandomIntercept(options.get("points") or FEWEST_POINTS))
        return problem, notes

    def _request(self) -> Request:
        options, columns = self.options, self.source.columns
        outcome, formulas = parse_model(self.formula, columns)[0], self.formulas()
        groups = [
            options.get(name) for name in ("random_intercept", "case", "alternative", "panel")
        ]
        ordered = self.family.ordered if self.family else self.model.ordered
        passed: dict[str, Any] = {name: options.get(name) for name in _DATA_OPTIONS}
        passed |= {"robust": bool(options.get("robust")), "groups": tuple(filter(None, groups))}
        passed["keeps_empty_levels"] = (
            self.family is not None and not self.family.has_level_parameters
        )
        passed["asymptotic"] = is_asymptotic(options.get("inference", "calibrated"))
        request = Request(
            outcome, formulas, ordered, alternative=options.get("alternative"), **passed
        )
        known, context = ChainMap(dict(self.context), caller_names()), {}
        for expression in (outcome, *request.expressions):
            context.update(outside_names(expression, known, columns))
        return replace(request, context=context)

    def _side_formulas(self) -> dict[str, tuple[Term, ...]]:
        given = {
            name: self.options[name]
            for name in _SIDE_FORMULAS
            if self.options.get(name) is not None
        }
        if self.family is not None:
            given = dict(self.options.get("formulas") or {})
            wanted = {
                d.formula for d in self.family.parameters.values() if isinstance(d, Linear)
            } - {MAIN, None}
            if wanted != given.keys():
                raise DataError(
                    "The family needs formulas= for "
                    f"{listed(sorted(map(str, wanted))) or 'nothing'}, but got "
                    f"{listed(given) or 'none'}."
                )
        return {name: parse_terms(text, self.source.columns) for name, text in given.items()}

    def _spec(self, sample: Sample, coding: Coding) -> Spec:
        """The model, with the options that name levels and terms put in the data's own terms."""
        reference = self.options.get("reference")
        wanted = self.options.get("nonparallel")
        if wanted is True or _is_auto(wanted):
            nonparallel = tuple(coding.terms())
        elif wanted is None or wanted is False or np.iterable(wanted):
            nonparallel = coding.find_terms(as_list(wanted or None), "nonparallel")
        else:
            raise DataError(f'nonparallel must be a list of terms, True or "auto"; got {wanted!r}.')
        resolved = {
            "nonparallel": nonparallel if len(sample.levels) > 2 else (),
            "scale": bool(coding.formulas.get("scale")),
            "reference": 0,
            "declared": self.family and with_shift_declared(self.family, len(sample.levels)),
        }
        if reference is not None:
            resolved["reference"] = sample.position_of(reference, "the outcome (reference=)")
        spec = self.model.from_options(len(sample.levels), {**self.options, **resolved})
        spec.check(bool(coding.terms()), sample.summary.empty_levels)
        _refuse_aliased_slopes(spec, coding)
        return spec


def _is_auto(nonparallel: Any) -> bool:
    return isinstance(nonparallel, str) and nonparallel == "auto"


def _refuse_aliased_slopes(spec: Spec, coding: Coding) -> None:
    for alias in coding.aliases:
        term = coding.columns[alias.column].term
        held = {coding.columns[k].term for k, _ in alias.combination} - set(spec.nonparallel)
        if alias.formula == MAIN and term in spec.nonparallel and held:
            raise DataError(
                f"{term!r} determines {listed(sorted(held))}, so one cannot be nonparallel without "
                "the other. Free both, or drop one."
            )
