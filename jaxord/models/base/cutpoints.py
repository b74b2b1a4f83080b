"""What ordinal models share when they compare the levels on the two sides of each cutpoint."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np

from jaxord.errors import DataError
from jaxord.models.base.spec import Spec, Split, Words


def cutpoint_names(levels: Sequence[Any]) -> list[str]:
    return [f"{low}|{high}" for low, high in pairwise(map(str, levels))]


@dataclass(frozen=True)
class WithCutpoints(Spec):
    """`nonparallel` has the terms with a slope at each cutpoint; in `jaxord.core`, the columns."""

    nonparallel: tuple[Any, ...] = field(default=(), kw_only=True)

    has_cutpoints = True
    takes_firth = True
    takes_random_intercept = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.nonparallel, str) or not np.iterable(self.nonparallel):
            raise DataError(f"nonparallel must be a list; got {self.nonparallel!r}.")
        if any(isinstance(one, bool | np.bool_) for one in self.nonparallel):
            raise DataError("nonparallel lists the terms or columns to free, not True and False.")
        object.__setattr__(self, "nonparallel", tuple(self.nonparallel))

    def sides(self, cutpoint: int, low: Any, high: Any) -> tuple[np.ndarray, tuple[str, str]]:
        """Which levels a cutpoint compares, and what its sides are called."""
        raise NotImplementedError

    def at_cutpoint(self, low: Any, high: Any) -> str:
        """The comparison at the cutpoint between these levels."""
        raise NotImplementedError

    def at_any_cutpoint(self) -> str:
        raise NotImplementedError

    @property
    def is_linear(self) -> bool:
        return True

    @property
    def null_is_saturated(self) -> bool:
        return True

    def freeing(self, terms: Sequence[str]) -> Self:
        return replace(self, nonparallel=tuple(terms))

    def splits(self, levels: Sequence[Any]) -> Iterator[Split]:
        for k, name in enumerate(cutpoint_names(levels)):
            included, sides = self.sides(k, levels[k], levels[k + 1])
            yield Split(name, included, np.arange(self.levels) > k, sides)

    def names(self) -> tuple[str, str, str]:
        """What to call the model with parallel slopes, with some free, and with all free."""
        return self.short_name, f"partial {self.short_name}", f"free {self.short_name}"

    @property
    def odds(self) -> str:
        return "odds"

    def stopping_at(self, level: Any) -> str:
        return str(level)

    def event(self, words: Words) -> str:
        outcome, levels, parameter, _ = words
        if parameter.level is None and self.levels > 2:
            return f"{outcome} being {self.at_any_cutpoint()} (towards {levels[-1]})"
        low, high = levels[parameter.equation], levels[parameter.equation + 1]
        return f"{outcome} being {self.at_cutpoint(low, high)}"

    def slope_clause(self, words: Words) -> str:
        outcome, levels, parameter, figure = words
        if self.family.measure is None:
            return super().slope_clause(words)
        if self.ratio_sign > 0:
            return f"the {self.odds} of {self.event(words)} are multiplied by {figure(1)}"
        at = self.stopping_at(levels[parameter.equation])
        return (
            f"the hazard of {outcome} stopping at "
            f"{'any given level' if parameter.level is None else at} is multiplied by "
            f"{figure(-1)}; above 1 is towards {levels[0]}"
        )

    def intercept_clause(self, words: Words) -> str:
        if self.link != "logit":
            return super().intercept_clause(words)
        return f"the odds of {self.event(words)} are {words.figure(-1)}"
