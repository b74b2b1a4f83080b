"""Every test of parallel slopes, and the stepwise choice of which terms to free."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from jaxord.engine.information import Dense, Evaluation
from jaxord.engine.newton import maximise
from jaxord.engine.objectives import constrained
from jaxord.errors import ConvergenceError
from jaxord.estimation.covariance import Known, carried, inverse
from jaxord.estimation.estimate import Estimate, Fitted, Optimum
from jaxord.estimation.refits import refit
from jaxord.estimation.starts import carried_over
from jaxord.families.catalogue import WITH_CUTPOINTS
from jaxord.inference import brant
from jaxord.inference.cutpoints import Cutpoints, fit_cutpoints
from jaxord.inference.departures import (
    Unconstrained,
    departures,
    equal_slopes,
    equality_test,
    freed,
    parallel_terms,
    testable_terms,
)
from jaxord.inference.nested import ratio_test
from jaxord.inference.results import UNTESTED, Test, chi2_test, test_table
from jaxord.inference.wald import linear_test, wald

_PURPOSE = "parallel_tests"
_ONE = np.zeros(1, int)
AUTO_ALPHA = 0.05


def parallel_tests(fit: Fitted, by_term: bool = False) -> pd.DataFrame:
    """Tests that the fit's parallel slopes are the same at every cutpoint.

    Cumulative fits get `brant`, `score`, `wald`, `likelihood_ratio`, `wolfe_gould` and
    `multinomial`; adjacent-category and continuation-ratio fits get the middle three. A test that
    cannot be computed is NaN, with a note that says why.

    Args:
        fit: A fit from `jo.ordinal`, `jo.adjacent_category` or `jo.continuation_ratio`.
        by_term: Give instead a Wald test for each term, with the columns of `jo.brant`.
    """
    found, spec = fit.estimate, fit.estimate.model.spec
    if spec.name not in WITH_CUTPOINTS:
        raise found.refuse(_PURPOSE, "it has no parallel slopes to test.")
    found.require_plain_likelihood(_PURPOSE)
    found.require_few_levels(_PURPOSE)
    terms = parallel_terms(found, _PURPOSE)
    everything = tuple(found.model.coding.terms())
    if by_term:
        return departures(
            found, _unconstrained(refit(found, _PURPOSE, nonparallel=everything)), terms
        )
    tests = {"score": _score_test(found, terms)}
    notes: list[str] = []
    try:
        whole = refit(found, _PURPOSE, nonparallel=everything)
        testable, notes = testable_terms(_unconstrained(whole), terms)
        tests["wald"] = linear_test(whole, equal_slopes(whole.model, testable))
        tests["likelihood_ratio"] = ratio_test(
            whole, found.loglik, equal_slopes(whole.model, terms)
        )
    except ConvergenceError as error:
        tests |= {"wald": UNTESTED, "likelihood_ratio": UNTESTED}
        notes.append(f"wald and likelihood_ratio need the model with every slope free. {error}")
    if not brant.has_brant_test(spec):
        return test_table(tests, notes)
    fits = fit_cutpoints(found, _PURPOSE)
    binary = brant.unconstrained(found, fits)
    testable, lost = testable_terms(binary, terms)
    tests = {"brant": equality_test(binary, equal_slopes(binary.model, testable)), **tests}
    tests |= {"wolfe_gould": UNTESTED, "multinomial": UNTESTED}
    if fits.problem.sampling is not None:
        notes.append("wolfe_gould and multinomial have no design-based, cluster or robust form.")
    elif spec.nonparallel or spec.thresholds != "flexible":
        notes.append(
            "wolfe_gould and multinomial apply to parallel slopes with flexible thresholds."
        )
    else:
        df = found.model.layout.where(kind="coefficient").size * (len(found.model.levels) - 2)
        tests["wolfe_gould"] = chi2_test(_wolfe_gould(found, fits), df)
        if np.isnan(tests["wolfe_gould"].statistic):
            notes.append(
                "wolfe_gould is undefined: the binary fits give some row a negative probability."
            )
        if found.model.coding.offset is None:
            tests["multinomial"] = chi2_test(
                2 * (refit(found, _PURPOSE, name="multinomial").loglik - found.loglik), df
            )
            notes.append("multinomial is approximate: the two models are not nested.")
        else:
            notes.append("multinomial is not available with an offset.")
    return test_table(tests, list(dict.fromkeys(lost + notes)))


def _unconstrained(whole: Estimate) -> Unconstrained:
    naive = whole.rows(_PURPOSE).naive
    return Unconstrained(
        whole.model,
        whole.params,
        whole.diverging,
        whole.covariance.matrix,
        lambda: naive.matrix,
        whole.df,
    )


def _score_test(found: Estimate, terms: list[str]) -> Test:
    """The Wald test of one Newton step from the fit, which is the score test, under any design."""
    problem = found.rows(_PURPOSE).problem.with_model(freed(found.model))
    layout = problem.model.layout
    free = carried_over(found.params, found.model.layout, layout)
    _, gradient, information = problem.objective()(free[None], _ONE, 2)
    if not information.solve(gradient[:, :, None])[1][0]:
        return UNTESTED
    inverted = inverse(information)
    optimum = Optimum(problem, free, Known(carried(inverted, layout.report)))
    rows = equal_slopes(problem.model, terms)
    naive = carried(optimum.naive.matrix, rows)
    actual = carried(optimum.variance(optimum.influences()), rows) if problem.sampling else naive
    test = wald(rows @ layout.report @ inverted @ gradient[0], actual, found.df, lambda: naive)
    return test._replace(method=test.method.replace("Wald", "score"))


def _wolfe_gould(found: Estimate, fits: Cutpoints) -> float:
    """Twice the gap in ordinal log-likelihood between binary fits with free and common slopes."""
    count, width = fits.free.shape
    each = fits.problem.objective(fits.likelihood)

    def stacked(free: np.ndarray, members: np.ndarray, order: int) -> Evaluation:
        value, gradient, information = each(free.reshape(count, width), np.arange(count), order)
        return Evaluation(
            value.sum(keepdims=True),
            gradient.reshape(1, -1),
            Dense(block_diag(*information.matrix)[None]),
        )

    own, shared = np.eye(width)[:, :1], np.eye(width)[:, 1:]
    basis = np.hstack([np.kron(np.eye(count), own), np.kron(np.ones((count, 1)), shared)])
    cold = np.r_[-found.rows(_PURPOSE).problem.cold_start()[:count], np.zeros(width - 1)]
    start = cold if fits.diverging.any() else np.linalg.lstsq(basis, fits.free.ravel())[0]
    common = (
        basis @ maximise(constrained(stacked, basis, np.zeros(len(basis))), start[None]).params[0]
    )
    model = brant.generalized(found)
    place, sign = brant.in_generalized_order(model, fits)
    likelihood = found.rows(_PURPOSE).problem.with_model(model).likelihood
    reported = (
        np.stack([fits.free, common.reshape(count, width)]) @ fits.problem.model.layout.report.T
    )
    values = likelihood(
        model.layout.full(reported.reshape(2, -1)[:, place] * sign), np.arange(2), 2
    ).value
    return float(2 * (values[0] - values[1]))


def autofit(whole: Estimate) -> Estimate:
    """From the fit with every slope free, constrain terms in turn while a Wald test allows."""
    found, steps = whole, []
    while free := found.model.spec.nonparallel:
        p_values = {
            term: linear_test(found, equal_slopes(found.model, [term])).p_value for term in free
        }
        # A term that is separated at some cutpoint has no test, and no finite slopes to keep.
        term = max(p_values, key=lambda term: np.nan_to_num(p_values[term], nan=2.0))
        if p_values[term] < AUTO_ALPHA:
            steps += [f"{term} stays nonparallel (Wald p = {p_values[term]:.2g})" for term in free]
            break
        reason = (
            "it has no finite slope at some cutpoint"
            if np.isnan(p_values[term])
            else f"Wald p = {p_values[term]:.4f}"
        )
        steps.append(f"{term} made parallel ({reason})")
        found = refit(
            found, 'nonparallel="auto"', nonparallel=tuple(other for other in free if other != term)
        )
    return replace(found, steps=tuple(steps))
