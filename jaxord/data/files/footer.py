"""Find the totals, means and notes under a table. "Total" and "Average" are also answers."""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import takewhile
from typing import Any

import numpy as np
import pandas as pd

from jaxord.data.files.header import holds_number

MOST_FOOTER_ROWS = 8
_STATISTICS = {"total": "sum", "totals": "sum", "grand total": "sum", "sum": "sum"}
_STATISTICS |= {"mean": "mean", "average": "mean", "median": "median", "sd": "std"}
_FOOTNOTE = re.compile(r"(source|notes?)\s*:.*")


def footer_rows(
    first_cells: Callable[[], Sequence[object]],
    last: Sequence[object],
    other_columns: Callable[[], Iterable[Any]],
) -> int:
    """How many of the rows whose first cells are `last` are no observations.

    Their labels must appear nowhere else. Then they are a footer if the first column is otherwise
    numbers, if nothing else is in them, or if one holds the statistic that it names.
    """
    labels = list(takewhile(_is_label, map(_spelling, reversed(last))))[::-1]
    if not labels or len(set(labels)) < len(labels):
        return 0
    above = list(map(_spelling, first_cells()[: -len(labels)]))
    if not above or any(map(_is_label, above)):
        return 0
    if all(holds_number([cell]) for cell in above if cell):
        return len(labels)
    columns = list(map(pd.Series, other_columns()))
    are_blank = bool(columns) and all(column.tail(len(labels)).isna().all() for column in columns)
    numbers = [column for column in columns if column.dtype.kind in "iuf"]
    summarised = any(_ends_in_statistics(column, labels) for column in numbers)
    return len(labels) if are_blank or summarised else 0


def _spelling(cell: object) -> str:
    return "" if cell is None else str(cell).strip().casefold()


def _is_label(cell: str) -> bool:
    return cell.rstrip(":") in _STATISTICS or bool(_FOOTNOTE.fullmatch(cell))


def _ends_in_statistics(column: pd.Series, labels: list[str]) -> bool:
    above = column.iloc[: -len(labels)].dropna()
    if above.nunique() < 2:
        return False
    for label, value in zip(labels, column.tail(len(labels)), strict=True):
        statistic = _STATISTICS.get(label.rstrip(":"))
        if statistic is None or pd.isna(value) or (above == value).any():
            continue
        # The rows above may be only some of those that were totalled.
        far_above = statistic == "sum" and value > 3 * above.max() - 2 * above.min()
        if far_above or np.isclose(value, above.agg(statistic), rtol=5e-3, atol=0):
            return True
    return False
