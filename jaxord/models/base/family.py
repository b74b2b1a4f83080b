"""`Family`: a log-probability for one row, and the parameters that it takes."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

import numpy as np
from jax import Array

from jaxord.models.links import logit

Start = Callable[[np.ndarray], Any]
"""Starting values, given the share of each outcome level."""
MAIN = "main"


def cumulative_logits(shares: np.ndarray) -> np.ndarray:
    return logit.quantile(np.cumsum(shares)[:-1])


@dataclass(frozen=True, kw_only=True)
class Linear:
    """A linear predictor x·β. The log-probability receives its value.

    Attributes:
        formula: Which formula gives x: `"main"`, a key of `formulas=`, or None for no predictors.
        intercept: Whether to add an intercept.
        per_level: Give every level but `reference` its own equation; the value is then a vector.
        reference: The position of the level that has no equation.
        without: Terms of the formula to leave out.
        kind: What `tidy()` calls its slopes.
        subtracted_from: The `Thresholds` from which, alone, this is subtracted, if that is so.
            It changes no estimate. A fit finds it out from `log_prob` if it is not stated.
        start: The intercepts to start from, given the levels' shares. Zero by default.
    """

    formula: str | None = MAIN
    intercept: bool = False
    per_level: bool = False
    reference: int = 0
    without: tuple[str, ...] = ()
    kind: str = "coefficient"
    subtracted_from: str | None = None
    start: Start | None = None


@dataclass(frozen=True, kw_only=True)
class Thresholds:
    """One threshold θk between each level and the next.

    The log-probability receives `(lower, upper)`, the two around the row's level. Beyond the first
    and last they are ∓1e30, which acts as infinity but keeps derivatives finite.

    Attributes:
        whole: Pass the vector of all thresholds instead of the pair.
        terms: Terms of the main formula with a slope per cutpoint; θk becomes θk − x·βk.
        structure: `"flexible"`, `"equidistant"` or `"symmetric"`.
        start: The thresholds to start from, given the levels' shares.
    """

    whole: bool = False
    terms: tuple[str, ...] = ()
    structure: str = "flexible"
    start: Start = cumulative_logits


@dataclass(frozen=True)
class Shared:
    """A few parameters that are the same for every row. The log-probability receives their vector.

    Attributes:
        names: Their names.
        start: Their starting values. Zero by default.
        kind: What `tidy()` calls them.
        levels: The position of the outcome level that each belongs to, if they do.
        scales: What each is multiplied by, roughly, if that is far from 1.
    """

    names: Sequence[str]
    start: Sequence[float] | None = None
    _: KW_ONLY
    kind: str = "coefficient"
    levels: Sequence[int] | None = None
    scales: Sequence[float] | None = None


Parameters = Linear | Thresholds | Shared


class Parameter(NamedTuple):
    """One reported parameter: its row of `tidy()`, then its slot, equation and column."""

    label: str
    kind: str
    level: Any
    variable: str | None
    term: str
    slot: str
    equation: int
    column: int
    prefix: str = ""
    """What its label begins with, to tell it from those of the main linear predictor."""


@dataclass(frozen=True)
class Family:
    """A model for one row's outcome.

    Attributes:
        name: What the summary calls it.
        log_prob: `log_prob(y, **parameters)`, a pure JAX function of one row that returns
            log P(Y = y), where y counts the levels from 0.
        parameters: A `Linear`, `Thresholds` or `Shared` for each of its other arguments.
        equation: The model in a line of text, for the summary.
        ordered: Whether the levels have an order, which the data must then state.
        measure: What exp(coefficient) is, such as `"odds ratio"`, if it is anything.
    """

    name: str
    log_prob: Callable[..., Array]
    parameters: Mapping[str, Parameters]
    _: KW_ONLY
    equation: str = ""
    ordered: bool = True
    measure: str | None = None

    def __post_init__(self) -> None:
        for name, declared in self.parameters.items():
            if not isinstance(declared, Parameters):
                raise TypeError(
                    f"Parameter {name!r} must be a jo.Linear, jo.Thresholds or jo.Shared, not "
                    f"{declared!r}."
                )
        if sum(isinstance(one, Thresholds) for one in self.parameters.values()) > 1:
            raise TypeError("A family takes at most one jo.Thresholds.")

    @property
    def has_level_parameters(self) -> bool:
        """If so, a level with no rows would send one to infinity, and is left out."""
        return any(
            isinstance(one, Thresholds) or (isinstance(one, Linear) and one.per_level)
            for one in self.parameters.values()
        )


@dataclass(frozen=True)
class Bound:
    """`function` with its first argument set. Unlike `partial`, equal ones share compiled code."""

    function: Callable[..., Any]
    setting: Hashable

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(self.setting, *args, **kwargs)
