"""Unadjusted comparisons of a variable with the outcome, under the sample's weights and design."""

import numpy as np

from jaxord.data.samples.sample import Sample
from jaxord.estimation.corrections.protocol import JointCorrection
from jaxord.estimation.corrections.sandwich import Sandwich
from jaxord.estimation.corrections.scores import MOST_VALUES, Scores
from jaxord.estimation.uncertainty.distributions import f_p
from jaxord.estimation.uncertainty.joint_tests import (
    UNTESTED,
    Test,
    chi2_test,
    effective_count,
    quadratic,
    wald,
)
from jaxord.inference.calibration.reference import reference
from jaxord.inference.calibration.tables import Cells

_STRETCH = 1 << 15
_MOST_DESIGN_CELLS = 1000


def cross_table(
    sample: Sample, group: np.ndarray, groups: int, weights: np.ndarray | None = None
) -> np.ndarray:
    """Weighted counts, groups × levels, of the rows whose group is not −1."""
    levels = len(sample.levels)
    weights = sample.weights if weights is None else weights
    return np.bincount((group + 1) * levels + sample.y, weights, (groups + 1) * levels).reshape(
        -1, levels
    )[1:]


def _variance(
    sample: Sample, lookup: np.ndarray, cell: np.ndarray, factor: np.ndarray
) -> np.ndarray:
    """The design variance of the total of `factor` × each row's row of `lookup`."""
    assert sample.sampling is not None
    stretches = (slice(start, start + _STRETCH) for start in range(0, len(cell), _STRETCH))
    return sample.sampling.variance(
        ((rows, lookup[cell[rows]] * factor[rows, None]) for rows in stretches), sample.weights
    )


def _sandwich(sample: Sample, group: np.ndarray, shares: np.ndarray) -> Sandwich | None:
    """What the design does to the log-odds of an event that has these shares in the groups."""
    if sample.sampling is None or sample.request.asymptotic:
        return None
    # A group's rows in one cluster, or with no clusters in one stratum, act as a single unit.
    stage, rows, groups = sample.sampling.first_stage, np.flatnonzero(group >= 0), len(shares)
    place = (stage.stratum if stage.cluster is None else stage.cluster)[rows].astype(np.int64)
    _, first, cell = np.unique(place * groups + group[rows], return_index=True, return_inverse=True)
    if 2 * len(first) * groups > MOST_VALUES:
        return None
    units, totals = rows[first], np.bincount(cell, sample.weights[rows])
    weights = np.bincount(cell, sample.weights[rows] ** (1 + sample.weighted)) / totals
    share = np.clip(np.nan_to_num(shares[group[units]]), 1e-9, 1 - 1e-9)
    values = np.c_[-share, 1 - share][:, :, None] * np.eye(groups)[group[units], None]
    p, report = np.c_[1 - share, share], np.eye(groups)
    return Sandwich(Scores(units, p, values, weights, totals / weights, sample.sampling, report))


def _comparing(sample: Sample, group: np.ndarray, filled: np.ndarray) -> JointCorrection | None:
    """The correction for any comparison of the groups that are `filled`."""
    sandwich = _sandwich(sample, group, np.full(len(filled), 0.5))
    return sandwich.joint(np.diff(np.eye(len(filled))[filled], axis=0)) if sandwich else None


def odds_ratios(sample: Sample, group: np.ndarray, groups: int, conf_level: float) -> np.ndarray:
    """Groups × cutpoints × (ratio, low, high): the odds of lying above, against the first group."""
    counts, levels = cross_table(sample, group, groups), len(sample.levels)
    below = counts.cumsum(1)[:, :-1]
    above = counts[:, ::-1].cumsum(1)[:, -2::-1]
    with np.errstate(all="ignore"):
        logs = np.log(above / below) - np.log(above[0] / below[0])
        variances = 1 / above + 1 / below + (1 / above + 1 / below)[0]
        for g in range(1, groups if sample.sampling else 0):
            slopes = np.where(
                np.arange(levels)[:, None] > np.arange(levels - 1),
                1 / above[:, None],
                -1 / below[:, None],
            )
            sign = (group == g) * 1.0 - (group == 0)
            lookup = np.nan_to_num(slopes.reshape(-1, levels - 1), posinf=0, neginf=0)
            own = np.diag(_variance(sample, lookup, group * levels + sample.y, sign))
            variances[g] = np.where(np.isfinite(logs[g]), own, np.nan)
        reach = np.full(logs.shape, np.nan)
        gaps = np.eye(groups)[1:] - np.eye(groups)[0]
        for k in range(levels - 1):
            sandwich = _sandwich(sample, group, above[:, k] / counts.sum(1))
            errors, df = np.sqrt(variances[1:, k]), sample.sampling and sample.sampling.df
            correction = sandwich.each(gaps) if sandwich and len(gaps) else None
            reach[1:, k] = reference(errors, df, correction).reach(conf_level)
        reach[np.isinf(reach)] = np.nan
        return np.exp(np.stack([logs, logs - reach, logs + reach], axis=2))


