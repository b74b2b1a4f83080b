"""`contrast` of a JAX function, against closed forms."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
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


def test_limits_are_the_extremes_of_functions_with_kinks_edges_and_several_peaks():
    noise = np.random.default_rng(1).normal(size=(200, 2))
    data = datasets.synthetic(200).assign(q=noise[:, 0], r=noise[:, 1])
    fit = jo.ordinal("y ~ x + q + r", data)
    sign = np.sign(fit.params.q)

    def function(p):
        q, r = p["q"], p["r"]
        named = {"product": q * r, "larger": jnp.maximum(q, r), "length": jnp.sqrt(q**2 + r**2)}
        return named | {
            "root": jnp.sqrt(sign * q),
            "branch": jnp.where(p["x"] > 0, p["x"], jnp.sqrt(-p["x"])),
        }

    angle, radius = np.meshgrid(np.linspace(0, 2 * np.pi, 1500), np.linspace(0, 1.959964, 700))
    root = np.linalg.cholesky(fit.vcov.loc[["q", "r"], ["q", "r"]])
    q, r = root @ np.stack([(radius * np.cos(angle)).ravel(), (radius * np.sin(angle)).ravel()])
    on_grid = function({"q": fit.params.q + q, "r": fit.params.r + r, "x": 1.0})
    table = jo.contrast(fit, function)
    for name in ("product", "larger", "length"):
        assert_allclose(
            table.loc[name, LIMITS].tolist(), [on_grid[name].min(), on_grid[name].max()], atol=1e-3
        )
    assert table.conf_low.root < 1e-3
    assert_allclose(table.loc["branch", LIMITS].tolist(), jo.contrast(fit, "x")[LIMITS].iloc[0])
    assert jo.contrast(fit, lambda p: jnp.log(sign * p["q"])).conf_low.item() == -np.inf


def test_a_clustered_ratio_has_its_numerators_test(fit):
    clustered = fit.update(cluster="g")
    ratios = jo.contrast(clustered, lambda p: [p["z"] / p["x"], p["z"] / p["w"]])
    assert_allclose(ratios.p_value, jo.contrast(clustered, "z").p_value.item(), rtol=5e-3)


def test_a_function_of_a_standard_deviation_has_that_of_its_limits():
    rng, group = np.random.default_rng(0), np.arange(120) % 12
    y = np.digitize(0.7 * rng.normal(size=12)[group] + rng.logistic(size=120), [-1, 1])
    fit = jo.ordinal("y ~ 1", pd.DataFrame({"y": y, "g": group}), random_intercept="g")
    limits, sd = fit.tidy()[LIMITS].iloc[-1].to_numpy(), "sd(Intercept)"
    icc = jo.contrast(fit, lambda p: p[sd] ** 2 / (p[sd] ** 2 + np.pi**2 / 3))
    assert_allclose(icc[LIMITS].iloc[0], limits**2 / (limits**2 + np.pi**2 / 3), atol=1e-8)
    assert_allclose(jo.contrast(fit, f"`{sd}`")[LIMITS].iloc[0], limits, atol=1e-8)
