"""`Estimate`: all that is known about a fitted model. Every test and table starts from one."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from jaxord.data.samples.summary import SampleSummary
from jaxord.data.surveys.sampling import Pieces
from jaxord.engine.execution.devices import Placement, choose
from jaxord.errors import DataError
from jaxord.estimation.corrections.few_groups import allowing_for_spread, few_groups
from jaxord.estimation.corrections.protocol import Corrector
from jaxord.estimation.corrections.sandwich import Sandwich
from jaxord.estimation.corrections.scores import scores_at
from jaxord.estimation.corrections.screen import guess_sparseness
from jaxord.estimation.corrections.simulated_groups import group_scores
from jaxord.estimation.corrections.uncertain_scale import uncertain_scale
from jaxord.estimation.corrections.weak_signal import (
    design_effect,
    is_clear,
    weak_signal,
)
from jaxord.estimation.model import MOST_LEVELS, Model
from jaxord.estimation.problem import Problem
from jaxord.estimation.remote_scale import remote_scale
from jaxord.estimation.uncertainty.centred_scale import CentredScale, centred_scale
from jaxord.estimation.uncertainty.covariance import (
    Covariance,
    FullCovariance,
    covariance_of,
    square_roots,
    transformed,
)
from jaxord.estimation.uncertainty.kinds import Draws, Uncertainty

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

    def for_refits(self) -> tuple[Optimum, Callable[[np.ndarray], np.ndarray]]:
        """The optimum from which to refit, and the map from the refits' parameters to this one's.

        Refits of a remote scale would span hundreds of powers of ten, so they are made centred.
        """
        model, layout = self.problem.model, self.problem.model.layout
        if not remote_scale(layout) or model.coding.offset is not None:
            return self, lambda params: params
        params = layout.reported(self.free)
        scale = CentredScale(params, layout.scale_shifts, layout.rescaled)
        units = np.exp(-(params @ scale.shifts) * scale.rescaled)
        naive = covariance_of(self.naive, scale.gradient(np.diag(units)))
        problem = self.problem.with_model(replace(model, magnitude=0.0, as_centred=True))
        free = problem.model.layout.free(model.at_centres(params))
        return Optimum(problem, free, FullCovariance(naive)), model.at_zero

    @cached_property
    def corrector(self) -> Corrector | None:
        """What is known of the covariance's own error, if it has one worth knowing."""
        problem, model = self.problem, self.problem.model
        own = self.sampling_corrector()
        if model.spec.scale:
            return uncertain_scale(problem, self.free, self.naive, own)
        if not model.spec.has_scores or is_clear(
            model, model.layout.reported(self.free), self.naive
        ):
            return own
        actual = FullCovariance(self.sandwich()) if problem.sampling else self.naive
        return weak_signal(problem, design_effect(model, self.naive, actual), own)

    def sampling_corrector(self) -> Corrector | None:
        """The part of that which comes from having few clusters, groups or weighty rows."""
        problem = self.problem
        if problem.sampling is None:
            return few_groups(problem, self.free) if problem.model.latent else None
        # Many independent rows are enough for a sandwich, but many rows in few clusters are not.
        alone = problem.sampling.first_stage.cluster is None and problem.units is None
        if alone and guess_sparseness(problem, self.free, self.naive, by_level=True) < _PLENTIFUL:
            return None
        if not problem.model.latent:
            scores = scores_at(problem, self.free)
            return Sandwich(scores) if scores else None
        scores = group_scores(problem, self.free)
        if scores is None:
            return None
        return allowing_for_spread(Sandwich(scores), problem, self.free, self.naive)

    def sandwich(self) -> np.ndarray:
        """The reported parameters' covariance under the fit's design."""
        problem, layout = self.problem, self.problem.model.layout
        refuse_many_levels(problem.model, "Anything built on each row's scores")
        to_full, to_reported = square_roots(layout, layout.free_covariance(self.naive.matrix))
        full = layout.full_from_free(self.free)[None]
        return transformed(problem.score_variance(problem.likelihood, full, to_full), to_reported)

    def variance(self, pieces: Pieces) -> np.ndarray:
        """The sampling variance of the weighted total of these values, under the fit's design."""
        problem = self.problem
        assert problem.sampling is not None
        return problem.sampling.variance(pieces, problem.likelihood.weights[0], problem.total)