def independence_test(sample: Sample, group: np.ndarray, groups: int) -> Test:
    """Pearson's χ², with the Rao-Scott correction under a design."""
    counts = cross_table(sample, group, groups)
    total, rows, columns = counts.sum(), counts.sum(1), counts.sum(0)
    expected = np.outer(rows, columns) / (total or 1)
    df = ((rows > 0).sum() - 1) * ((columns > 0).sum() - 1)
    filled = expected.ravel() > 0
    pearson = ((counts - expected).ravel()[filled] ** 2 / expected.ravel()[filled]).sum()
    if df < 1 or not total:
        return UNTESTED
    cells = Cells(sample, group, np.broadcast_to(columns / total, (len(group), len(columns))), df)
    if sample.sampling is None:
        return cells.replacing(chi2_test(pearson, df), cells.too_sparse_for_pearson)
    if counts.size > _MOST_DESIGN_CELLS:
        return UNTESTED
    if sample.request.asymptotic and counts[expected > 0].all():
        return _at_observed_shares(sample, group, counts, pearson)
    # A row's influence on the cells' departures from independence is a product of two residuals.
    lookup = np.kron(np.eye(groups) - rows / total, np.eye(len(columns)) - columns / total)
    covariance = _variance(sample, lookup, group * len(columns) + sample.y, (group >= 0) * 1.0)
    return cells.under_design(pearson, expected, covariance, _comparing(sample, group, rows > 0))


def _at_observed_shares(
    sample: Sample, group: np.ndarray, counts: np.ndarray, pearson: float
) -> Test:
    """Rao and Scott's (1984) test as R and Stata give it: from the log odds ratios' variances."""
    assert sample.sampling is not None
    steps = [
        np.diff(np.eye(len(sums))[sums > 0], axis=0) for sums in (counts.sum(1), counts.sum(0))
    ]
    contrasts = np.kron(*steps).T
    lookup = contrasts / np.where(counts > 0, counts, 1).reshape(-1, 1)
    covariance = _variance(sample, lookup, group * counts.shape[1] + sample.y, (group >= 0) * 1.0)
    effects = np.linalg.solve(contrasts.T @ lookup, covariance)
    statistic, count = pearson / np.trace(effects), effective_count(effects, None)
    return _f_test(statistic, count, count * (sample.sampling.df or np.inf))


def _f_test(statistic: float, count: float, df: float) -> Test:
    return Test(statistic, count, float(f_p(statistic, count, df)), df)


def rank_test(sample: Sample, values: np.ndarray) -> Test:
    """The Kruskal-Wallis test; under a design, Lumley and Scott's (2013, Biometrika 100) test."""
    known = ~np.isnan(values)
    weights = sample.weights * known
    position = np.unique(values, return_inverse=True)[1]
    tied = np.bincount(position, weights)
    ranks = (tied.cumsum() - tied / 2)[position]
    sizes = np.bincount(sample.y, weights, len(sample.levels))
    filled = sizes > 0
    if (tied > 0).sum() < 2 or filled.sum() < 2:
        return UNTESTED
    means = np.bincount(sample.y, weights * ranks, len(sizes)) / np.where(filled, sizes, 1)
    total = weights.sum()
    spread = weights @ (ranks - total / 2) ** 2
    if sample.sampling is None:
        return chi2_test(
            (total - 1) * (sizes @ (means - total / 2) ** 2) / spread, filled.sum() - 1
        )
    contrasts = np.diff(np.eye(len(sizes))[filled], axis=0)
    lookup = contrasts.T / np.where(filled, sizes, 1)[:, None]
    covariance = _variance(sample, lookup, sample.y, known * (ranks - means[sample.y]))
    count, df = len(contrasts), sample.sampling.df
    if sample.request.asymptotic and df and df > count:  # as R's svyranktest
        left = df - count
        return _f_test(quadratic(contrasts @ means, covariance) / count, count, left)
    return wald(
        contrasts @ means,
        covariance,
        sample.sampling.df,
        lambda: contrasts @ lookup * spread / total,
        _comparing(sample, np.where(known, sample.y, -1), filled),
        not sample.request.asymptotic,
    )
