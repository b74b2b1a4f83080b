"""How units were sampled, and so the variance of a weighted total over them.

Robust, cluster and design-based covariances are all this variance, applied to the scores.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from jaxord.data.source import as_list, is_numeric
from jaxord.data.survey import SurveyDesign
from jaxord.data.values import native
from jaxord.errors import DataError

Pieces = Iterable[tuple[slice, np.ndarray]]
"""Values for each unit, as units × k, a stretch of units at a time."""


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
                group = stage.stratum if stage.cluster is None else stage.cluster
                add_by_group(totals, group[units], weighted)
        sums = total(sums)
        if self.replicate_factors is not None:
            return np.asarray((sums[0].T * self.replicate_factors) @ sums[0])
        parts = zip(self.stages, sums, strict=True)
        return np.sum([_stage_variance(stage, *part) for stage, part in parts], axis=0)

    def _zeros(self, width: int) -> list[Any]:
        if self.replicates is not None:
            return [np.zeros((len(self.replicates), width))]
        groups = [len(s.size if s.cluster is None else s.stratum) for s in self.stages]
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
    codes, found = pd.factorize(cluster)
    if len(found) < 2:
        raise DataError(
            f"cluster={cluster.name!r} has one value in the rows used; it needs several."
        )
    stage = _single_stage(codes, len(found), len(codes))
    return Sampling(
        f"cluster-robust, {len(found):,} clusters of {cluster.name}", len(found) - 1, (stage,)
    )


def by_design(design: SurveyDesign, frame: pd.DataFrame, used: np.ndarray) -> Sampling:
    """The design of all the units in `frame`, for totals over those that are `used`."""
    weights = frame[design.weights].to_numpy(float) if design.weights else np.ones(len(frame))
    if design.replicate_weights is not None:
        return _replicated(design, frame[used], weights[used].mean())
    described = np.ones(len(frame), bool)
    for name in as_list(design.strata) + as_list(design.psu) + as_list(design.fpc):
        absent = frame[name].isna().to_numpy()
        if (lost := absent & (weights > 0)).any():
            raise DataError(
                f"The design column {name!r} is missing in {lost.sum():,} rows with positive "
                f"weight (first at row {int(np.argmax(lost)) + 1}). Fill it in, or set their "
                "weights to zero."
            )
        described &= ~absent
    stages = _stages(design, frame[described], used[described])
    first = stages[0]
    inside = np.unique(
        first.stratum if first.cluster is None else first.stratum[np.unique(first.cluster)]
    )
    psus = int(first.size[inside].sum())
    if (df := design.df or psus - len(inside)) < 1:
        raise DataError("The design has no degrees of freedom: no stratum in use has two PSUs.")
    return Sampling(f"design-based (Taylor), {len(inside):,} strata, {psus:,} PSUs", df, stages)


def _nested(outer: np.ndarray, frame: pd.DataFrame, columns: list[str], stage: int) -> np.ndarray:
    """Codes for a stage's column within `outer`, since its numbers may repeat across those."""
    if stage >= len(columns):
        return outer
    inner, found = pd.factorize(frame[columns[stage]], sort=True)
    return np.asarray(pd.factorize(outer * len(found) + inner, sort=True)[0])


def _stages(design: SurveyDesign, frame: pd.DataFrame, used: np.ndarray) -> tuple[Stage, ...]:
    strata = as_list(design.strata)
    psus = as_list(design.psu)
    fpcs = as_list(design.fpc)
    parent = np.zeros(len(frame), np.int64)
    reach = np.ones(len(frame))
    stages = []
    # A stage adds variance only so far as the ones above it were drawn without replacement.
    for depth in range(max(1, min(len(psus), len(fpcs) + 1))):
        stratum = _nested(parent, frame, strata, depth)
        parent = _nested(stratum, frame, psus, depth) if psus else np.arange(len(frame))
        of_cluster = np.empty(parent.max() + 1, int)
        example = np.empty(stratum.max() + 1, int)
        of_cluster[parent], example[stratum] = stratum, np.arange(len(frame))
        size = np.bincount(of_cluster)
        sampled = np.zeros(len(size))
        if depth < len(fpcs):
            sampled = _sampled_fraction(frame[fpcs[depth]], stratum, example, size)
        factor = reach[example] * (1 - sampled) * size / np.maximum(size - 1, 1)
        active = np.bincount(stratum[used], minlength=len(size)) > 0
        lonely = (size == 1) & (factor > 1e-12) & active
        if lonely.any():
            where = frame.iloc[example[np.argmax(lonely)]][psus[:depth] + strata[: depth + 1]]
            factor = _mend_lonely(design.lonely_psu, factor, lonely, active, where)
        if psus:
            stages.append(Stage(parent[used], of_cluster, size, factor, ~lonely))
        else:
            stages.append(Stage(None, stratum[used], size, factor, ~lonely))
        reach = reach * sampled[stratum]
    return tuple(stages)


