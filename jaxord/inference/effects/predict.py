"""Predictions for each row."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from jaxord.data.samples.screening import complete_rows
from jaxord.data.source import Source
from jaxord.engine.execution.blocks import Matrix
from jaxord.engine.likelihoods.derivatives import every_level
from jaxord.engine.likelihoods.rows import RowLikelihood
from jaxord.errors import DataError, warn
from jaxord.estimation.estimate import Estimate
from jaxord.estimation.identification.estimability import NOT_ESTIMABLE, unsupported
from jaxord.estimation.matrices import matrix_of, refuse_too_large
from jaxord.inference.results import annotated
from jaxord.models.base.cutpoints import cutpoint_names
from jaxord.models.base.family import Bound, Linear, Thresholds
from jaxord.models.random_intercept import given_group

KINDS = ("probability", "cumulative", "level", "linear")
UNSETTLED = "depends on how far an infinite estimate has gone, and so has no value"


def still_moving(here: np.ndarray, farther: np.ndarray) -> np.ndarray:
    return np.asarray(~np.isclose(farther, here, 1e-4, 1e-5) & ~np.isnan(here) & ~np.isnan(farther))


def check_prediction(fit: Estimate, kind: str, conditional: bool) -> None:
    if kind not in KINDS:
        raise DataError(f"kind must be one of {', '.join(map(repr, KINDS))}; got {kind!r}.")
    if kind == "cumulative" and not fit.model.family.ordered:
        raise fit.refuse('kind="cumulative"', "its levels have no order.")
    if conditional and not fit.model.latent:
        raise fit.refuse("conditional=True", "it has no random intercept.")


def predict(
    fit: Estimate, data: Any, kind: str, conditional: bool = False
) -> pd.DataFrame | pd.Series:
    """A row for each row of `data`, or of the fit's input. Those that cannot be coded are NaN."""
    model, levels = fit.model, fit.model.levels
    source = (
        fit.rows("predict() without data").problem.sample.source if data is None else Source(data)
    )
    source.require(model.coding.variables, "a predictor")
    names = _linear_names(fit) if kind == "linear" else list(levels)
    rows, width = source.row_count(), 1 if kind == "level" else len(names)
    copies = 2 if kind == "cumulative" else 1
    refuse_too_large(
        8 * rows * width * copies, "The predictions", "Predict for fewer rows at a time."
    )
    values = np.full((rows, width), np.nan)
    index = source.data.index if isinstance(source.data, pd.DataFrame) else None
    for positions, matrix in _coded(fit, source, data is None):
        if kind == "linear":
            values[positions] = linear_values(fit, matrix)
            continue
        for stretch, p in _settled_probabilities(fit, matrix, conditional, data is not None):
            best = np.where(np.isnan(p[:, 0]), np.nan, p.argmax(1))
            values[positions[stretch]] = best[:, None] if kind == "level" else p
    if kind == "level":
        codes = np.nan_to_num(values[:, 0], nan=-1).astype(int)
        likeliest = pd.Categorical.from_codes(codes, list(levels), fit.summary.ordered)
        return pd.Series(likeliest, index, name=fit.summary.outcome)
    if kind == "cumulative":
        np.minimum(values.cumsum(1), 1, out=values)
    frame = pd.DataFrame(values, index, names, copy=False)
    if kind == "linear":
        return frame.iloc[:, 0].rename("linear") if len(names) == 1 else frame
    return annotated(frame, [population_note(conditional)]) if model.latent else frame


def population_note(conditional: bool) -> str:
    if conditional:
        return "Conditional probabilities, for a group whose random intercept is zero."
    return "Population-averaged probabilities, over the distribution of the random intercept."


def _coded(fit: Estimate, source: Source, own: bool) -> Iterator[tuple[np.ndarray, Matrix]]:
    """Each piece's complete rows, as their positions in the input and their matrix."""
    coding, start = fit.model.coding, 0
    # With many levels the fit's own blocks are long, and every level of each would be held at once.
    at_hand = not (source.streamed or source.sharded or fit.model.has_many_levels)
    if own and fit.optimum and at_hand:
        problem = fit.optimum.problem
        yield np.flatnonzero(problem.sample.used), problem.matrices.whole
        return
    for frame in source.frames(list(coding.variables)):
        frame = coding.as_fitted(frame)
        keep = complete_rows(frame)
        if own and fit.optimum:
            keep &= fit.optimum.problem.sample.used[start : start + len(frame)]
        if coding.aliases and keep.any():
            unknown = unsupported(coding, coding.values(frame[keep]), int(keep.sum()))
            keep[np.flatnonzero(keep)[unknown]] = False
            if unknown.any():
                warn(f"The prediction for {unknown.sum():,} rows {NOT_ESTIMABLE}. It is NaN.")
        if keep.any():
            rows = frame if keep.all() else frame[keep]
            yield start + np.flatnonzero(keep), matrix_of(coding, rows, fit.placement)
        start += len(frame)


