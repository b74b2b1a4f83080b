"""Numbers and users' labels as text."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from jaxord.inference.comparison.selection import ratio_text
from jaxord.inference.parallel.shifts import verdicts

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
        "  ".join(
            [row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:], strict=True)]
        ).rstrip()
        for row in cells
    ]


def test_lines(tests: pd.DataFrame) -> list[str]:
    """A table from `jo.brant`, for a terminal."""
    measure = "ratio" if "ratio_low" in tests else "slope"
    shown = "method" in tests
    rows = [
        [
            str(name),
            number(row.statistic, 2),
            degrees(row["df"], row.get("df_denom", np.nan)),
            p_value(row.p_value),
            interval(row[f"{measure}_low"], row[f"{measure}_high"], 3),
            number(row.probability_shift),
            ratio_text(row.probability_ratio),
            verdict,
            *([row.get("method")] if shown else []),
        ]
        for (name, row), verdict in zip(tests.iterrows(), verdicts(tests), strict=True)
    ]
    return aligned(
        [
            "",
            "statistic",
            "df",
            "p",
            f"range of {measure}",
            "shift",
            "as a ratio",
            "verdict",
            *(["method"] if shown else []),
        ],
        rows,
    )


def degrees(df: float, denominator: float) -> str:
    return ", ".join(
        f"{one:.0f}" if abs(one - round(one)) < 1e-6 else f"{one:.1f}"
        for one in (df, denominator)
        if np.isfinite(one)
    )