def _sampled_fraction(
    fpc: pd.Series, stratum: np.ndarray, example: np.ndarray, size: np.ndarray
) -> np.ndarray:
    if not is_numeric(fpc):
        raise DataError(f"fpc={fpc.name!r} must hold numbers.")
    values = fpc.to_numpy(float)
    given = values[example]
    if not np.allclose(values, given[stratum]):
        raise DataError(
            f"fpc={fpc.name!r} varies within a stratum; it must give one number for each."
        )
    fraction = given if (given <= 1).all() else size / np.maximum(given, 1e-300)
    if ((fraction < 0) | (fraction > 1 + 1e-9)).any():
        raise DataError(
            f"fpc={fpc.name!r} is smaller than the number of units sampled in a stratum. It must "
            "hold population sizes throughout, or sampling fractions throughout."
        )
    return np.asarray(fraction)


def _mend_lonely(
    choice: str, factor: np.ndarray, lonely: np.ndarray, active: np.ndarray, where: pd.Series
) -> np.ndarray:
    others = int((active & ~lonely).sum())
    if choice == "error" or (choice == "average" and not others):
        stratum = (
            ", ".join(f"{name} = {native(value)!r}" for name, value in where.items())
            or "the sample"
        )
        raise DataError(
            f"The stratum {stratum} has only one PSU ({lonely.sum()} such strata in all). Merge it "
            'with another, or set lonely_psu to "center", "certainty" or "average".'
        )
    if choice == "center":
        return factor
    return np.where(lonely, 0, factor) * (active.sum() / others if choice == "average" else 1)


def _replicated(design: SurveyDesign, frame: pd.DataFrame, mean_weight: float) -> Sampling:
    columns = design.replicate_columns(list(frame))
    if text := [name for name, dtype in frame[columns].dtypes.items() if dtype.kind not in "biuf"]:
        raise DataError(f"The replicate weight {text[0]!r} must hold numbers.")
    replicates = frame[columns].to_numpy(float).T / mean_weight
    count = len(columns)
    if (bad := ~(np.isfinite(replicates) & (replicates >= 0)).all(1)).any():
        raise DataError(
            f"The replicate weight {columns[np.argmax(bad)]!r} has missing or negative values."
        )
    if not 0.2 < replicates.mean() < 5:
        raise DataError(
            f"The replicate weights average {replicates.mean():.3g} times {design.weights!r}. "
            "They must be whole weights: if they are multipliers, multiply them by it first."
        )
    usual = {
        "brr": 1 / count,
        "fay": 1 / (count * (1 - (design.rho or 0)) ** 2),
        "jk1": (count - 1) / count,
        "jkn": 1.0,
        "sdr": 4 / count,
        "bootstrap": 1 / (count - 1),
    }
    each = (
        np.ones(count)
        if design.replicate_scales is None
        else np.asarray(design.replicate_scales, float)
    )
    if each.shape != (count,) or not (each >= 0).all():
        raise DataError(
            f"replicate_scales must be {count} numbers, none negative: one per replicate."
        )
    factors = (design.scale or usual[str(design.method)]) * each
    description = f"design-based, {count} replicate weights ({design.method})"
    return Sampling(description, design.df or count - 1, (), replicates, factors)
