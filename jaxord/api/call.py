"""A `Call`: what the user asked for. It is run to get an estimate, and kept for `update`."""

from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from jaxord import progress
from jaxord.api.choice_call import pose_choices
from jaxord.api.options import caller_names, check_combination, check_names, one_of, settled
from jaxord.data.coding import Coding
from jaxord.data.formula import Term, parse_model, parse_terms
from jaxord.data.names import as_list, listed
from jaxord.data.request import Request, is_asymptotic
from jaxord.data.sample import Sample
from jaxord.data.source import Source
from jaxord.data.transforms import outside_names
from jaxord.engine.devices import choose
from jaxord.errors import DataError, warn
from jaxord.estimation.clustered import FEWEST_POINTS, with_enough_points, with_groups
from jaxord.estimation.estimate import Estimate
from jaxord.estimation.family_check import check_family
from jaxord.estimation.fitting import estimate, prepare, together
from jaxord.estimation.model import Model
from jaxord.estimation.problem import Problem, pose_rows
from jaxord.families.catalogue import Spec
from jaxord.families.links import LINKS
from jaxord.families.protocol import MAIN, Family, Linear
from jaxord.inference.parallel import autofit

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
_STRUCTURES = ("flexible", "equidistant", "symmetric")
_SIDE_FORMULAS = ("scale", "individual")


@dataclass(frozen=True, eq=False)
class Call:
    """`model` is the front door's name; `context` has the caller's functions that formulas use."""

    model: str
    formula: str
    source: Source
    options: Mapping[str, Any]
    family: Family | None = None
    context: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        object.__setattr__(self, "options", settled(self.options))

    def formulas(self) -> dict[str, tuple[Term, ...]]:
        return {MAIN: parse_model(self.formula, self.source.columns)[1], **self._side_formulas()}

    def run(self) -> tuple[Estimate, "Call"]:
        """The estimate, and this call with all that it needs to be run again."""
        with together(self.source), progress.showing(self.options.get("progress")):
            problem, notes = self.pose()
            found = estimate(problem)
            if _is_auto(self.options.get("nonparallel")):
                found = autofit(found)
            if problem.model.spec.points and not self.options.get("points"):
                found = with_enough_points(found)
            found = replace(found, notes=tuple(dict.fromkeys((*notes, *found.notes))))
        for note in found.notes:
            warn(note)
        return found, replace(self, context=problem.sample.request.context)

    def pose(self) -> tuple[Problem, list[str]]:
        """The problem to solve, with warnings about the data."""
        options = self.options
        check_names(self.model, options)
        check_combination(self.model, options)
        spec, placement = self._spec(), choose(options.get("device"))
        request = self._request()
        if self.model == "choice":
            return pose_choices(self.formula, self.source, request, options, placement)
        sample, coding, matrices, notes = prepare(self.source, request, placement)
        model = Model(self._completed(spec, sample, coding), coding, sample.levels, self.formula)
        problem = pose_rows(model, sample, matrices)
        if self.family is not None:
            check_family(problem)
        if options.get("random_intercept"):
            problem = with_groups(problem, options.get("points") or FEWEST_POINTS)
        return replace(problem, allows_crossing=options.get("crossing") == "allow"), notes

    def _spec(self) -> Spec:
        options = self.options
        staged = self.model == "continuation_ratio"
        return Spec(
            "custom" if self.family else self.model,
            link=one_of("link", options.get("link", "logit"), list(LINKS)),
            thresholds=one_of("thresholds", options.get("thresholds", "flexible"), _STRUCTURES),
            against=one_of("against", options["against"], ["lower", "higher"]) if staged else "",
            firth=bool(options.get("penalty")),
            custom=self.family,
        )

    def _request(self) -> Request:
        options, columns = self.options, self.source.columns
        outcome, formulas = parse_model(self.formula, columns)[0], self.formulas()
        groups = [
            options.get(name) for name in ("random_intercept", "case", "alternative", "panel")
        ]
        ordered = (
            self.family.ordered if self.family else self.model not in ("multinomial", "choice")
        )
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

    def _completed(self, spec: Spec, sample: Sample, coding: Coding) -> Spec:
        """`spec` with the options that refer to the data's levels and terms."""
        reference = self.options.get("reference")
        wanted = self.options.get("nonparallel")
        if wanted is True or _is_auto(wanted):
            nonparallel = tuple(coding.terms())
        elif wanted is None or wanted is False or np.iterable(wanted):
            nonparallel = coding.find_terms(as_list(wanted or None), "nonparallel")
        else:
            raise DataError(f'nonparallel must be a list of terms, True or "auto"; got {wanted!r}.')
        spec = replace(
            spec,
            nonparallel=nonparallel if len(sample.levels) > 2 else (),
            scaled=bool(coding.formulas.get("scale")) and self.family is None,
            reference=0
            if reference is None
            else sample.position_of(reference, "the outcome (reference=)"),
        )
        _refuse_unidentified(spec, coding, sample)
        return spec


def _is_auto(nonparallel: Any) -> bool:
    return isinstance(nonparallel, str) and nonparallel == "auto"


def _refuse_unidentified(spec: Spec, coding: Coding, sample: Sample) -> None:
    if spec.thresholds != "flexible" and sample.census.empty_levels:
        raise DataError(
            f"thresholds={spec.thresholds!r} spaces the levels, and "
            f"{listed(sample.census.empty_levels)} has no rows. Leave it out of levels= if the "
            "others should be spaced without it."
        )
    for alias in coding.aliases:
        term = coding.columns[alias.column].term
        held = {coding.columns[k].term for k, _ in alias.combination} - set(spec.nonparallel)
        if alias.formula == MAIN and term in spec.nonparallel and held:
            raise DataError(
                f"{term!r} determines {listed(sorted(held))}, so one cannot be nonparallel without "
                "the other. Free both, or drop one."
            )
    if spec.name == "stereotype" and len(sample.levels) > 2 and not coding.terms():
        raise DataError(
            "The stereotype model's scores are not identified without a predictor. Add one."
        )
    if spec.scaled and len(sample.levels) == 2 and not coding.terms():
        raise DataError(
            "With two levels, scale= is not identified without a predictor in the main formula."
        )
