"""Fit statistics that come from the likelihood: the model's test, AIC and the pseudo-R²."""

from typing import Any

import numpy as np

from jaxord.estimation.estimate import Estimate
from jaxord.estimation.fitting import estimate
from jaxord.estimation.mixing import choice_of
from jaxord.estimation.refits import hold
from jaxord.estimation.uncertainty.covariance import Known
from jaxord.estimation.uncertainty.joint_tests import UNTESTED, Test, chi2_test
from jaxord.inference.calibration.sparse import calibrated, for_few_groups, null_fit
from jaxord.inference.wald import independent_constraints, linear_test, selector


def slopes(found: Estimate) -> np.ndarray:
    """The positions of the parameters that multiply a predictor."""
    return np.flatnonzero(
        [p.column > 0 and p.kind != "intercept" for p in found.model.layout.parameters]
    )


def null_model(found: Estimate) -> tuple[float, int]:
    """The log-likelihood and parameter count with no predictors, but with any offset."""
    model, census, spec = found.model, found.census, found.model.spec
    at, most = slopes(found), len(census.shares) - 1
    plain = model.coding.offset is None and model.has_rows_as_units
    if plain and spec.null_is_saturated:
        shares = np.array(census.shares)
        return float(census.nobs * shares @ np.log(np.where(shares > 0, shares, 1))), most
    if spec.has_cases and not choice_of(model).is_conditional:
        return null_model(_conditional(found))
    if not at.size:
        return found.loglik, model.layout.size
    if not model.estimator.maximises_likelihood:
        return np.nan, 0
    rows, target = _no_slopes(found)
    value = hold(found, "The null model", [(rows, target)]).value[0]
    count = model.layout.size - len(rows)
    # A user's family may have more constants than the levels' shares can tell apart.
    return float(value), min(count, most) if plain else count


def _conditional(fit: Estimate) -> Estimate:
    problem: Any = fit.rows("The null model").problem
    return estimate(problem.conditional())


def _no_slopes(fit: Estimate) -> tuple[np.ndarray, np.ndarray]:
    """The constraints of the null model. Scores mean nothing without slopes, and stay put."""
    layout = fit.model.layout
    target, scores = np.zeros(len(fit.params)), layout.where(kind="score")
    target[scores] = fit.params[scores]
    rows = selector(np.r_[slopes(fit), scores], len(fit.params))
    rows = independent_constraints(rows, layout)
    return rows, rows @ target


def model_test(fit: Estimate, ratio: float, df: int) -> tuple[str, Test]:
    """Under weights, clusters or a penalty the test is Wald's, not the likelihood `ratio`."""
    rows = selector(slopes(fit), len(fit.params))
    rows = independent_constraints(rows, fit.model.layout)
    if fit.problem.sampling is None and fit.has_likelihood:
        name, test = "lr", chi2_test(ratio, df)
        test = for_few_groups(test, fit, rows)
    elif not isinstance(fit.covariance, Known) or fit.model.lognormal_means():
        return "wald", UNTESTED
    else:
        name, test = "wald", linear_test(fit, rows)
    return name, calibrated(test, fit, rows, null_fit(fit, rows), ratio=name == "lr")


def effective_parameters(found: Estimate) -> float:
    """The sum of the design effects, which stands for the parameter count in a design-based AIC."""
    naive = found.rows("The design-based AIC").naive
    layout = found.model.layout
    model_based, actual = (
        layout.free(layout.free(one.matrix).T) for one in (naive, found.covariance)
    )
    return float(np.trace(np.linalg.lstsq(model_based, actual, rcond=1e-14)[0]))


def likelihood_statistics(found: Estimate, tested: bool = True) -> dict[str, Any]:
    """The model's test is left out unless it is to be `tested`. Its `method` is text."""
    if found.optimum is None:
        return dict(found.recorded)
    loglik, count, nobs = found.loglik, found.model.layout.size, found.census.nobs
    null, null_count = null_model(found)
    statistics: dict[str, Any] = {
        "nobs": nobs,
        "n_params": count,
        "loglik": loglik,
        "null_loglik": null,
    }
    loglik = np.nan if found.crossed else loglik
    ratio = 2 * (loglik - null)
    if tested:
        name, test = model_test(found, ratio, count - null_count)
        statistics |= {f"{name}_statistic": test.statistic, f"{name}_df": test.df}
        statistics |= {} if test.df_denom is None else {"wald_df_denom": test.df_denom}
        statistics |= {f"{name}_p_value": test.p_value, f"{name}_method": test.method}
    cox_snell = -np.expm1(-ratio / nobs)
    return statistics | {
        "deviance": -2 * loglik,
        "aic": -2 * loglik + 2 * (effective_parameters(found) if found.weighted else count),
        "bic": np.nan if found.weighted else -2 * loglik + np.log(nobs) * count,
        "mcfadden": 1 - loglik / null,
        "mcfadden_adjusted": 1 - (loglik - count) / null,
        "cox_snell": cox_snell,
        "nagelkerke": cox_snell / -np.expm1(2 * null / nobs),
        "iterations": found.iterations,
        "max_gradient": found.largest_gradient,
    }
