"""A column's distinct values: their order and their spelling."""

import os
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from jaxord.errors import DataError
from jaxord.messages import listed, nearest

MISSING_WORDS = {"", ".", "-", "?", "na", "n/a", "n.a.", "nan", "null", "#n/a", "missing"}
FEW_CODES = 15
_TYPOGRAPHY = str.maketrans("‘’“”–—−", "''\"\"---")


Ranges = Mapping[str, tuple[float, float]]
"""The least and the greatest of columns of numbers. Both are NaN if a value is missing."""
_STRETCH, _WORTH_THREADS, _SMALL_NUMBERS = 1 << 17, 1 << 21, 256


def in_stretches(function: Callable[[np.ndarray], Any], values: np.ndarray) -> list[Any]:
    """`function` of each stretch that fits a core's cache, so that it may read it several times."""
    return [function(values[k : k + _STRETCH]) for k in range(0, len(values), _STRETCH)]


def ranges_of(columns: Mapping[str, pd.Series]) -> Ranges:
    """In one reading of each column that holds plain numbers, on all cores if they are long."""

    def extremes(values: np.ndarray) -> tuple[float, float]:
        if len(values) > _STRETCH:
            values = np.array(in_stretches(extremes, values))
        return float(values.min()), float(values.max())

    numbers = {
        name: column.to_numpy()
        for name, column in columns.items()
        if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf" and len(column)
    }
    if sum(map(len, numbers.values())) < _WORTH_THREADS:
        return {name: extremes(values) for name, values in numbers.items()}
    with ThreadPoolExecutor(os.process_cpu_count()) as pool:
        return dict(zip(numbers, pool.map(extremes, numbers.values()), strict=True))


def native(value: Any) -> Any:
    """A plain Python value, with 2.0 as 2, so that a level's name does not depend on its dtype."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float):
        return int(value) if value.is_integer() and abs(value) < 2**53 else value
    return value if isinstance(value, str | int) else str(value)


def factorized(column: pd.Series) -> tuple[np.ndarray, Any]:
    """As `pd.factorize`, in no stated order. Small whole numbers need no hashing."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iu" and len(column):
        values = column.to_numpy()
        if values.min() >= 0 and values.max() < _SMALL_NUMBERS:
            codes = values.astype(np.int32)
            is_present: Any = (
                sum(in_stretches(partial(np.bincount, minlength=_SMALL_NUMBERS), codes)) > 0
            )
            present = np.flatnonzero(is_present).astype(values.dtype)
            return renumbered(codes, is_present.cumsum() - 1, present), present
    codes, values = pd.factorize(column)
    return codes.astype(np.int32), values


def renumbered(codes: np.ndarray, numbers: np.ndarray, present: Any = slice(None)) -> np.ndarray:
    """`numbers[codes]`, without the look-up where all that are `present` move alike."""
    moves = (numbers - np.arange(len(numbers)))[present]
    if (moves == moves[0]).all():
        return codes + np.int32(moves[0]) if moves[0] else codes
    return np.asarray(numbers.astype(np.int32)[codes])


def distinct(column: Any) -> tuple[np.ndarray, list[Any]]:
    """Each row's position (−1 if it is missing) among the values present, and those values.

    Categories keep their order, numbers held as text sort as numbers, and other text sorts.
    """
    column = column if isinstance(column, pd.Series) else pd.Series(column, copy=False)
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes = column.array.codes
        order = np.flatnonzero(np.bincount(codes + np.int64(1))[1:])
        values = column.cat.categories
    else:
        codes, values = factorized(column)
        numbers = as_numbers(values)
        order = np.argsort(
            values.astype(str) if np.isnan(numbers).any() else numbers, kind="stable"
        )
    position = np.full(len(values) + 1, -1, np.int32)
    position[order] = np.arange(len(order))
    return position[codes], [native(value) for value in values[order].tolist()]


def places_within(group: np.ndarray, order: np.ndarray | None = None) -> np.ndarray:
    """Each row's place among its group's rows, from 0. `order` sorts the rows, groups first."""
    order = np.argsort(group, kind="stable") if order is None else order
    sizes, places = np.bincount(group), np.empty(len(group), np.intp)
    places[order] = np.arange(len(group)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return places


def as_numbers(values: Any) -> np.ndarray:
    """Each value as a float, or NaN if it does not spell one."""
    values = np.asarray(values)
    if values.dtype.kind in "biuf":
        return values.astype(float)
    return np.asarray(pd.to_numeric(values.astype(object), errors="coerce"), float)


def spelling(value: Any) -> Any:
    """What two spellings of one value share: 2 and "2.0", or "Good" and "good "."""
    if not isinstance(value, str):
        return float(value) if isinstance(value, int | float) else str(value)
    folded = " ".join(
        unicodedata.normalize("NFKC", value).translate(_TYPOGRAPHY).casefold().split()
    )
    try:
        return float(folded) if np.isfinite(float(folded)) else folded
    except ValueError:
        return folded


def locate(values: Sequence[Any], known: Sequence[Any]) -> np.ndarray:
    """Each value's position in `known`, or −1. Another spelling will do if it is unambiguous."""
    exact = {value: k for k, value in enumerate(known)}
    if all(value in exact for value in values):
        return np.array([exact[value] for value in values], np.int32)
    loose: dict[Any, int] = {}
    for k, value in enumerate(known):
        loose[spelling(value)] = -1 if spelling(value) in loose else k
    return np.array([exact.get(v, loose.get(spelling(v), -1)) for v in values], np.int32)


def position_of(value: Any, known: Sequence[Any], what: str) -> int:
    """Where an option's value stands among `known`, the levels of `what`."""
    position = int(locate([native(value)], known)[0])
    if position < 0:
        hint = nearest(value, known)
        raise DataError(f"{value!r} is not a level of {what}, which has {listed(known)}.{hint}")
    return position


def refuse_twin_spellings(name: str, values: Sequence[Any], remedy: str) -> None:
    seen: dict[Any, Any] = {}
    for value in values:
        twin = seen.setdefault(spelling(value), value)
        if twin != value:
            raise DataError(
                f"{name!r} holds both {twin!r} and {value!r}, which may be one value spelt two "
                f"ways. Merge them with jo.recode, or {remedy}."
            )
