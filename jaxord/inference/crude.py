"""Unadjusted comparisons of a variable with the outcome, under the sample's weights and design."""

import numpy as np

from jaxord.data.sample import Sample
from jaxord.inference.distributions import critical_value
from jaxord.inference.results import UNTESTED, Test, chi2_test
from jaxord.inference.wald import rao_scott, wald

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
            variances[g] = (
                np.diag(_variance(sample, lookup, group * levels + sample.y, sign)) + 0 * logs[g]
            )
        reach = critical_value(conf_level, sample.sampling and sample.sampling.df) * np.sqrt(
            variances
        )
        reach[0] = np.nan
        return np.exp(np.stack([logs, logs - reach + 0 * reach, logs + reach + 0 * reach], axis=2))


def independence_test(sample: Sample, group: np.ndarray, groups: int) -> Test:
    """Pearson's χ², with the Rao-Scott correction under a design."""
    counts = cross_table(sample, group, groups)
    total, rows, columns = counts.sum(), counts.sum(1), counts.sum(0)
    expected = np.outer(rows, columns) / (total or 1)
    df = ((rows > 0).sum() - 1) * ((columns > 0).sum() - 1)
    filled = expected.ravel() > 0
    pearson = ((counts - expected).ravel()[filled] ** 2 / expected.ravel()[filled]).sum()
    if sample.sampling is None or df < 1:
        return chi2_test(pearson, df if total else 0)
    if counts.size > _MOST_DESIGN_CELLS:
        return UNTESTED
    # A row's influence on the cells' departures from independence is a product of two residuals.
    lookup = np.kron(np.eye(groups) - rows / total, np.eye(len(columns)) - columns / total)[
        :, filled
    ]
    covariance = _variance(sample, lookup, group * len(columns) + sample.y, (group >= 0) * 1.0)
    return rao_scott(pearson, covariance, np.diag(expected.ravel()[filled]), sample.sampling.df)


def rank_test(sample: Sample, values: np.ndarray) -> Test:
    """The Kruskal-Wallis test; under a design, Lumley and Scott's Wald test of the mean ranks."""
    known = ~np.isnan(values)
    weights = sample.weights * known
    position = np.unique(values, return_inverse=True)[1]
    tied = np.bincount(position, weights)
    ranks = (tied.cumsum() - tied / 2)[position]
    sizes = np.bincount(sample.y, weights, len(sample.levels))
    if (tied > 0).sum() < 2 or (filled := sizes > 0).sum() < 2:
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
    return wald(
        contrasts @ means,
        covariance,
        sample.sampling.df,
        lambda: contrasts @ lookup * spread / total,
    )
