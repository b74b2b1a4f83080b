"""The information matrix (the Hessian, negated) of each member of a batch."""

from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse


class Batched:
    """A dataclass of arrays that all have the members on their first axis."""

    def take(self: Any, members: np.ndarray) -> Any:
        return replace(self, **{f.name: getattr(self, f.name)[members] for f in fields(self)})

    def put(self: Any, members: np.ndarray, other: Any) -> None:
        for field in fields(self):
            getattr(self, field.name)[members] = getattr(other, field.name)


@dataclass(frozen=True)
class Dense(Batched):
    """Members × parameters × parameters."""

    matrix: np.ndarray

    def restricted(self, basis: Any) -> "Dense":
        """The information about `free`, where these parameters move as `basis @ free`."""
        if not sparse.issparse(basis):
            return Dense(basis.T @ self.matrix @ basis)
        return Dense(np.stack([basis.T @ (basis.T @ one).T for one in self.matrix]))

    def plus(self, diagonal: np.ndarray) -> Self:
        return replace(self, matrix=self.matrix + np.diag(diagonal))

    def plus_tridiagonal(self, diagonal: np.ndarray, beside: np.ndarray) -> Self:
        """With each member's own tridiagonal matrix added to its leading parameters'."""
        matrix, k = self.matrix.copy(), np.arange(diagonal.shape[1])
        matrix[:, k, k] += diagonal
        matrix[:, k[1:], k[:-1]] += beside
        matrix[:, k[:-1], k[1:]] += beside
        return replace(self, matrix=matrix)

    def holding(self, directions: np.ndarray) -> Self:
        """The information for steps that avoid the orthonormal rows of `directions`."""
        held = directions.swapaxes(1, 2) @ directions
        keep = np.eye(held.shape[1]) - held
        size = np.abs(np.einsum("mii->mi", self.matrix)).mean(1)[:, None, None]
        return replace(self, matrix=keep @ self.matrix @ keep + size * held)

    def solve(self, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The inverse times `right` (members × parameters × k), and which members are definite.

        An indefinite matrix has its eigenvalues made positive, so that a step still goes uphill.
        """
        diagonal = np.abs(np.einsum("mii->mi", self.matrix))
        floor = 1e-20 * diagonal.max(1, keepdims=True, initial=1e-250)
        unit = 1 / np.sqrt(np.maximum(diagonal, floor))[:, :, None]
        # Far out, the diagonal can vanish while the rest does not.
        scaled = np.clip(self.matrix * unit * unit.swapaxes(1, 2), -1e100, 1e100)
        definite = _definite(scaled)
        solution, right = np.empty(right.shape), right * unit
        solution[definite] = np.linalg.solve(scaled[definite], right[definite])
        if not definite.all():
            values, vectors = np.linalg.eigh(scaled[~definite])
            along = vectors.swapaxes(1, 2) @ right[~definite]
            solution[~definite] = vectors @ (along / np.maximum(np.abs(values), 1e-12)[:, :, None])
        return solution * unit, definite

    def curvatures(self) -> np.ndarray:
        """The diagonal, as members × parameters."""
        return np.asarray(np.einsum("mii->mi", self.matrix))

    def dense(self) -> np.ndarray:
        return self.matrix


def _definite(matrices: np.ndarray) -> np.ndarray:
    try:
        pivots = np.einsum("mii->mi", np.linalg.cholesky(matrices))
        return np.asarray(pivots.min(1, initial=1) > 1e-7)
    except np.linalg.LinAlgError:  # NumPy does not say which one failed
        return np.asarray(np.linalg.eigvalsh(matrices)[:, 0] > 1e-14)


@dataclass(frozen=True)
class Bordered(Batched):
    """Many thresholds, each touching only its neighbours, bordered by a few slopes.

    Everything but `dense` takes time and memory linear in the number of thresholds.
    """

    diagonal: np.ndarray
    beside: np.ndarray
    border: np.ndarray
    corner: np.ndarray

    def restricted(self, basis: Any) -> "Bordered":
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

    def plus(self, diagonal: np.ndarray) -> Self:
        count = self.diagonal.shape[1]
        corner = self.corner + np.diag(diagonal[count:])
        return replace(self, diagonal=self.diagonal + diagonal[:count], corner=corner)

    def plus_tridiagonal(self, diagonal: np.ndarray, beside: np.ndarray) -> Self:
        return replace(self, diagonal=self.diagonal + diagonal, beside=self.beside + beside)

    def holding(self, directions: np.ndarray) -> Self:
        """As for `Dense`, where the directions involve slopes alone."""
        slopes = directions[:, :, self.diagonal.shape[1] :]
        border = self.border - self.border @ slopes.swapaxes(1, 2) @ slopes
        return replace(self, border=border, corner=Dense(self.corner).holding(slopes).matrix)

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
        from scipy.linalg import solve_banded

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
        from scipy.linalg.lapack import dpttrf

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


Information = Dense | Bordered


class Evaluation(NamedTuple):
    """A function's value, gradient and information at each member's parameters."""

    value: np.ndarray
    gradient: np.ndarray
    information: Any
    """An `Information`, or None if only the gradient was asked for."""
