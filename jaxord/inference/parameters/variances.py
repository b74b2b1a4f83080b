"""Tests and intervals for the parameters of random effects, where Wald's forms are wrong."""

import numpy as np
import pandas as pd
from scipy import special

from jaxord.estimation.estimate import Estimate
from jaxord.estimation.identification.crossing import solve
from jaxord.estimation.starts import find_start
from jaxord.estimation.uncertainty.distributions import chi2_p
from jaxord.inference.calibration.extrapolated import limits_at_centres
from jaxord.inference.calibration.reference import WALD

METHOD = "on the variance"
_LIMITS = ["conf_low", "conf_high"]
_CLEAR_OF_ZERO = 4
"""A standard deviation this many half-widths above zero is far enough from that edge."""


def mend_variances(fit: Estimate, table: pd.DataFrame, conf_level: float, interval: str) -> None:
    """Put right, in `tidy`'s table, the rows of standard deviations and of lognormal means."""
    centred = fit.centred_scale if interval == "wald" else None
    for position in fit.model.standard_deviations():
        if centred:
            row = np.eye(1, len(table), position)
            near, radius = limits_at_centres(fit, row, conf_level)
            table.loc[position, _LIMITS] = near[0]
        sd, high = table.estimate[position], table.conf_high[position]
        if fit.model.has_no_spread(fit.params):
            table.loc[position, ["estimate", "std_error", "conf_low"]] = 0, np.nan, 0
        elif interval != "wald":
            table.loc[position, "conf_low"] = max(table.conf_low[position], 0)
            if interval != "profile" and fit.model.latent and not fit.asymptotic:
                # Replicates of a standard deviation that is too small are too close together.
                table.loc[position, "conf_high"] = _upper_limit(sd, high - sd)
        elif not fit.asymptotic and sd < _CLEAR_OF_ZERO * (high - sd):
            _near_zero(table, position)
            # The lower limit is zero only if the likelihood ratio does not rule that out.
            test = variance_test(fit) if fit.model.latent else {}
            if test.get("sd_lr_p_value", 1) < (1 - conf_level) / 2:
                table.loc[position, "conf_low"] = max(
                    table.conf_low[position], sd * np.exp(1 - high / sd)
                )
        elif fit.model.latent:
            with np.errstate(over="ignore"):
                factor = np.exp(high / sd - 1)
            table.loc[position, _LIMITS] = sd / factor, sd * factor
        if centred and table.estimate[position] > 0:
            near = table.loc[[position], _LIMITS].to_numpy()
            table.loc[position, _LIMITS] = centred.limits(row, near, radius, fit.covariance)[0]
        if fit.model.latent:  # its test is the likelihood ratio's, in the summary
            table.loc[position, ["statistic", "p_value"]] = np.nan
    # A lognormal coefficient's log-mean is zero where the coefficient is one, in any units.
    means = fit.model.lognormal_means()
    if len(means):
        table.loc[means, ["statistic", "p_value"]] = np.nan


def variance_test(fit: Estimate) -> dict[str, float]:
    """The likelihood ratio for a random intercept, against an equal mixture of χ²(0) and χ²(1)."""
    if fit.optimum is None:
        return fit.recorded
    if fit.is_sampled or fit.crossed:
        return {}
    pooled = fit.problem.with_model(fit.model.within_a_group().freeing(fit.model.spec.nonparallel))
    starts = np.stack([find_start(pooled), pooled.cold_start()])[:, None]
    without = solve(pooled, starts, pooled.rules).value[0]
    ratio = 0.0 if fit.model.has_no_spread(fit.params) else max(2 * (fit.loglik - without), 0)
    return {"sd_lr_statistic": ratio, "sd_lr_p_value": chi2_p(ratio, 1) / 2 if ratio else 1.0}


def _upper_limit(sd: float, reach: float) -> float:
    """On the log scale, until that would run away."""
    return float(sd * np.exp(reach / sd) if reach < sd else sd + (np.e - 1) * reach)


def _near_zero(table: pd.DataFrame, position: int) -> None:
    """Near zero it is the variance whose estimate is normal, and its z is half as large."""
    sd, high, p_value = table.loc[position, ["estimate", "conf_high", "p_value"]]
    reach = high - sd
    if "method" not in table:
        table["method"] = WALD
    table.loc[position, ["conf_low", "conf_high", "p_value", "method"]] = (
        np.sqrt(max(sd**2 - 2 * sd * reach, 0)),
        _upper_limit(sd, reach),
        2 * special.ndtr(special.ndtri(p_value / 2) / 2),
        METHOD,
    )
