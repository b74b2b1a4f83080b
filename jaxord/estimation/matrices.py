"""Build the engine's matrix from coded data: all at once, or anew on each pass over a stream."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from jaxord.data.formulas.coding import Coding
from jaxord.data.formulas.factors import Values
from jaxord.data.formulas.patterns import first_rows, pattern_numbers
from jaxord.data.samples.sample import Sample
from jaxord.data.source import BATCH_ROWS
from jaxord.engine.arrays import bucket, power_of_two_below
from jaxord.engine.columns import Arrangement
from jaxord.engine.execution.blocks import Chunk, Matrix, cut_into_chunks
from jaxord.engine.execution.building import Plan, Recipe, Stored
from jaxord.engine.execution.devices import Placement
from jaxord.engine.execution.memory import host_memory, memory_in_use
from jaxord.engine.likelihoods.assembly import MOST_DENSE_THRESHOLDS
from jaxord.errors import DataError

THIN_BEYOND = 40_000
THIN_STRIDES = (17, 7, 3)
"""Primes, which seldom fall in step with cycles in sorted data. Many columns need more rows."""
FEWEST_INDEXED = 32
"""A factor with so many levels is held as its codes."""
_THIN_ROWS_PER_COLUMN = 20
_NEVER_TOO_LARGE = 1 << 27


def _recipe(coding: Coding, values: Sequence[Values], plan: Plan) -> Recipe:
    count = len(coding.columns)
    if plan.arrangement is None:
        return partial(_stored, coding, values, range(1, count), ())
    dense = [k for k in plan.arrangement.dense[1:] if k < count]
    return partial(_stored, coding, values, dense, list(_long_factors(coding)))


def _stored(
    coding: Coding, values: Sequence[Values], dense: Sequence[int], long: Sequence[int], rows: Any
) -> tuple[list[Stored], list[np.ndarray]]:
    """The `dense` columns and the `long` factors. A plain number or indicator needs no copy."""
    own = [[column[rows] for column in factor] for factor in values]
    columns = []
    for index in dense:
        (f, k, full), *others = coding.columns[index].parts
        factor = coding.factors[f]
        if others or factor.contrasts is not None:
            columns.append(Stored(coding.column(own, index)))
        elif factor.levels is None:
            columns.append(Stored(own[f][k], coding.columns[index].centre))
        else:
            columns.append(Stored(own[f][0], level=factor.indicated(k, full)))
    return columns, [own[f][0] for f in long]


def _long_factors(coding: Coding) -> dict[int, dict[int, int]]:
    """The factors that are worth indexing, each with the column that indicates each level."""
    indicators: dict[int, dict[int, int]] = {}
    for index, column in enumerate(coding.columns):
        if len(column.parts) == 1:
            ((f, k, full),) = column.parts
            factor = coding.factors[f]
            if len(factor.levels or ()) >= FEWEST_INDEXED and factor.contrasts is None:
                indicators.setdefault(f, {}).setdefault(factor.indicated(k, full), index)
    return indicators


def _arrangement(coding: Coding, width: int) -> Arrangement | None:
    long = _long_factors(coding)
    if not long:
        return None
    indexed = {index for columns in long.values() for index in columns.values()}
    dense = [index for index in range(len(coding.columns)) if index not in indexed]
    factors = tuple(
        tuple(columns.get(level, width) for level in range(len(coding.factors[f].levels or ())))
        for f, columns in long.items()
    )
    return Arrangement(width, (*dense, *[width] * (bucket(len(dense)) - len(dense))), factors)


def plan_for(coding: Coding, rows: int, placement: Placement, levels: int = 0) -> Plan:
    width = bucket(len(coding.columns))
    arrangement = _arrangement(coding, width) if levels <= MOST_DENSE_THRESHOLDS else None
    blocks, block_rows = placement.chunk_shape(
        rows, Plan(0, width, 0, arrangement).row_bytes, levels
    )
    # Each block returns a sum for every level, so it needs as many rows to keep the cost linear.
    longer = max(block_rows, power_of_two_below(levels - 1), 4096 if arrangement else 0)
    return Plan(max(1, blocks * block_rows // longer), width, longer, arrangement)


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
    plan: Plan | None = None,
) -> Matrix:
    """A resident matrix. Give it another's `plan` to share that one's compiled kernels."""
    plan = plan or plan_for(coding, rows, placement)
    refuse_too_large(
        rows * plan.row_bytes,
        f"A design matrix of {rows:,} rows and {len(coding.columns):,} columns",
        "Write the data to Parquet and pass it as a pyarrow dataset, which is streamed.",
    )
    recipe = _recipe(coding, values, plan)
    return Matrix(cut_into_chunks(recipe, rows, plan, placement), rows, plan, placement)


@dataclass(frozen=True)
class _Stream:
    sample: Sample
    coding: Coding
    plan: Plan
    placement: Placement

    def __iter__(self) -> Iterator[Chunk]:
        index = 0
        for start, frame in self.sample.pieces():
            recipe = _recipe(self.coding, self.coding.values(frame), self.plan)
            chunks = cut_into_chunks(recipe, len(frame), self.plan, self.placement, (index, start))
            index += len(chunks)
            yield from chunks


@dataclass(frozen=True, eq=False)
class Matrices:
    """The design matrix, with the coded `values` of all its rows or of examples of them.

    If it is large, `thin` has a few of its rows: the first with each of the numbered `patterns`, if
    they take only a few, and otherwise those at `positions`.
    """

    whole: Matrix
    coding: Coding
    values: Sequence[Values]
    thin: Matrix | None = None
    positions: np.ndarray | None = None
    patterns: np.ndarray | None = None

    def of_rows(self, rows: np.ndarray | slice, count: int) -> Matrix:
        """A matrix of so many of the rows that `values` has."""
        values = [[column[rows] for column in factor] for factor in self.values]
        placement = self.whole.placement
        return build_matrix(
            self.coding, values, count, placement, self.whole.plan if placement.on_cpu else None
        )


def sample_matrices(
    sample: Sample, coding: Coding, values: Sequence[Values], placement: Placement
) -> Matrices:
    rows, source, levels = len(sample.y), sample.source, len(sample.levels)
    plan = plan_for(coding, min(rows, BATCH_ROWS) if source.streamed else rows, placement, levels)
    if sample.positions is None:
        whole = build_matrix(coding, values, rows, placement, plan)
    else:
        stream = _Stream(sample, coding, plan, placement)
        # A process with no rows of its own still takes part in every sum.
        nothing = cut_into_chunks(_recipe(coding, values, plan), 0, plan, placement)
        chunks = nothing if not sample.used.any() else stream if source.streamed else tuple(stream)
        whole = Matrix(chunks, rows, plan, placement, source.sharded)
    matrices = Matrices(whole, coding, values)
    if rows <= THIN_BEYOND or levels > 100:
        return matrices
    if sample.positions is not None:
        thin = matrices.of_rows(slice(None), len(sample.positions))
        return replace(matrices, thin=thin, positions=sample.positions)
    if (patterns := pattern_numbers(coding, values, rows // (8 * levels))) is not None:
        first = first_rows(patterns)
        return replace(matrices, thin=matrices.of_rows(first, len(first)), patterns=patterns)
    # A card's passes are so quick that gathering the rows would take longer.
    if not placement.on_cpu and whole.stays:
        return matrices
    fewest = _THIN_ROWS_PER_COLUMN * len(coding.columns)
    # A long factor's information costs little to form and much to solve, so rough fits save less.
    allowed = THIN_STRIDES if plan.arrangement is None else THIN_STRIDES[:1]
    strides = [stride for stride in allowed if rows // stride >= fewest]
    if not strides:
        return matrices
    positions = _thinned(sample.y, levels, strides[0])
    return replace(matrices, thin=matrices.of_rows(positions, len(positions)), positions=positions)


def _thinned(y: np.ndarray, levels: int, stride: int) -> np.ndarray:
    """Every so many rows, and some of each level that would otherwise have few or none."""
    positions = np.arange(0, len(y), stride)
    rare = np.flatnonzero(np.bincount(y[positions], minlength=levels) < 20)
    extra = [np.flatnonzero(y == level) for level in rare]
    return np.unique(np.concatenate([positions, *extra])) if extra else positions


def matrix_of(coding: Coding, frame: pd.DataFrame, placement: Placement) -> Matrix:
    """The matrix for new rows, which have no missing values."""
    return build_matrix(coding, coding.values(frame), len(frame), placement)
