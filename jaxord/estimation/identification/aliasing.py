"""Find columns that earlier ones already determine, and leave them out."""

from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxord.data.formulas.coding import Alias, Coding
from jaxord.engine.arrays import take
from jaxord.engine.columns import Columns, cross_product
from jaxord.engine.execution.blocks import Chunk, Matrix, add_up, sum_blocks
from jaxord.engine.execution.compilation import Kernel
from jaxord.estimation.matrices import Matrices
from jaxord.messages import listed

ALIASED_BELOW = 1e-12
"""The share of a column's sum of squares that must be its own."""
_ROUNDING, _CLEARLY_OWN = 1e-14, 1e-5


def cross_products(matrix: Matrix) -> np.ndarray:
    def task(chunk: Chunk, x: Columns, job: None) -> Any:
        if isinstance(x, np.ndarray):  # BLAS is as quick, and needs no compiling
            count = max(1, int(chunk.blocks) * matrix.width // 512)
            parts = np.array_split(x[: chunk.blocks], count)
            return add_up((some @ some.mT).sum(0) for some in parts)[None, None]
        return _cross_products(matrix.placement.device(chunk.index), None, x, chunk.blocks)

    return np.asarray(matrix.sum(task)[0, 0])


@Kernel
def _cross_products(static: None, x: Columns, blocks: Array) -> Any:
    def of_block(index: Array) -> Any:
        block = take(x, index)
        is_row = jax.tree.leaves(block)[0][:1]  # the constant, which is zero in padding
        return cross_product(is_row[None], block, block)

    return sum_blocks(of_block, blocks)


def independent_columns(
    products: np.ndarray, columns: Sequence[int], floor: float = ALIASED_BELOW
) -> list[int]:
    """Those of `columns` that are not combinations of the ones before them."""
    squares = np.diag(products)[columns]
    unit = 1 / np.sqrt(np.where(squares > 0, squares, 1))
    left = products[np.ix_(columns, columns)] * unit * unit[:, None]
    try:
        if np.diag(np.linalg.cholesky(left)).min(initial=1) ** 2 > max(floor, _CLEARLY_OWN):
            return list(columns)
    except np.linalg.LinAlgError:
        pass
    factor, inverse, kept = np.zeros(left.shape), np.zeros(left.shape), []
    for k, column in enumerate(columns):
        own = left[k:, k] - factor[k:, :k] @ factor[k, :k]
        # The column less its regression on the others. Large coefficients magnify the rounding.
        residual = np.r_[-factor[k, :k] @ inverse[:k, :k], 1]
        if own[0] > max(floor, _ROUNDING * residual @ residual):
            factor[k:, k] = own / np.sqrt(own[0])
            inverse[k, : k + 1] = residual / np.sqrt(own[0])
            kept.append(column)
    return kept


def without_aliased(coding: Coding, matrices: Matrices) -> tuple[Coding, list[str]]:
    """The coding without aliased columns, and a sentence about them if there were any."""
    # A column that varies only in its last digits is a constant.
    steady = [k for k, one in enumerate(coding.columns) if one.scale < 1e-13 * abs(one.centre)]

    def products(matrix: Matrix) -> np.ndarray:
        sums = np.array(cross_products(matrix))
        sums[steady] = sums[:, steady] = 0
        return sums

    def kept(sums: np.ndarray, floor: float) -> dict[str, tuple[int, ...]]:
        return {
            name: tuple(independent_columns(sums, [0, *columns], floor)[1:])
            for name, columns in coding.formulas.items()
        }

    # Columns that are clearly independent in some rows are so in all of them.
    if matrices.thin is not None and kept(products(matrices.thin), 1e-8) == coding.formulas:
        return coding, []
    sums = products(matrices.whole)
    return describe_dropped(coding, kept(sums, ALIASED_BELOW), sums)


def describe_dropped(
    coding: Coding, kept: dict[str, tuple[int, ...]], products: np.ndarray
) -> tuple[Coding, list[str]]:
    """The coding with only the columns `kept`, which records what the others are made of."""
    aliases = [
        alias
        for name, columns in coding.formulas.items()
        for alias in _aliases(name, sorted({*columns} - {*kept[name]}), kept[name], products)
    ]
    if not aliases:
        return coding, []
    dropped = dict.fromkeys(coding.columns[alias.column].name for alias in aliases)
    note = (
        f"Dropped {listed(dropped, 20)}: constant, empty, or a combination of earlier columns. "
        "Whatever depends on that choice is marked as not estimable. Remove the term or merge "
        "levels to avoid this."
    )
    return coding.keeping(kept, aliases), [note]


def _aliases(
    formula: str, dropped: list[int], kept: Sequence[int], products: np.ndarray
) -> Iterator[Alias]:
    if not dropped:
        return
    basis = [0, *kept] if products[0, 0] else list(kept)  # a choice model has no constant
    lengths = np.sqrt(np.diag(products))
    unit = 1 / lengths[basis][:, None]
    scaled = products[np.ix_(basis, basis)] * unit * unit.T
    solved = np.linalg.solve(scaled, products[np.ix_(basis, dropped)] * unit)
    amounts = np.where(np.abs(solved) > 1e-6 * lengths[dropped], solved * unit, 0)
    for column, own in zip(dropped, amounts.T.tolist(), strict=True):
        parts = {k: amount for k, amount in zip(basis, own, strict=True) if amount}
        yield Alias(formula, column, parts.pop(0, 0.0), tuple(parts.items()))
