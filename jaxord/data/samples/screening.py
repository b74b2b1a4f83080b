"""Which rows a fit uses: inside the subset, answered, complete, and with positive weight."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxord.data.dtypes import is_numeric
from jaxord.data.labels.codebook import codebook_of, with_codebook
from jaxord.data.labels.tags import restored, tagged_rows
from jaxord.data.values import Ranges, ranges_of
from jaxord.errors import DataError

OUTSIDE, NON_ANSWER, MISSING, WEIGHTLESS = "outside", "non-answer", "missing", "weightless"
UNKNOWN = "unknown"
"""Not a loss: rows that are inside the subset although it uses a value that they lack."""


class Loss(NamedTuple):
    """Rows left out. Each row is counted once, under the first cause that it has."""

    cause: str
    rows: int
    variable: str = ""
    label: str = ""


@dataclass(frozen=True)
class Screened:
    keep: np.ndarray
    losses: list[Loss]
    ranges: Ranges
    """Over all the rows, kept or not."""


def screen(
    frame: pd.DataFrame,
    inside: np.ndarray,
    needed: Sequence[str],
    scored: Collection[str] = (),
    weights: Mapping[str, bool] | None = None,
) -> Screened:
    """A category that is a non-answer is a group like any other, except in the `scored` columns.

    `weights` gives each weight column, and whether it must hold whole counts.
    """
    keep, losses = inside.copy(), [Loss(OUTSIDE, len(frame) - int(inside.sum()))]

    def drop(rows: np.ndarray, cause: str, variable: str = "", label: str = "") -> None:
        if count := int((rows & keep).sum()):
            losses.append(Loss(cause, count, variable, label))
            keep[rows] = False

    columns = {name: frame[name] for name in needed}
    ranges = ranges_of(columns)
    complete = {name for name, (low, _) in ranges.items() if not np.isnan(low)}
    absent = {name: None if name in complete else missing_rows(columns[name]) for name in columns}
    for name, column in columns.items():
        if name in scored and isinstance(column.dtype, pd.CategoricalDtype):
            for label, rows in _unanswered(column):
                drop(rows, NON_ANSWER, name, label)
        elif absent[name] is not None:
            for _, label, rows in tagged_rows(column):
                drop(rows, NON_ANSWER, name, label)
    for name, missing in absent.items():
        if missing is not None:
            drop(missing, MISSING, name)
    for name, counts in (weights or {}).items():
        drop(_checked_weights(frame[name], keep, counts) == 0, WEIGHTLESS)
    return Screened(keep, losses, ranges)


def _unanswered(column: pd.Series) -> Iterator[tuple[str, np.ndarray]]:
    for label in codebook_of(column.dtype).non_answers:
        if label in column.cat.categories:
            yield label, (column == label).to_numpy()


def keeping(column: pd.Series, named: Collection[object]) -> pd.Series:
    """`column`, with the non-answers that are `named` taken as answers."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return with_codebook(column, codebook_of(column.dtype).keeping(named))
    return restored(column, named)


def complete_rows(frame: pd.DataFrame, scored: Collection[str] = ()) -> np.ndarray:
    return screen(frame, np.ones(len(frame), bool), list(frame), scored).keep


def missing_rows(column: pd.Series) -> np.ndarray | None:
    """The mask of missing values, or None if there are none."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        values = column.to_numpy()
        return (
            np.isnan(values)
            if values.dtype.kind == "f" and np.isnan(values.min(initial=0))
            else None
        )
    return column.isna().to_numpy() if column.hasnans else None


def _checked_weights(column: pd.Series, keep: np.ndarray, counts: bool) -> np.ndarray:
    if not is_numeric(column):
        raise DataError(f"The weights {column.name!r} must be numbers, but the column holds text.")
    weights = column.to_numpy(float, na_value=np.nan)
    faults = {"negative": weights < 0, "infinite": np.isinf(weights)}
    if counts:
        faults["fractional"] = weights != np.round(weights)
    for fault, rows in faults.items():
        if (rows := rows & keep).any():
            other = (
                " For survey weights, use sampling_weights= or design=."
                if fault == "fractional"
                else ""
            )
            raise DataError(
                f"The weights {column.name!r} are {fault} in {rows.sum():,} rows, such as "
                f"{weights[rows][0]:g}. Correct them.{other}"
            )
    return np.asarray(weights)
