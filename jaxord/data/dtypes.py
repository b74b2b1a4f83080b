"""The few dtypes that models work with, and the joining of frames whose categories differ."""

from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
lazy import pyarrow

from jaxord.errors import DataError

EXACT_IN_FLOAT = 2**53


def plain(frame: pd.DataFrame) -> pd.DataFrame:
    """`frame` with nullable, Arrow and object columns as NumPy numbers, text or categoricals."""
    for name, dtype in frame.dtypes.items():
        usual = isinstance(dtype, pd.StringDtype | pd.CategoricalDtype)
        if not (usual or (isinstance(dtype, np.dtype) and dtype.kind in "biuf")):
            frame = frame.assign(**{str(name): _plain_column(frame[name])})
    return frame


def _plain_column(column: pd.Series) -> pd.Series:
    if isinstance(column.dtype, pd.ArrowDtype) and column.dtype.kind not in "iu":
        column = pyarrow.array(column.array).to_pandas().set_axis(column.index)
    if isinstance(column.dtype, pd.CategoricalDtype) or column.dtype.kind in "Mm":
        return column
    held = pd.api.types.infer_dtype(column, skipna=True)
    if held == "boolean":
        return column.astype("boolean" if column.isna().any() else bool)
    if held == "integer" and is_too_long_for_float(column.dropna()):
        return pd.Series(pd.array(column.astype(object).tolist()), column.index)
    if held in ("integer", "floating", "mixed-integer-float", "decimal", "empty"):
        return pd.to_numeric(column).astype(float)
    return column.astype("str")


def is_too_long_for_float(whole: pd.Series) -> bool:
    """Whether some of these integers, as long identifiers, would be rounded into one another."""
    return len(whole) > 0 and max(int(whole.max()), -int(whole.min())) > EXACT_IN_FLOAT


def is_numeric(column: pd.Series) -> bool:
    return bool(column.dtype.kind in "biuf")


def stack(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Frames one below another. Categories that differ between them are merged."""
    frames = [frame for frame in frames if len(frame)] or frames[:1]
    if len(frames) == 1:
        return frames[0].reset_index(drop=True)
    merged = {}
    for name in frames[0]:
        kinds = list(dict.fromkeys(frame[name].dtype for frame in frames if name in frame))
        if len(kinds) > 1 and all(isinstance(kind, pd.CategoricalDtype) for kind in kinds):
            ordered = any(kind.ordered for kind in kinds)
            merged[name] = merged_categories(name, [kind.categories for kind in kinds], ordered)
    return pd.concat([frame.astype(merged) for frame in frames], ignore_index=True)


def merged_categories(name: str, lists: Sequence[Any], ordered: bool) -> pd.CategoricalDtype:
    """The one order that agrees with every list. Failing that, unordered categories are sorted."""
    lists = list(dict.fromkeys(map(tuple, lists)))
    order = lists[0] if len(lists) == 1 else _only_order(lists)
    if order is None and ordered:
        shown = "; ".join(" < ".join(map(str, one[:12])) for one in lists[:4])
        raise DataError(
            f"The parts of the data order the categories of {name!r} in ways that do not give one "
            f"order: {shown}. Write them all with the same list of categories."
        )
    return pd.CategoricalDtype(list(order or sorted(set().union(*lists))), ordered)


def _only_order(lists: Sequence[Sequence[Any]]) -> list[Any] | None:
    graph: TopologicalSorter[Any] = TopologicalSorter({v: () for one in lists for v in one})
    steps = {step for one in lists for step in pairwise(one)}
    for lower, higher in steps:
        graph.add(higher, lower)
    try:
        order = list(graph.static_order())
    except CycleError:
        return None
    return order if steps.issuperset(pairwise(order)) else None
