"""Comparisons that many tests make."""

import json
from decimal import Decimal
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose


def reference(script):
    """What an R script in `tests/reference` computed."""
    return json.loads((Path(__file__).parent / "reference" / f"{script}.json").read_text())


def assert_matches(fit, expected, estimates=1e-6, errors=1e-5):
    """Estimates to an absolute tolerance, and standard errors to a relative one."""
    table = fit.tidy()
    assert_allclose(table.estimate, expected["estimate"], rtol=0, atol=estimates)
    if errors:
        assert_allclose(table.std_error, expected["std_error"], rtol=errors)
    if expected.get("loglik") is not None:
        assert_allclose(fit.loglik, expected["loglik"], rtol=1e-9)


def assert_printed(values, printed, slack=0.0):
    """To the digits printed, plus the `slack` that the source's own convergence calls for."""
    for value, text in zip(np.ravel(values), printed.split(), strict=True):
        half_digit = 0.5 * 10.0 ** Decimal(text).as_tuple().exponent
        assert abs(value - float(text)) <= half_digit * 1.001 + slack, (value, text)


def assert_same_fit(one, other, tolerance=1e-7):
    a, b = one.tidy(), other.tidy()
    assert_allclose(a.estimate, b.estimate, rtol=tolerance, atol=tolerance)
    assert_allclose(a.std_error, b.std_error, rtol=max(tolerance, 1e-10) * 10)
    assert_allclose(one.loglik, other.loglik, rtol=1e-11)
