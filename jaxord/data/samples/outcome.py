"""The outcome's levels, in order, and each row's position among them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from jaxord.data.values import (
    as_numbers,
    distinct,
    locate,
    native,
    refuse_twin_spellings,
    renumbered,
)
from jaxord.errors import DataError
from jaxord.messages import listed, nearest


@dataclass(frozen=True)
class Outcome:
    """`y` counts `levels` from 0. `empty` lists the declared levels that have no rows."""

    y: np.ndarray
    levels: tuple[Any, ...]
    empty: tuple[Any, ...]
    ordered: bool


def code_outcome(
    name: str,
    values: pd.Series,
    rows: np.ndarray,
    levels: Any,
    ordered: bool,
    non_answers: Collection[str] = (),
    keeps_empty: bool = False,
) -> Outcome:
    """Code an outcome whose row i holds `values[rows[i]]`. If `ordered`, it must have an order."""
    positions, present = distinct(values)
    categorical = isinstance(values.dtype, pd.CategoricalDtype)
    numbers = as_numbers(present)
    if np.isinf(numbers).any():
        raise DataError(f"The outcome {name!r} holds infinity. Set those values to missing.")
    numeric = not np.isnan(numbers).any()
    if levels is not None:
        declared, labels = _declared(levels)
    elif categorical and (values.dtype.ordered or not ordered):
        declared = labels = [
            native(value) for value in values.cat.categories if value not in non_answers
        ]
    elif ordered and (categorical or not numeric):
        stored = " Parquet does not keep the order of categories that are numbers." * numeric
        raise DataError(
            f"The outcome {name!r} has no order of its own. Its levels are {listed(present, 30)}: "
            f"give them lowest first with levels=[...].{stored}"
        )
    else:
        declared = labels = present
        if values.dtype.kind not in "biuf":
            refuse_twin_spellings(name, present, "list both in levels= to keep them apart")
    place = locate(present, declared)
    if (place < 0).any():
        counts = np.bincount(positions[rows], minlength=len(present))
        strays = [f"{present[k]!r} ({counts[k]:,} rows)" for k in np.flatnonzero(place < 0)[:10]]
        raise DataError(
            f"The outcome {name!r} holds {', '.join(strays)}, not among levels "
            f"{listed(declared, 30)}.{nearest(present[int(np.argmin(place))], declared)} Add each "
            "to levels, or make it missing with jo.recode."
        )
    filled, position = np.unique(place, return_inverse=True)
    if len(filled) < 2:
        raise DataError(
            f"The outcome {name!r} has only the level {labels[filled[0]]!r} in the rows used, so "
            "there is nothing to explain. Check the subset and the missing values."
        )
    if keeps_empty:
        filled, position = np.arange(len(labels)), place
    empty = tuple(labels[k] for k in sorted({*range(len(labels))} - {*filled.tolist()}))
    has_order = levels is not None or (bool(values.dtype.ordered) if categorical else numeric)
    y = renumbered(rows, position[positions])
    return Outcome(y, tuple(labels[k] for k in filled.tolist()), empty, has_order)


def _declared(levels: Any) -> tuple[list[Any], list[Any]]:
    codes = [native(code) for code in levels]
    labels = [native(label) for label in levels.values()] if isinstance(levels, Mapping) else codes
    if len(set(labels)) < len(labels):
        twice = next(label for label in labels if labels.count(label) > 1)
        raise DataError(f"levels names {twice!r} twice. To merge values, use jo.recode.")
    return codes, labels
