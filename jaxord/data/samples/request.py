"""What a fit asks of the data."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from jaxord.data.formulas.allowlist import refuse_unlisted
from jaxord.data.formulas.comparisons import as_held, resolved
from jaxord.data.formulas.parsing import Expression, Term, scored_variables, variables_of
from jaxord.data.formulas.transforms import outside_names
from jaxord.data.source import Source
from jaxord.data.surveys.design import SurveyDesign
from jaxord.data.values import native
from jaxord.errors import DataError


def is_asymptotic(inference: Any) -> bool:
    if not isinstance(inference, str) or inference not in ("calibrated", "asymptotic"):
        raise DataError(f'inference must be "calibrated" or "asymptotic"; got {inference!r}.')
    return inference == "asymptotic"


@dataclass(frozen=True)
class Request:
    """Parsed formulas, and the options that name columns or choose rows."""

    outcome: Expression
    formulas: Mapping[str, tuple[Term, ...]]
    ordered: bool = False
    levels: Any = None
    base: Mapping[str, Any] | None = None
    freq_weights: str | None = None
    sampling_weights: str | None = None
    design: SurveyDesign | None = None
    subset: Any = None
    cluster: str | None = None
    robust: bool = False
    offset: str | None = None
    asymptotic: bool = False
    """Whether large-sample tests and intervals are kept however few the data are."""
    groups: tuple[str, ...] = ()
    """Columns that tie rows into larger units."""
    keeps_empty_levels: bool = False
    """Whether a stated level with no rows keeps its place, as no parameter belongs to it."""
    alternative: str | None = None
    """In a choice model, the column of alternatives."""
    context: Mapping[str, Any] = field(default_factory=dict)

    @property
    def weights(self) -> str | None:
        return self.design.weights if self.design else self.freq_weights or self.sampling_weights

    @property
    def expressions(self) -> list[Expression]:
        return list(
            dict.fromkeys(f for terms in self.formulas.values() for term in terms for f in term)
        )

    @property
    def predictors(self) -> list[str]:
        """The columns that the design matrix is made from."""
        terms = [term for terms in self.formulas.values() for term in terms]
        return list(dict.fromkeys([*variables_of(terms), *filter(None, [self.offset])]))

    @property
    def auxiliary(self) -> list[str]:
        """The other columns that each row must have."""
        return list(dict.fromkeys(filter(None, [self.weights, self.cluster, *self.groups])))

    @property
    def needed(self) -> list[str]:
        return list(dict.fromkeys([*self.outcome.variables, *self.predictors, *self.auxiliary]))

    @property
    def scored(self) -> set[str]:
        """The columns in which a non-answer is missing, and not a group of its own."""
        return {*self.outcome.variables, *scored_variables(self.expressions)}

    def resolved(self, source: Source) -> Request:
        """Checked, and with each value that it names spelt as the data spell it."""
        self._check(source)
        formulas = {
            name: tuple(tuple(resolved(factor, source) for factor in term) for term in terms)
            for name, terms in self.formulas.items()
        }
        levels = self.levels
        if isinstance(levels, str | set | frozenset) or not (levels is None or np.iterable(levels)):
            raise DataError(
                f"levels must be a list, lowest first, or a dict from code to label: {levels!r}."
            )
        if levels is not None and (name := self.leveled):
            held = as_held(source, name, [native(level) for level in levels])
            levels = (
                dict(zip(held, levels.values(), strict=True))
                if isinstance(levels, Mapping)
                else held
            )
        return replace(
            self, outcome=resolved(self.outcome, source), formulas=formulas, levels=levels
        )

    @property
    def leveled(self) -> str | None:
        """The column whose values `levels` names."""
        if self.alternative is not None:
            return self.alternative
        return self.outcome.variables[0] if self.outcome.is_groups else None

    def _check(self, source: Source) -> None:
        """Refuse options that clash, and names that the data lacks."""
        if self.design is not None and not isinstance(self.design, SurveyDesign):
            raise TypeError(f"design must be a jo.SurveyDesign, not {type(self.design).__name__}.")
        if self.base is not None and not isinstance(self.base, Mapping):
            raise TypeError('base must be a dict, as in base={"race": "White"}.')
        for role in ("freq_weights", "sampling_weights", "cluster", "offset"):
            if getattr(self, role) is not None:
                source.require([getattr(self, role)], role)
        given = [n for n in ("freq_weights", "sampling_weights", "design") if getattr(self, n)]
        if len(given) > 1:
            raise DataError(f"Give {given[0]} or {given[1]}, not both.")
        if self.design and self.cluster:
            raise DataError("Give cluster or design, not both: the design's psu= is the cluster.")
        if self.design:
            source.require(self.design.columns(source.columns), "design")
        for expression in (self.outcome, *self.expressions):
            names = outside_names(expression, self.context, source.columns)
            if source.streamed or source.sharded:
                refuse_unlisted(expression, "streamed", names)
        source.require(self.needed)
