"""Compare models: likelihood-ratio tests, a test for each term, and a table of AIC and BIC."""

from collections.abc import Sequence
from math import comb

import numpy as np
import pandas as pd

from jaxord.data.coding import CONSTANT, Coding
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
    sampled = large.optimum.problem.sampling if large.optimum else "information" not in large.errors
    if not sampled:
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
    has_likelihood = found.optimum is not None and not found.model.spec.firth
    test = test or ("likelihood_ratio" if has_likelihood else "wald")
    if test not in ("likelihood_ratio", "wald"):
        raise DataError(f'test must be "likelihood_ratio" or "wald"; got {test!r}.')
    if not (above := _containing_terms(found.model.coding)):
        raise found.refuse("term_tests", "it has no terms.")
    rows = {term: _zeros(found, [term]) for term in above}
    rows |= {t: _given(found, rows[t], _zeros(found, above[t])) for t in above if above[t]}
    if test == "wald":
        return test_table({term: linear_test(found, rows[term]) for term in above})
    found.require_plain_likelihood('term_tests(test="likelihood_ratio")')
    pairs = {term: ((term, *others), others) for term, others in above.items()}
    dropped = list(dict.fromkeys(terms for pair in pairs.values() for terms in pair if terms))
    constraints = [_zeros(found, terms) for terms in dropped]
    held = hold(found, "term_tests", [(one, np.zeros(len(one))) for one in constraints])
    loglik = {(): found.loglik, **dict(zip(dropped, held.value, strict=True))}
    tests = {
        term: ratio_test(found, loglik[without], rows[term], loglik[with_it])
        for term, (without, with_it) in pairs.items()
    }
    return test_table(tests)


def _containing_terms(coding: Coding) -> dict[str, tuple[str, ...]]:
    """Each term of any formula, with the interactions that contain it."""
    factors = {
        coding.columns[k].term: {factor.expression.label for factor in coding.factors_of(k)}
        for columns in coding.formulas.values()
        for k in columns
        if coding.columns[k].term != CONSTANT.term
    }
    return {term: tuple(t for t in factors if factors[term] < factors[t]) for term in factors}


def _zeros(found: Estimate, terms: Sequence[str]) -> np.ndarray:
    """The independent constraints that take these terms out of every equation."""
    layout = found.model.layout
    positions = np.concatenate([layout.where(variable=term) for term in terms])
    rows = selector(positions, len(found.params))
    return np.asarray(rows[independent_rows(rows @ layout.report)])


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
        ["The AIC is design-based; BIC has no such form."] if found[0].weighted else [],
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
