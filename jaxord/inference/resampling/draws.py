"""Random weights and outcomes for batches of replicates.

Replicate r always takes the same stretch of its seed's stream, so a seed gives the same draws
whatever the size of the batches, the device or the number of processes.

Under a design the weights are Rao and Wu's (1988, JASA 83).
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from jaxord.data.surveys.sampling import Stage
from jaxord.data.values import places_within
from jaxord.engine.execution.devices import cores, in_parallel
from jaxord.errors import DataError

_VALUES_AT_ONCE = 1 << 16


def _by_stretch(
    seed: int, members: range, each: int, out: np.ndarray, fill: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """Fill `out`, a few replicates at a time, from `each` uniform numbers per replicate."""
    step = max(1, _VALUES_AT_ONCE // max(each, 1))

    def task(first: int) -> None:
        stream, count = np.random.PCG64(seed), min(step, len(members) - first)
        stream.advance(members[first] * each)
        out[first : first + count] = fill(np.random.Generator(stream).random((count, each)))

    list(in_parallel(task, list(range(0, len(members), step)), cores()))
    return out


def draw_outcomes(probabilities: np.ndarray, seed: int, members: range) -> np.ndarray:
    """Replicates × rows of levels, from rows × levels of probabilities."""
    bounds = np.ascontiguousarray(probabilities.cumsum(1).T[:-1])

    def fill(uniform: np.ndarray) -> np.ndarray:
        y = np.zeros(uniform.shape, np.int32)
        for bound in bounds:
            y += uniform > bound
        return y

    return _by_stretch(
        seed,
        members,
        len(probabilities),
        np.empty((len(members), len(probabilities)), np.int32),
        fill,
    )


def draw_counts(totals: np.ndarray, shares: np.ndarray, seed: int, members: range) -> np.ndarray:
    """For each replicate, each of `totals` split at random by its row of `shares`, end to end."""
    draws = (
        np.random.default_rng([seed, member]).multinomial(totals, shares) for member in members
    )
    return np.array([one.ravel() for one in draws], float)


def counts_resampler(stratum: np.ndarray, counts: np.ndarray) -> Callable[[int, range], np.ndarray]:
    """Resample the individuals behind rows with `counts`, within strata."""
    order = np.argsort(stratum, kind="stable")
    members = np.split(order, np.cumsum(np.bincount(stratum))[:-1])
    strata = [
        (rows, round(counts[rows].sum()), counts[rows] / counts[rows].sum()) for rows in members
    ]

    def draw(seed: int, replicates: range) -> np.ndarray:
        drawn = np.empty((len(replicates), len(counts)))
        for own, replicate in zip(drawn, replicates, strict=True):
            rng = np.random.default_rng([seed, replicate])
            for rows, total, shares in strata:
                own[rows] = rng.multinomial(total, shares)
        return drawn

    return draw


@dataclass(frozen=True)
class Resampler:
    """Draws with replacement within strata, whose members are numbered one stratum after another.

    Each draw picks from `size` members that begin at `start`. Each unit of the likelihood belongs
    to the member at its `position`, and gets the weight `base + slope × times that was drawn`.
    """

    start: np.ndarray
    size: np.ndarray
    members: int
    position: np.ndarray | None
    base: np.ndarray | None
    slope: np.ndarray | None

    def weights(self, seed: int, replicates: range) -> np.ndarray:
        def fill(uniform: np.ndarray) -> np.ndarray:
            uniform *= self.size
            picks = uniform.astype(np.intp)
            picks += self.start + self.members * np.arange(len(picks))[:, None]
            times = np.bincount(picks.ravel(), minlength=len(picks) * self.members).reshape(
                len(picks), -1
            )
            times = times if self.position is None else times[:, self.position]
            times = times if self.slope is None else times * self.slope
            return times if self.base is None else times + self.base

        units = self.members if self.position is None else len(self.position)
        return _by_stretch(
            seed, replicates, len(self.start), np.empty((len(replicates), units)), fill
        )


def resampler(
    cluster: np.ndarray | None,
    stratum: np.ndarray,
    weights: np.ndarray,
    design: Stage | None = None,
) -> Resampler:
    """Resample clusters, or else units, within strata; by Rao and Wu under a `design`."""
    size = np.bincount(stratum) if design is None else design.size.astype(int)
    first = np.cumsum(size) - size
    present = np.bincount(stratum, minlength=len(size))
    position = first[stratum] + places_within(stratum)
    position, of_unit = (
        (position, stratum) if cluster is None else (position[cluster], stratum[cluster])
    )
    draws = size
    base = None
    slope = None if (weights == 1).all() else weights
    if design is not None:
        share = np.sqrt(design.factor * (size - 1) / size)  # below 1 if the population is finite
        if (share > 1 + 1e-9).any() or ((size == 1) & (design.factor > 0) & (present > 0)).any():
            raise DataError(
                "The bootstrap cannot resample a stratum with one PSU. Merge it, or use "
                'lonely_psu="certainty".'
            )
        draws, share = size - 1, np.minimum(share, 1)
        base = weights * (1 - share)[of_unit]
        slope = weights * (share * size / np.maximum(size - 1, 1))[of_unit]
    in_order = len(position) == size.sum() and (position == np.arange(len(position))).all()
    return Resampler(
        first.repeat(draws),
        size.repeat(draws).astype(float),
        int(size.sum()),
        None if in_order else position,
        base,
        slope,
    )
