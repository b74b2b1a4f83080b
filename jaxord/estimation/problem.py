"""A `Problem`: a model and its data, ready for the solver."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from jaxord.data.samples.sample import Sample
from jaxord.data.surveys.sampling import Sampling
from jaxord.engine.execution import processes
from jaxord.engine.execution.devices import Placement
from jaxord.engine.likelihoods.protocol import Likelihood
from jaxord.engine.likelihoods.rows import RowLikelihood
from jaxord.engine.solver.newton import Objective, Rules
from jaxord.estimation.layout import Layout
from jaxord.estimation.matrices import Matrices
from jaxord.estimation.model import Model


@dataclass(frozen=True, eq=False)
class Problem:
    """A model of independent rows. Models whose units are groups of rows extend it.

    `sampling` describes the likelihood's units, and `units` names them if they are not rows.
    """

    model: Model
    sample: Sample
    likelihood: Likelihood
    sampling: Sampling | None
    placement: Placement
    row_matrices: Matrices | None
    units: pd.Index | None = None
    unit_of: np.ndarray | None = None
    """The unit that each row or case belongs to, if they are not the units themselves."""

    @property
    def matrices(self) -> Matrices:
        assert self.row_matrices is not None
        return self.row_matrices

    @property
    def rules(self) -> Rules:
        # The information is that of the last point but one. Where a pass is cheap, get closer.
        cheap = self.units is None and self.matrices.thin is None and not self.model.has_many_levels
        return self.model.estimator.rules(Rules(tolerance=1e-9) if cheap else Rules())

    @property
    def shares(self) -> np.ndarray:
        summary = self.sample.summary
        return np.array([share or 0.5 / summary.nobs for share in summary.shares])

    def objective(self, likelihood: Any = None, layout: Layout | None = None) -> Objective:
        """What is maximised, as a function of the free parameters."""
        likelihood, layout = likelihood or self.likelihood, layout or self.model.layout
        return self.model.estimator.objective(likelihood, layout, len(self.model.levels))

    def cold_start(self) -> np.ndarray:
        """The free parameters of the model with no slopes."""
        layout, coding = self.model.layout, self.model.coding
        offset = (
            0.0
            if coding.offset is None
            else self.sample.frame[coding.columns[coding.offset].name].mean()
        )
        return layout.free(layout.cold_start(self.shares, float(offset)))

    def thinned(self) -> RowLikelihood | None:
        """The likelihood of a few of the rows, weighted to the levels' shares in all of them."""
        if self.units is not None or self.matrices.thin is None:
            return None
        thin, positions = self.matrices.thin, self.matrices.positions
        y, weights = self.sample.y[positions], self.sample.weights[positions]
        totals = np.bincount(y, weights, len(self.model.levels))
        if not totals.all():
            return None
        return self.model.on(thin, y, weights * (self.shares * len(y) / totals)[y])

    def total(self, sums: Any) -> Any:
        """`sums` added over processes, if the rows are sharded."""
        return processes.total(sums) if self.sample.source.sharded else sums

    def with_model(self, model: Model, sample: Sample | None = None) -> "Problem":
        """Another model on the same matrix, which is not built again."""
        return rows_problem(model, sample or self.sample, self.matrices)

    def reweighted(self, weights: np.ndarray) -> "Problem":
        return self.with_model(
            self.model, self.sample.recoded(self.sample.y, self.sample.levels, weights)
        )

    def without_level(self, level: int) -> "Problem":
        """The model of the other levels, in which this level's rows have no weight."""
        model, y = self.model, self.sample.y
        levels, spec = (
            model.levels[:level] + model.levels[level + 1 :],
            model.spec.without_level(level),
        )
        recoded = np.where(y == level, 0, y - (y > level)).astype(np.int32)
        sample = self.sample.recoded(recoded, levels, self.sample.weights * (y != level))
        return self.with_model(replace(model, spec=spec, levels=levels), sample)

    def prepared(self) -> "tuple[Problem, np.ndarray] | None":
        """The problem to solve and where to start, if this kind has its own way to find them."""
        return None

    def mirrored(self, draws: np.ndarray) -> "Problem":
        """The problem in which these random terms' draws change sign. Quadrature is symmetric."""
        return self


def rows_problem(model: Model, sample: Sample, matrices: Matrices) -> Problem:
    model.check_size()
    likelihood = model.on(matrices.whole, sample.y, sample.weights)
    return Problem(model, sample, likelihood, sample.sampling, matrices.whole.placement, matrices)
