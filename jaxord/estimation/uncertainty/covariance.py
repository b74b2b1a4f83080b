"""The covariance of the reported parameters: a matrix, or a recipe where that would be huge."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxord.engine.solver.information import Bordered, Dense
from jaxord.estimation.layout import Layout


@dataclass(frozen=True)
class FullCovariance:
    matrix: np.ndarray

    kind = "matrix"

    def variances(self) -> np.ndarray:
        return np.diag(self.matrix)

    def times(self, right: np.ndarray) -> np.ndarray:
        return np.asarray(self.matrix @ right)


@dataclass(frozen=True)
class BorderedCovariance:
    """`report @ inverse(information) @ report.T`, never formed unless `matrix` is asked for."""

    information: Bordered
    report: Any

    kind = "banded information"

    def variances(self) -> np.ndarray:
        border = self.information.border
        through = self.information.solve_thresholds(border)[0]
        slopes = inverse(Dense(self.information.corner - border[0].T @ through))
        loadings = self.report @ np.vstack([-through, np.eye(len(slopes))])
        own = self.report[:, : len(through)] @ self.information.threshold_variances()
        return np.asarray(own + ((loadings @ slopes) * loadings).sum(1))

    def times(self, right: np.ndarray) -> np.ndarray:
        return np.asarray(self.report @ self.information.solve((self.report.T @ right)[None])[0][0])

    @property
    def matrix(self) -> np.ndarray:
        return self.times(np.eye(self.report.shape[0]))


Covariance = FullCovariance | BorderedCovariance


def inverse(information: Any) -> np.ndarray:
    """The first member's inverse."""
    matrix = information.dense()[:1]
    solved = Dense(matrix).solve(np.eye(matrix.shape[1])[None])[0][0]
    return np.asarray(solved + solved.T) / 2


def transformed(matrix: np.ndarray, linear: Any) -> np.ndarray:
    """The covariance of `linear @ x`, given that of x."""
    return np.asarray(linear @ (linear @ matrix).T)


def square_roots(layout: Layout, free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The `free` parameters' covariance as R R′, with R's rows on the full and the reported ones.

    A sandwich formed as R (R′ meat R) R′ loses half as many digits to collinear columns.
    """
    try:
        root = np.linalg.cholesky(free)
    except np.linalg.LinAlgError:  # under separation it is singular
        scaled, unit = Dense(free[None]).scaled()
        values, vectors = np.linalg.eigh(scaled[0])
        root = vectors * np.sqrt(np.maximum(values, 0)) / unit[0]
    return np.asarray(layout.basis @ root), np.asarray(layout.report @ root)


def covariance_of(covariance: Covariance, jacobian: np.ndarray) -> np.ndarray:
    """The delta method's covariance of a function with this Jacobian."""
    return np.asarray(jacobian @ covariance.times(jacobian.T))


def std_errors(covariance: Covariance, jacobian: np.ndarray) -> np.ndarray:
    """The square roots of the diagonal of `covariance_of`."""
    return np.asarray(np.sqrt(np.maximum((jacobian * covariance.times(jacobian.T).T).sum(1), 0)))
