"""A `Model`: a family on coded columns and named levels. With parameters, it can predict."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from jaxord.data.coding import Coding
from jaxord.engine import firth
from jaxord.engine.assembly import is_bordered
from jaxord.engine.blocks import Matrix
from jaxord.engine.rows import RowLikelihood
from jaxord.engine.snapshot import Snapshot
from jaxord.errors import DataError
from jaxord.estimation.layout import Layout
from jaxord.families.catalogue import Spec
from jaxord.families.protocol import Family

MOST_LEVELS = 100
MOST_PARAMETERS = 10_000


@dataclass(frozen=True, eq=False)
class Model:
    spec: Spec
    coding: Coding
    levels: tuple[Any, ...]
    formula: str

    @cached_property
    def family(self) -> Family:
        return self.spec.family(len(self.levels))

    @cached_property
    def layout(self) -> Layout:
        layout = Layout(self.family, self.coding, self.levels)
        if self.spec.custom:
            layout.rows = replace(layout.rows, log_prob=_snapshot(self.family, layout))
        return layout

    @property
    def has_many_levels(self) -> bool:
        """Whether there are so many thresholds that no dense matrix of them is kept."""
        return is_bordered(self.layout.rows)

    @property
    def may_cross(self) -> bool:
        """Whether cumulative curves can cross, which leaves some rows without probabilities."""
        first = self.layout.rows.slots[0]
        return first.form == "interval" and first.width > 1 and first.size > 1

    def on(
        self, matrix: Matrix, y: np.ndarray | None = None, weights: np.ndarray | None = None
    ) -> RowLikelihood:
        """The model on a matrix of its columns. Predictions need no outcomes or weights."""
        y = np.broadcast_to(np.int32(0), matrix.rows) if y is None else y
        weights = np.broadcast_to(1.0, matrix.rows) if weights is None else weights
        return RowLikelihood(self.layout.rows, self.layout.columns, matrix, y[None], weights[None])

    def _spreads(self) -> tuple[np.ndarray, np.ndarray]:
        """The spread parameters' positions, and the row and column of each in a Cholesky factor."""
        entries = (
            self.spec.choice.spread_entries()
            if self.spec.choice
            else ([(0, 0)] if self.spec.points else [])
        )
        count = len(self.layout.parameters)
        return np.arange(count - len(entries), count), np.array(entries, int).reshape(-1, 2).T

    def standard_deviations(self) -> np.ndarray:
        """The positions of the parameters that cannot fall below zero."""
        at, (row, column) = self._spreads()
        return np.asarray(at[row == column])

    def lognormal_means(self) -> list[int]:
        """The positions of the parameters that are the mean of a coefficient's logarithm."""
        random = self.spec.choice.random if self.spec.choice else ()
        columns = [one.column for one in random if one.distribution == "lognormal"]
        return [int(self.layout.where(column=column)[0]) for column in columns]

    def random_parameters(self, columns: Collection[int]) -> np.ndarray:
        """The positions of the spreads that belong to these columns' random coefficients."""
        if not (self.spec.choice and self.spec.choice.random):
            return np.zeros(0, int)
        at, entries = self._spreads()
        chosen = np.array([one.column in columns for one in self.spec.choice.random])
        return np.asarray(at[chosen[entries].any(0)])

    def mirrored_draws(self, params: np.ndarray) -> np.ndarray:
        """Which random terms have a negative spread, which is the same as its positive."""
        return np.asarray(params[..., self.standard_deviations()] < 0)

    def with_positive_spreads(self, params: np.ndarray) -> np.ndarray:
        (at, (_, column)), params = self._spreads(), params.copy()
        params[..., at] *= np.where(self.mirrored_draws(params), -1, 1)[..., column]
        return params

    def check_size(self) -> None:
        """Refuse a model past the stated limits, before anything large is built."""
        spec, count = self.spec, len(self.levels)
        plain = spec == Spec("ordinal", spec.link)
        if spec.choice:
            return
        limit = firth.MOST_LEVELS if spec.firth else MOST_LEVELS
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
