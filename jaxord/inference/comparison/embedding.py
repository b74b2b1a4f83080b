"""Place one model of rows inside another, however differently the two are written.

A model is a special case of another if that can reproduce its probabilities exactly, at an
arbitrary point. The constraints are then the ways in which the larger can move and the smaller
cannot.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxord.data.surveys.sampling import side_by_side
from jaxord.engine.likelihoods.derivatives import every_level
from jaxord.engine.solver.newton import Rules, maximise
from jaxord.estimation.corrections.scores import telling_rows
from jaxord.estimation.estimate import Estimate
from jaxord.estimation.fitting import frame_problem
from jaxord.estimation.identification.crossing import crosses
from jaxord.estimation.problem import Problem
from jaxord.estimation.starts import find_start, start_from
from jaxord.inference.effects.predict import gathered
from jaxord.inference.parameters.wald import selector

_PURPOSE = "lr_test of models with different columns"
_FEWEST_ROWS, _MOST_ROWS = 1500, 20_000
_EXACT = 1e-10
"""The mean Kullback-Leibler divergence below which probabilities are the same."""


class Constraints(NamedTuple):
    """`rows @ params = target`."""

    rows: np.ndarray
    target: np.ndarray


def embedded(small: Estimate, large: Estimate) -> Constraints | None:
    """The constraints on `large` that give `small`, if there are any."""
    small.require_few_levels(_PURPOSE)
    inner, outer = _on_every_level(small, large)
    constraints = _constraints_at(inner, outer, _arbitrary_point(inner))
    if constraints is None:
        return None
    if not small.diverging.any():  # the constraints may be curved, and must hold at the fit
        fitted = start_from(small.params, small.model.layout, inner.model.layout)
        constraints = _constraints_at(inner, outer, fitted) or constraints
    if not large.model.latent:
        return constraints
    return _with_random_intercept(constraints, small, large)


def _arbitrary_point(problem: Problem) -> np.ndarray:
    """A move from the start in every parameter, short enough to keep thresholds in order."""
    size, start = problem.model.layout.size, problem.cold_start()
    move = np.random.default_rng(0).uniform(0.2, 1, size) / np.sqrt(size)
    points = start + move / 2.0 ** np.arange(12)[:, None]
    with np.errstate(all="ignore"):
        values = problem.objective()(points, np.zeros(len(points), int), 2).value
    return np.asarray(points[np.argmax(np.isfinite(values) & ~crosses(problem, points))])


def _with_random_intercept(own: Constraints, small: Estimate, large: Estimate) -> Constraints:
    size, spread = len(large.params), large.model.standard_deviations()
    rows = np.insert(own.rows, spread, 0, axis=1)
    if small.model.latent:
        return Constraints(rows, own.target)
    return Constraints(np.vstack([rows, selector(spread, size)]), np.append(own.target, 0))


def _on_every_level(small: Estimate, large: Estimate) -> tuple[Problem, Problem]:
    """Both models on the same few rows, with each row once at every level."""
    samples = [fit.rows(_PURPOSE).problem.sample for fit in (small, large)]
    count, levels = len(samples[0].y), len(small.model.levels)
    spaced = np.arange(0, count, -(-count // _MOST_ROWS) | 1)
    if small.model.coding is large.model.coding and samples[1].positions is None:
        # Rows that span the columns will do, and those that alone show one have high leverage.
        spaced = telling_rows(large.problem, _FEWEST_ROWS + 20 * len(large.model.coding.columns))[0]
    telling = [differing_rows(small, large), *_first_rows(small), *_first_rows(large)]
    positions = np.unique(np.concatenate([spaced, *telling]))
    renumbered = np.zeros(levels, np.int32)
    renumbered[samples[0].y] = samples[1].y
    outcomes = (np.arange(levels, dtype=np.int32), renumbered)
    problems = []
    for fit, sample, y in zip((small, large), samples, outcomes, strict=True):
        pieces = [
            frame.iloc[positions[(positions >= first) & (positions < first + len(frame))] - first]
            for first, frame in sample.pieces()
        ]
        frame = pd.concat(pieces).iloc[np.arange(len(positions)).repeat(levels)]
        model = fit.model.within_a_group()
        problems.append(frame_problem(model, frame, np.tile(y, len(positions)), fit.placement))
    return problems[0], problems[1]


def differing_rows(small: Estimate, large: Estimate) -> np.ndarray:
    """Some rows in which a predictor of both fits has different values, if both are in memory."""
    one, other = small.problem.sample, large.problem.sample
    rows = [np.zeros(0, int)]
    if one.positions is None and other.positions is None:
        for name in small.model.coding.variables.keys() & large.model.coding.variables.keys():
            a, b = (sample.frame[name].reset_index(drop=True) for sample in (one, other))
            if not a.equals(b):
                rows.append(np.flatnonzero(a.to_numpy(object) != b.to_numpy(object))[:100])
    return np.concatenate(rows)


def _first_rows(fit: Estimate) -> list[np.ndarray]:
    """Rows that show every level of every factor, however rare."""
    factors = [name for name, one in fit.model.coding.variables.items() if one.levels is not None]
    return [
        first + np.flatnonzero(~frame[name].duplicated())
        for first, frame in fit.problem.sample.pieces()
        for name in factors
    ]


def _constraints_at(inner: Problem, outer: Problem, free: np.ndarray) -> Constraints | None:
    """The constraints on `outer` near the point that matches `inner` at `free`, if one does."""
    layout, levels = outer.model.layout, len(inner.model.levels)
    full = inner.model.layout.full_from_free(free)
    rows = inner.model.on(inner.matrices.whole)
    p = np.exp(gathered(rows, every_level, full, levels, levels))[::levels].ravel()
    if not ((p > 0).all() and np.allclose(p.reshape(-1, levels).sum(1), 1)):
        return None
    outer = outer.reweighted(p)
    starts = np.stack([find_start(outer), outer.cold_start()])[:, None]
    best = maximise(outer.objective(), starts, Rules(tolerance=1e-9))
    if not abs(best.value[0] - p @ np.log(p)) < _EXACT * p.sum():
        return None
    scores = side_by_side(
        inner.likelihood.scores(full),
        outer.likelihood.scores(layout.full_from_free(best.params[0])),
    )
    # The triangle has the scores' inner products, in few rows.
    triangle: Any = np.zeros((0, inner.model.layout.size + layout.size))
    for units, few, many in scores:
        both = np.hstack([few @ inner.model.layout.basis, many @ layout.basis])
        triangle = np.linalg.qr(np.vstack([triangle, both * np.sqrt(p[units, None])]), mode="r")
    wanted, possible = np.split(triangle, [inner.model.layout.size], axis=1)
    within = np.linalg.lstsq(possible, wanted, rcond=1e-7)[0]
    missed = np.linalg.norm(possible @ within - wanted, axis=0)
    if (missed > 1e-5 * np.linalg.norm(wanted, axis=0)).any():
        return None
    outside = np.linalg.svd(within)[0][:, within.shape[1] :].T
    outside[np.abs(outside) < 1e-7] = 0
    return Constraints(
        outside @ layout.free(np.eye(len(layout.labels))).T, outside @ best.params[0]
    )
