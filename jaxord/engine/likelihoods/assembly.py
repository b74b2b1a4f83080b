"""Put a kernel's sums together as a flat gradient and an information matrix."""

from functools import lru_cache
from typing import Any

import numpy as np

from jaxord.engine.arrays import assigned, namespace
from jaxord.engine.likelihoods.derivatives import Sums, equation_pairs
from jaxord.engine.likelihoods.slots import RowModel
from jaxord.engine.solver.information import Bordered, Dense, Evaluation, Information

MOST_DENSE_THRESHOLDS = 128


def is_bordered(model: RowModel) -> bool:
    first, *others = model.slots
    simple = len(others) == 1 and others[0].form == "scalar"
    return simple and first.indexed and first.size > MOST_DENSE_THRESHOLDS


def assemble(model: RowModel, sums: Sums) -> Evaluation:
    xp, members = namespace(sums.value), len(sums.value)
    gradient = xp.concatenate([part.reshape(members, -1) for part in sums.gradient], axis=1)
    return Evaluation(sums.value, gradient, _information(model, sums) if sums.hessian else None)


def _information(model: RowModel, sums: Sums) -> Information:
    xp, size = namespace(sums.value), model.bounds[-1]
    pieces: dict[Any, Any] = {pair: -piece for pair, piece in sums.hessian.items()}
    if xp is np and is_bordered(model):  # its banded solver is SciPy's
        diagonal, beside = np.split(pieces[0, 0][:, :, 0, 0], [model.slots[0].size], axis=1)
        return Bordered(diagonal, beside, pieces[0, 1][:, :, 0], pieces[1, 1][:, 0])
    matrix = xp.zeros((len(sums.value), size, size))
    for (a, b), piece in pieces.items():
        rows, columns = _places(model, a, b)
        if len(rows) == 1:  # slices are far quicker for a wide slot
            rows, columns = (slice(*model.bounds[k : k + 2]) for k in (a, b))
            matrix = assigned(matrix, np.s_[:, rows, columns], piece[:, 0])
            if a != b:
                matrix = assigned(matrix, np.s_[:, columns, rows], piece[:, 0].mT)
            continue
        matrix = assigned(matrix, np.s_[:, rows, columns], piece)
        matrix = assigned(matrix, np.s_[:, columns, rows], piece)
    return Dense(matrix)


def from_upper_blocks(blocks: np.ndarray, count: int) -> np.ndarray:
    """A symmetric matrix of `count` × `count` square blocks, from those at `np.triu_indices`."""
    k, m = np.triu_indices(count)
    whole = np.empty((count, count, *blocks.shape[1:]))
    whole[k, m], whole[m, k] = blocks, blocks.mT
    return whole.swapaxes(1, 2).reshape(count * blocks.shape[1], -1)


@lru_cache(maxsize=256)
def _places(model: RowModel, a: int, b: int) -> tuple[Any, Any]:
    """Where the piece for slots a and b goes in the whole matrix."""
    one, other, bounds = model.slots[a], model.slots[b], model.bounds
    first, second = equation_pairs(one, other)
    rows = (bounds[a] + first * one.width)[:, None, None] + np.arange(one.width)[:, None]
    return rows, (bounds[b] + second * other.width)[:, None, None] + np.arange(other.width)
