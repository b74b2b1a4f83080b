"""A `Problem`: a model and its data, ready for the solver."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from jaxord.data.formulas.patterns import first_rows
from jaxord.data.samples.sample import Sample
from jaxord.data.surveys.sampling import Sampling
from jaxord.engine.execution import processes
from jaxord.engine.execution.devices import Placement
from jaxord.engine.likelihoods.protocol import Likelihood
from jaxord.engine.likelihoods.rows import RowLikelihood
from jaxord.engine.likelihoods.score_sums import ScoreSums
from jaxord.engine.solver.newton import Objective, Rules
from jaxord.estimation.layout import Layout
from jaxord.estimation.matrices import THIN_BEYOND, Matrices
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
        is_small = self.units is None and (len(self.sample.y) <= THIN_BEYOND or self.merged)
        cheap = is_small and not self.model.has_many_levels
        return self.model.estimator.rules(Rules(tolerance=1e-9) if cheap else Rules())

    @property
    def shares(self) -> np.ndarray:
        summary = self.sample.summary
        return np.array([share or 0.5 / summary.nobs for share in summary.shares])

    def objective(self, likelihood: Any = None, layout: Layout | None = None) -> Objective:
        """What is maximised, as a function of the free parameters."""
        likelihood, layout = (
            likelihood or self.merged or self.likelihood,
            layout or self.model.layout,
        )
        return self.model.estimator.objective(likelihood, layout, len(self.model.levels))

    @cached_property
    def merged(self) -> RowLikelihood | None:
        """The same likelihood, on one row for each pattern of predictors and level."""
        if self.units is not None or self.matrices.patterns is None:
            return None
        cells = self.matrices.patterns * len(self.model.levels) + self.sample.y
        rows, weights = first_rows(cells), self.sample.weights
        totals = (
            np.bincount(cells, weights) if weights.strides[0] else np.bincount(cells) * weights[0]
        )
        matrix = self.matrices.of_rows(rows, len(rows))
        return self.model.on(matrix, self.sample.y[rows], totals[cells[rows]])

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
        if self.units is not None or self.matrices.thin is None or self.matrices.positions is None:
            return None
        thin, positions = self.matrices.thin, self.matrices.positions
        y, weights = self.sample.y[positions], self.sample.weights[positions]
        totals = np.bincount(y, weights, len(self.model.levels))
        if not totals.all():
            return None
        return self.model.on(thin, y, weights * (self.shares * len(y) / totals)[y])

    def score_variance(self, likelihood: Any, full: np.ndarray, linear: np.ndarray) -> np.ndarray:
        """The sampling variance of the total of `scores @ linear`, for members at `full`."""
        sampling, weights = self.sampling, self.likelihood.weights[0]
        assert sampling is not None
        if self.units is None and sampling.replicates is None:
            sums = ScoreSums(likelihood, full)
            if sums.takes(sampling.most_groups):
                return sampling.variance_of_sums(sums, weights, linear)
        pieces = likelihood.scores(full if len(full) > 1 else full[0])
        return sampling.variance(
            ((at, scores @ linear) for at, scores in pieces), weights, self.total
        )

    def total(self, sums: Any) -> Any:
        """`sums` added over processes, if the rows are sharded."""
        return processes.total(sums) if self.sample.source.sharded else sums

    def with_model(self, model: Model, sample: Sample | None = None) -> Problem:
        """Another model on the same matrix, which is not built again."""
        return rows_problem(model, sample or self.sample, self.matrices)

    def reweighted(self, weights: np.ndarray) -> Problem:
        return self.with_model(
            self.model, self.sample.recoded(self.sample.y, self.sample.levels, weights)
        )

    def without_level(self, level: int) -> Problem:
        """The model of the other levels, in which this level's rows have no weight."""
        model, y = self.model, self.sample.y
        levels, spec = (
            model.levels[:level] + model.levels[level + 1 :],
            model.spec.without_level(level),
        )
        recoded = np.where(y == level, 0, y - (y > level)).astype(np.int32)
        sample = self.sample.recoded(recoded, levels, self.sample.weights * (y != level))
        return self.with_model(replace(model, spec=spec, levels=levels), sample)

    def prepared(self) -> tuple[Problem, np.ndarray] | None:
        """The problem to solve and where to start, if this kind has its own way to find them."""
        return None

    def mirrored(self, draws: np.ndarray) -> Problem:
        """The problem in which these random terms' draws change sign. Quadrature is symmetric."""
        return self


def rows_problem(model: Model, sample: Sample, matrices: Matrices) -> Problem:
    model.check_size()
    likelihood = model.on(matrices.whole, sample.y, sample.weights)
    return Problem(model, sample, likelihood, sample.sampling, matrices.whole.placement, matrices)
