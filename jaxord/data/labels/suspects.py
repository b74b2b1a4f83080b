"""Codes that nobody declared, but that stand apart as "refused" and "don't know" do."""

import re
from typing import Any

import numpy as np

from jaxord.data.values import FEW_CODES, native

_SENTINEL = re.compile(r"7{2,}|8{2,}|9+[789]|9{2,}[56]")
_LONGEST = 999_999_999
_RARE = 0.2
"""The largest share of the rows that a 7, an 8 and a 9 may have between them."""


def is_sentinel(value: Any) -> bool:
    """Whether it is 77, 88, 98, 999 or their like; the negative of one; or −1 to −9."""
    if not float(value).is_integer():  # perhaps rounded to single precision
        return bool(re.fullmatch(r"-?99+\.9+", f"{value:.6g}"))
    if abs(value) > _LONGEST:
        return False
    return -9 <= value < 0 or bool(_SENTINEL.fullmatch(str(abs(int(value)))))


def may_hold_suspects(low: float, high: float) -> bool:
    """From a column's extremes, which spares most columns a closer look."""
    return (low < 0 and is_sentinel(low)) or (high > 0 and is_sentinel(high)) or high in (7, 8, 9)


def suspect_codes(values: np.ndarray, counts: np.ndarray) -> list[Any]:
    """Among a whole column's distinct `values`, in rising order, given their rows' `counts`."""
    first, last = 0, len(values)
    while first < last and values[first] < 0 and is_sentinel(values[first]):
        first += 1
    while last > first and values[last - 1] > 0 and is_sentinel(values[last - 1]):
        last -= 1
    # Of the sentinels at each end, those beyond the innermost wide gap are the suspects.
    start = next((k for k in range(first, 0, -1) if _far_below(values[:k], values[k:last])), 0)
    stop = next(
        (k for k in range(last, len(values)) if _far_above(values[k], values[start:k])), len(values)
    )
    stop = start + _before_rare_digits(values[start:stop], counts[start:stop])
    return [native(value) for value in (*values[:start], *values[stop:])]


def _far_above(code: float, rest: np.ndarray) -> bool:
    """A thin tail has wide gaps of its own, so the gap must be far wider than those."""
    if len(rest) < 2:
        return False
    return bool(code - rest[-1] > max(np.ptp(rest) / 2, 3 * np.diff(rest).max()))


def _far_below(codes: np.ndarray, rest: np.ndarray) -> bool:
    if len(rest) < 2 or np.array_equal(-codes[::-1], rest[rest != 0]):  # a scale about zero
        return False
    gap, step = rest[0] - codes[-1], np.diff(rest[:FEW_CODES]).max()
    if rest[0] > 0:  # a quantity with a sign would have passed through zero
        return bool(gap > step)
    return bool(gap > 4 * step and (rest[0] == 0 or gap > np.ptp(rest) / 2))


def _before_rare_digits(values: np.ndarray, counts: np.ndarray) -> int:
    """How many values are left without a rare 7, 8 or 9 after a gap in codes that start at 1."""
    if len(values) < 3 or values[0] != 1 or values[-1] > 9 or (values % 1).any():
        return len(values)
    for k in range(2, len(values)):
        apart = values[k] - values[k - 1] > np.diff(values[:k]).max()
        if values[k] >= 7 and apart and counts[k:].sum() < _RARE * counts.sum():
            return k
    return len(values)
