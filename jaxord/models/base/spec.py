"""`Spec`: one model with its options, and all that the rest of the library may ask about it.

A model overrides `family`, and whichever of the other declarations do not suit it.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self, cast

import jax
import numpy as np

from jaxord.errors import DataError
from jaxord.models.base.family import Family, Parameter
from jaxord.models.base.search import PilotFit, Search


class Words(NamedTuple):
    """What a sentence about one parameter is made of."""

    outcome: str
    levels: Sequence[Any]
    parameter: Parameter
    figure: Callable[[int | None], str]
    """The estimate and its interval: as they are, or as exp(sign × β) given a sign."""


class Split(NamedTuple):
    """A binary model within the whole: the levels that take part, and those on its upper side."""

    name: str
    included: np.ndarray
    upper: np.ndarray
    sides: tuple[str, str]


class Random(NamedTuple):
    """A random coefficient, on the `column` of the coding that is called `name`."""

    name: str
    column: int
    distribution: str
    scale: float


@dataclass(frozen=True)
class Spec:
    """The fields after `levels` are the model's options, under their public names."""

    levels: int

    name: ClassVar[str]
    """That of its function in `jaxord`, which the command line and saved files use too."""
    ordered: ClassVar[bool] = True
    has_cases: ClassVar[bool] = False
    """Whether the data are long, with a row for each alternative of a case."""
    has_cutpoints: ClassVar[bool] = False
    """Whether a term may have a slope at each cutpoint. See `WithCutpoints`."""
    is_cumulative: ClassVar[bool] = False
    has_level_equations: ClassVar[bool] = False
    """Whether each level but the `reference` has slopes of its own."""
    takes_firth: ClassVar[bool] = False
    takes_random_intercept: ClassVar[bool] = False
    """One is added to the slot `eta`."""
    is_users: ClassVar[bool] = False
    """Whether its code is the user's, which may read globals that later change."""
    symbols: ClassVar[Mapping[str, str]] = {}
    """For slots that the fitted equation lists apart."""

    # What a model without these options has in their place.
    link = "logit"
    reference = 0
    scale = False
    thresholds = "flexible"
    crossing = "forbid"
    nonparallel = cast(tuple[Any, ...], ())
    random = cast(tuple[Random, ...], ())

    def __init_subclass__(cls) -> None:
        jax.tree_util.register_static(cls)  # so that a model can be an argument under `jit`

    def __post_init__(self) -> None:
        if not isinstance(self.levels, int | np.integer) or self.levels < 2:
            raise DataError(f"levels counts the outcome's levels, from 2 up; got {self.levels!r}.")

    @classmethod
    def from_options(cls, levels: int, options: Mapping[str, Any]) -> Self:
        """From whichever of `options` are its own. They may have come from a saved file."""
        own = [field.name for field in fields(cls)[1:]]
        return cls(levels, **{name: options[name] for name in own if name in options})

    def with_formulas(self, names: Collection[str]) -> Self:
        """The model that has linear predictors for these formulas, if it can."""
        return self

    def options(self) -> dict[str, Any]:
        """Plain values, from which `from_options` makes the model again."""
        return {field.name: getattr(self, field.name) for field in fields(self)[1:]}

    @cached_property
    def family(self) -> Family:
        """The log-probability of one row, and its parameters."""
        raise NotImplementedError

    def check(self, has_terms: bool, empty_levels: Sequence[Any]) -> None:
        """Raise a `DataError` if the model cannot be identified on such data."""

    # How it is fitted

    @property
    def is_linear(self) -> bool:
        """Whether parameters never multiply each other, so that the likelihood has one peak."""
        return False

    @property
    def takes_any_levels(self) -> bool:
        """Whether its cost is linear in the number of levels."""
        return False

    @property
    def pilot(self) -> Spec | None:
        """A linear model on the same columns, in which it will `search` for a start."""
        return None

    def search(self, pilot: PilotFit) -> Search:
        raise NotImplementedError

    @property
    def shifted_slot(self) -> str | None:
        """A slot in which centring the columns changes the other parameters, as in `uncentred`."""
        return None

    @property
    def scale_slot(self) -> str | None:
        """A slot whose exponential divides all the others."""
        return None

    def uncentred(self, free: Any, slots: np.ndarray, shift: Any) -> Any:
        """The free parameters that fit as these did, once `shifted_slot` has lost `shift`."""
        raise NotImplementedError

    def cautions(self, parameters: Sequence[Parameter], values: np.ndarray) -> list[str]:
        """What a reader must be told about these estimates."""
        return []

    def positive(self, parameters: Sequence[Parameter]) -> list[int]:
        """The positions of parameters that must be above zero, besides standard deviations."""
        return []

    def spread_entries(self) -> list[tuple[int, int]]:
        """The free entries of the random coefficients' Cholesky factor, which come last."""
        return []

    # How it relates to other models

    @property
    def null_is_saturated(self) -> bool:
        """Whether with no predictors it fits every level's share exactly."""
        return False

    @property
    def has_scores(self) -> bool:
        """Whether the slopes are multiplied by fitted scores, which mean nothing without them."""
        return False

    @property
    def assumes_iia(self) -> bool:
        """Whether the odds of two levels are independent of the irrelevant alternatives."""
        return False

    @property
    def meaning(self) -> tuple[Any, ...]:
        """Equal for two models whose like-named parameters estimate the same thing."""
        return self.name, self.link, self.reference

    @property
    def counts_steps(self) -> bool:
        """Whether a slope is per step between levels, so that it changes if one is left out."""
        return False

    @property
    def latent_variance(self) -> float:
        """That of the error of a latent outcome, if the model has one."""
        return np.nan

    def freeing(self, terms: Sequence[str]) -> Self:
        """The model in which just these terms have a slope at each cutpoint."""
        return self

    def without_level(self, level: int) -> Self:
        """The model of the other levels, for one that `assumes_iia`."""
        return replace(self, levels=self.levels - 1)

    def labels_of(
        self, smaller: Spec, parameters: Sequence[Parameter], levels: Sequence[Any]
    ) -> set[str] | None:
        """Its labels for a `smaller` model's `parameters`, if that only lacks some of its own."""
        alike = smaller.freeing(()) == self.freeing(())
        return {parameter.label for parameter in parameters} if alike else None

    def splits(self, levels: Sequence[Any]) -> Iterator[Split]:
        """The binary models that it implies."""
        return iter(())

    def varies_by_alternative(self, variable: str) -> bool:
        return False

    # Its words

    @property
    def ratio_sign(self) -> int:
        """The family's `measure` is exp(sign × β)."""
        return 1

    @property
    def short_name(self) -> str:
        return self.name.replace("_", "-")

    def title(self, all_free: bool) -> str:
        """`all_free` says that every term has a slope at each cutpoint."""
        return self.family.name

    def direction(self, levels: Sequence[Any], as_ratio: bool) -> str:
        """Where a positive coefficient points, or a ratio above 1."""
        return f"towards {levels[0 if as_ratio and self.ratio_sign < 0 else -1]}"

    def facts(self, levels: Sequence[Any]) -> list[tuple[str, str]]:
        """Further lines for the summary, each with its heading."""
        return []

    def event(self, words: Words) -> str:
        """The comparison of levels that a positive value of the parameter favours."""
        return f"{words.outcome} being at a later level (towards {words.levels[-1]})"

    def slope_clause(self, words: Words) -> str:
        """What follows "For each unit more of x, "."""
        if self.family.measure:
            return f"the {self.family.measure} of {self.event(words)} is {words.figure(1)}"
        return (
            f"the latent index for {self.event(words)} changes by {words.figure(None)} on the "
            f"{self.link} scale"
        )

    def intercept_clause(self, words: Words) -> str:
        """What follows "Where every term is 0, "."""
        return (
            f"the threshold for {self.event(words)} lies at {words.figure(None)} on the "
            f"{self.link} scale"
        )

    def sentence(self, words: Words) -> str | None:
        """A whole sentence, for a parameter that is no slope, intercept or threshold."""
        if words.parameter.kind in ("coefficient", "scale", "intercept", "threshold"):
            return None
        return f"{words.parameter.label} is {words.figure(None)}."
