"""Tail probabilities and critical values. With no degrees of freedom, t is normal and F is χ²."""

from typing import Any

import numpy as np
from scipy import special

from jaxord.errors import DataError


def critical_value(conf_level: float, df: Any) -> Any:
    if not 0 < conf_level < 1:
        raise DataError(f"conf_level must lie between 0 and 1, as 0.95 does; got {conf_level!r}.")
    tail = (1 - conf_level) / 2
    if df is None:
        return -special.ndtri(tail)
    return -np.where(np.isinf(df), special.ndtri(tail), special.stdtrit(np.minimum(df, 1e15), tail))


def two_sided_p(statistic: Any, df: Any) -> Any:
    below = -np.abs(statistic)
    if df is None:
        return 2 * special.ndtr(below)
    return 2 * np.where(
        np.isinf(df), special.ndtr(below), special.stdtr(np.minimum(df, 1e15), below)
    )


def chi2_p(statistic: Any, df: Any) -> Any:
    return special.chdtrc(df, statistic)


def f_p(statistic: Any, df: Any, df_denom: Any) -> Any:
    return special.fdtrc(df, np.minimum(df_denom, 1e12), statistic)


def ratio_bound(ratio: float, df: float) -> float:
    """A p-value that is safe for a likelihood ratio however sparse the data, though far too large.

    A few events where almost none were expected are strong evidence, which a score test that
    discounts empty cells would understate.
    """
    return float(min(10 * chi2_p(max(ratio, 0) / 1.5, df), 1))
