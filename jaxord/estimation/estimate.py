"""`Estimate`: all that is known about a fitted model. Every test and table starts from one."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from jaxord.data.sample import Census
from jaxord.data.sampling import Pieces
from jaxord.engine.devices import Placement, choose
from jaxord.errors import DataError
from jaxord.estimation.covariance import Covariance
from jaxord.estimation.model import MOST_LEVELS, Model
from jaxord.estimation.problem import Problem

MOST_LEVELS_FOR_SCORES = 2000


@dataclass(frozen=True, eq=False)
class Optimum:
    """A problem at its maximum. `naive` is the reported parameters' model-based covariance."""

    problem: Problem
    free: np.ndarray
    naive: Covariance

    def influences(self) -> Iterator[tuple[slice, np.ndarray]]:
        """To first order, how far a unit's weight moves each reported parameter."""
        layout = self.problem.model.layout
        refuse_many_levels(self.problem.model, "Anything built on each row's scores")
        effect = layout.expand @ self.naive.matrix
        full = layout.full_from_free(self.free)
        return ((units, scores @ effect) for units, scores in self.problem.likelihood.scores(full))

    def variance(self, pieces: Pieces) -> np.ndarray:
        """The sampling variance of the weighted total of these values, under the fit's design."""
        problem = self.problem
        assert problem.sampling is not None
        return problem.sampling.variance(pieces, problem.likelihood.weights[0], problem.total)


@dataclass(frozen=True, eq=False)
class Draws:
    """Bootstrap estimates, replicates × parameters, of those that converged."""

    params: np.ndarray
    numbers: np.ndarray


@dataclass(frozen=True, eq=False)
class Pooling:
    """The covariances within and between multiply imputed data sets."""

    within: np.ndarray
    between: np.ndarray
    imputations: int

    def df(self, jacobian: np.ndarray, complete: float) -> np.ndarray:
        """Barnard and Rubin's degrees of freedom, given those with no data missing."""
        within, between = (
            ((jacobian @ part) * jacobian).sum(1) for part in (self.within, self.between)
        )
        missing = 1 - within / np.maximum(within + (1 + 1 / self.imputations) * between, 1e-300)
        observed = (complete + 1) / (complete + 3) * complete * np.maximum(1 - missing, 1e-12)
        return np.asarray(1 / (missing**2 / (self.imputations - 1) + 1 / observed))


@dataclass(frozen=True, eq=False)
class Estimate:
    """`params` are always finite; `diverging` is ±1 for those that are reported as ±infinity.

    `errors` names the kind of standard errors, and `df` their degrees of freedom, if they have any.
    A loaded or pooled estimate has no `optimum`, and keeps its fit statistics in `recorded`.
    """

    model: Model
    census: Census
    params: np.ndarray
    diverging: np.ndarray
    covariance: Covariance
    errors: str
    df: float | None
    loglik: float
    iterations: int
    largest_gradient: float
    device: str
    notes: tuple[str, ...] = ()
    optimum: Optimum | None = None
    steps: tuple[str, ...] = ()
    """How nonparallel="auto" chose its terms."""
    draws: Draws | None = None
    pooling: Pooling | None = None
    recorded: dict[str, Any] = field(default_factory=dict)

    @property
    def estimate(self) -> "Estimate":
        """Itself, so that it can go wherever a `Fit` can."""
        return self

    @property
    def weighted(self) -> bool:
        """Whether there are sampling weights or a design, so that the likelihood is pseudo."""
        return self.census.weighted_total is not None

    @property
    def placement(self) -> Placement:
        return self.optimum.problem.placement if self.optimum else choose()

    @property
    def full(self) -> np.ndarray:
        return self.model.layout.full(self.params)

    def df_of(self, jacobian: np.ndarray | None = None) -> Any:
        """The degrees of freedom for functions with this Jacobian, or for the parameters."""
        if self.pooling is None:
            return self.df
        return self.pooling.df(
            np.eye(len(self.params)) if jacobian is None else jacobian, self.df or 1e12
        )

    @property
    def problem(self) -> Problem:
        """The problem that was solved, for a caller that has already asked for `rows`."""
        assert self.optimum is not None
        return self.optimum.problem

    def rows(self, purpose: str) -> Optimum:
        """The optimum with its data, which `purpose` needs."""
        if self.optimum is None:
            raise DataError(
                f"{purpose} needs the rows that were fitted, and a loaded or pooled fit has none. "
                "Use the original fit, or fit the model again."
            )
        return self.optimum

    def refuse(self, purpose: str, reason: str) -> DataError:
        return DataError(
            f"{purpose} is not available for this fit ({self.model.family.name}): {reason}"
        )

    def require_plain_likelihood(self, purpose: str) -> None:
        if self.model.spec.firth:
            raise self.refuse(
                purpose,
                'with penalty="firth" it is not a maximum of the likelihood. Use Wald tests.',
            )

    def require_few_levels(self, purpose: str) -> None:
        if len(self.model.levels) > MOST_LEVELS:
            raise self.refuse(
                purpose, f"it takes at most {MOST_LEVELS} levels. Group them with jo.recode."
            )

    def require_rows_as_units(self, purpose: str) -> None:
        if self.model.spec.points or self.model.spec.name == "choice":
            raise self.refuse(
                purpose, "it needs independent rows, and this model's units are groups of rows."
            )


class Fitted(Protocol):
    """A `Fit`, or an `Estimate`."""

    @property
    def estimate(self) -> Estimate: ...


def refuse_many_levels(model: Model, purpose: str) -> None:
    if len(model.levels) > MOST_LEVELS_FOR_SCORES:
        raise DataError(
            f"{purpose} (robust, cluster and design-based errors, influence, the bootstrap) takes "
            f"an outcome of at most {MOST_LEVELS_FOR_SCORES:,} levels; this has "
            f"{len(model.levels):,}. Round it first."
        )
