"""Linear systems for a batch of symmetric matrices, in NumPy or in JAX."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
lazy from scipy.linalg.lapack import dposv

from jaxord.engine.arrays import namespace

_SMALL, _LARGE = 24, 128


def smallest_pivots(matrices: Any) -> Any:
    """Each matrix's smallest Cholesky pivot. It is NaN or zero if the matrix is not definite."""
    xp = namespace(matrices)
    try:
        return xp.linalg.diagonal(xp.linalg.cholesky(matrices)).min(axis=1, initial=1)
    except np.linalg.LinAlgError:  # NumPy does not say which one failed
        return np.sqrt(np.maximum(np.linalg.eigvalsh(matrices)[:, 0], 0))


def solve_definite(matrices: Any, right: Any, least_pivot: float) -> tuple[Any, Any]:
    """The solutions, which hold only for the members that are definite, and which those are."""
    xp, size = namespace(matrices, right), matrices.shape[1]
    if xp is np and size > _LARGE:
        solved, pivots = zip(*map(_by_cholesky, matrices, right, strict=True), strict=True)
        return np.stack(solved), np.array(pivots) > least_pivot
    if xp is not np and size <= _SMALL:
        solved, pivots = _by_elimination(matrices, right)
        return solved, pivots > least_pivot
    definite = smallest_pivots(matrices) > least_pivot
    if xp is not np or not definite.all():
        matrices = xp.where(definite[:, None, None], matrices, np.eye(size))
    return xp.linalg.solve(matrices, right), definite


def _by_elimination(matrices: Any, right: Any) -> tuple[Any, Any]:
    """Gauss's, whose pivots are Cholesky's squared. A call to LAPACK takes longer."""
    size = matrices.shape[1]
    rows = np.arange(size)[:, None]

    def eliminate(turn: Any, system: Any) -> Any:
        """Below each pivot in turn, and then above each, from the last."""
        k = jnp.minimum(turn, 2 * size - 1 - turn)
        row, column = (jax.lax.dynamic_index_in_dim(system, k, axis) for axis in (1, 2))
        multiples = column / jax.lax.dynamic_index_in_dim(row, k, 2)
        is_cleared = jnp.where(turn < size, rows > k, rows < k)
        reduced = jnp.where(np.arange(system.shape[2]) == k, 0, system - multiples * row)
        return jnp.where(is_cleared, reduced, system)

    system = jax.lax.fori_loop(0, 2 * size, eliminate, jnp.concatenate([matrices, right], axis=2))
    pivots = system.diagonal(axis1=1, axis2=2)
    smallest = jnp.where(pivots > 0, pivots, 0).min(1, initial=1)
    return system[:, :, size:] / pivots[:, :, None], jnp.sqrt(smallest)


def _by_cholesky(matrix: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, float]:
    """NumPy would factor it twice. SciPy takes too long to import for small fits."""
    factor, solved, failed = dposv(matrix.T, right, lower=True)
    return solved, 0.0 if failed else float(factor.diagonal().min())
