"""What a fit asks of the data."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from jaxord.data.allowlist import refuse_unlisted
from jaxord.data.formula import Expression, Term, variables_of
from jaxord.data.source import Source
from jaxord.data.survey import SurveyDesign
from jaxord.data.transforms import outside_names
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
    def carried(self) -> list[str]:
        """The other columns that each row must have."""
        return list(dict.fromkeys(filter(None, [self.weights, self.cluster, *self.groups])))

    @property
    def needed(self) -> list[str]:
        return list(dict.fromkeys([*self.outcome.variables, *self.predictors, *self.carried]))

    def check(self, source: Source) -> None:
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
