"""Fit statistics that come from the likelihood: the model's test, AIC and the pseudo-R²."""

from typing import Any

import numpy as np

from jaxord.estimation.covariance import Known
from jaxord.estimation.estimate import Estimate
from jaxord.estimation.fitting import estimate
from jaxord.estimation.refits import hold
from jaxord.inference.results import UNTESTED, chi2_test
from jaxord.inference.wald import independent_rows, linear_test, selector


def slopes(found: Estimate) -> np.ndarray:
    """The positions of the parameters that multiply a predictor."""
    return np.flatnonzero(
        [p.column > 0 and p.kind != "intercept" for p in found.model.layout.parameters]
    )


def null_model(found: Estimate) -> tuple[float, int]:
    """The log-likelihood and parameter count with no predictors, but with any offset."""
    model, census, spec = found.model, found.census, found.model.spec
    at = slopes(found)
    if (
        model.coding.offset is None
        and spec.thresholds == "flexible"
        and not spec.points
        and spec.name != "choice"
    ):
        shares = np.array(census.shares)
        return float(census.nobs * shares @ np.log(shares)), len(shares) - 1
    if spec.choice and not spec.choice.is_conditional:
        problem: Any = found.rows("The null model").problem
        return null_model(estimate(problem.conditional()))
    if not at.size:
        return found.loglik, model.layout.size
    if spec.firth:
        return np.nan, 0
    target = np.zeros(len(found.params))
    scores = model.layout.where(kind="score")
    at, target[scores] = np.r_[at, scores], found.params[scores]  # they mean nothing without slopes
    rows = selector(at, len(found.params))
    value = hold(found, "The null model", [(rows, target[at])]).value[0]
    return float(value), model.layout.size - len(independent_rows(rows @ model.layout.report))


def effective_parameters(found: Estimate) -> float:
    """The sum of the design effects, which stands for the parameter count in a design-based AIC."""
    naive = found.rows("The design-based AIC").naive
    layout = found.model.layout
    model_based, actual = (
        layout.free(layout.free(one.matrix).T) for one in (naive, found.covariance)
    )
    return float(np.trace(np.linalg.lstsq(model_based, actual, rcond=1e-14)[0]))


def likelihood_statistics(found: Estimate) -> dict[str, float]:
    """Under weights, clusters or a penalty the model's test is Wald's, not the likelihood ratio."""
    if found.optimum is None:
        return dict(found.recorded)
    loglik, count, nobs = found.loglik, found.model.layout.size, found.census.nobs
    null, null_count = null_model(found)
    ratio = 2 * (loglik - null)
    statistics = {"nobs": nobs, "n_params": count, "loglik": loglik, "null_loglik": null}
    if found.optimum.problem.sampling is None and not found.model.spec.firth:
        name, test = "lr", chi2_test(ratio, count - null_count)
    else:
        wanted = isinstance(found.covariance, Known) and not found.diverging.any()
        name = "wald"
        test = (
            linear_test(found, selector(slopes(found), len(found.params))) if wanted else UNTESTED
        )
    statistics |= {f"{name}_statistic": test.statistic, f"{name}_df": test.df}
    if test.df_denom is not None:
        statistics["wald_df_denom"] = test.df_denom
    cox_snell = -np.expm1(-ratio / nobs)
    return statistics | {
        f"{name}_p_value": test.p_value,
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
