"""What a scan finds for each variable, and the table of them all."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
lazy from scipy.stats import false_discovery_control

NUMBERS = ["estimate", "std_error", "statistic", "p_value", "conf_low", "conf_high"]


class Finding(NamedTuple):
    """Each slope's kind, level and term, and its `numbers`. A variable with no answer has NaN."""

    names: Sequence[tuple[Any, ...]]
    numbers: np.ndarray
    nobs: int
    p_joint: float
    note: str = ""
    curves: Sequence[str] = ()
    """The terms that are parts of a basis, whose slopes are no ratios."""


def failure(reason: str, nobs: int = 0) -> Finding:
    blank = np.full((1, len(NUMBERS)), np.nan)
    return Finding([(None, None, None)], blank, nobs, np.nan, reason)


def q_values(p_values: np.ndarray) -> np.ndarray:
    """Benjamini and Hochberg's (1995, JRSS B 57) adjustment, among the tests that were made."""
    made, q = ~np.isnan(p_values), np.full(len(p_values), np.nan)
    q[made] = false_discovery_control(p_values[made])
    return q


def table_of(findings: Mapping[str, Finding]) -> pd.DataFrame:
    names, numbers, nobs, p_joint, note, _ = zip(*findings.values(), strict=True)
    p_values, slopes = np.array(p_joint), list(map(len, names))
    each = {
        "nobs": nobs,
        "p_joint": p_values,
        "q_value": q_values(p_values),
        "failed": np.isnan(p_values),
        "note": np.array(note, object),
    }
    kind, level, term = zip(*(row for own in names for row in own), strict=True)
    variable = np.array(list(findings), object).repeat(slopes)
    columns = {"variable": variable, "kind": kind, "level": np.array(level, object), "term": term}
    columns |= dict(zip(NUMBERS, np.concatenate(numbers).T, strict=True))
    return pd.DataFrame(columns | {name: np.repeat(own, slopes) for name, own in each.items()})
