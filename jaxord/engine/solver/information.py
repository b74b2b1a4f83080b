"""The information matrix (the Hessian, negated) of each member of a batch."""

from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from scipy import sparse
lazy from scipy.linalg import solve_banded
lazy from scipy.linalg.lapack import dpttrf

from jaxord.engine.arrays import namespace, where_needed
from jaxord.engine.solver.linear import solve_definite

_SMALLEST_PIVOT = 1e-7


class Information(Protocol):
    """A tuple of arrays with the members on their first axis, in whatever form suits the model."""

    def solve(self, right: Any) -> tuple[Any, Any]:
        """The inverse times `right` (members × parameters × k), and which members are definite.

        An indefinite matrix has its eigenvalues made positive, so that a step still goes uphill.
        """

    def curvatures(self) -> Any:
        """The diagonal, as members × parameters."""

    def dense(self) -> Any:
        """Members × parameters × parameters."""

    def restricted(self, basis: Any) -> Self:
        """The information about `free`, where these parameters move as `basis @ free`."""

    def plus(self, diagonal: Any) -> Self:
        """With `diagonal` added to every member's."""

    def plus_tridiagonal(self, diagonal: np.ndarray, beside: np.ndarray) -> Self:
        """With each member's own tridiagonal matrix added to its leading parameters'."""

    def holding(self, directions: Any) -> Self:
        """The information for steps that avoid the orthonormal rows of `directions`."""


class Dense(NamedTuple):
    """Members × parameters × parameters, in NumPy or in JAX."""

    matrix: Any

    def restricted(self, basis: Any) -> Dense:
        if not sparse.issparse(basis):
            return Dense(basis.T @ self.matrix @ basis)
        return Dense(np.stack([basis.T @ one @ basis for one in self.matrix]))

    def plus(self, diagonal: Any) -> Dense:
        return Dense(self.matrix + namespace(diagonal).diag(diagonal))

    def plus_tridiagonal(self, diagonal: np.ndarray, beside: np.ndarray) -> Dense:
        matrix, k = self.matrix.copy(), np.arange(diagonal.shape[1])
        matrix[:, k, k] += diagonal
        matrix[:, k[1:], k[:-1]] += beside
        matrix[:, k[:-1], k[1:]] += beside
        return Dense(matrix)

    def holding(self, directions: Any) -> Dense:
        held = directions.mT @ directions
        kept = np.eye(held.shape[1]) - held
        typical = abs(self.curvatures()).mean(1)[:, None, None]
        return Dense(kept @ self.matrix @ kept + typical * held)

    def scaled(self) -> tuple[Any, Any]:
        """The matrices with a unit diagonal, and the factor on each row and column."""
        xp, diagonal = namespace(self.matrix), abs(self.curvatures())
        floor = 1e-20 * diagonal.max(1, keepdims=True, initial=1e-250)
        unit = 1 / xp.sqrt(xp.maximum(diagonal, floor))[:, :, None]
        # Far out, the diagonal can vanish while the rest does not.
        return xp.maximum(xp.minimum(self.matrix * unit * unit.mT, 1e100), -1e100), unit

    def solve(self, right: Any) -> tuple[Any, Any]:
        scaled, unit = self.scaled()
        right = right * unit
        solved, definite = solve_definite(scaled, right, _SMALLEST_PIVOT)
        return where_needed(~definite, _solve_indefinite, solved, scaled, right) * unit, definite

    def curvatures(self) -> Any:
        return self.matrix.diagonal(axis1=1, axis2=2)

    def dense(self) -> Any:
        return self.matrix


def _solve_indefinite(matrices: Any, right: Any) -> Any:
    xp = namespace(matrices)
    values, vectors = xp.linalg.eigh(matrices)
    return vectors @ (vectors.mT @ right / xp.maximum(abs(values), 1e-12)[:, :, None])


class Bordered(NamedTuple):
    """Many thresholds, each touching only its neighbours, bordered by a few slopes.

    Everything but `dense` takes time and memory linear in the number of thresholds.
    """

    diagonal: np.ndarray
    beside: np.ndarray
    border: np.ndarray
    corner: np.ndarray

    def restricted(self, basis: Any) -> Bordered:
        """As for `Dense`, where `basis` passes the leading thresholds through as they are."""
        padded = self.diagonal.shape[1]
        count = int(np.count_nonzero(np.diff(basis.indptr[: padded + 1])))
        slopes = basis[padded:, count:].toarray()
        return Bordered(
            self.diagonal[:, :count],
            self.beside[:, : count - 1],
            self.border[:, :count] @ slopes,
            slopes.T @ self.corner @ slopes,
        )

    def plus(self, diagonal: np.ndarray) -> Bordered:
        count = self.diagonal.shape[1]
        corner = self.corner + np.diag(diagonal[count:])
        return self._replace(diagonal=self.diagonal + diagonal[:count], corner=corner)

    def plus_tridiagonal(self, diagonal: np.ndarray, beside: np.ndarray) -> Bordered:
        return self._replace(diagonal=self.diagonal + diagonal, beside=self.beside + beside)

    def holding(self, directions: np.ndarray) -> Bordered:
        """As for `Dense`, where the directions involve slopes alone."""
        slopes = directions[:, :, self.diagonal.shape[1] :]
        border = self.border - self.border @ slopes.swapaxes(1, 2) @ slopes
        return self._replace(border=border, corner=Dense(self.corner).holding(slopes).matrix)

    def solve(self, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        count, slopes = self.border.shape[1:]
        both = self.solve_thresholds(np.concatenate([self.border, right[:, :count]], axis=2))
        through, direct = both[:, :, :slopes], both[:, :, slopes:]
        across = self.border.swapaxes(1, 2)
        low, definite = Dense(self.corner - across @ through).solve(
            right[:, count:] - across @ direct
        )
        return np.concatenate([direct - through @ low, low], axis=1), definite

    def solve_thresholds(self, right: np.ndarray) -> np.ndarray:
        """The inverse of the tridiagonal part alone, times `right`."""
        bands = np.zeros((len(right), 3, right.shape[1]))
        bands[:, 0, 1:], bands[:, 1], bands[:, 2, :-1] = self.beside, self.diagonal, self.beside
        return np.stack(
            [
                solve_banded((1, 1), a, b, check_finite=False)
                for a, b in zip(bands, right, strict=True)
            ]
        )

    def threshold_variances(self) -> np.ndarray:
        """The diagonal of the inverse of the first member's tridiagonal part."""
        diagonal, beside = self.diagonal[0], self.beside[0]
        forward = dpttrf(diagonal, beside)[0]
        backward = dpttrf(diagonal[::-1], beside[::-1])[0]
        return np.asarray(1 / (forward + backward[::-1] - diagonal))

    def curvatures(self) -> np.ndarray:
        return np.hstack([self.diagonal, Dense(self.corner).curvatures()])

    def dense(self) -> np.ndarray:
        members, count = self.diagonal.shape
        k, top = np.arange(count), np.zeros((members, count, count))
        top[:, k, k] = self.diagonal
        top[:, k[1:], k[:-1]] = top[:, k[:-1], k[1:]] = self.beside
        return np.block([[top, self.border], [self.border.swapaxes(1, 2), self.corner]])


class Evaluation(NamedTuple):
    """A function's value, gradient and information at each member's parameters."""

    value: Any
    gradient: Any
    information: Any
    """An `Information`, or None if only the gradient was asked for."""
