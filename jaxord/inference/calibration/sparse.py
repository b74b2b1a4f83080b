"""Decide whether the data are too sparse for a χ² or F, and if so replace its p-value."""

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy import special

from jaxord.estimation.corrections.scores import lists_outcomes, rows_to_keep
from jaxord.estimation.corrections.screen import from_leverage, guess_sparseness, rarity
from jaxord.estimation.estimate import Estimate
from jaxord.estimation.model import Model
from jaxord.estimation.refits.constrained import constrained_fits
from jaxord.estimation.uncertainty.distributions import chi2_p, ratio_bound
from jaxord.estimation.uncertainty.joint_tests import Test
from jaxord.inference.calibration.score_test import NullFit
from jaxord.inference.calibration.weak_scores import allowing_for_scores
from jaxord.inference.parameters.wald import linear_test, zero_test
from jaxord.inference.results import WILLIAMS

_MOST_SPARSENESS, _MOST_FOR_CURVES = 0.4, 0.25
"""Near these, the usual tests reject 7% of true nulls. Free cumulative curves get there sooner."""
_MOST_FOR_EACH = 0.2
"""With few degrees of freedom, a statistic that rests on five events or fewer is too lumpy."""
TOO_LARGE = "none: too sparse for a χ², and too large to correct"
_MOST_WORK = 2e11


def null_fit(
    fit: Estimate, rows: np.ndarray, target: np.ndarray | float = 0.0
) -> Callable[[], NullFit]:
    """The refit in which `rows @ params = target`, made when it is first needed."""

    def refit() -> NullFit:
        held = constrained_fits(fit, "This test", [(rows, target + np.zeros(len(rows)))])
        return NullFit(fit.problem, held.params[0])

    return cache(refit)


def sparseness_limit(model: Model, count: int) -> float:
    """It grows with the root of the degrees of freedom, as a χ²'s spread does."""
    most = _MOST_FOR_CURVES if model.may_cross else _MOST_SPARSENESS
    return float(min(most * np.sqrt(count), _MOST_FOR_EACH * count))


def is_by_level(model: Model) -> bool:
    """Whether some slopes or scores belong to one level."""
    parameters = model.layout.parameters
    return any(p.level is not None and (p.column or p.kind == "score") for p in parameters)


def _guess(fit: Estimate, model: Model, rows: np.ndarray) -> float:
    parameters = model.layout.parameters
    columns = {parameters[k].column for k in np.flatnonzero(rows.any(0))}
    optimum = fit.rows("This test")
    return guess_sparseness(fit.problem, optimum.free, optimum.naive, is_by_level(model), columns)


def may_be_sparse(fit: Estimate, model: Model, rows: np.ndarray) -> bool:
    """Whether constraints on `model`, which is `fit`'s or a freer one, need the exact check."""
    if not lists_outcomes(fit.problem):
        return False
    return bool(fit.diverging.any()) or not _guess(fit, model, rows) < sparseness_limit(
        model, len(rows)
    )


def has_few_rows(
    model: Model, x: np.ndarray, y: np.ndarray, weights: np.ndarray, columns: list[int], df: int
) -> bool:
    """For a batch, whose fits have no `Estimate`: whether a test of `columns` needs that check."""
    totals = np.bincount(y, weights)
    each = rarity(totals[totals > 0] / totals.sum(), is_by_level(model))
    return not each * from_leverage(x, weights, columns) < sparseness_limit(model, df)


def is_affordable(fit: Estimate, model: Model) -> bool:
    """Whether the score test of `model` on the fit's rows takes no more than some seconds."""
    size, levels = model.layout.size, len(model.levels)
    rows = rows_to_keep(len(fit.problem.sample.y), levels, size)
    return 0 < rows * levels * size**2 < _MOST_WORK


def for_few_groups(
    test: Test, fit: Estimate, rows: np.ndarray, target: np.ndarray | float = 0.0
) -> Test:
    """Where groups are too few for a χ², a likelihood ratio takes Wald's corrected p-value."""
    if not fit.model.latent or fit.optimum is None or fit.problem.sampling or not fit.corrector:
        return test
    corrected = linear_test(fit, rows, target) if np.any(target) else zero_test(fit, rows)
    if not corrected.method or rows[:, fit.model.standard_deviations()].any():
        return test
    return test._replace(p_value=corrected.p_value, method=corrected.method)


def _williams(test: Test, fit: Estimate, model: Model, rows: np.ndarray) -> Test:
    """A group's outcomes are too many to list, so Williams's (1976) divisor is used instead."""
    sparseness = _guess(fit, model, rows)
    if np.isnan(test.p_value) or sparseness < sparseness_limit(model, len(rows)):
        return test
    divisor = min(1 + sparseness / (6 * len(rows)), 2)
    p_value = chi2_p(special.chdtri(len(rows), test.p_value) / divisor, len(rows))
    return test._replace(p_value=float(p_value), method=WILLIAMS)


def calibrated(
    test: Test,
    fit: Estimate,
    rows: np.ndarray,
    null: Callable[[], NullFit],
    given: np.ndarray | None = None,
    larger: Model | None = None,
    ratio: bool = False,
) -> Test:
    """`test` of the constraints `rows`, with a score test's p-value if the data are sparse.

    The textbook's statistic stays. If it has none but has degrees of freedom, the score test
    takes its place. `rows` constrain the `larger` model, which by default is `fit`'s own.
    `ratio` says that the test is a likelihood ratio.
    """
    if np.isnan(test.df) or not len(rows) or fit.asymptotic or fit.optimum is None:
        return test
    if weak := allowing_for_scores(test, fit, rows if given is None else np.vstack([rows, given])):
        return weak
    if not fit.model.estimator.maximises_likelihood:  # Firth's Wald tests hold their size
        return test
    model, missing = larger or fit.model, np.isnan(test.p_value) and lists_outcomes(fit.problem)
    if model.latent and model.spec.nonparallel:
        return _williams(test, fit, model, rows)
    if not (missing or may_be_sparse(fit, model, rows)):
        return test
    if not is_affordable(fit, model) or null().scores is None:
        hopeless = _guess(fit, model, rows) > len(rows)
        return test._replace(p_value=np.nan, method=TOO_LARGE) if hopeless else test
    hypothesis = null().hypothesis(rows, given)
    if not missing and hypothesis.sparseness <= sparseness_limit(model, len(rows)):
        return test
    score = hypothesis.test()
    if ratio and not missing and not fit.is_sampled:
        score = score._replace(p_value=min(score.p_value, ratio_bound(test.statistic, test.df)))
    return score if missing else test._replace(p_value=score.p_value, method=score.method)
