"""The table of parameters, with their tests and intervals."""

from typing import Any

import numpy as np
import pandas as pd

from jaxord.errors import DataError
from jaxord.estimation.cautions import ZERO_SD
from jaxord.estimation.estimate import Estimate
from jaxord.inference.distributions import critical_value, two_sided_p
from jaxord.inference.percentiles import bootstrap_interval
from jaxord.inference.profile import profile_interval

INTERVALS = ("wald", "profile", "percentile", "bca")


def reported(params: np.ndarray, diverging: np.ndarray) -> np.ndarray:
    return np.where(diverging == 0, params, np.copysign(np.inf, diverging))


def tidy(
    found: Estimate,
    exponentiate: bool = False,
    conf_level: float = 0.95,
    interval: str | None = None,
) -> pd.DataFrame:
    interval = interval or ("percentile" if found.draws else "wald")
    if interval not in INTERVALS:
        raise DataError(
            f"interval must be one of {', '.join(map(repr, INTERVALS))}; got {interval!r}."
        )
    errors = np.sqrt(np.maximum(found.covariance.variances(), 0))
    errors = np.where((found.diverging == 0) & (errors > 0), errors, np.nan)
    _, kind, level, variable, term, *_ = zip(*found.model.layout.parameters, strict=True)
    names = {"kind": kind, "level": np.array(level, object), "variable": variable, "term": term}
    table = wald_table(
        reported(found.params, found.diverging), errors, found.df_of(), conf_level, **names
    )
    bounds = ["conf_low", "conf_high"]
    if interval == "profile":
        table[bounds] = profile_interval(found, conf_level, table[bounds].to_numpy())
    elif interval != "wald":
        identity = np.eye(len(found.params))
        table[bounds] = bootstrap_interval(
            found, found.params, None, identity, conf_level, interval
        )
    if found.optimum and found.optimum.problem.sample.request.design:
        with np.errstate(invalid="ignore", divide="ignore"):
            table["design_effect"] = errors**2 / found.optimum.naive.variances()
    if found.model.spec.points:
        _mend_random_intercept(table, interval)
    return exponentiated(found, table) if exponentiate else table


def _mend_random_intercept(table: pd.DataFrame, interval: str) -> None:
    """Zero is the edge of what a standard deviation may be, and there Wald's forms are wrong."""
    last = table.index[-1]
    sd, low, high = table.loc[last, ["estimate", "conf_low", "conf_high"]]
    table.loc[last, ["statistic", "p_value"]] = np.nan
    if sd < ZERO_SD:
        table.loc[last, ["estimate", "std_error", "conf_low"]] = 0, np.nan, 0
    elif interval == "wald":
        with np.errstate(over="ignore"):
            table.loc[last, ["conf_low", "conf_high"]] = sd * np.exp(np.array([low, high]) / sd - 1)
    else:
        table.loc[last, "conf_low"] = max(low, 0)


def wald_table(
    estimate: np.ndarray, errors: np.ndarray, df: object, conf_level: float, **names: Any
) -> pd.DataFrame:
    """Estimates with their tests and intervals, after any columns that name them."""
    with np.errstate(divide="ignore", invalid="ignore"):
        statistic = estimate / errors
        reach = critical_value(conf_level, df) * errors
    return pd.DataFrame(
        {
            **names,
            "estimate": estimate,
            "std_error": errors,
            "statistic": statistic,
            "p_value": two_sided_p(statistic, df),
            "conf_low": estimate - reach,
            "conf_high": estimate + reach,
        },
        copy=False,
    )


def ratio_sign(found: Estimate) -> int:
    """The ratio is exp(sign × β): a positive β means later levels, and so a lower hazard."""
    measure = found.model.family.measure
    if measure is None:
        raise found.refuse(
            "exponentiate", "exp(β) is no ratio of odds, risks or hazards here. See jo.effects."
        )
    return -1 if measure == "hazard ratio" else 1


def exponentiated(
    found: Estimate, table: pd.DataFrame, chosen: pd.Series | None = None
) -> pd.DataFrame:
    """`table` with the estimates and intervals of coefficients and intercepts as ratios."""
    sign = ratio_sign(found)
    chosen = table.kind.isin(["coefficient", "intercept"]) if chosen is None else chosen
    columns = ["estimate", "conf_low", "conf_high"]
    with np.errstate(over="ignore"):
        ratios = np.exp(sign * table.loc[chosen, columns].to_numpy())
    table.loc[chosen, columns] = ratios if sign > 0 else ratios[:, [0, 2, 1]]
    return table.assign(measure=pd.Series(found.model.family.measure, table.index).where(chosen))
