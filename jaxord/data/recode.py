"""Declare missing codes, and merge, label or order a column's values."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from jaxord.data.source import Source, listed, nearest
from jaxord.data.values import as_numbers, distinct, locate, native
from jaxord.errors import DataError


def recode(
    data: Any,
    missing: Mapping[str, Any] | None = None,
    values: Mapping[str, Mapping[Any, Any]] | None = None,
) -> pd.DataFrame:
    """A new pandas frame with codes made missing, and values merged into ordered levels.

    Args:
        data: A frame, which is left as it is.
        missing: For each column, the values that mean "missing": `{"HUQ010": [7, 9]}`.
        values: For each column, its new levels, lowest first, and the old values that each takes:
            `{"health": {"Good": [1, 2, 3], "Fair/Poor": [4, 5]}}`. Every value must find a level.
    """
    source = Source(data)
    frame = source.data if isinstance(source.data, pd.DataFrame) else source.frame(source.columns)
    missing, values = missing or {}, values or {}
    source.require([*missing, *values])
    for name in dict.fromkeys([*missing, *values]):
        column = source.frame([name])[name]
        labels = frame.attrs.get("codes", {}).get(name, {})
        labels = labels if isinstance(column.dtype, pd.CategoricalDtype) else {}
        if name in missing:
            column = _without(column, _as_list(missing[name], labels), bool(labels))
        frame[name] = _merged(column, values[name], labels) if name in values else column
    return frame


def _as_list(values: Any, labels: Mapping[Any, str]) -> list[Any]:
    """The values named. In a column that was read with labels, a code stands for its label."""
    given = [
        native(v)
        for v in (values if np.iterable(values) and not isinstance(values, str) else [values])
    ]
    names = list(labels.values())
    return [
        v if k < 0 or v in names else names[k]
        for v, k in zip(given, locate(given, list(labels)), strict=True)
    ]


def _without(column: pd.Series, codes: list[Any], coded: bool) -> pd.Series:
    if isinstance(column.dtype, pd.CategoricalDtype):
        categories = column.cat.categories
        gone = locate([native(value) for value in categories], codes) >= 0
        if (
            not (coded or gone.any())
            and np.isnan(as_numbers(categories)).all()
            and not isinstance(codes[0], str)
        ):
            raise DataError(
                f"{column.name!r} holds labels, not codes: name them from {listed(categories)}."
            )
        return column.cat.remove_categories(categories[gone])
    positions, present = distinct(column)
    gone = locate(present, codes) >= 0
    column = column.mask(np.r_[gone, False][positions])
    if column.dtype.kind not in "biuf" and not np.isnan(as_numbers(present)[~gone]).any():
        return pd.to_numeric(column).astype(float)  # it was text only because of those codes
    return column


def _merged(column: pd.Series, groups: Mapping[Any, Any], labels: Mapping[Any, str]) -> pd.Series:
    if not isinstance(groups, Mapping):
        raise DataError(
            f"values for {column.name!r} must be a dict from each new level to its old values."
        )
    pairs = [(old, k) for k, olds in enumerate(groups.values()) for old in _as_list(olds, labels)]
    olds = [old for old, _ in pairs]
    if twice := [old for old in olds if olds.count(old) > 1]:
        raise DataError(f"The value {twice[0]!r} of {column.name!r} is given to two levels.")
    positions, present = distinct(column)
    place = locate(present, olds)
    if (place < 0).any():
        left = [present[k] for k in np.flatnonzero(place < 0)]
        raise DataError(
            f"{column.name!r} holds {listed(left)}, which no new level "
            f"takes.{nearest(left[0], olds)} Give each a level, or list it under missing=."
        )
    codes = np.array([*(pairs[k][1] for k in place), -1])[positions]
    return pd.Series(pd.Categorical.from_codes(codes, list(groups), ordered=True), column.index)
