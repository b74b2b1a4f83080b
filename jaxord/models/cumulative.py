"""The cumulative model: P(Y ≤ k) = F((θk − xβ) / exp(zγ)).

See McCullagh (1980, JRSS B 42), and for free slopes Peterson and Harrell (1990, Applied
Statistics 39).
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxord.errors import DataError
from jaxord.messages import listed, one_of
from jaxord.models.base.cutpoints import WithCutpoints
from jaxord.models.base.family import Bound, Family, Linear, Parameter, Parameters, Thresholds
from jaxord.models.base.spec import Spec, Split, Words
from jaxord.models.links import FAR, LINKS, Link, link_name


def log_prob(
    link: Link, y: Array, cuts: tuple[Array, Array], eta: Array, scale: Array | None = None
) -> Array:
    if scale is None:
        return link.log_between(*(cut - eta for cut in cuts))
    # However large the scale, the outer bounds stay infinite.
    precision = jnp.exp(-scale)
    bounds = (jnp.where(abs(cut) == FAR, cut, (cut - eta) * precision) for cut in cuts)
    return link.log_between(*bounds)


def _start(link: Link, shares: np.ndarray) -> np.ndarray:
    return link.quantile(np.cumsum(shares)[:-1])


@dataclass(frozen=True)
class Ordinal(WithCutpoints):
    """The cumulative model, P(Y ≤ k) = F((θk − xβ) / exp(zγ)): by default, proportional odds.

    Attributes:
        levels: How many levels the outcome has.
        link: `"logit"`, `"probit"`, `"cloglog"`, `"loglog"` or `"cauchit"`.
        nonparallel: The columns of x that have a slope at each cutpoint.
        thresholds: `"flexible"`, `"equidistant"` or `"symmetric"`.
        crossing: `"forbid"` or `"allow"` free curves that cross in some row.
        scale: Whether there is a z. Giving x as `{"main": x, "scale": z}` says so too.
    """

    link: str = "logit"
    thresholds: str = "flexible"
    crossing: str = "forbid"
    scale: bool = False

    name = "ordinal"
    is_cumulative = True

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "link", link_name(self.link))
        one_of("thresholds", self.thresholds, ["flexible", "equidistant", "symmetric"])
        one_of("crossing", self.crossing, ["forbid", "allow"])

    @cached_property
    def family(self) -> Family:
        link, free = LINKS[self.link], self.nonparallel
        parameters: dict[str, Parameters] = {
            "eta": Linear(without=free, subtracted_from="cuts"),
            "cuts": Thresholds(terms=free, structure=self.thresholds, start=Bound(_start, link)),
        }
        name, inside = f"cumulative {self.link}", "θk − xβk" if free else "θk − xβ"
        measure = {"logit": "odds ratio", "cloglog": "hazard ratio"}.get(self.link)
        if self.scale:
            parameters["scale"] = Linear(formula="scale", kind="scale")
            name, inside, measure = f"heterogeneous choice ({name})", f"({inside}) / exp(zγ)", None
        elif self.link == "logit":
            name = f"{self.names()[bool(free)]} ({name})"
        equation = f"{self.link} P(Y ≤ k) = {inside}"
        return Family(name, Bound(log_prob, link), parameters, equation=equation, measure=measure)

    def with_formulas(self, names: Collection[str]) -> Self:
        return replace(self, scale=True) if "scale" in names and not self.scale else self

    def check(self, has_terms: bool, empty_levels: Sequence[Any]) -> None:
        if self.thresholds != "flexible" and empty_levels:
            raise DataError(
                f"thresholds={self.thresholds!r} spaces the levels, and {listed(empty_levels)} has "
                "no rows. Leave it out of levels= if the others should be spaced without it."
            )
        if self.scale and self.levels == 2 and not has_terms:
            raise DataError(
                "With two levels, scale= is not identified without a predictor in the main formula."
            )

    @property
    def is_linear(self) -> bool:
        return not self.scale

    @property
    def takes_any_levels(self) -> bool:
        return not (self.nonparallel or self.scale) and self.thresholds == "flexible"

    @property
    def shifted_slot(self) -> str | None:
        return "scale" if self.scale else None

    @property
    def scale_slot(self) -> str | None:
        return self.shifted_slot

    def uncentred(self, free: Any, slots: np.ndarray, shift: Any) -> Any:
        return free * np.e ** (shift * (slots != "scale"))

    @property
    def null_is_saturated(self) -> bool:
        return self.thresholds == "flexible"

    @property
    def latent_variance(self) -> float:
        return np.nan if self.scale else LINKS[self.link].variance

    def freeing(self, terms: Sequence[str]) -> Self:
        """Tests compare probability models, so its curves may not cross."""
        return replace(self, nonparallel=tuple(terms), crossing="forbid")

    def labels_of(
        self, smaller: Spec, parameters: Sequence[Parameter], levels: Sequence[Any]
    ) -> set[str] | None:
        scaled = replace(smaller, scale=self.scale) if isinstance(smaller, Ordinal) else smaller
        return super().labels_of(scaled, parameters, levels)

    def splits(self, levels: Sequence[Any]) -> Iterator[Split]:
        """A binary fit cannot tell scale from location."""
        return iter(()) if self.scale else super().splits(levels)

    def sides(self, cutpoint: int, low: Any, high: Any) -> tuple[np.ndarray, tuple[str, str]]:
        return np.ones(self.levels, bool), (f"≤ {low}", f"> {low}")

    @property
    def ratio_sign(self) -> int:
        """A positive β means later levels, and so a lower hazard."""
        return -1 if self.link == "cloglog" else 1

    @property
    def short_name(self) -> str:
        return "proportional odds" if self.link == "logit" else f"cumulative {self.link}"

    def names(self) -> tuple[str, str, str]:
        parallel, partial, free = super().names()
        return parallel, partial, "generalized ordered logit" if self.link == "logit" else free

    def title(self, all_free: bool) -> str:
        is_generalized = all_free and self.link == "logit" and not self.scale
        return f"{self.names()[2]} (cumulative logit)" if is_generalized else self.family.name

    def facts(self, levels: Sequence[Any]) -> list[tuple[str, str]]:
        return [] if self.thresholds == "flexible" else [("Thresholds", self.thresholds)]

    @property
    def odds(self) -> str:
        return "cumulative odds" if self.levels > 2 else "odds"

    def stopping_at(self, level: Any) -> str:
        return f"{level} or below"

    def at_cutpoint(self, low: Any, high: Any) -> str:
        return f"above {low} rather than {low} or below"

    def at_any_cutpoint(self) -> str:
        return "above any given level rather than at or below it"

    def slope_clause(self, words: Words) -> str:
        if words.parameter.kind == "scale":
            return f"the spread of the latent outcome is multiplied by {words.figure(1)}"
        return super().slope_clause(words)