@dataclass(frozen=True, eq=False)
class Estimate:
    """`params` are always finite. `diverging` is ±1 for those that are reported as ±infinity, and
    NaN for those that separation leaves without a value.

    A loaded or pooled estimate has no `optimum`, and keeps its fit statistics in `recorded`.
    """

    model: Model
    summary: SampleSummary
    params: np.ndarray
    diverging: np.ndarray
    uncertainty: Uncertainty
    loglik: float
    iterations: int
    largest_gradient: float
    device: str
    notes: tuple[str, ...] = ()
    optimum: Optimum | None = None
    steps: tuple[str, ...] = ()
    """How nonparallel="auto" chose its terms."""
    recorded: dict[str, Any] = field(default_factory=dict)
    crossed: bool = False
    """Whether cumulative curves cross in a fitted row, as only crossing="allow" lets them."""
    heading: np.ndarray | None = None
    """Under separation, how far the parameters had gone on their way to infinity."""
    asymptotic: bool = False
    """Whether large-sample tests and intervals are kept however few the data are."""

    @property
    def estimate(self) -> Estimate:
        """Itself, so that it can go wherever a `Fit` can."""
        return self

    @property
    def weighted(self) -> bool:
        """Whether there are sampling weights or a design, so that the likelihood is pseudo."""
        return self.summary.weighted_total is not None

    @property
    def covariance(self) -> Covariance:
        return self.uncertainty.covariance

    @property
    def df(self) -> float | None:
        return self.uncertainty.df

    @property
    def draws(self) -> Draws | None:
        return self.uncertainty.draws

    @property
    def is_sampled(self) -> bool:
        return self.uncertainty.is_sampled

    @property
    def unbounded(self) -> np.ndarray:
        """Which parameters are infinite, in the fit or in some replicate of its bootstrap."""
        return np.asarray((self.diverging != 0) | (self.draws.unbounded if self.draws else False))

    @property
    def corrector(self) -> Corrector | None:
        if self.asymptotic:
            return None
        return self.uncertainty.corrector or (self.optimum.corrector if self.optimum else None)

    @cached_property
    def centred_scale(self) -> CentredScale | None:
        """Where Wald's tests are made, if that is not where the parameters are stated."""
        if self.asymptotic:
            return None
        return centred_scale(self.model.layout, self.params, self.covariance)

    def gradient(self, rows: np.ndarray) -> np.ndarray:
        """What stands for `rows` beside a covariance, in a test that `rows @ params` is zero."""
        return self.centred_scale.gradient(rows) if self.centred_scale else rows

    @property
    def naive(self) -> Covariance | None:
        """The model's own covariance, unless that was lost with the rows."""
        return self.optimum.naive if self.optimum else self.uncertainty.naive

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
        if not self.model.estimator.maximises_likelihood:
            raise self.refuse(
                purpose,
                f'with penalty="{self.model.estimator.penalty}" it is not a maximum of the '
                "likelihood. Use Wald tests.",
            )
        if self.crossed:
            raise self.refuse(
                purpose, 'its curves cross, so it has no likelihood. Leave out crossing="allow".'
            )

    @property
    def has_likelihood(self) -> bool:
        """Whether this is the maximum of a true likelihood, on rows that are still at hand."""
        is_maximum = self.model.estimator.maximises_likelihood
        return self.optimum is not None and is_maximum and not self.crossed

    def require_few_levels(self, purpose: str) -> None:
        if len(self.model.levels) > MOST_LEVELS:
            raise self.refuse(
                purpose, f"it takes at most {MOST_LEVELS} levels. Group them with jo.recode."
            )

    def require_rows_as_units(self, purpose: str) -> None:
        if not self.model.has_rows_as_units:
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
