"""From a `SurveyDesign` and its columns to the stages or replicates that give a variance."""

import numpy as np
import pandas as pd

from jaxord.data.dtypes import is_numeric
from jaxord.data.surveys.design import SurveyDesign
from jaxord.data.surveys.sampling import Sampling, Stage
from jaxord.data.values import native
from jaxord.errors import DataError
from jaxord.messages import as_list


def by_design(design: SurveyDesign, frame: pd.DataFrame, used: np.ndarray) -> Sampling:
    """The design of all the units in `frame`, for totals over those that are `used`."""
    weights = frame[design.weights].to_numpy(float) if design.weights else np.ones(len(frame))
    if design.replicate_weights is not None:
        return _replicated(design, frame[used], weights[used])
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
    if not any(stage.unsampled > 1e-12 for stage in stages):
        raise DataError(
            "By fpc, the rows used are their whole population, so they have no sampling variance. "
            "Leave out fpc to treat them as a sample."
        )
    if len(stages) == 1 and first.cluster is not None and not np.ptp(first.cluster):
        raise DataError(
            "The rows used all lie in one PSU, which gives no variance. Widen the subset."
        )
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
    inner, labels = pd.factorize(frame[columns[stage]], sort=True)
    return np.asarray(pd.factorize(outer * len(labels) + inner, sort=True)[0])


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


def _replicated(design: SurveyDesign, frame: pd.DataFrame, weights: np.ndarray) -> Sampling:
    columns = design.replicate_columns(list(frame))
    if text := [name for name, dtype in frame[columns].dtypes.items() if dtype.kind not in "biuf"]:
        raise DataError(f"The replicate weight {text[0]!r} must hold numbers.")
    replicates = frame[columns].to_numpy(float).T / weights.mean()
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
    df = design.df or _replicate_df(replicates * (weights.mean() / weights) - 1)
    return Sampling(description, df, (), replicates, factors)


def _replicate_df(changes: np.ndarray) -> int:
    """The rank of the replicate weights less one, as in R's `survey::degf`.

    It is found from each replicate's relative `changes` to the weights, allowing for rounding.
    """
    squares = np.linalg.eigvalsh(changes @ changes.T)
    rank = int((squares > max(1e-6 * squares[-1], 1e-12)).sum())
    if not rank:
        raise DataError("The replicate weights equal the full weights in all the rows used.")
    return min(rank, len(changes) - 1)
