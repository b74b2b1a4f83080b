"""Tail probabilities and critical values. With no degrees of freedom, t is normal and F is χ²."""

from typing import Any

import numpy as np
from scipy import special

from jaxord.errors import DataError


def critical_value(conf_level: float, df: Any) -> Any:
    if not 0 < conf_level < 1:
        raise DataError(f"conf_level must lie between 0 and 1, as 0.95 does; got {conf_level!r}.")
    tail = (1 - conf_level) / 2
    return -special.ndtri(tail) if df is None else -special.stdtrit(df, tail)


def two_sided_p(statistic: Any, df: Any) -> Any:
    return 2 * (
        special.ndtr(-np.abs(statistic)) if df is None else special.stdtr(df, -np.abs(statistic))
    )


def chi2_p(statistic: Any, df: Any) -> Any:
    return special.chdtrc(df, statistic)


def f_p(statistic: Any, df: Any, df_denom: Any) -> Any:
    return special.fdtrc(df, df_denom, statistic)
