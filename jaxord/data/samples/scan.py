"""One reading of the data, which keeps all that a fit needs before it builds the design matrix.

For data in memory that is simply the rows used. For streamed or sharded data it is a few numbers
per row, and a few *examples*: rows that between them show every level and every extreme.
"""

import io
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxord import progress
from jaxord.data.dtypes import stack
from jaxord.data.formulas.factors import MOST_FACTOR_LEVELS, is_categorical
from jaxord.data.formulas.parsing import Expression
from jaxord.data.formulas.transforms import NAMES, Categorical, evaluate, outside_names
from jaxord.data.samples.request import Request
from jaxord.data.samples.screening import UNKNOWN, Loss, keeping, screen
from jaxord.data.samples.subset import Subset
from jaxord.data.source import Source
from jaxord.data.values import FEW_CODES, Ranges, factorized
from jaxord.errors import DataError

EXAMPLE_ROWS = 200_000
USED, CODE, POSITION = "used?", "outcome?", "position?"
_MOST_REPEATS = 2_000_000


class Scan(NamedTuple):
    used: np.ndarray
    """For each row of the input."""
    design: pd.DataFrame
    """The design's columns, for each row of the input."""
    codes: np.ndarray
    """For each row used, its place in `outcomes`."""
    auxiliary: pd.DataFrame
    """For each row used: its weight, cluster and group."""
    outcomes: pd.Series
    examples: pd.DataFrame
    lost: list[Loss]
    ranges: Ranges
    """Those of the numbers in `examples`, where they came at no cost."""

    def as_frames(self) -> list[pd.DataFrame]:
        """In which form pieces and processes are joined."""
        everyone, rows = (
            self.design.assign(**{USED: self.used}),
            self.auxiliary.assign(**{CODE: self.codes}),
        )
        lost = pd.DataFrame(self.lost, dtype=object)
        return [everyone, rows, self.outcomes.to_frame(CODE), self.examples, lost]


def _from_frames(*frames: pd.DataFrame) -> Scan:
    everyone, rows, outcomes, examples, lost = frames
    used, codes = everyone.pop(USED).to_numpy(), rows.pop(CODE).to_numpy()
    losses = list(map(Loss._make, lost.to_numpy()))
    return Scan(used, everyone, codes, rows, outcomes[CODE], examples, losses, {})


def scan_source(source: Source, request: Request, subset: Subset) -> Scan:
    with progress.task("Reading", source.row_count()) as advance:
        pieces = []
        for piece in _scan_pieces(source, request, subset):
            pieces.append(piece)
            advance(len(piece.used))
    return join(pieces)


