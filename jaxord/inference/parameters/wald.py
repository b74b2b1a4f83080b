"""Tests of linear hypotheses, in the form that suits the fit's standard errors."""

import numpy as np
lazy from scipy.linalg import qr

from jaxord.estimation.estimate import Estimate
from jaxord.estimation.layout import Layout
from jaxord.estimation.uncertainty.centred_scale import METHOD, CentredScale
from jaxord.estimation.uncertainty.covariance import covariance_of, std_errors
from jaxord.estimation.uncertainty.joint_tests import (
    UNTESTED,
    Test,
)
from jaxord.inference.calibration.reference import WALD, reference_for


def independent_rows(rows: np.ndarray) -> np.ndarray:
    """The positions of as many independent rows as there are."""
    if not len(rows):
        return np.zeros(0, int)
    lengths = np.linalg.norm(rows, axis=1)
    triangle, order = qr(
        (rows / np.where(lengths > 0, lengths, 1)[:, None]).T, mode="r", pivoting=True
    )
    return np.sort(order[: int((np.abs(np.diag(triangle)) > 1e-10).sum())])


def independent_constraints(rows: np.ndarray, layout: Layout) -> np.ndarray:
    """`rows`, without those that the others or the layout's own structure imply."""
    return np.asarray(rows[independent_rows(rows @ layout.report)])


def selector(positions: np.ndarray, size: int) -> np.ndarray:
    """The rows of the identity at `positions`."""
    rows = np.zeros((len(positions), size))
    rows[np.arange(len(positions)), positions] = 1
    return rows


def linear_test(fit: Estimate, rows: np.ndarray, target: np.ndarray | float = 0.0) -> Test:
    """The Wald test that `rows @ params = target`. A parameter at infinity cannot be tested."""
    kept = independent_rows(rows @ fit.model.layout.report)
    rows, target = rows[kept], np.broadcast_to(target, len(rows))[kept]
    if fit.centred_scale is None or not len(rows):
        return _gap_test(fit, rows @ fit.params - target, rows)
    gap, gradient = fit.centred_scale.hypothesis(rows, target, fit.covariance)
    return named(_gap_test(fit, gap, gradient), fit.centred_scale, rows)


def zero_test(fit: Estimate, rows: np.ndarray) -> Test:
    """The same for a sum of constraints that each put a parameter, or a gap, at zero."""
    rows = independent_constraints(rows, fit.model.layout)
    return _gap_test(fit, rows @ fit.params, fit.gradient(rows))


def named(test: Test, centred: CentredScale | None, rows: np.ndarray) -> Test:
    """A Wald test of `rows`, whose method says so if it was made with the scale centred."""
    if centred is None or np.isnan(test.p_value) or not rows[:, centred.rescaled].any():
        return test
    return test._replace(method=f"{test.method or WALD} {METHOD}")


def _gap_test(fit: Estimate, gap: np.ndarray, rows: np.ndarray) -> Test:
    """The Wald test that `gap`, whose gradients are these independent `rows`, is zero."""
    if not len(rows) or rows[:, fit.unbounded].any():
        return UNTESTED

    def naive() -> np.ndarray:
        purpose = "A test with more constraints than degrees of freedom"
        return covariance_of(fit.naive or fit.rows(purpose).naive, rows)

    single, calibrate = len(gap) == 1, not fit.asymptotic and fit.naive is not None
    correction = None if single or not fit.corrector else fit.corrector.joint(rows)
    test = fit.uncertainty.joint_test(gap, rows, naive, correction, calibrate)
    if not single:
        return test
    own = reference_for(fit, std_errors(fit.covariance, rows), rows)
    return (
        test._replace(p_value=own.p_value(gap)[0], method=own.method[0])
        if own.corrected[0] or own.unusable[0]
        else test
    )
