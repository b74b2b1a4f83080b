"""Find columns that earlier ones already determine, and leave them out."""

from collections.abc import Sequence

import numpy as np

from jaxord.data.coding import Coding
from jaxord.data.source import listed
from jaxord.engine.blocks import Chunk, Matrix, add_up
from jaxord.estimation.matrices import Matrices

ALIASED_BELOW = 1e-12
"""The share of a column's sum of squares that must be its own. Rounding leaves about 1e-15."""


def cross_products(matrix: Matrix) -> np.ndarray:
    def task(chunk: Chunk, x: object, job: None) -> np.ndarray:
        blocks = np.array_split(
            chunk.x[: chunk.blocks], max(1, int(chunk.blocks) * matrix.width // 512)
        )
        return add_up((some @ some.swapaxes(1, 2)).sum(0) for some in blocks)

    return np.asarray(matrix.sum(task))


def independent_columns(
    products: np.ndarray, columns: Sequence[int], floor: float = ALIASED_BELOW
) -> list[int]:
    """Those of `columns` that are not combinations of the ones before them."""
    squares = np.diag(products)[columns]
    unit = 1 / np.sqrt(np.where(squares > 0, squares, 1))
    left = products[np.ix_(columns, columns)] * unit * unit[:, None]
    try:
        if np.diag(np.linalg.cholesky(left)).min(initial=1) ** 2 > floor:
            return list(columns)
    except np.linalg.LinAlgError:
        pass
    factor, kept = np.zeros(left.shape), []
    for k, column in enumerate(columns):
        own = left[k:, k] - factor[k:, :k] @ factor[k, :k]
        if own[0] > floor:
            factor[k:, k] = own / np.sqrt(own[0])
            kept.append(column)
    return kept


def without_aliased(coding: Coding, matrices: Matrices) -> tuple[Coding, list[str]]:
    """The coding without aliased columns, and a sentence about them if there were any."""

    def kept(matrix: Matrix, floor: float) -> dict[str, tuple[int, ...]]:
        products = cross_products(matrix)
        # A column that varies only in its last digits is a constant.
        steady = {
            k
            for k, column in enumerate(coding.columns)
            if column.scale < 1e-13 * abs(column.centre)
        }
        return {
            name: tuple(
                independent_columns(products, [0, *(k for k in columns if k not in steady)], floor)[
                    1:
                ]
            )
            for name, columns in coding.formulas.items()
        }

    # Columns that are clearly independent in some rows are so in all of them.
    if matrices.thin is not None and kept(matrices.thin, 1e-8) == coding.formulas:
        return coding, []
    return describe_dropped(coding, kept(matrices.whole, ALIASED_BELOW))


def describe_dropped(coding: Coding, kept: dict[str, tuple[int, ...]]) -> tuple[Coding, list[str]]:
    dropped = [
        coding.columns[k].name
        for name, all_ in coding.formulas.items()
        for k in all_
        if k not in kept[name]
    ]
    if not dropped:
        return coding, []
    note = (
        f"Dropped {listed(dict.fromkeys(dropped), 20)}: constant, empty, or a combination of "
        "earlier columns. Remove the term or merge levels to avoid this."
    )
    return coding.keeping(kept), [note]
