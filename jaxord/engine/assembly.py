"""Put a kernel's sums together as a flat gradient and an information matrix, on the host."""

from functools import lru_cache

import numpy as np

from jaxord.engine.derivatives import Sums, equation_pairs
from jaxord.engine.information import Bordered, Dense, Evaluation, Information
from jaxord.engine.slots import RowModel

MOST_DENSE_THRESHOLDS = 128


def is_bordered(model: RowModel) -> bool:
    first, *others = model.slots
    simple = len(others) == 1 and others[0].form == "scalar"
    return simple and first.indexed and first.size > MOST_DENSE_THRESHOLDS


def assemble(model: RowModel, sums: Sums) -> Evaluation:
    members = len(sums.value)
    gradient = np.concatenate([part.reshape(members, -1) for part in sums.gradient], axis=1)
    information = _information(model, sums, members) if sums.hessian else None
    return Evaluation(np.asarray(sums.value), gradient, information)


def _information(model: RowModel, sums: Sums, members: int) -> Information:
    pieces = {pair: -np.asarray(piece) for pair, piece in sums.hessian.items()}
    if is_bordered(model):
        diagonal, beside = np.split(pieces[0, 0][:, :, 0, 0], [model.slots[0].size], axis=1)
        return Bordered(diagonal, beside, pieces[0, 1][:, :, 0], pieces[1, 1][:, 0])
    matrix = np.zeros((members, model.bounds[-1], model.bounds[-1]))
    for (a, b), piece in pieces.items():
        rows, columns = _places(model, a, b)
        matrix[:, rows, columns] = matrix[:, columns, rows] = piece
    return Dense(matrix)


@lru_cache(maxsize=256)
def _places(model: RowModel, a: int, b: int) -> tuple[np.ndarray, np.ndarray]:
    """Where the piece for slots a and b goes in the whole matrix."""
    one, other, bounds = model.slots[a], model.slots[b], model.bounds
    first, second = equation_pairs(one, other)
    rows = (bounds[a] + first * one.width)[:, None, None] + np.arange(one.width)[:, None]
    return rows, (bounds[b] + second * other.width)[:, None, None] + np.arange(other.width)
