"""The choice models' declaration."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from jaxord.models.base.family import Bound, Family, Linear, Parameter, Parameters, Shared
from jaxord.models.base.spec import Random, Spec, Words
from jaxord.models.choice.probabilities import Shape, log_likelihoods

DISTRIBUTIONS = ("normal", "lognormal", "uniform", "triangular")


@dataclass(frozen=True)
class Choice(Spec):
    """`levels` counts the alternatives, and `nests` pairs each nest's name with their positions."""

    case: str
    alternative: str
    reference: int = 0
    panel: str = ""
    individual: tuple[str, ...] = ()
    """The predictors that describe the chooser, not an alternative."""
    nests: tuple[tuple[str, tuple[int, ...]], ...] = ()
    random: tuple[Random, ...] = ()
    correlated: bool = False
    draws: int = 0
    seed: int = 0

    name = "choice"
    ordered = False
    has_cases = True

    @classmethod
    def from_options(cls, levels: int, options: Mapping[str, Any]) -> Self:
        random = tuple(Random(*one) for one in options.get("random", ()))
        return super().from_options(levels, {**options, "random": random})

    @property
    def is_conditional(self) -> bool:
        return not self.nests and not self.random

    def conditional(self) -> Choice:
        """With no nests or random coefficients."""
        return Choice(self.levels, self.case, self.alternative, self.reference)

    @property
    def shape(self) -> Shape:
        has_parameter = tuple(len(members) > 1 for _, members in self.nests)
        distributions = tuple(one.distribution for one in self.random)
        return Shape(has_parameter, distributions, tuple(self.spread_entries()), self.levels)

    @cached_property
    def family(self) -> Family:
        parameters: dict[str, Parameters] = {"beta": Linear()}
        name, equation = "conditional logit", "P(j) ∝ exp(xj·β)"
        if nests := [f"lambda({nest})" for nest, members in self.nests if len(members) > 1]:
            parameters["nest"] = Shared(nests, [1.0] * len(nests), kind="nest")
            name = "nested logit"
            equation = "P(j) ∝ exp(xj·β/λm) (Σk in m exp(xk·β/λm))^(λm − 1), for j in nest m"
        if self.random:
            parameters["sd"] = self._spreads()
            name, equation = "mixed logit", "P(j | β) ∝ exp(xj·β), with β random"
        measure = "odds ratio" if self.is_conditional else None
        function = Bound(log_likelihoods, self.shape)
        return Family(name, function, parameters, equation=equation, ordered=False, measure=measure)

    def _spreads(self) -> Shared:
        names, starts, scales = [], [], []
        for row, column in self.spread_entries():
            own = self.random[row]
            names.append(self._spread_label(own.name, self.random[column].name))
            scales.append(1.0 if own.distribution == "lognormal" else own.scale)
            starts.append(0.5 / scales[-1] if row == column else 0.0)
        return Shared(names, starts, kind="sd", scales=scales)

    def _spread_label(self, row: str, column: str) -> str:
        return f"chol({row}, {column})" if self.correlated else f"sd({row})"

    def spread_entries(self) -> list[tuple[int, int]]:
        count = len(self.random)
        return [(i, j) for i in range(count) for j in range(0 if self.correlated else i, i + 1)]

    def positive(self, parameters: Sequence[Parameter]) -> list[int]:
        return [k for k, parameter in enumerate(parameters) if parameter.kind == "nest"]

    def cautions(self, parameters: Sequence[Parameter], values: np.ndarray) -> list[str]:
        return [
            f"{parameter.label} is {value:.3g}, outside (0, 1], so the model is not consistent "
            "with utility maximisation everywhere. Try other nests."
            for parameter, value in zip(parameters, values, strict=True)
            if parameter.kind == "nest" and not 0 < value <= 1
        ]

    @property
    def assumes_iia(self) -> bool:
        return self.is_conditional

    def labels_of(
        self, smaller: Spec, parameters: Sequence[Parameter], levels: Sequence[Any]
    ) -> set[str] | None:
        if not (isinstance(smaller, Choice) and self._extends(smaller)):
            return None
        if smaller.correlated or not self.correlated:
            return {parameter.label for parameter in parameters}
        diagonal = {self._spread_label(one.name, one.name) for one in smaller.random}
        return diagonal | {parameter.label for parameter in parameters if parameter.kind != "sd"}

    def _extends(self, smaller: Choice) -> bool:
        """Whether it keeps the smaller's reference, nests, panels, draws and distributions."""
        before, after = (
            {(one.name, one.distribution) for one in spec.random} for spec in (smaller, self)
        )
        same_draws = not smaller.random or (smaller.panel, smaller.draws) == (
            self.panel,
            self.draws,
        )
        same_nests = smaller.nests in ((), self.nests)
        return before <= after and same_draws and same_nests and smaller.reference == self.reference

    def varies_by_alternative(self, variable: str) -> bool:
        return variable not in self.individual

    def direction(self, levels: Sequence[Any], as_ratio: bool) -> str:
        return "the alternative is chosen more often"

    def facts(self, levels: Sequence[Any]) -> list[tuple[str, str]]:
        terms = ", ".join(f"{one.name} {one.distribution}" for one in self.random)
        draws = f"{terms}; {self.draws:,} Sobol draws per {self.panel or self.case}"
        nests = [f"{name}: {', '.join(str(levels[k]) for k in at)}" for name, at in self.nests]
        return [("Random", draws if terms else ""), ("Nests", "; ".join(nests))]

    def event(self, words: Words) -> str:
        if words.parameter.level is None:
            return "choosing an alternative rather than any given other"
        return f"choosing {words.parameter.level} rather than {words.levels[self.reference]}"

    def slope_clause(self, words: Words) -> str:
        if self.is_conditional:
            return f"the odds of {self.event(words)} are multiplied by {words.figure(1)}"
        parameter, changes = words.parameter, "changes by"
        for one in self.random:
            if one.column == parameter.column and one.distribution == "lognormal":
                changes = "changes by an amount whose logarithm averages"
            elif one.column == parameter.column:
                changes = "changes on average by"
        whose = "an alternative" if parameter.level is None else parameter.level
        return f"the utility of {whose} {changes} {words.figure(None)}"

    def intercept_clause(self, words: Words) -> str:
        if self.is_conditional:
            return f"the odds of {self.event(words)} are {words.figure(1)}"
        return (
            f"the utility of {words.parameter.level} exceeds that of "
            f"{words.levels[self.reference]} by {words.figure(None)}"
        )

    def sentence(self, words: Words) -> str | None:
        meaning = {
            "nest": "at 1 the nest's alternatives are independent, and nearer 0 they are closer "
            "substitutes",
            "sd": "it describes how much that coefficient varies between people",
        }.get(words.parameter.kind)
        return meaning and f"{words.parameter.label} is {words.figure(None)}: {meaning}."