def _settled_probabilities(
    fit: Estimate, matrix: Matrix, conditional: bool, new_rows: bool
) -> Iterator[tuple[slice, np.ndarray]]:
    """By stretches of rows. Those that have no probabilities are NaN, with a warning."""
    crossed = unsettled = 0
    farther = None
    if fit.heading is not None and new_rows:
        farther = _stretches(replace(fit, params=fit.other_params(False)[0]), matrix, conditional)
    for stretch, p in _stretches(fit, matrix, conditional):
        lost = np.isnan(p).any(1)
        moving = still_moving(p, next(farther)[1]).any(1) & ~lost if farther else lost[:0]
        p[lost], p[np.flatnonzero(moving)] = np.nan, np.nan
        crossed, unsettled = crossed + lost.sum(), unsettled + moving.sum()
        yield stretch, p
    if crossed:
        warn(f"The cumulative curves cross for {crossed:,} rows, whose predictions are NaN.")
    if unsettled:
        warn(f"The prediction for {unsettled:,} rows {UNSETTLED}. It is NaN.")


def _stretches(
    fit: Estimate, matrix: Matrix, conditional: bool
) -> Iterator[tuple[slice, np.ndarray]]:
    model, count = fit.model, len(fit.model.levels)
    rows = model.on(matrix)
    if conditional:
        inner = model.spec.family.log_prob
        rows = replace(rows, model=replace(rows.model, log_prob=Bound(given_group, inner)))
    for stretch, logs in rows.each(every_level, fit.full[None], count, count):
        yield stretch, np.exp(logs)


def probabilities(
    fit: Estimate, matrix: Matrix | None = None, conditional: bool = False
) -> np.ndarray:
    """Rows × levels, on `matrix` or on the rows that were fitted."""
    matrix, levels = matrix or fit.problem.matrices.whole, len(fit.model.levels)
    refuse_too_large(8 * matrix.rows * levels, "Each row's probabilities", "Group the levels.")
    values = np.empty((matrix.rows, levels))
    for stretch, p in _stretches(fit, matrix, conditional):
        values[stretch] = p
    return values


def gathered(
    rows: RowLikelihood, function: Any, full: np.ndarray, size: int, *settings: Any
) -> np.ndarray:
    """`function`'s `size` numbers for every row, as one array."""
    values = np.empty((rows.matrix.rows, size))
    for stretch, piece in rows.each(function, full[None], size, *settings):
        values[stretch] = piece
    return values


def _main_slot(fit: Estimate) -> tuple[str, Linear]:
    for name, declared in fit.model.family.parameters.items():
        if isinstance(declared, Linear) and declared.formula is not None:
            return name, declared
    raise fit.refuse('kind="linear"', "it has no linear predictor.")


def _linear_names(fit: Estimate) -> list[Any]:
    model, (_, declared) = fit.model, _main_slot(fit)
    if declared.per_level:
        return [level for k, level in enumerate(model.levels) if k != declared.reference]
    return cutpoint_names(model.levels) if model.spec.nonparallel else ["linear"]


def linear_values(fit: Estimate, matrix: Matrix) -> np.ndarray:
    """xβ with any offset, as rows × equations. It includes intercepts, but not thresholds."""
    layout, columns = fit.model.layout, fit.model.coding.columns
    slot, count = _main_slot(fit)[0], len(_linear_names(fit))
    table = np.zeros((count, matrix.width))
    for parameter, value in zip(layout.parameters, fit.params, strict=True):
        by_cutpoint = isinstance(layout.family.parameters[parameter.slot], Thresholds)
        if parameter.slot == slot or (parameter.column and by_cutpoint):
            equations = slice(None) if parameter.level is None else parameter.equation
            table[equations, parameter.column] += value
            table[equations, 0] += value * columns[parameter.column].centre
    if fit.model.coding.offset is not None:
        table[:, fit.model.coding.offset] = 1
    values = np.empty((matrix.rows, count))
    for rows, product in matrix.times(table.T):
        values[rows] = product
    return values