def _scan_pieces(source: Source, request: Request, subset: Subset) -> Iterator[Scan]:
    design = request.design.columns(source.columns) if request.design else []
    whole = not (source.streamed or source.sharded)
    auxiliary = request.auxiliary + ([] if whole else learning_variables(request))
    stride = 1 if whole else max(1, source.row_count() // EXAMPLE_ROWS) | 1
    weights = {request.weights: bool(request.freq_weights)} if request.weights else {}
    names = outside_names(request.outcome, request.context, source.columns)
    start = 0
    for frame in source.frames([*request.needed, *subset.variables, *design]):
        inside = subset.inside(frame, start)
        unknown = Loss(UNKNOWN, int((inside & subset.unknown(frame)).sum()))
        if request.levels is not None and request.leveled:
            frame[request.leveled] = keeping(frame[request.leveled], list(request.levels))
        screened = screen(frame, inside, request.needed, request.scored, weights)
        rows = frame if screened.keep.all() else frame.loc[screened.keep, request.needed]
        outcome = evaluate(request.outcome, rows, {}, names)
        outcome = pd.Series(
            outcome.data if isinstance(outcome, Categorical) else outcome, copy=False
        )
        codes, values = factorized(outcome)
        if len(codes) and codes.min() < 0:
            raise DataError(
                f"The outcome {request.outcome.label} is undefined in {(codes < 0).sum():,} rows."
            )
        yield Scan(
            screened.keep,
            _numbered(frame, design),
            codes,
            _numbered(rows, auxiliary),
            pd.Series(values, copy=False),
            rows if whole else _example_rows(rows, request, codes, stride),
            [*screened.losses, unknown],
            screened.ranges if whole and rows is frame else {},
        )
        start += len(frame)


def _numbered(frame: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """These columns, on an index from 0."""
    columns = {name: frame[name].array for name in names} or np.empty((len(frame), 0))
    return pd.DataFrame(columns, copy=False)


def join(scans: Sequence[Scan]) -> Scan:
    """Scans of consecutive pieces, as one."""
    if len(scans) == 1:
        return scans[0]
    shifted, outcomes, rows = [], 0, 0
    for scan in scans:
        examples = scan.examples.assign(**{POSITION: scan.examples[POSITION] + rows})
        shifted.append(scan._replace(codes=scan.codes + outcomes, examples=examples).as_frames())
        outcomes, rows = outcomes + len(scan.outcomes), rows + len(scan.codes)
    return _from_frames(*(stack(frames) for frames in zip(*shifted, strict=True)))


def exchange(scan: Scan, gather: Callable[[bytes], list[bytes]]) -> list[Scan]:
    """Every process's scan. They travel as Arrow, which holds data and no code."""

    def shared(frame: pd.DataFrame) -> list[pd.DataFrame]:
        buffer = io.BytesIO()
        frame.reset_index(drop=True).to_feather(buffer)
        return [pd.read_feather(io.BytesIO(payload)) for payload in gather(buffer.getvalue())]

    return [_from_frames(*frames) for frames in zip(*map(shared, scan.as_frames()), strict=True)]


def _learns(expression: Expression) -> bool:
    transforms = (NAMES.get(name) for name in expression.other_names())
    return any(getattr(transform, "__is_stateful_transform__", False) for transform in transforms)


def learning_variables(request: Request) -> list[str]:
    """The columns from which a transform learns a mean or knots, and which are so kept whole."""
    return [name for one in request.expressions if _learns(one) for name in one.variables]


def rows_to_learn_from(
    rows: pd.DataFrame, request: Request, counts: np.ndarray | None
) -> pd.DataFrame:
    """Those columns, with each row repeated by its count. Huge counts are scaled down alike."""
    names = list(dict.fromkeys(learning_variables(request)))
    if counts is None or not names:
        return rows[names]
    shrunk = counts.cumsum() * min(1, max(_MOST_REPEATS, 10 * len(rows)) / counts.sum())
    repeats = np.maximum(np.diff(np.round(shrunk), prepend=0), 1).astype(int)
    return rows[names].iloc[np.repeat(np.arange(len(rows)), repeats)]


def _example_rows(
    rows: pd.DataFrame, request: Request, outcomes: np.ndarray, stride: int
) -> pd.DataFrame:
    chosen = [np.arange(0, len(rows), stride)]
    if len(rows) and stride > 1:
        columns = [outcomes, *(rows[name] for name in request.predictors)]
        for expression in request.expressions:
            if not expression.is_column and not _learns(expression):
                evaluated = evaluate(
                    expression, rows, {}, outside_names(expression, request.context, [])
                )
                if is_categorical(evaluated):
                    columns.append(
                        pd.Categorical(
                            evaluated.data if isinstance(evaluated, Categorical) else evaluated
                        )
                    )
        chosen += [_telling_rows(pd.Series(column, copy=False)) for column in columns]
    positions = np.unique(np.concatenate(chosen))
    return rows.iloc[positions][request.predictors].assign(**{POSITION: positions})


def _telling_rows(column: pd.Series) -> np.ndarray:
    """The first row with each value, or only the extremes of a number that takes many."""
    if column.dtype.kind in "iuf" and column.iloc[:200].nunique() > FEW_CODES:
        values = column.to_numpy()
        return np.array([values.argmin(), values.argmax()])
    return np.flatnonzero(~column.duplicated().to_numpy())[: MOST_FACTOR_LEVELS + 1]
