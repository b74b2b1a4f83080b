"""The bias and the degrees of freedom of a sandwich variance, taking rows to be independent.

This is Bell and McCaffrey's (2002, Survey Methodology 28) working-model argument, applied to the
plain sandwich so that the standard errors themselves stay those of Stata and R. With H the
information and Hc a cluster's part of it, a residual score total has the variance Hc − Hc H⁻¹ Hc.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from jaxord.data.surveys.sampling import Stage
from jaxord.data.values import places_within
from jaxord.estimation.corrections.protocol import (
    MOST_INFLATION,
    SATTERTHWAITE,
    Correction,
    JointCorrection,
)
from jaxord.estimation.corrections.scores import Scores

_VALUES_AT_ONCE = 1 << 21


class _Clusters(NamedTuple):
    """Clusters of like size. `factors` is clusters × outcomes of all their rows × parameters."""

    ids: np.ndarray
    factors: np.ndarray
    weights: np.ndarray


class _Shares(NamedTuple):
    """Clusters × functions: each one's information, true variance, and loss to the fitting."""

    information: np.ndarray
    variance: np.ndarray
    loss: np.ndarray


@dataclass(frozen=True, eq=False)
class Sandwich:
    scores: Scores
    method = SATTERTHWAITE

    def each(self, jacobian: np.ndarray) -> Correction:
        step = max(1, _VALUES_AT_ONCE // self.scores.p.size)
        parts = [self._each(jacobian[k : k + step]) for k in range(0, len(jacobian), step)]
        return Correction(*map(np.concatenate, zip(*parts, strict=True)))

    def joint(self, jacobian: np.ndarray) -> JointCorrection:
        directions = np.linalg.qr(self.scores.directions(jacobian))[0]
        shares = _Shares(*(part.sum(1, keepdims=True) for part in self._shares(directions)))
        squares = np.zeros(shares.variance.shape)
        for clusters in self._clusters:
            along = clusters.factors @ directions * np.sqrt(clusters.weights)[:, :, None]
            along = along if along.shape[1] < along.shape[2] else along.swapaxes(1, 2)
            squares[clusters.ids, 0] = ((along @ along.swapaxes(1, 2)) ** 2).sum((1, 2))
        whole = self.scores.products(self.scores.along(directions))
        count = np.trace(whole) ** 2 / max((whole**2).sum(), 1e-300)
        inflation, trace_df = self._moments(shares, squares, count)
        # A Wishart's entries vary in all by (tr Σ)² + tr Σ² over its degrees of freedom.
        entries_df = self._moments(shares, shares.variance**2 + squares, count)[1]
        return JointCorrection(
            float(inflation[0]),
            float(self._capped(entries_df * (1 + 1 / count))[0]),
            float(self._capped(trace_df / count)[0]),
            float(self.unsampled * np.trace(whole) / len(whole)),
        )

    def inflation_at_null(self, directions: np.ndarray, tested: np.ndarray) -> float:
        """For the squared scores at a null fit, which left the `tested` directions alone."""
        shares = self._shares(directions)
        for ids, factors, _ in self._clusters:
            along = factors @ directions
            shares.loss[ids] -= (((factors @ tested).swapaxes(1, 2) @ along) ** 2).sum(1)
        summed = _Shares(*(part.sum(1, keepdims=True) for part in shares))
        return float(self._moments(summed, summed.variance**2, np.inf)[0][0])

    def independent(self) -> np.ndarray:
        """The parameters' covariance if rows were independent."""
        along = self.scores.along(self.scores.directions(np.eye(self.scores.report.shape[0])))
        return self.unsampled * self.scores.products(along)

    @property
    def unsampled(self) -> float:
        assert self.scores.sampling is not None
        return self.scores.sampling.first_stage.unsampled

    def _each(self, jacobian: np.ndarray) -> Correction:
        scores, directions = self.scores, self.scores.directions(jacobian)
        lengths = np.linalg.norm(directions, axis=0)
        directions = directions * (lengths > 1e-100) / np.maximum(lengths, 1e-100)
        shares = self._shares(directions)
        inflation, df = self._moments(shares, shares.variance**2, 1)
        squares = scores.along(directions) ** 2
        variance = np.maximum(scores.total(squares.sum(1)), 1e-100)
        fourth = scores.total(np.einsum("iko,ik->io", squares**2, scores.rarity))
        floor = self.unsampled * variance * lengths**2
        return Correction(inflation, self._capped(df), floor, fourth / variance**2)

    def _shares(self, directions: np.ndarray) -> _Shares:
        shares = _Shares(*np.zeros((3, len(self._stratum), directions.shape[1])))
        for ids, factors, weights in self._clusters:
            along = (factors.reshape(-1, len(directions)) @ directions).reshape(*weights.shape, -1)
            shares.information[ids] = (along**2).sum(1)
            shares.variance[ids] = np.einsum("cr,cro->co", weights, along**2)
            if factors.shape[1] < factors.shape[2]:  # whichever product is smaller is formed first
                shares.loss[ids] = (along * (factors @ factors.swapaxes(1, 2) @ along)).sum(1)
            else:
                shares.loss[ids] = ((factors.swapaxes(1, 2) @ along) ** 2).sum(1)
        return shares

    def _moments(
        self, shares: _Shares, squares: np.ndarray, count: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """The true variance over the estimate's mean, and Satterthwaite's degrees of freedom."""
        size = np.maximum(self._stage.size, 2)[:, None]
        stretch, finite = size / (size - 1), self._stage.finite[:, None]
        # What a stratum's clusters lose in common, centring them would have removed anyway.
        common = self._by_stratum(shares.information) ** 2 / (size * count)
        own = stretch * np.maximum(1 - common / (self._by_stratum(shares.loss) + 1e-300), 0)
        leverage = own[self._stratum] * shares.loss / (shares.information + 1e-300)
        left = np.maximum(1 - leverage, 0.02)
        mean = (finite * self._by_stratum(left * shares.variance)).sum(0)
        apart = (1 - 2 / size) * self._by_stratum(left * squares)
        together = (self._by_stratum(np.sqrt(left * squares)) / size) ** 2
        spread = ((finite * stretch) ** 2 * (apart + together)).sum(0)
        true = (finite * self._by_stratum(shares.variance)).sum(0)
        known = mean > 1e-100
        # A row with no residual still has the model's variance. A cluster has nothing to go on.
        most = MOST_INFLATION / 2 if self._stage.cluster is None else np.inf
        return (
            np.where(known, np.minimum(true / np.maximum(mean, 1e-100), most), 1),
            np.where(known, mean**2 / np.maximum(spread, 1e-250), np.inf),
        )

    def _capped(self, df: np.ndarray) -> np.ndarray:
        """At most the design's own. Replicates hide their strata, which cost up to half of it."""
        sampling = self.scores.sampling
        assert sampling is not None
        most = sampling.df or np.inf
        if sampling.replicates is not None:
            df = df / np.clip((self._stage.size[0] - 1) / most, 1, 2)
        return np.asarray(np.clip(df, 1, most))

    def _by_stratum(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(self._stratum_sums @ values)

    @cached_property
    def _stratum_sums(self) -> sparse.csc_array:
        count = len(self._stratum)
        shape = (len(self._stage.size), count)
        return sparse.csc_array((self._copies, self._stratum, np.arange(count + 1)), shape)

    @cached_property
    def _stage(self) -> Stage:
        assert self.scores.sampling is not None
        return self.scores.sampling.first_stage

    @cached_property
    def _membership(self) -> tuple[np.ndarray, np.ndarray]:
        """The clusters that have some of these units, and each unit's place among them."""
        units, cluster = self.scores.units, self._stage.cluster
        ids, places = np.unique(units if cluster is None else cluster[units], return_inverse=True)
        return ids, places

    @cached_property
    def _stratum(self) -> np.ndarray:
        return np.asarray(self._stage.stratum[self._membership[0]], int)

    @cached_property
    def _copies(self) -> np.ndarray:
        """Copies of a row are clusters of their own only where rows are."""
        alone = self._stage.cluster is None
        return self.scores.copies if alone else np.ones(len(self._stratum))

    @cached_property
    def _clusters(self) -> list[_Clusters]:
        return list(self._padded())

    def _padded(self) -> Iterator[_Clusters]:
        scores, cluster = self.scores, self._membership[1]
        factors = scores.factors * np.sqrt(scores.copies / self._copies[cluster])[:, None, None]
        lengths = 1 << np.ceil(np.log2(np.bincount(cluster))).astype(int)
        place = places_within(cluster)
        for length in np.unique(lengths):
            ids, rows = np.flatnonzero(lengths == length), lengths[cluster] == length
            at = np.searchsorted(ids, cluster[rows]), place[rows]
            padded = np.zeros((len(ids), length, *factors.shape[1:]))
            weights = np.zeros(padded.shape[:3])
            padded[at], weights[at] = factors[rows], scores.weights[rows, None]
            yield _Clusters(
                ids, padded.reshape(len(ids), -1, factors.shape[2]), weights.reshape(len(ids), -1)
            )
