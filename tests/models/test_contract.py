"""What every model of rows must do, built in or not."""

from functools import cache

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jaxord as jo
from jaxord.engine.execution import devices
from tests import datasets
from tests.checks import assert_same_fit
from tests.row_models import MODELS

FORMULA = "y ~ x + z + f"
pytestmark = pytest.mark.parametrize("name", MODELS)


@cache
def data():
    frame, rng = datasets.synthetic(1500, levels=5), np.random.default_rng(1)
    frame["v"] = rng.normal(size=len(frame))
    frame["y"] = frame.y.where(rng.normal(size=len(frame)) < 1 + frame.v, 1)
    return frame


@cache
def fitted(name):
    return MODELS[name](FORMULA, data())


def test_probabilities_sum_to_one_and_give_the_loglik(name):
    p = fitted(name).predict().to_numpy()
    assert_allclose(p.sum(1), 1, atol=1e-12)
    assert_allclose(
        np.log(p[np.arange(len(p)), data().y - 1]).sum(), fitted(name).loglik, rtol=1e-11
    )


def test_derivatives_equal_autodiff_of_the_plain_sum(name):
    estimate = fitted(name).estimate
    likelihood, layout = estimate.optimum.problem.likelihood, estimate.model.layout
    x, y = likelihood.matrix.take(np.arange(len(data()))).T, likelihood.y
    point = (
        layout.basis @ (estimate.optimum.free + 0.01 * np.cos(np.arange(layout.size)))
        + layout.fixed
    )

    def plain_sum(params):
        values = likelihood.model.arguments(
            params[None], likelihood.model.inputs(jax.numpy.asarray(x), likelihood.columns), y
        )
        return jax.vmap(likelihood.model.row, -1)(y[0], [value[0] for value in values]).sum()

    with jax.enable_x64(True):
        value, gradient, hessian = map(
            np.asarray,
            jax.jit(lambda p: (plain_sum(p), jax.grad(plain_sum)(p), jax.hessian(plain_sum)(p)))(
                point
            ),
        )
    ours = likelihood(point[None], np.zeros(1, int), 2)
    assert_allclose(ours.value[0], value, rtol=1e-12)
    assert_allclose(ours.gradient[0], gradient, rtol=1e-9, atol=1e-9)
    assert_allclose(ours.information.dense()[0], -hessian, rtol=1e-9, atol=1e-9)
    assert_allclose(
        sum(scores.sum(0) for _, scores in likelihood.scores(point)), gradient, atol=1e-9
    )


def test_counts_equal_repeated_rows(name):
    repeated = data().loc[data().index.repeat(data().n)]
    for options in ({}, {"robust": True}):
        assert_same_fit(
            MODELS[name](FORMULA, data(), freq_weights="n", **options),
            MODELS[name](FORMULA, repeated, **options),
            1e-6,
        )


def test_row_order_changes_nothing(name):
    assert_same_fit(MODELS[name](FORMULA, data().sort_values(["y", "f", "x"])), fitted(name), 1e-6)


@pytest.mark.slow(but=["logit", "multinomial"])
def test_block_size_changes_nothing(name, monkeypatch):
    expected = fitted(name)
    monkeypatch.setattr(devices, "CPU_BLOCK_ROWS", 48)
    monkeypatch.setattr(devices, "CPU_CHUNK_BLOCKS", (4, 4))
    assert_same_fit(MODELS[name](FORMULA, data(), device="cpu"), expected, 1e-10)


def test_units_change_nothing(name):
    rescaled = data().assign(x=data().x * 1e6 + 3e7, z=data().z * 1e-8)
    fit, plain = MODELS[name](FORMULA, rescaled), fitted(name)
    slopes = plain.tidy().term.isin(["x", "z"])
    assert_allclose(fit.loglik, plain.loglik, rtol=1e-11)
    assert_allclose(fit.tidy().statistic[slopes], plain.tidy().statistic[slopes], rtol=1e-5)
    assert_allclose(fit.predict(), plain.predict(), atol=1e-8)


@pytest.mark.slow(but=["logit"])
def test_simulated_truth_is_recovered(name):
    truth = fitted(name)
    table = truth.update(data=jo.simulate(truth, n=60_000, seed=3)).tidy()
    assert (np.abs(table.estimate - truth.params.to_numpy()) < 4 * table.std_error).all()


def test_two_levels_equal_binary_regression(name):
    if name in ("scale", "custom"):
        pytest.skip("these are not binary regressions with two levels")
    table = pd.DataFrame(
        {"y": [1, 2, 1, 2], "f": list("aabb"), "x": [0, 0, 1, 1], "n": [30, 10, 20, 40]}
    )
    fit = MODELS[name]("y ~ x" if name == "lower" else "y ~ f", table, freq_weights="n")
    assert_allclose(fit.predict()[2], [1 / 4, 1 / 4, 2 / 3, 2 / 3], atol=1e-10)
