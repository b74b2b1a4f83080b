"""The rows that a fit uses, with their outcomes, weights and design."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from jaxord.data.formulas.coding import Coding, learn_coding, with_exact_medians
from jaxord.data.formulas.comparisons import as_held
from jaxord.data.formulas.factors import Values
from jaxord.data.formulas.parsing import Expression
from jaxord.data.labels.doubts import refuse_suspect_codes, refuse_suspect_predictors, vouched_for
from jaxord.data.samples.outcome import Outcome, code_outcome
from jaxord.data.samples.request import Request
from jaxord.data.samples.scan import (
    POSITION,
    Scan,
    exchange,
    join,
    rows_to_learn_from,
    scan_source,
)
from jaxord.data.samples.subset import Subset
from jaxord.data.samples.summary import SampleSummary, count_losses, refuse_empty, tally
from jaxord.data.source import Source
from jaxord.data.surveys import sampling as schemes
from jaxord.data.surveys.sampling import Sampling
from jaxord.data.surveys.stages import by_design
from jaxord.data.values import distinct, locate, native, position_of
from jaxord.errors import DataError
from jaxord.messages import listed


@dataclass(frozen=True, eq=False)
class Sample:
    """`y`, `weights` and `sampling` cover every unit used, on all processes.

    `frame` holds all those rows if they are in memory, and otherwise examples, which stand at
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
    summary: SampleSummary
    auxiliary: pd.DataFrame

    @property
    def weighted(self) -> bool:
        """Whether the sample has sampling weights or a design, so that its likelihood is pseudo."""
        return self.summary.weighted_total is not None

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

    def position_of(self, level: Any, what: str) -> int:
        """Where a level stands, which is named by its code or its label."""
        declared = self.request.levels
        if self.request.leveled and locate([native(level)], self.levels)[0] < 0:
            level = as_held(self.source, self.request.leveled, [native(level)])[0]
            if isinstance(declared, Mapping) and (k := locate([level], list(declared))[0]) >= 0:
                level = list(declared.values())[k]
        return position_of(level, self.levels, what)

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
    ) -> Sample:
        """The same rows with another outcome, and perhaps other weights."""
        weights = self.weights if weights is None else weights
        summary = replace(
            self.summary, **tally(y, len(levels), weights, self.weighted), empty_levels=()
        )
        return replace(self, y=y, levels=levels, weights=weights, summary=summary)

    def subsample(self, most: int) -> tuple[pd.DataFrame, np.ndarray]:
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
    request = request.resolved(source)
    subset = Subset(request.subset, source)
    own = scan_source(source, request, subset)
    scan, first = own, 0
    if peers is not None:
        scans = exchange(own, peers[1])
        scan = join(scans)
        first = sum(len(other.auxiliary) for other in scans[: peers[0]])
    lost = count_losses(scan.lost, request.needed)
    refuse_empty(len(scan.codes), len(scan.used), lost)
    name, outcome = request.outcome.label, _outcome(source, request, scan)
    weights, total = unit_weights(request, scan.auxiliary)
    counts = tally(outcome.y, len(outcome.levels), weights, total is not None)
    summary = SampleSummary(
        name,
        source.labels.get(name, ""),
        outcome.ordered,
        len(scan.used),
        len(weights),
        **lost,
        **counts,
        subset=str(subset),
        empty_levels=outcome.empty,
        weighted_total=total,
        weights=request.weights,
    )
    streamed, counted = POSITION in scan.examples, request.freq_weights is not None
    rows, repeats = scan.auxiliary if streamed else scan.examples, weights if counted else None
    coding, values = learn_coding(
        request.formulas,
        scan.examples,
        offset=request.offset,
        base=request.base,
        context=request.context,
        source=source,
        observations=summary.nobs,
        whole=rows_to_learn_from(rows, request, repeats) if streamed or counted else None,
        ranges=scan.ranges,
    )
    coding = with_exact_medians(coding, "scale", values, None if streamed else repeats)
    refuse_suspect_predictors(source, coding, request.freq_weights)
    sample = Sample(
        source,
        request,
        scan.examples,
        scan.examples[POSITION].to_numpy() if streamed else None,
        own.used,
        first,
        outcome.y,
        outcome.levels,
        weights,
        describe_sampling(request, scan.auxiliary, scan.design, scan.used, summary.nobs),
        summary,
        scan.auxiliary[request.auxiliary] if streamed else scan.auxiliary,
    )
    return sample, coding, values


def _outcome(source: Source, request: Request, scan: Scan) -> Outcome:
    column, rows = request.leveled, scan.codes
    non_answers = source.codebook(column).non_answers if column else ()
    outcome = code_outcome(
        request.outcome.label,
        scan.outcomes,
        rows,
        request.levels,
        request.ordered,
        non_answers,
        request.keeps_empty_levels,
    )
    if column and request.levels is None:
        to_keep = f"pass levels=[{listed(outcome.levels, 20)}]"
        refuse_suspect_codes(source, column, outcome.levels, request.freq_weights, to_keep)
    seen_to = vouched_for(request.outcome, bool(request.context))
    for name in set() if column else {*request.outcome.variables}.difference(seen_to):
        used = (scan.examples if name in scan.examples else source.frame([name]))[name]
        to_keep = f"write I({name}) in place of {name}"
        refuse_suspect_codes(source, name, distinct(used)[1], request.freq_weights, to_keep)
    return outcome


def unit_weights(request: Request, auxiliary: pd.DataFrame) -> tuple[np.ndarray, float | None]:
    """The likelihood's weights, with sampling weights scaled to mean 1, and their total."""
    ones = np.broadcast_to(1.0, len(auxiliary))
    weights = auxiliary[request.weights].to_numpy(float) if request.weights else ones
    if request.sampling_weights or request.design:
        return weights / weights.mean(), float(weights.sum())
    return weights, None


def describe_sampling(
    request: Request, auxiliary: pd.DataFrame, everyone: Any, used: Any, observations: int
) -> Sampling | None:
    """How the units were drawn, or None if the model's own covariance will do.

    `auxiliary` has a row for each unit used. A design also needs `everyone`, and which are `used`.
    """
    if request.design is not None:
        return by_design(request.design, everyone, used)
    if request.cluster is not None:
        return schemes.clustered(auxiliary[request.cluster])
    if request.sampling_weights or request.robust:
        return schemes.independent(len(auxiliary), observations, bool(request.sampling_weights))
    return None


def plain_sample(frame: pd.DataFrame, y: np.ndarray, levels: tuple[Any, ...]) -> Sample:
    """A sample of complete, unweighted rows whose outcome is already coded."""
    count, weights = len(y), np.broadcast_to(1.0, len(y))
    summary = SampleSummary(
        "y", "", True, count, count, 0, 0, {}, **tally(y, len(levels), weights, False)
    )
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
        summary,
        frame[[]],
    )
