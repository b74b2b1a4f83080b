"""Compare models: likelihood-ratio tests, a test for each term, and a table of AIC and BIC."""

from collections.abc import Sequence
from math import comb

import numpy as np
import pandas as pd

from jaxord.errors import DataError
from jaxord.estimation.covariance import of
from jaxord.estimation.estimate import Estimate, Fitted
from jaxord.estimation.refits import hold
from jaxord.inference.distributions import chi2_p
from jaxord.inference.nesting import constraints_within, require_same_rows
from jaxord.inference.results import UNTESTED, Test, chi2_test, noted, test_table
from jaxord.inference.statistics import likelihood_statistics
from jaxord.inference.wald import independent_rows, linear_test, rao_scott, selector


def ratio_test(
    large: Estimate, loglik: float, rows: np.ndarray, large_loglik: float | None = None
) -> Test:
    """The test of the constraints `rows`, under which the maximum is `loglik`.

    With a design, clusters or robust errors it has the Rao-Scott correction.
    """
    statistic = max(2 * ((large.loglik if large_loglik is None else large_loglik) - loglik), 0)
    if np.isnan(loglik):
        return UNTESTED
    if large.errors.endswith("information") or (
        large.optimum and not large.optimum.problem.sampling
    ):
        return chi2_test(statistic, len(rows))
    if rows[:, large.diverging != 0].any():
        return UNTESTED
    naive = large.rows("The design-based likelihood ratio").naive
    return rao_scott(statistic, of(large.covariance, rows), of(naive, rows), large.df)


def lr_test(a: Fitted, b: Fitted) -> pd.DataFrame:
    """The likelihood-ratio test of two nested fits to the same rows, given in either order.

    Under a design it has the second-order Rao-Scott correction. If the larger model adds standard
    deviations, which cannot fall below zero, the p-value comes from the boundary distribution.
    """
    small, large = sorted((a.estimate, b.estimate), key=lambda found: found.model.layout.size)
    for found in (small, large):
        found.require_plain_likelihood("lr_test")
        if np.isnan(found.loglik):
            raise found.refuse("lr_test", "a pooled fit has no likelihood. Use jo.wald_test.")
    require_same_rows([small, large], "lr_test")
    rows = constraints_within(small, large)
    test = ratio_test(large, small.loglik, rows)
    spreads = [
        k
        for k, p in enumerate(large.model.layout.parameters)
        if p.term.startswith("sd(") and p.label not in small.model.layout.labels
    ]
    if spreads and not test.method:
        edges, inner = len(spreads), len(rows) - len(spreads)
        tails = [
            chi2_p(test.statistic, inner + k) if inner + k else float(test.statistic < 1e-6)
            for k in range(edges + 1)
        ]
        p_value = sum(comb(edges, k) * tail for k, tail in enumerate(tails)) / 2**edges
        test = test._replace(p_value=float(p_value), method="boundary mixture of χ²")
    return test_table({"likelihood_ratio": test})


def term_tests(fit: Fitted, test: str | None = None) -> pd.DataFrame:
    """One test for each term, over all the equations that it enters.

    Marginality is respected: a term is tested in the model without the interactions that contain
    it (type II tests).

    Args:
        fit: Any fit.
        test: `"likelihood_ratio"` or `"wald"`. The default is the first, where the fit has one.
    """
    found = fit.estimate
    test = test or (
        "wald" if found.model.spec.firth or found.optimum is None else "likelihood_ratio"
    )
    if test not in ("likelihood_ratio", "wald"):
        raise DataError(f'test must be "likelihood_ratio" or "wald"; got {test!r}.')
    coding, layout = found.model.coding, found.model.layout
    factors = {
        coding.columns[k].term: {factor.expression.label for factor in coding.factors_of(k)}
        for columns in coding.formulas.values()
        for k in columns
    }
    if not factors:
        raise found.refuse("term_tests", "it has no terms.")
    above = {term: tuple(t for t in factors if factors[term] < factors[t]) for term in factors}

    def zeros(terms: Sequence[str]) -> np.ndarray:
        rows = selector(
            np.concatenate([layout.where(variable=term) for term in terms]), len(found.params)
        )
        return np.asarray(rows[independent_rows(rows @ layout.report)])

    rows = {
        term: _given(found, zeros([term]), zeros(above[term])) if above[term] else zeros([term])
        for term in factors
    }
    if test == "wald":
        return test_table({term: linear_test(found, rows[term]) for term in factors})
    found.require_plain_likelihood('term_tests(test="likelihood_ratio")')
    dropped = list(
        dict.fromkeys(
            terms for term in factors for terms in (above[term], (term, *above[term])) if terms
        )
    )
    constraints = [(one, np.zeros(len(one))) for one in map(zeros, dropped)]
    loglik = {
        (): found.loglik,
        **dict(zip(dropped, hold(found, "term_tests", constraints).value, strict=True)),
    }
    return test_table(
        {t: ratio_test(found, loglik[t, *above[t]], rows[t], loglik[above[t]]) for t in factors}
    )


def _given(found: Estimate, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The part of `rows` that is uncorrelated with `others`: the same, once those are zero."""
    covariance = of(
        found.optimum.naive if found.optimum else found.covariance, np.vstack([rows, others])
    )
    count = len(rows)
    unit = 1 / np.sqrt(np.diag(covariance)[count:] + 1e-300)
    weights = np.linalg.lstsq(
        covariance[count:, count:] * np.outer(unit, unit),
        covariance[count:, :count] * unit[:, None],
    )[0]
    return np.asarray(rows - (weights.T * unit) @ others)


def compare(*fits: Fitted, names: Sequence[str] | None = None) -> pd.DataFrame:
    """A table of fits to the same rows, by AIC and BIC. They need not be nested.

    Under a design the AIC is Lumley and Scott's design-based one, and there is no BIC.
    """
    found = [fit.estimate for fit in fits]
    if len(found) < 2:
        raise DataError("compare needs at least two fits.")
    require_same_rows(found, "compare")
    if any(np.isnan(one.loglik) for one in found):
        raise DataError("compare is not available for a pooled fit, which has no likelihood.")
    columns = ["n_params", "loglik", "aic", "bic"]
    table = pd.DataFrame(
        [likelihood_statistics(one) for one in found], pd.Index(model_names(found, names))
    )[columns]
    table = table.assign(
        delta_aic=table.aic - table.aic.min(), delta_bic=table.bic - table.bic.min()
    )
    return noted(
        table.astype({"n_params": int}),
        ["The AIC is design-based; BIC has no such form."] * found[0].weighted,
    )


def model_names(fits: Sequence[Estimate], names: Sequence[str] | None) -> list[str]:
    """The names given, or the shortest description that tells the fits apart."""
    if names is not None:
        if len(set(names)) != len(fits):
            raise DataError(f"names must hold {len(fits)} different names, one for each fit.")
        return list(names)
    for describe in (lambda model: model.family.name, lambda model: model.formula):
        if len(set(found := [describe(fit.model) for fit in fits])) == len(fits):
            return found
    return [f"{k}: {fit.model.family.name}" for k, fit in enumerate(fits, 1)]
