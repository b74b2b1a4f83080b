"""Numbers and users' labels as text."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def printable(value: Any) -> str:
    """Text that cannot move a terminal's cursor or break a table's line."""
    return _CONTROL.sub(" ", str(value))


def number(value: float, digits: int = 4) -> str:
    """Fixed decimals, unless that would hide a very small or very large number."""
    if np.isnan(value):
        return ""
    if value and not 10.0 ** (1 - digits) <= abs(value) < 1e6:
        return f"{value:.{max(digits - 1, 2)}g}"
    return f"{value:.{digits}f}"


def p_value(value: float) -> str:
    return "" if np.isnan(value) else "<0.001" if value < 0.001 else f"{value:.3f}"


def interval(low: float, high: float, digits: int = 4) -> str:
    return (
        ""
        if np.isnan(low) or np.isnan(high)
        else f"{number(low, digits)} to {number(high, digits)}"
    )


def aligned(header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    """A plain table whose first column is flush left, and the others flush right."""
    cells = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in cells
    ]
