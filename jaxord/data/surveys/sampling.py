"""How units were sampled, and so the variance of a weighted total over them.

Robust, cluster and design-based covariances are all this variance, applied to the scores.

See Wolter (2007), Introduction to Variance Estimation, chapters 3, 4 and 6.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import pandas as pd
from scipy import sparse

from jaxord.errors import DataError

Pieces = Iterable[tuple[slice, np.ndarray]]
"""Values for each unit, as units × k, a stretch of units at a time."""


class Summable(Protocol):
    """Values for each unit, of which only sums can be had."""

    def totals(self, weights: np.ndarray, group: np.ndarray, count: int) -> np.ndarray: ...

    def squares(self, weights: np.ndarray) -> np.ndarray: ...


@dataclass(frozen=True)
class Stage:
    """One stage of sampling.

    `cluster` gives each unit's cluster, and `stratum` each cluster's stratum; with no `cluster`,
    each unit is its own. Per stratum, `size` counts the clusters of the whole design, `factor`
    multiplies their sum of squares, and `centred` says whether that is taken about their mean.
    """

    cluster: np.ndarray | None
    stratum: np.ndarray
    size: np.ndarray
    factor: np.ndarray
    centred: np.ndarray

    @property
    def groups(self) -> tuple[np.ndarray, int]:
        """Each unit's cluster, or else its stratum, and how many there are."""
        if self.cluster is None:
            return self.stratum, len(self.size)
        return self.cluster, len(self.stratum)

    @property
    def finite(self) -> np.ndarray:
        """Each stratum's finite-population correction."""
        return np.asarray(np.minimum(self.factor * np.maximum(self.size - 1, 1) / self.size, 1))

    @cached_property
    def unsampled(self) -> float:
        """Its mean over the units."""
        return float(
            self.finite[self.stratum if self.cluster is None else self.stratum[self.cluster]].mean()
        )


@dataclass(frozen=True)
class Sampling:
    """Stages for linearisation, or `replicates` (replicates × units) with a factor for each."""

    description: str
    df: float | None = None
    stages: tuple[Stage, ...] = ()
    replicates: np.ndarray | None = None
    replicate_factors: np.ndarray | None = None
    counts: bool = False
    """Whether weights count independent observations."""

    @cached_property
    def first_stage(self) -> Stage:
        """For replicates, units that are always left out together are taken to be one PSU."""
        if self.replicates is None:
            return self.stages[0]
        ratios = self.replicates / np.maximum(self.replicates.mean(0), 1e-300)
        left_out = ratios < (1 + ratios.min()) / 2
        patterns = np.ascontiguousarray(np.packbits(left_out, axis=0).T)
        keys = patterns.view(f"V{patterns.shape[1]}")[:, 0]
        cluster = np.unique(keys, return_inverse=True)[1]
        return _single_stage(cluster, max(cluster.max() + 1, 2), len(cluster))

    def variance(
        self, pieces: Pieces, weights: np.ndarray, total: Callable[[Any], Any] = lambda sums: sums
    ) -> np.ndarray:
        """The covariance of Σ weight × value. `total` adds up what other processes have summed."""
        sums: Any = None
        for units, values in pieces:
            sums = sums or self._zeros(values.shape[1])
            weighted = values * weights[units, None]
            if self.replicates is not None:
                sums[0] += (self.replicates[:, units] - weights[units]) @ values
            for stage, (totals, squares) in zip(self.stages, sums, strict=False):
                if stage.cluster is None:
                    scaled = weighted * stage.factor[stage.stratum[units], None]
                    squares += scaled.T @ (values if self.counts else weighted)
                add_by_group(totals, stage.groups[0][units], weighted)
        sums = total(sums)
        if self.replicate_factors is not None:
            return np.asarray((sums[0].T * self.replicate_factors) @ sums[0])
        parts = zip(self.stages, sums, strict=True)
        return np.sum([_stage_variance(stage, *part) for stage, part in parts], axis=0)

    @property
    def most_groups(self) -> int:
        """The most clusters, or else strata, that any stage sums over."""
        return max(stage.groups[1] for stage in self.stages)

    def variance_of_sums(
        self, values: Summable, weights: np.ndarray, linear: np.ndarray
    ) -> np.ndarray:
        """As `variance` by linearisation, of `values @ linear`, from only their sums."""
        parts = []
        for stage in self.stages:
            totals, squares = values.totals(weights, *stage.groups) @ linear, np.zeros(())
            if stage.cluster is None:
                factor = stage.factor[stage.stratum if len(stage.factor) > 1 else 0]
                own = values.squares(factor * (weights if self.counts else weights**2))
                squares = linear.T @ own @ linear
            parts.append(_stage_variance(stage, totals, squares))
        return np.sum(parts, axis=0)

    def _zeros(self, width: int) -> list[Any]:
        if self.replicates is not None:
            return [np.zeros((len(self.replicates), width))]
        groups = [stage.groups[1] for stage in self.stages]
        return [(np.zeros((count, width)), np.zeros((width, width))) for count in groups]


def add_by_group(totals: np.ndarray, group: np.ndarray, values: np.ndarray) -> None:
    """Add each row of `values` to its group's row of `totals`."""
    present, local = np.unique(group, return_inverse=True)
    count = len(group)
    indicator = sparse.csc_array(
        (np.ones(count), local, np.arange(count + 1)), (len(present), count)
    )
    totals[present] += indicator @ values


def side_by_side(one: Pieces, other: Pieces) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
    """Two sets of values for the same units, cut into the same stretches."""
    others, held = iter(other), np.empty((0, 0))
    for units, values in one:
        while len(held) < len(values):
            more = next(others)[1]
            held = np.concatenate([held, more]) if len(held) else more
        yield units, values, held[: len(values)]
        held = held[len(values) :]


def _stage_variance(stage: Stage, totals: np.ndarray, squares: np.ndarray) -> np.ndarray:
    if stage.cluster is not None:
        squares = (totals.T * stage.factor[stage.stratum]) @ totals
        by_cluster = totals
        totals = np.zeros((len(stage.size), totals.shape[1]))
        add_by_group(totals, stage.stratum, by_cluster)
    return np.asarray(squares - (totals.T * (stage.centred * stage.factor / stage.size)) @ totals)


def _single_stage(cluster: np.ndarray | None, count: float, units: int) -> Stage:
    stratum = np.zeros(units if cluster is None else int(count), np.int8)
    return Stage(cluster, stratum, np.array([count]), np.array([count / (count - 1)]), np.ones(1))


def independent(units: int, observations: float, weighted: bool) -> Sampling:
    """Independent units: the plain sandwich, with sampling weights or with counts."""
    stages = (_single_stage(None, observations, units),)
    if weighted:
        return Sampling("sandwich, with sampling weights", observations - 1, stages)
    return Sampling("robust (sandwich)", None, stages, counts=True)


def clustered(cluster: pd.Series) -> Sampling:
    codes, clusters = pd.factorize(cluster)
    if len(clusters) < 2:
        raise DataError(
            f"cluster={cluster.name!r} has one value in the rows used; it needs several."
        )
    stage = _single_stage(codes, len(clusters), len(codes))
    return Sampling(
        f"cluster-robust, {len(clusters):,} clusters of {cluster.name}", len(clusters) - 1, (stage,)
    )
