"""What a test or an interval asks about its covariance, and the answers that a saved fit keeps."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

MOST_INFLATION = 20
"""Beyond this the fit has absorbed the residuals, and a sandwich is left with no variance."""
KNOWN_DF = 1e12
"""The degrees of freedom of a variance that has no noise."""
SATTERTHWAITE = "Satterthwaite t"


class Correction(NamedTuple):
    """For each of some functions of the parameters, what the model says of its variance estimate.

    It is too small by the factor `inflation`, and is as noisy as a χ² on `df`. `floor` is the
    variance if rows were independent, and `kurtosis` is near one over the events behind it.
    """

    inflation: np.ndarray
    df: np.ndarray
    floor: np.ndarray
    kurtosis: np.ndarray


def none_needed(count: int) -> Correction:
    return Correction(np.ones(count), np.full(count, np.inf), np.zeros(count), np.zeros(count))


class JointCorrection(NamedTuple):
    """The same for several at once: a Wishart's `df`, and `trace_df` for each term of its trace.

    `floor` is the mean design effect if rows were independent. Where the functions fall into
    independent `parts` that are known very unequally well, each has its map from them and its own
    correction.
    """

    inflation: float
    df: float
    trace_df: float
    floor: float = 0.0
    method: str = "Rao-Scott F"
    parts: tuple[tuple[np.ndarray, JointCorrection], ...] = ()


class Corrector(Protocol):
    @property
    def method(self) -> str:
        """What a table calls a single test or interval that this has corrected."""

    def each(self, jacobian: np.ndarray) -> Correction:
        """For the functions with these gradients, one to a row."""

    def joint(self, jacobian: np.ndarray) -> JointCorrection | None:
        """For a test of them all. The rows must be independent."""

    def independent(self) -> np.ndarray:
        """The parameters' covariance if rows were independent, below which nothing is trusted."""


@dataclass(frozen=True, eq=False)
class Recorded:
    """Each parameter's correction, without the rows. A function takes the worst among its own."""

    inflation: np.ndarray
    df: np.ndarray
    kurtosis: np.ndarray
    floor: np.ndarray
    method: str = SATTERTHWAITE

    def each(self, jacobian: np.ndarray) -> Correction:
        involved = jacobian != 0
        return Correction(
            np.where(involved, self.inflation, 0).max(1),
            np.where(involved, self.df, np.inf).min(1),
            ((jacobian @ self.floor) * jacobian).sum(1),
            np.where(involved, self.kurtosis, 0).max(1),
        )

    def joint(self, jacobian: np.ndarray) -> JointCorrection:
        each = self.each(jacobian)
        df = float(1 / np.maximum(1 / each.df, 1 / KNOWN_DF).mean())
        return JointCorrection(float(each.inflation.mean()), df, df)

    def independent(self) -> np.ndarray:
        return self.floor


@dataclass(frozen=True, eq=False)
class Inflated:
    """`inner`, for `size` parameters whose variances are too small by further factors."""

    inner: Corrector | None
    size: int
    alone: float
    together: float
    name: str = SATTERTHWAITE

    @property
    def method(self) -> str:
        return self.inner.method if self.inner else self.name

    def each(self, jacobian: np.ndarray) -> Correction:
        own = self.inner.each(jacobian) if self.inner else none_needed(len(jacobian))
        return own._replace(inflation=own.inflation * self.alone)

    def joint(self, jacobian: np.ndarray) -> JointCorrection | None:
        own = self.inner.joint(jacobian) if self.inner else None
        return own._replace(inflation=own.inflation * self.together) if own else None

    def independent(self) -> np.ndarray:
        return self.inner.independent() if self.inner else np.zeros((self.size, self.size))


@dataclass(frozen=True, eq=False)
class Restated:
    """`inner`, for parameters that move as `forward @` its own."""

    inner: Corrector
    forward: np.ndarray

    @property
    def method(self) -> str:
        return self.inner.method

    def each(self, jacobian: np.ndarray) -> Correction:
        return self.inner.each(jacobian @ self.forward)

    def joint(self, jacobian: np.ndarray) -> JointCorrection | None:
        return self.inner.joint(jacobian @ self.forward)

    def independent(self) -> np.ndarray:
        return np.asarray(self.forward @ self.inner.independent() @ self.forward.T)


def record(corrector: Corrector, size: int) -> Recorded:
    each = corrector.each(np.eye(size))
    return Recorded(
        each.inflation, each.df, each.kurtosis, corrector.independent(), corrector.method
    )
