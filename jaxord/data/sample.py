"""The rows that a fit uses, with their outcomes, weights and design."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from jaxord.data import sampling as schemes
from jaxord.data.coding import Coding, learn_coding
from jaxord.data.designs import by_design
from jaxord.data.factors import Values
from jaxord.data.formula import Expression
from jaxord.data.outcome import code_outcome
from jaxord.data.request import Request
from jaxord.data.sampling import Sampling
from jaxord.data.scan import (
    CODE,
    OUTSIDE,
    POSITION,
    USED,
    WEIGHTLESS,
    exchange,
    join,
    rows_to_learn_from,
    scan_source,
)
from jaxord.data.source import Source, listed
from jaxord.errors import DataError


@dataclass(frozen=True)
class Census:
    """What became of the input's rows. It holds counts only, so a saved model keeps it."""

    outcome: str
    label: str
    ordered: bool
    rows: int
    used: int
    outside: int
    weightless: int
    missing: dict[str, int]
    nobs: int
    counts: tuple[int, ...]
    shares: tuple[float, ...]
    empty_levels: tuple[Any, ...] = ()
    weighted_total: float | None = None
    """The sum of the sampling weights, if there are any."""
    weights: str | None = None
    """The column of counts or sampling weights."""
    units: str = "rows"


@dataclass(frozen=True, eq=False)
class Sample:
    """`y`, `weights` and `sampling` cover every unit used, on all processes.

    `frame` holds all those rows if they are in memory, and otherwise the witness, which stands at
    `positions` among them. `used` and `first` place this process's own rows.
    """

    source: Source
    request: Request
    frame: pd.DataFrame
    positions: np.ndarray | None
    used: np.ndarray
    first: int
    y: np.ndarray
    levels: tuple[Any, ...]
    weights: np.ndarray
    sampling: Sampling | None
    census: Census
    carried: pd.DataFrame

    @property
    def weighted(self) -> bool:
        """Whether the sample has sampling weights or a design, so that its likelihood is pseudo."""
        return self.census.weighted_total is not None

    def pieces(self) -> Iterator[tuple[int, pd.DataFrame]]:
        """This process's rows, a piece at a time, each with its position among all rows used."""
        if self.positions is None:
            yield 0, self.frame
            return
        read, position = 0, self.first
        for frame in self.source.frames(self.request.predictors or self.request.needed[:1]):
            keep = self.used[read : read + len(frame)]
            if len(keep) < len(frame):
                raise DataError("The dataset has grown since the fit read it. Fit it again.")
            if keep.any():
                yield position, frame if keep.all() else frame[keep]
            read, position = read + len(frame), position + int(keep.sum())

    def in_memory(self, purpose: str) -> pd.DataFrame:
        """All the rows used, which `purpose` needs at once."""
        if self.positions is not None:
            raise DataError(
                f"{purpose} needs all rows in memory, and this fit streamed or sharded them. Fit "
                "a sample of the rows as a data frame."
            )
        return self.frame

    def recoded(
        self, y: np.ndarray, levels: tuple[Any, ...], weights: np.ndarray | None = None
    ) -> "Sample":
        """The same rows with another outcome, and perhaps other weights."""
        weights = self.weights if weights is None else weights
        census = replace(
            self.census, **tally(y, len(levels), weights, self.weighted), empty_levels=()
        )
        return replace(self, y=y, levels=levels, weights=weights, census=census)

    def glimpse(self, most: int) -> tuple[pd.DataFrame, np.ndarray]:
        """At most so many evenly spaced rows, and their weights."""
        some = slice(None, None, -(-len(self.frame) // most) | 1)
        return self.frame.iloc[some], self.weights[
            some if self.positions is None else self.positions[some]
        ]


def draw_sample(
    source: Source,
    request: Request,
    peers: tuple[int, Callable[[bytes], list[bytes]]] | None = None,
) -> tuple[Sample, Coding, list[Values]]:
    """Choose the rows and learn the coding. `peers` is this process's rank and how to gather."""
    request.check(source)
    own = scan_source(source, request)
    scan, first = own, 0
    if peers is not None:
        scans = exchange(own, peers[1])
        scan = join(scans)
        first = sum(len(other.carried) for other in scans[: peers[0]])
    lost = dict(
        zip(
            scan.lost,
            np.nansum(scan.lost.to_numpy(float), axis=0).astype(int).tolist(),
            strict=True,
        )
    )
    outside, weightless = lost.pop(OUTSIDE), lost.pop(WEIGHTLESS)
    lost = {name: lost[name] for name in request.needed if name in lost}
    refuse_empty(len(scan.carried), len(scan.everyone), outside, lost)
    name = request.outcome.label
    outcome = code_outcome(
        name, scan.outcomes[CODE], scan.carried[CODE].to_numpy(), request.levels, request.ordered
    )
    weights, total = unit_weights(request, scan.carried)
    counts = tally(outcome.y, len(outcome.levels), weights, total is not None)
    census = Census(
        name,
        source.labels.get(name, ""),
        outcome.ordered,
        len(scan.everyone),
        len(weights),
        outside,
        weightless,
        lost,
        **counts,
        empty_levels=outcome.empty,
        weighted_total=total,
        weights=request.weights,
    )
    streamed, counted = POSITION in scan.witness, request.freq_weights is not None
    rows, repeats = scan.carried if streamed else scan.witness, weights if counted else None
    coding, values = learn_coding(
        request.formulas,
        scan.witness,
        offset=request.offset,
        base=request.base,
        context=request.context,
        labels=source.labels,
        observations=census.nobs,
        whole=rows_to_learn_from(rows, request, repeats) if streamed or counted else None,
    )
    sample = Sample(
        source,
        request,
        scan.witness,
        scan.witness[POSITION].to_numpy() if streamed else None,
        own.everyone[USED].to_numpy(),
        first,
        outcome.y,
        outcome.levels,
        weights,
        describe_sampling(
            request, scan.carried, scan.everyone, scan.everyone[USED].to_numpy(), census.nobs
        ),
        census,
        scan.carried[request.carried],
    )
    return sample, coding, values


def refuse_empty(kept: int, rows: int, outside: int, missing: dict[str, int]) -> None:
    if not kept:
        causes = [f"{outside:,} are outside the subset"] if outside else []
        causes += [f"{count:,} lack {listed([name])}" for name, count in missing.items()]
        cause = "; ".join(causes) or "none has positive weight"
        raise DataError(
            f"No rows are left to fit. Of {rows:,}, {cause}." if rows else "The data has no rows."
        )


def unit_weights(request: Request, carried: pd.DataFrame) -> tuple[np.ndarray, float | None]:
    """The likelihood's weights, with sampling weights scaled to mean 1, and their total."""
    ones = np.broadcast_to(1.0, len(carried))
    weights = carried[request.weights].to_numpy(float) if request.weights else ones
    if request.sampling_weights or request.design:
        return weights / weights.mean(), float(weights.sum())
    return weights, None


def tally(y: np.ndarray, levels: int, weights: np.ndarray, sampled: bool) -> dict[str, Any]:
    plain = not weights.strides[0]
    totals = np.bincount(y, None if plain else weights, levels)
    counts = np.bincount(y, minlength=levels) if sampled else np.round(totals).astype(int)
    shares = tuple((totals / totals.sum()).tolist())
    return {"nobs": int(counts.sum()), "counts": tuple(counts.tolist()), "shares": shares}


def describe_sampling(
    request: Request, carried: pd.DataFrame, everyone: Any, used: Any, observations: int
) -> Sampling | None:
    """How the units were drawn, or None if the model's own covariance will do.

    `carried` has a row for each unit used. A design also needs `everyone`, and which are `used`.
    """
    if request.design is not None:
        return by_design(request.design, everyone, used)
    if request.cluster is not None:
        return schemes.clustered(carried[request.cluster])
    if request.sampling_weights or request.robust:
        return schemes.independent(len(carried), observations, bool(request.sampling_weights))
    return None


def plain_sample(frame: pd.DataFrame, y: np.ndarray, levels: tuple[Any, ...]) -> Sample:
    """A sample of complete, unweighted rows whose outcome is already coded."""
    count, weights = len(y), np.broadcast_to(1.0, len(y))
    census = Census("y", "", True, count, count, 0, 0, {}, **tally(y, len(levels), weights, False))
    request = Request(Expression.column("y"), {})
    return Sample(
        Source(frame),
        request,
        frame,
        None,
        np.ones(count, bool),
        0,
        y,
        levels,
        weights,
        None,
        census,
        frame[[]],
    )
