"""Which rows a fit uses: inside the subset, complete, and with positive weight."""

import ast
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from jaxord.data.formula import parse_expression
from jaxord.data.source import Source, is_numeric, nearest
from jaxord.errors import DataError


class Subset:
    """`subset=` as a boolean column, an expression over columns, or a mask of the input's rows."""

    def __init__(self, given: Any, source: Source) -> None:
        self.given, self.variables = given, []
        self.mask: np.ndarray | None = None
        if isinstance(given, str):
            self.expression = parse_expression(
                f"`{given}`" if given in source.columns else given, source.columns
            )
            self.variables = list(self.expression.variables)
            source.require(self.variables, "subset")
            called = {
                ast.unparse(n.func)
                for n in ast.walk(ast.parse(self.expression.code))
                if isinstance(n, ast.Call)
            }
            for name in sorted(self.expression.other_names() - called):
                raise DataError(
                    f"There is no column {name!r} (subset).{nearest(name, source.columns)} Text "
                    "values need quotes."
                )
        elif given is not None:
            index = getattr(source.data, "index", None)
            if (
                isinstance(given, pd.Series)
                and isinstance(index, pd.Index)
                and not given.index.equals(index)
            ):
                if not (given.index.is_unique and index.isin(given.index).all()):
                    raise DataError(
                        "The subset's index is not the data's. Pass subset=mask.to_numpy()."
                    )
                given = given.reindex(index)
            self.mask = _as_mask(
                given if isinstance(given, pd.Series) else np.asarray(given), "subset"
            )
            if len(self.mask) != source.row_count():
                raise DataError(
                    f"subset has {len(self.mask):,} values, but the data has "
                    f"{source.row_count():,} rows."
                )

    def inside(self, frame: pd.DataFrame, start: int) -> np.ndarray:
        """The mask for `frame`, a piece of the input that begins at row `start`."""
        if self.mask is not None:
            return self.mask[start : start + len(frame)]
        if self.given is None:
            return np.ones(len(frame), bool)
        columns = {
            f"_{k}": frame[name].reset_index(drop=True) for k, name in enumerate(self.variables)
        }
        try:
            found = pd.eval(self.expression.code, resolvers=[columns], engine="python")
        except Exception as error:
            raise DataError(f"subset={self.given!r} cannot be computed: {error}") from error
        mask = _as_mask(found, f"subset={self.given!r}")
        if mask.shape != (len(frame),):
            raise DataError(f"subset={self.given!r} must give true or false for each row.")
        # An unknown value is not known to be inside, though NaN != 1 is true.
        known = [column.notna().to_numpy() for column in columns.values()]
        return mask & np.all(known, axis=0) if _negates(self.expression.code) else mask


def _negates(code: str) -> bool:
    nodes = list(ast.walk(ast.parse(code)))
    negation = any(isinstance(node, ast.NotEq | ast.NotIn | ast.Not | ast.Invert) for node in nodes)
    return negation and not any(isinstance(node, ast.Or | ast.BitOr | ast.Call) for node in nodes)


def _as_mask(values: Any, what: str) -> np.ndarray:
    try:
        return np.asarray(pd.Series(values).astype("boolean").fillna(False), bool)
    except (TypeError, ValueError):
        raise DataError(f"{what} must be true or false (or 1 or 0) in each row.") from None


@dataclass(frozen=True)
class Screened:
    """The rows kept, and how many were lost to each cause."""

    keep: np.ndarray
    outside: int
    weightless: int
    missing: dict[str, int]


def screen(
    frame: pd.DataFrame, inside: np.ndarray, needed: Sequence[str], weights: Mapping[str, bool]
) -> Screened:
    """`weights` gives each weight column, and whether it must hold whole counts."""
    keep, missing = inside.copy(), {}
    for name in needed:
        absent = missing_rows(frame[name])
        if absent is not None and (count := int((absent & inside).sum())):
            missing[name] = count
            keep &= ~absent
    complete = int(keep.sum())
    for name, counts in weights.items():
        keep &= _checked_weights(frame[name], keep, counts) > 0
    return Screened(keep, len(frame) - int(inside.sum()), complete - int(keep.sum()), missing)


def complete_rows(frame: pd.DataFrame) -> np.ndarray:
    return screen(frame, np.ones(len(frame), bool), list(frame), {}).keep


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
