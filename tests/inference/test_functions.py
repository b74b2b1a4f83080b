"""`contrast` of a JAX function, against closed forms."""

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import jaxord as jo
from tests import datasets

LIMITS = ["conf_low", "conf_high"]


@pytest.fixture(scope="module")
def fit():
    return jo.ordinal("y ~ x + z + w", datasets.synthetic(200))


def test_the_delta_method_for_a_ratio(fit):
    (a, b), vcov = fit.params[["z", "x"]], fit.vcov.loc[["z", "x"], ["z", "x"]]
    gradient = np.array([1 / b, -a / b**2])
    error = np.sqrt(gradient @ vcov @ gradient)
    row = jo.contrast(fit.update(inference="asymptotic"), lambda p: p["z"] / p["x"]).iloc[0]
    expected = [a / b, error, *stats.norm.interval(0.95, a / b, error)]
    assert_allclose(row[["estimate", "std_error", *LIMITS]], expected, rtol=1e-6)


def test_a_ratio_gets_fiellers_limits_and_its_numerators_test(fit):
    (a, b), v = fit.params[["z", "x"]], fit.vcov * stats.norm.isf(0.025) ** 2
    roots = np.roots([b**2 - v.x.x, 2 * (v.x.z - a * b), a**2 - v.z.z])
    table = jo.contrast(fit, lambda p: {"strong": p["z"] / p["x"], "weak": p["x"] / p["w"]})
    assert table.method.tolist() == ["over the ellipsoid"] * 2
    assert_allclose(table.loc["strong", LIMITS].tolist(), np.sort(roots), rtol=1e-5)
    assert_allclose(table.p_value.strong, jo.contrast(fit, "z").p_value.item(), rtol=5e-3)
    assert table.loc["weak", LIMITS].tolist() == [-np.inf, np.inf]


def test_exp_of_a_coefficient_gets_exp_of_its_limits(fit):
    linear, curved = jo.contrast(fit, "3 * z"), jo.contrast(fit, lambda p: jnp.expm1(3 * p["z"]))
    assert_allclose(curved[LIMITS], np.expm1(linear[LIMITS]))
    assert_allclose(curved.p_value, linear.p_value, rtol=5e-3)


def test_a_bootstrapped_function_is_taken_over_the_replicates():
    fit = jo.bootstrap(jo.ordinal("y ~ x + z", datasets.synthetic(2000)), 300, seed=1)
    values = fit.replicates.z / fit.replicates.x
    row = jo.contrast(fit, lambda p: [p["z"] / p["x"]]).iloc[0]
    expected = [values.std(), *values.quantile([0.025, 0.975])]
    assert_allclose(row[["std_error", *LIMITS]].tolist(), expected)


def test_what_has_no_answer_says_why(fit):
    flat = jo.contrast(fit, lambda p: (p["x"] - fit.params.x) ** 2)
    assert flat.std_error.isna().all()
    assert "is flat" in repr(flat)
    with pytest.raises(jo.DataError, match="'xx' is not a label"):
        jo.contrast(fit, lambda p: p["xx"])
    with pytest.raises(jo.DataError, match="cannot be traced"):
        jo.contrast(fit, lambda p: np.exp(p["x"]))
