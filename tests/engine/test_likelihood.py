"""`jo.likelihood` is the fit's own, and the maps between its parameters are right."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import jaxord as jo
from jaxord.estimation import layout as layouts
from tests import combinations
from tests.models.test_contract import data
from tests.models.test_contract import fitted as contract_fit


@pytest.fixture(autouse=True)
def double_precision():
    with jax.enable_x64(True):
        yield


@pytest.mark.parametrize(
    "name", ["partial", "design", "many levels", "random intercept", "nested", "mixed"]
)
def test_it_peaks_at_the_estimates(name):
    fit = combinations.fitted(name)
    loglik, params = jo.likelihood(fit), fit.params.to_numpy()
    value, gradient = jax.jit(jax.value_and_grad(loglik))(params)
    assert_allclose(value, fit.loglik, rtol=1e-9)
    assert np.abs(gradient * fit.tidy().std_error.to_numpy()).max() < 1e-4
    assert_allclose(loglik.to_params(loglik.free), params, atol=1e-9)


def test_its_terms_are_the_rows_and_its_hessian_is_the_information():
    fit = jo.multinomial("y ~ x + f", data(), freq_weights="n")
    loglik, params = jo.likelihood(fit), fit.params.to_numpy()
    own = fit.predict().to_numpy()[np.arange(len(data())), data().y - 1]
    assert_allclose(loglik.pointwise(params), data().n * np.log(own))
    assert_allclose(np.linalg.inv(-jax.jit(jax.hessian(loglik))(params)), fit.vcov, atol=1e-10)


@pytest.mark.parametrize("name", ["logit", "equidistant", "symmetric", "scale", "multinomial"])
def test_any_free_point_is_in_order_and_has_the_right_jacobian(name):
    fit = contract_fit(name)
    loglik = jo.likelihood(fit)
    free = loglik.free + 2 * np.random.default_rng(0).normal(size=len(loglik.free))
    jacobian = jax.jit(jax.jacfwd(loglik.to_params))(free)
    assert_allclose(loglik.log_jacobian(free), np.linalg.slogdet(jacobian.T @ jacobian)[1] / 2)
    thresholds = np.asarray(loglik.to_params(free))[fit.tidy().kind == "threshold"]
    assert (np.diff(thresholds) > 0).all()


def test_crossed_curves_have_no_likelihood():
    fit = combinations.fitted("partial")
    params = fit.params.mask(fit.params.index == "2|3: f[T.b]", 3)
    assert jo.likelihood(fit)(params.to_numpy()) == -np.inf


def test_it_asks_for_double_precision():
    with jax.enable_x64(False), pytest.raises(jo.DataError, match="jax_enable_x64"):
        jo.likelihood(contract_fit("logit"))


@pytest.mark.parametrize("name", ["equidistant", "scale", "stereotype", "multinomial", "custom"])
@given(seed=st.integers(0, 2**32 - 1))
def test_the_parameter_maps_agree_dense_or_sparse(name, seed):
    model = contract_fit(name).estimate.model
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(layouts, "_MOST_DENSE", 0)
        sparse = replace(model).layout
    free = np.random.default_rng(seed).normal(size=model.layout.size)
    for layout in (model.layout, sparse):
        reported = layout.reported(free)
        assert_allclose(layout.free(reported), free, atol=1e-12)
        assert_allclose(layout.full(reported), model.layout.full_from_free(free), atol=1e-12)


@pytest.mark.filterwarnings("ignore:The scale's")
def test_centring_leaves_each_linear_predictor_as_the_formula_states_it():
    frame = data().assign(x=data().x + 50)
    model = jo.ordinal("y ~ x", frame, scale="~ x").estimate.model
    layout, centred = model.layout, np.array([1, 49 - model.coding.columns[1].centre])
    full = layout.full(np.array([0.3, 0.01, 14, 15, 16, 17]))

    def at_49(slot):
        return sum(full[layout.position(slot, k)] * centred[k] for k in layout.reads(slot))

    assert_allclose(at_49("cuts") - at_49("eta"), np.array([14, 15, 16, 17]) - 0.3 * 49)
    assert_allclose(at_49("scale"), 0.01 * 49)
