"""A `Model`: a family on coded columns and named levels. With parameters, it can predict."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from jaxord.data.formulas.coding import Coding
from jaxord.engine.execution.blocks import Matrix
from jaxord.engine.likelihoods.assembly import is_bordered
from jaxord.engine.likelihoods.rows import RowLikelihood
from jaxord.engine.likelihoods.snapshot import Snapshot
from jaxord.errors import DataError
from jaxord.estimation.estimators import MAXIMUM_LIKELIHOOD, Estimator
from jaxord.estimation.layout import Layout
from jaxord.models.base.family import Family
from jaxord.models.base.spec import Spec
from jaxord.models.random_intercept import ZERO_SD, RandomIntercept

MOST_LEVELS = 100
MOST_PARAMETERS = 10_000
_LARGEST_SHIFT = 680.0


@dataclass(frozen=True, eq=False)
class Model:
    spec: Spec
    coding: Coding
    levels: tuple[Any, ...]
    formula: str
    estimator: Estimator = MAXIMUM_LIKELIHOOD
    latent: RandomIntercept | None = None
    magnitude: float = 0.0
    """See `Layout`. It changes no reported parameter."""
    as_centred: bool = False
    """Whether its parameters are stated at the centres of a scale's columns, and not at zero."""

    @cached_property
    def family(self) -> Family:
        return self.latent.around(self.spec.family) if self.latent else self.spec.family

    @cached_property
    def layout(self) -> Layout:
        layout = Layout(
            self.family,
            self.coding,
            self.levels,
            self.as_centred,
            scale_slot=self.spec.scale_slot,
            magnitude=self.magnitude,
        )
        if self.spec.is_users:
            layout.rows = replace(layout.rows, log_prob=_snapshot(self.family, layout))
        return layout

    def freeing(self, terms: Iterable[str]) -> Model:
        """With a slope at each cutpoint for just these terms."""
        return replace(self, spec=self.spec.freeing(tuple(terms)))

    def all_free(self) -> Model:
        return self.freeing(self.coding.terms())

    def within_a_group(self) -> Model:
        """Without its random intercept."""
        return replace(self, latent=None)

    def pilot(self) -> Model:
        """The model whose fit suggests where this one should start."""
        assert self.spec.pilot is not None
        return Model(self.spec.pilot, replace(self.coding, offset=None), self.levels, self.formula)

    @property
    def has_rows_as_units(self) -> bool:
        return not (self.latent or self.spec.has_cases)

    @property
    def has_many_levels(self) -> bool:
        """Whether there are so many thresholds that no dense matrix of them is kept."""
        return is_bordered(self.layout.rows)

    @property
    def may_cross(self) -> bool:
        return self.layout.rows.may_cross

    @property
    def needs_barrier(self) -> bool:
        return self.may_cross and self.spec.crossing == "forbid" and self.estimator.has_objective

    def on(
        self, matrix: Matrix, y: np.ndarray | None = None, weights: np.ndarray | None = None
    ) -> RowLikelihood:
        """The model on a matrix of its columns. Predictions need no outcomes or weights."""
        y = np.broadcast_to(np.int32(0), matrix.rows) if y is None else y
        weights = np.broadcast_to(1.0, matrix.rows) if weights is None else weights
        return RowLikelihood(self.layout.rows, self.layout.columns, matrix, y[None], weights[None])

    def _spreads(self) -> tuple[np.ndarray, np.ndarray]:
        """The spread parameters' positions, and the row and column of each in a Cholesky factor."""
        entries = (self.latent or self.spec).spread_entries()
        count = len(self.layout.parameters)
        return np.arange(count - len(entries), count), np.array(entries, int).reshape(-1, 2).T

    def standard_deviations(self) -> np.ndarray:
        """The positions of the parameters that cannot fall below zero."""
        at, (row, column) = self._spreads()
        return np.asarray(at[row == column])

    def lognormal_means(self) -> list[int]:
        """The positions of the parameters that are the mean of a coefficient's logarithm."""
        columns = [one.column for one in self.spec.random if one.distribution == "lognormal"]
        return [int(self.layout.where(column=column)[0]) for column in columns]

    def random_parameters(self, columns: Collection[int]) -> np.ndarray:
        """The positions of the spreads that belong to these columns' random coefficients."""
        if not self.spec.random:
            return np.zeros(0, int)
        at, entries = self._spreads()
        chosen = np.array([one.column in columns for one in self.spec.random])
        return np.asarray(at[chosen[entries].any(0)])

    def mirrored_draws(self, params: np.ndarray) -> np.ndarray:
        """Which random terms have a negative spread, which is the same as its positive."""
        return np.asarray(params[..., self.standard_deviations()] < 0)

    def with_positive_spreads(self, params: np.ndarray) -> np.ndarray:
        (at, (_, column)), params = self._spreads(), params.copy()
        params[..., at] *= np.where(self.mirrored_draws(params), -1, 1)[..., column]
        return params

    def cautions(self, params: np.ndarray) -> list[str]:
        own = self.spec.cautions(self.layout.parameters, params)
        return own + (self.latent.cautions(self.at_centres(params)) if self.latent else [])

    def at_centres(self, params: np.ndarray) -> np.ndarray:
        """The parameters as they would be if a scale's columns were centred."""
        if self.spec.scale_slot is None:
            return params
        return params * np.exp(-(self.layout.scale_shifts @ params) * self.layout.rescaled)

    def at_zero(self, centred: np.ndarray) -> np.ndarray:
        """The inverse, for rows of parameters. One that a float cannot hold becomes NaN."""
        shift = (centred @ self.layout.scale_shifts)[:, None]
        shift = np.where(abs(shift) < _LARGEST_SHIFT, shift, np.nan)
        return np.asarray(centred * np.exp(shift * self.layout.rescaled))

    def has_no_spread(self, params: np.ndarray) -> bool:
        """Whether a random intercept's standard deviation is at zero."""
        return self.latent is not None and bool(self.at_centres(params)[-1] < ZERO_SD)

    def check_size(self) -> None:
        """Refuse a model past the stated limits, before anything large is built."""
        count, limit = len(self.levels), min(MOST_LEVELS, self.estimator.most_levels)
        plain = self.spec.takes_any_levels and not self.latent and limit == MOST_LEVELS
        if self.spec.has_cases:
            return
        if count > limit and not plain:
            raise DataError(
                f"The outcome has {count:,} levels, and this model takes at most {limit}. Group "
                "them with jo.recode, or use jo.ordinal with flexible thresholds and parallel "
                "slopes, which has no limit."
            )
        if not plain and len(self.layout.parameters) > MOST_PARAMETERS:
            raise DataError(
                f"The model has {len(self.layout.parameters):,} parameters; the limit is "
                f"{MOST_PARAMETERS:,}. Use fewer levels or columns, or parallel slopes."
            )
        if len(set(self.layout.labels)) < len(self.layout.labels):
            twice = next(
                label for label in self.layout.labels if self.layout.labels.count(label) > 1
            )
            raise DataError(
                f"Two parameters would be labelled {twice!r}. Rename that column or level."
            )


def _snapshot(family: Family, layout: Layout) -> Snapshot:
    try:
        snapshot = Snapshot(family.log_prob, layout.rows.slots)
        if [one.shape for one in snapshot.traced.out_avals] != [()]:
            raise TypeError("It does not return one number.")
    except (TypeError, ValueError, IndexError) as error:
        reason = str(error).split("\n")[0]
        raise DataError(
            f"The family's log_prob cannot be traced by JAX: {reason} It must take (y, "
            f"{', '.join(family.parameters)}) for one row, use jax.numpy, and branch with "
            "jnp.where."
        ) from error
    return snapshot
