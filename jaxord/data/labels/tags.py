"""A number's non-answers, held as NaN that remembers its code and label, as Stata's .a to .z do.

The tag is in bits that a NaN does not use, so it survives a merge or a change of name. To all other
code, and once written to a file, the value is simply missing.
"""

import hashlib
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import pandas as pd

_QUIET_NAN = 0x7FF8 << 48
_meanings: dict[int, tuple[Any, str]] = {}


def tagged_nan(code: Any, label: str) -> np.float64:
    digest = hashlib.sha256(repr((code, label)).encode()).digest()
    bits = _QUIET_NAN | int.from_bytes(digest[:6])
    _meanings[bits] = code, label
    return np.uint64(bits).view(np.float64)


def tagged_rows(column: pd.Series) -> Iterator[tuple[Any, str, np.ndarray]]:
    """Each non-answer in a column: its code, its label and the mask of its rows."""
    if column.dtype != np.float64:
        return
    values = column.to_numpy()
    bits = values.view(np.uint64)
    known = [one for one in pd.unique(bits[np.isnan(values)]).tolist() if one in _meanings]
    for one in sorted(known, key=_meanings.__getitem__):
        yield *_meanings[one], bits == one


def restored(column: pd.Series, named: Collection[Any]) -> pd.Series:
    """`column` with its codes back, for the non-answers that are `named` by code or label."""
    for code, label, rows in list(tagged_rows(column)):
        if code in named or label in named:
            column = column.mask(rows, code)
    return column
