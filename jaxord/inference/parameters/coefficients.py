"""The table of parameters, with their tests and intervals."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from jaxord.errors import DataError, warn
from jaxord.estimation.estimate import Estimate
from jaxord.estimation.identification.estimability import estimable
from jaxord.inference.calibration.extrapolated import mend_extrapolated
from jaxord.inference.calibration.reference import Reference, reference_for
from jaxord.inference.parameters.profile import profile_interval
from jaxord.inference.parameters.variances import mend_variances
from jaxord.inference.resampling.percentiles import (
    bootstrap_interval,
    percentile_p_value,
    replicates_of,
)
from jaxord.messages import listed

INTERVALS = ("wald", "profile", "percentile", "bca")
LIMITS = ["conf_low", "conf_high"]
_FEW_DF = 30


def reported(params: np.ndarray, diverging: np.ndarray) -> np.ndarray:
    return np.where(diverging == 0, params, np.where(diverging == 0, 1, diverging) * np.inf)


def tidy(
    fit: Estimate,
    exponentiate: bool = False,
    conf_level: float = 0.95,
    interval: str | None = None,
) -> pd.DataFrame:
    interval = interval or fit.uncertainty.interval
    if interval not in INTERVALS:
        raise DataError(
            f"interval must be one of {', '.join(map(repr, INTERVALS))}; got {interval!r}."
        )
    errors = np.sqrt(np.maximum(fit.covariance.variances(), 0))
    errors = np.where((fit.diverging == 0) & (errors > 0), errors, np.nan)
    _, kind, level, variable, term, *_ = zip(*fit.model.layout.parameters, strict=True)
    names = {"kind": kind, "level": np.array(level, object), "variable": variable, "term": term}
    known = estimable(fit.model)
    table = linear_table(
        fit, reported(fit.params, fit.diverging), errors, None, conf_level, interval, known, names
    )
    if interval == "profile":
        table[LIMITS] = profile_interval(fit, conf_level, table[LIMITS].to_numpy())
        if lost := [
            fit.model.layout.labels[k] for k in table.index[table[LIMITS].isna().any(axis=1)]
        ]:
            warn(f"The profile of {listed(lost)} could not be followed, so a limit is NaN.")
        table.loc[~known, LIMITS] = np.nan
    if fit.optimum and fit.optimum.problem.sample.request.design:
        with np.errstate(invalid="ignore", divide="ignore"):
            table["design_effect"] = errors**2 / fit.optimum.naive.variances()
    mend_variances(fit, table, conf_level, interval)
    if not known.all():
        table["estimable"] = known
    return exponentiated(fit, table) if exponentiate else table


def linear_table(
    fit: Estimate,
    values: np.ndarray,
    errors: np.ndarray,
    forms: np.ndarray | None,
    conf_level: float,
    interval: str,
    known: np.ndarray,
    names: Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """Tests and intervals for linear `forms`, with constants last, or else for the parameters."""
    rows = None if forms is None else forms[:, :-1]
    unbounded = np.zeros(len(values), bool)
    if fit.draws is not None:
        unbounded = (
            fit.draws.unbounded if rows is None else (rows[:, fit.draws.unbounded] != 0).any(1)
        )
    reference = reference_for(fit, errors, rows).without(~known)
    table = wald_table(values, errors, reference, conf_level, names)
    mend_extrapolated(fit, table, forms, conf_level)
    from_replicates = interval in ("percentile", "bca")
    if not (from_replicates or unbounded.any()):
        return table
    rows = np.eye(len(values)) if rows is None else rows
    draws = replicates_of(fit, interval).of(rows) + (values - rows @ fit.params)
    if from_replicates:
        limits = bootstrap_interval(fit, values, draws, rows, conf_level, interval)
        table[LIMITS] = widened(
            limits, table[LIMITS].to_numpy(), beyond_percentiles(fit, reference)
        )
        table.loc[~known | reference.unusable, LIMITS] = np.nan
    if unbounded.any():
        # The spread of the finite replicates is no standard error, but it still sets a floor.
        least = np.where(beyond_percentiles(fit, reference), table.p_value, 0)
        p_values = np.fmax(percentile_p_value(fit, draws), least)
        table["p_value"] = np.where(unbounded & known, p_values, table.p_value)
        table.loc[unbounded, ["std_error", "statistic", *([] if from_replicates else LIMITS)]] = (
            np.nan
        )
        table["method"] = np.where(unbounded, "bootstrap percentile", reference.method)
    return table


def beyond_percentiles(fit: Estimate, reference: Reference) -> np.ndarray:
    """Where percentiles are too narrow. Like a z, they ignore few degrees of freedom."""
    return np.asarray(reference.corrected | ((reference.df < _FEW_DF) & (not fit.asymptotic)))


def widened(limits: np.ndarray, other: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """`limits` (k × 2), where those `chosen` also cover the `other` intervals."""
    both = np.column_stack([np.fmin(limits[:, 0], other[:, 0]), np.fmax(limits[:, 1], other[:, 1])])
    return np.where(chosen[:, None], both, limits)


def wald_table(
    estimate: np.ndarray,
    errors: np.ndarray,
    reference: Reference,
    conf_level: float,
    names: Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """Estimates with their tests and intervals. `method` appears if any is not the textbook's."""
    with np.errstate(divide="ignore", invalid="ignore"):
        reach = reference.reach(conf_level)
        columns = {
            "estimate": estimate,
            "std_error": errors,
            "statistic": np.where(np.isnan(reach), np.nan, estimate / errors),
            "p_value": reference.p_value(estimate),
            "conf_low": estimate - reach,
            "conf_high": estimate + reach,
        }
    method = (
        {"method": reference.method} if (reference.corrected | reference.unusable).any() else {}
    )
    return pd.DataFrame({**(names or {}), **columns, **method}, copy=False)


def ratio_sign(fit: Estimate) -> int:
    """The ratio is exp(sign × β)."""
    if fit.model.family.measure is None:
        raise fit.refuse(
            "exponentiate", "exp(β) is no ratio of odds, risks or hazards here. See jo.effects."
        )
    return fit.model.spec.ratio_sign


def exponentiated(
    fit: Estimate, table: pd.DataFrame, chosen: pd.Series | None = None
) -> pd.DataFrame:
    """`table` with the estimates and intervals of coefficients and intercepts as ratios.

    A column of a spline or other basis is no comparison, and keeps its coefficient.
    """
    sign = ratio_sign(fit)
    if chosen is None:
        coding = fit.model.coding
        curves = [one.name for k, one in enumerate(coding.columns) if coding.is_basis(k)]
        chosen = table.kind.isin(["coefficient", "intercept"]) & ~table.term.isin(curves)
    columns = ["estimate", "conf_low", "conf_high"]
    with np.errstate(over="ignore"):
        ratios = np.exp(sign * table.loc[chosen, columns].to_numpy())
    table.loc[chosen, columns] = ratios if sign > 0 else ratios[:, [0, 2, 1]]
    return table.assign(measure=pd.Series(fit.model.family.measure, table.index).where(chosen))
