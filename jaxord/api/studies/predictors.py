"""Where a run's predictors come from: stated distributions, a pilot's rows, or fixed rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from math import lcm
from typing import Any, Protocol

import numpy as np
import pandas as pd
from numpy.random import Generator

from jaxord.data.values import places_within
from jaxord.errors import DataError

Stated = Mapping[str, Any] | Callable[[Generator, int], Any]
_ROWS_TO_LEARN_FROM = 2000
TYPICAL_ROWS = 25_200
"""A multiple of most sizes that a cluster or a block would be given."""


class Predictors(Protocol):
    def draw(self, n: int, runs: int, rng: Generator) -> pd.DataFrame:
        """The rows of so many runs, end to end."""

    def examples(self, n: int) -> pd.DataFrame:
        """Rows from which to learn how a formula is coded."""

    def step(self, variables: Sequence[str]) -> int:
        """The fewest rows in which these variables can have their allocation."""


@dataclass(frozen=True, eq=False)
class StatedPredictors:
    stated: Stated

    def draw(self, n: int, runs: int, rng: Generator) -> pd.DataFrame:
        if callable(self.stated):
            function = self.stated
            frames = [_checked(pd.DataFrame(function(rng, n)), n) for _ in range(runs)]
            return pd.concat(frames, ignore_index=True)
        columns = {name: _column(name, given, n, runs, rng) for name, given in self.stated.items()}
        return pd.DataFrame(columns, pd.RangeIndex(n * runs), copy=False)

    def examples(self, n: int) -> pd.DataFrame:
        return self.draw(n, -(-_ROWS_TO_LEARN_FROM // n), np.random.default_rng(0))

    def typical(self) -> pd.DataFrame:
        """Rows to average over, with each distribution at its quantiles."""
        n, rng = TYPICAL_ROWS, np.random.default_rng(0)
        if callable(self.stated):
            return pd.DataFrame(self.stated(rng, n)).reset_index(drop=True)
        quantiles = {
            name: given.ppf((rng.permutation(n) + 0.5) / n)
            for name, given in self.stated.items()
            if hasattr(given, "ppf")
        }
        return self.draw(n, 1, rng).assign(**quantiles)

    def step(self, variables: Sequence[str]) -> int:
        typical = self.typical()
        shares = {one for name in variables for one in typical[name].value_counts(normalize=True)}
        step = lcm(
            *(Fraction(share).limit_denominator(TYPICAL_ROWS).denominator for share in shares)
        )
        return step if step <= 20 else 1


def _column(name: str, given: Any, n: int, runs: int, rng: Generator) -> Any:
    if hasattr(given, "rvs"):
        return given.rvs(size=n * runs, random_state=rng)
    if callable(given):
        parts = [_checked(pd.Series(given(rng, n)), n) for _ in range(runs)]
        return pd.concat(parts, ignore_index=True)
    if isinstance(given, str) or not np.iterable(given) or not list(given):
        raise DataError(
            f"The predictor {name!r} needs a list of values, a dict of their shares, a SciPy "
            "distribution, or a function (rng, n)."
        )
    values = pd.Series(list(given))
    if values.dtype.kind not in "biuf":
        values = values.astype(pd.CategoricalDtype(values.unique()))
    # Each run has the shares as nearly as n allows, in a random order, as in a trial's allocation.
    spread = (np.arange(n) + rng.random((runs, 1))) / n
    chosen = np.searchsorted(_shares(given).cumsum()[:-1], spread, "right")
    return values.array[rng.permuted(chosen, axis=1).ravel()]


def _shares(given: Any) -> np.ndarray:
    shares = np.array(list(given.values()) if isinstance(given, Mapping) else [1] * len(given))
    if shares.dtype.kind not in "iuf" or not (shares > 0).all():
        raise DataError(f"A predictor's shares must be positive numbers; got {given!r}.")
    return np.asarray(shares / shares.sum())


def _checked(drawn: Any, n: int) -> Any:
    if len(drawn) != n:
        raise DataError(
            f"A function in predictors gave {len(drawn):,} rows where n = {n:,}. If it needs a "
            "multiple of some number, choose such an n, or give that as sample_size's step=."
        )
    if drawn.isna().to_numpy().any():
        raise DataError("A function in predictors gave missing values.")
    return drawn


@dataclass(frozen=True, eq=False)
class FixedRows:
    frame: pd.DataFrame

    def draw(self, n: int, runs: int, rng: Generator) -> pd.DataFrame:
        return _taken(self.frame, np.tile(np.arange(n), runs))

    def examples(self, n: int) -> pd.DataFrame:
        return self.frame

    def step(self, variables: Sequence[str]) -> int:
        return 1


@dataclass(frozen=True, eq=False)
class ResampledRows:
    """Rows drawn with replacement, in proportion to their `weights`."""

    frame: pd.DataFrame
    weights: np.ndarray

    def draw(self, n: int, runs: int, rng: Generator) -> pd.DataFrame:
        if (self.weights == 1).all():
            return _taken(self.frame, rng.integers(len(self.frame), size=n * runs))
        shares = self.weights / self.weights.sum()
        return _taken(self.frame, rng.choice(len(shares), n * runs, p=shares))

    def examples(self, n: int) -> pd.DataFrame:
        return self.frame

    def step(self, variables: Sequence[str]) -> int:
        return 1


@dataclass(frozen=True, eq=False)
class ResampledClusters:
    """Whole clusters drawn with replacement, each under a new number, and the last cut short."""

    frame: pd.DataFrame
    cluster: str

    @cached_property
    def _members(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows cluster by cluster, and each cluster's size."""
        codes = pd.factorize(self.frame[self.cluster])[0]
        # A cluster that is cut short must lose a random part, however its rows were sorted.
        shuffled = np.random.default_rng(0).permutation(len(codes))
        return shuffled[np.argsort(codes[shuffled], kind="stable")], np.bincount(codes)

    def draw(self, n: int, runs: int, rng: Generator) -> pd.DataFrame:
        (order, sizes), rows, numbers = self._members, [], []
        starts = np.cumsum(sizes) - sizes
        for _ in range(runs):
            chosen = rng.integers(len(sizes), size=-(-n // sizes.min()))
            chosen = chosen[: np.searchsorted(sizes[chosen].cumsum(), n) + 1]
            number = np.arange(len(chosen)).repeat(sizes[chosen])[:n]
            rows.append(order[starts[chosen[number]] + places_within(number)])
            numbers.append(number)
        drawn = _taken(self.frame, np.concatenate(rows))
        return drawn.assign(**{self.cluster: np.concatenate(numbers)})

    def examples(self, n: int) -> pd.DataFrame:
        return self.frame

    def step(self, variables: Sequence[str]) -> int:
        return round(self._members[1].mean())


def _taken(frame: pd.DataFrame, rows: np.ndarray) -> pd.DataFrame:
    columns = {name: column.array.take(rows) for name, column in frame.items()}
    return pd.DataFrame(columns, pd.RangeIndex(len(rows)), copy=False)
