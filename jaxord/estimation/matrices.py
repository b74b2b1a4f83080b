"""Build the engine's matrix from coded data: all at once, or anew on each pass over a stream."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from jaxord.data.formulas.coding import Coding
from jaxord.data.formulas.factors import Values
from jaxord.data.samples.sample import Sample
from jaxord.data.source import BATCH_ROWS
from jaxord.engine.arrays import power_of_two_below
from jaxord.engine.execution.blocks import Chunk, Matrix, cut_into_chunks, write_rows
from jaxord.engine.execution.devices import Placement
from jaxord.engine.execution.memory import host_memory, memory_in_use
from jaxord.engine.likelihoods.slots import bucket
from jaxord.errors import DataError

THIN_BEYOND = 40_000
THIN_STRIDE = 17
"""A prime, so that it does not fall in step with waves or other cycles in sorted data."""
_NEVER_TOO_LARGE = 1 << 27


def fill_blocks(coding: Coding, values: Sequence[Values], rows: slice, out: np.ndarray) -> None:
    write_rows(np.ones((1, rows.stop - rows.start)), out[:, :1])
    for index in range(1, len(coding.columns)):
        write_rows(coding.column(values, index, rows)[None], out[:, index : index + 1])


def chunk_shape(
    coding: Coding, rows: int, placement: Placement, levels: int = 0
) -> tuple[int, int, int]:
    width = bucket(len(coding.columns))
    blocks, block_rows = placement.chunk_shape(rows, width)
    # Each block returns a sum for every level, so it needs as many rows to keep the cost linear.
    longer = max(block_rows, power_of_two_below(levels - 1))
    return max(1, blocks * block_rows // longer), width, longer


def refuse_too_large(size: int, what: str, remedy: str) -> None:
    """Call it before allocating, with the bytes that will be needed at the peak."""
    if size <= _NEVER_TOO_LARGE:
        return
    limit, used = host_memory(), memory_in_use()
    if size > min(0.7 * limit, 0.9 * limit - used):
        raise DataError(
            f"{what} would take {size / 1e9:,.1f} GB, and this process has {limit / 1e9:,.1f} GB, "
            f"of which {used / 1e9:,.1f} are in use. {remedy}"
        )


def build_matrix(
    coding: Coding,
    values: Sequence[Values],
    rows: int,
    placement: Placement,
    shape: tuple[int, int, int] | None = None,
) -> Matrix:
    """A resident matrix. Give it another's `shape` to share that one's compiled kernels."""
    shape = shape or chunk_shape(coding, rows, placement)
    refuse_too_large(
        8 * rows * shape[1],
        f"A design matrix of {rows:,} rows and {len(coding.columns):,} columns",
        "Write the data to Parquet and pass it as a pyarrow dataset, which is streamed.",
    )
    chunks = cut_into_chunks(partial(fill_blocks, coding, values), rows, shape, placement.workers)
    return Matrix(chunks, rows, shape, placement)


@dataclass(frozen=True)
class _Stream:
    sample: Sample
    coding: Coding
    shape: tuple[int, int, int]
    workers: int

    def __iter__(self) -> Iterator[Chunk]:
        index = 0
        for start, frame in self.sample.pieces():
            fill = partial(fill_blocks, self.coding, self.coding.values(frame))
            chunks = cut_into_chunks(fill, len(frame), self.shape, self.workers, (index, start))
            index += len(chunks)
            yield from chunks


@dataclass(frozen=True, eq=False)
class Matrices:
    """The design matrix and, if it is large, a thin one of the rows at `positions`."""

    whole: Matrix
    thin: Matrix | None = None
    positions: np.ndarray | None = None


def sample_matrices(
    sample: Sample, coding: Coding, values: Sequence[Values], placement: Placement
) -> Matrices:
    rows, source = len(sample.y), sample.source
    shape = chunk_shape(
        coding, min(rows, BATCH_ROWS) if source.streamed else rows, placement, len(sample.levels)
    )
    if sample.positions is None:
        whole = build_matrix(coding, values, rows, placement, shape)
    else:
        stream = _Stream(sample, coding, shape, placement.workers)
        # A process with no rows of its own still takes part in every sum.
        nothing = cut_into_chunks(lambda rows, out: None, 0, shape, 1)
        chunks = nothing if not sample.used.any() else stream if source.streamed else tuple(stream)
        whole = Matrix(chunks, rows, shape, placement, source.sharded)
    if rows <= THIN_BEYOND or len(sample.levels) > 100:
        return Matrices(whole)
    positions = sample.positions
    if positions is None:
        positions = _thinned(sample.y, len(sample.levels))
        values = [[column[positions] for column in factor] for factor in values]
    return Matrices(
        whole, build_matrix(coding, values, len(positions), placement, whole.shape), positions
    )


def _thinned(y: np.ndarray, levels: int) -> np.ndarray:
    """Every so many rows, and some of each level that would otherwise have few or none."""
    positions = np.arange(0, len(y), THIN_STRIDE)
    rare = np.flatnonzero(np.bincount(y[positions], minlength=levels) < 20)
    extra = [np.flatnonzero(y == level) for level in rare]
    return np.unique(np.concatenate([positions, *extra])) if extra else positions


def matrix_of(coding: Coding, frame: pd.DataFrame, placement: Placement) -> Matrix:
    """The matrix for new rows, which have no missing values."""
    return build_matrix(coding, coding.values(frame), len(frame), placement)
