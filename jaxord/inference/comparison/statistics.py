"""Fit statistics that come from the likelihood: the model's test, AIC and the pseudo-R².

The R² are McFadden's, Cox and Snell's and Nagelkerke's (1991, Biometrika 78). The design-based AIC
is Lumley and Scott's (2015, Journal of Survey Statistics and Methodology 3).
"""

from typing import Any

import numpy as np

from jaxord.estimation.estimate import Estimate
from jaxord.estimation.fitting import fit_problem
from jaxord.estimation.grouped.mixing import choice_of
from jaxord.estimation.refits.constrained import constrained_fits
from jaxord.estimation.uncertainty.covariance import FullCovariance
from jaxord.estimation.uncertainty.joint_tests import UNTESTED, Test, chi2_test
from jaxord.inference.calibration.sparse import calibrated, for_few_groups, null_fit
from jaxord.inference.parameters.wald import independent_constraints, linear_test, selector


def slopes(fit: Estimate) -> np.ndarray:
    """The positions of the parameters that multiply a predictor."""
    return np.flatnonzero(
        [p.column > 0 and p.kind != "intercept" for p in fit.model.layout.parameters]
    )


def null_model(fit: Estimate) -> tuple[float, int]:
    """The log-likelihood and parameter count with no predictors, but with any offset."""
    model, summary, spec = fit.model, fit.summary, fit.model.spec
    at, most = slopes(fit), len(summary.shares) - 1
    plain = model.coding.offset is None and model.has_rows_as_units
    if plain and spec.null_is_saturated:
        shares = np.array(summary.shares)
        return float(summary.nobs * shares @ np.log(np.where(shares > 0, shares, 1))), most
    if spec.has_cases and not choice_of(model).is_conditional:
        return null_model(_conditional(fit))
    if not at.size:
        return fit.loglik, model.layout.size
    if not model.estimator.maximises_likelihood:
        return np.nan, 0
    rows, target = _no_slopes(fit)
    value = constrained_fits(fit, "The null model", [(rows, target)]).value[0]
    count = model.layout.size - len(rows)
    # A user's family may have more constants than the levels' shares can tell apart.
    return float(value), min(count, most) if plain else count


def _conditional(fit: Estimate) -> Estimate:
    problem: Any = fit.rows("The null model").problem
    return fit_problem(problem.conditional())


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
    elif not isinstance(fit.covariance, FullCovariance) or fit.model.lognormal_means():
        return "wald", UNTESTED
    else:
        name, test = "wald", linear_test(fit, rows)
    return name, calibrated(test, fit, rows, null_fit(fit, rows), ratio=name == "lr")


def effective_parameters(fit: Estimate) -> float:
    """The sum of the design effects, which stands for the parameter count in a design-based AIC."""
    naive = fit.rows("The design-based AIC").naive
    layout = fit.model.layout
    model_based, actual = (layout.free_covariance(one.matrix) for one in (naive, fit.covariance))
    return float(np.trace(np.linalg.lstsq(model_based, actual, rcond=1e-14)[0]))


def likelihood_statistics(fit: Estimate, tested: bool = True) -> dict[str, Any]:
    """The model's test is left out unless it is to be `tested`. Its `method` is text."""
    if fit.optimum is None:
        return dict(fit.recorded)
    loglik, count, nobs = fit.loglik, fit.model.layout.size, fit.summary.nobs
    null, null_count = null_model(fit)
    statistics: dict[str, Any] = {
        "nobs": nobs,
        "n_params": count,
        "loglik": loglik,
        "null_loglik": null,
    }
    loglik = np.nan if fit.crossed else loglik
    ratio = 2 * (loglik - null)
    if tested:
        name, test = model_test(fit, ratio, count - null_count)
        statistics |= {f"{name}_statistic": test.statistic, f"{name}_df": test.df}
        statistics |= {} if test.df_denom is None else {"wald_df_denom": test.df_denom}
        statistics |= {f"{name}_p_value": test.p_value, f"{name}_method": test.method}
    cox_snell = -np.expm1(-ratio / nobs)
    return statistics | {
        "deviance": -2 * loglik,
        "aic": -2 * loglik + 2 * (effective_parameters(fit) if fit.weighted else count),
        "bic": np.nan if fit.weighted else -2 * loglik + np.log(nobs) * count,
        "mcfadden": 1 - loglik / null,
        "mcfadden_adjusted": 1 - (loglik - count) / null,
        "cox_snell": cox_snell,
        "nagelkerke": cox_snell / -np.expm1(2 * null / nobs),
        "iterations": fit.iterations,
        "max_gradient": fit.largest_gradient,
    }
