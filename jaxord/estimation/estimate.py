"""`Estimate`: all that is known about a fitted model. Every test and table starts from one."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from jaxord.data.census import Census
from jaxord.data.sampling import Pieces
from jaxord.engine.devices import Placement, choose
from jaxord.errors import DataError
from jaxord.estimation.corrections.few_groups import few_groups
from jaxord.estimation.corrections.protocol import Corrector
from jaxord.estimation.corrections.sandwich import Sandwich
from jaxord.estimation.corrections.scores import scores_at
from jaxord.estimation.corrections.screen import guess_sparseness
from jaxord.estimation.corrections.uncertain_scale import uncertain_scale
from jaxord.estimation.corrections.weak_signal import (
    design_effect,
    has_scores,
    is_clear,
    weak_signal,
)
from jaxord.estimation.covariance import Covariance, Known
from jaxord.estimation.model import MOST_LEVELS, Model
from jaxord.estimation.problem import Problem

MOST_LEVELS_FOR_SCORES = 2000
_PLENTIFUL = 0.05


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

    @cached_property
    def corrector(self) -> Corrector | None:
        """What is known of the covariance's own error, if it has one worth knowing."""
        problem, model = self.problem, self.problem.model
        own = self.sampling_corrector()
        if model.spec.scaled:
            return uncertain_scale(problem, self.free, self.naive, own)
        if not has_scores(model) or is_clear(model, model.layout.reported(self.free), self.naive):
            return own
        actual = Known(self.variance(self.influences())) if problem.sampling else self.naive
        return weak_signal(problem, design_effect(model, self.naive, actual), own)

    def sampling_corrector(self) -> Corrector | None:
        """The part of that which comes from having few clusters, groups or weighty rows."""
        problem = self.problem
        if problem.sampling is None:
            return few_groups(problem, self.free) if problem.model.spec.points else None
        # Many independent rows are enough for a sandwich, but many rows in few clusters are not.
        alone = problem.sampling.first_stage.cluster is None and problem.units is None
        if alone and guess_sparseness(problem, self.naive, by_level=True) < _PLENTIFUL:
            return None
        scores = scores_at(problem, self.free)
        return Sandwich(scores) if scores else None

    def variance(self, pieces: Pieces) -> np.ndarray:
        """The sampling variance of the weighted total of these values, under the fit's design."""
        problem = self.problem
        assert problem.sampling is not None
        return problem.sampling.variance(pieces, problem.likelihood.weights[0], problem.total)


@dataclass(frozen=True, eq=False)
class Draws:
    """Bootstrap estimates, replicates × parameters. So many more `failed` to converge.

    `params` are finite. `ends` is ±1 where one stands for ±infinity, NaN where its replicate has
    no rows to tell it, and otherwise 0. `seed` is given if units were resampled.
    """

    params: np.ndarray
    numbers: np.ndarray
    ends: np.ndarray | None = None
    failed: int = 0
    seed: int | None = None

    @property
    def unbounded(self) -> np.ndarray:
        """Which parameters are infinite in some replicate."""
        if self.ends is None:
            return np.zeros(self.params.shape[1], bool)
        return np.asarray((np.abs(self.ends) == 1).any(0))

    def of(self, rows: np.ndarray) -> np.ndarray:
        """Replicates × rows: the values of `rows @ params`, which may be infinite or NaN."""
        values = self.params @ rows.T
        if self.ends is None:
            return np.asarray(values)
        heading = np.nan_to_num(self.ends) @ rows.T
        values = np.where(heading == 0, values, np.copysign(np.inf, heading))
        return np.where(np.isnan(self.ends) @ (rows != 0).T, np.nan, values)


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
    """`params` are always finite. `diverging` is ±1 for those that are reported as ±infinity, and
    NaN for those that separation leaves without a value.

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
    crossed: bool = False
    """Whether cumulative curves cross in a fitted row, as only crossing="allow" lets them."""
    heading: np.ndarray | None = None
    """Under separation, how far the parameters had gone on their way to infinity."""
    asymptotic: bool = False
    """Whether large-sample tests and intervals are kept however few the data are."""
    kept_corrector: Corrector | None = None
    kept_naive: Covariance | None = None
    """What a loaded or pooled fit keeps of its optimum's. A bootstrap has its own corrector."""

    @property
    def estimate(self) -> "Estimate":
        """Itself, so that it can go wherever a `Fit` can."""
        return self

    @property
    def weighted(self) -> bool:
        """Whether there are sampling weights or a design, so that the likelihood is pseudo."""
        return self.census.weighted_total is not None

    @property
    def is_sampled(self) -> bool:
        """Whether the covariance allows for weights, clusters or a design, or is robust."""
        if self.optimum is None:
            return "lr_df" not in self.recorded  # only then was the model's test not a ratio
        return self.optimum.problem.sampling is not None

    @property
    def unbounded(self) -> np.ndarray:
        """Which parameters are infinite, in the fit or in some replicate of its bootstrap."""
        return np.asarray((self.diverging != 0) | (self.draws.unbounded if self.draws else False))

    @property
    def corrector(self) -> Corrector | None:
        if self.asymptotic:
            return None
        return self.kept_corrector or (self.optimum.corrector if self.optimum else None)

    @property
    def naive(self) -> Covariance | None:
        """The model's own covariance, unless that was lost with the rows."""
        return self.optimum.naive if self.optimum else self.kept_naive

    @property
    def placement(self) -> Placement:
        return self.optimum.problem.placement if self.optimum else choose()

    @property
    def full(self) -> np.ndarray:
        return self.model.layout.full(self.params)

    def other_params(self, draws: bool) -> np.ndarray:
        """As rows, the bootstrap's `draws` if they are wanted; or, under separation, a point
        farther on, at which whatever has reached its limit is the same.
        """
        if self.heading is not None:
            return np.asarray(self.params + self.heading / 4)[None]
        return self.draws.params if draws and self.draws else np.zeros((0, len(self.params)))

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
        if self.crossed:
            raise self.refuse(
                purpose, 'its curves cross, so it has no likelihood. Leave out crossing="allow".'
            )

    @property
    def has_likelihood(self) -> bool:
        """Whether this is the maximum of a true likelihood, on rows that are still at hand."""
        return self.optimum is not None and not self.model.spec.firth and not self.crossed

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
