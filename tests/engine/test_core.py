"""`jaxord.core` gives the front doors' answers, and works under JAX's transformations."""

from functools import cache, partial

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import jaxord as jo
from jaxord import core
from tests import datasets, maxima
from tests.models.test_contract import data, fitted
from tests.row_models import ZERO_INFLATED

SAME_MODELS = {
    "logit": core.Ordinal(5),
    "probit": core.Ordinal(5, link="probit"),
    "scale": core.Ordinal(5),
    "equidistant": core.Ordinal(5, thresholds="equidistant", nonparallel=[2, 3]),
    "adjacent": core.AdjacentCategory(5),
    "lower": core.ContinuationRatio(5, against="lower", nonparallel=[0]),
    "stereotype": core.Stereotype(5),
    "multinomial": core.Multinomial(5, reference=1),
    "custom": ZERO_INFLATED,
}
ORDINAL = core.Ordinal(levels=4)


@pytest.fixture(autouse=True)
def double_precision():
    with jax.enable_x64(True):
        yield


@cache
def arrays(name=""):
    frame = data()
    x = np.column_stack([frame.x, frame.z, frame.f == "b", frame.f == "c"])
    other = {"scale": {"scale": frame[["z"]]}, "custom": {"active": frame[["v"]]}}.get(name)
    return {"main": x, **other} if other else x, frame.y.to_numpy() - 1


def small(seed=0):
    rng = np.random.default_rng(seed)
    x = np.column_stack([rng.normal(size=120), rng.random(120) < 0.3])
    return x, np.digitize(x @ [1, 0.5] + rng.logistic(size=120), [-1, 0, 1])


def front_door(x, y, model=jo.ordinal, **options):
    return model("y ~ a + b", pd.DataFrame(x, columns=["a", "b"]).assign(y=y), **options)


@pytest.mark.parametrize("name", SAME_MODELS)
@pytest.mark.slow(but=["logit", "multinomial"])
def test_it_gives_the_front_doors_answers(name):
    model, fit, (x, y) = SAME_MODELS[name], fitted(name), arrays(name)
    solution = core.fit(model, x, y)
    assert solution.converged
    assert_allclose(solution.params, fit.params, atol=1e-7)
    assert_allclose(solution.vcov, fit.vcov, rtol=1e-5, atol=1e-10)
    assert_allclose([solution.loglik, core.loglik(model, fit.params, x, y)], fit.loglik, rtol=1e-11)
    assert_allclose(core.probabilities(model, fit.params, x), fit.predict(), atol=1e-12)


def test_an_offset_and_counts_in_several_blocks():
    wvs = datasets.wvs()
    x = pd.get_dummies(wvs[["religion", "degree", "country", "age", "gender"]], drop_first=True)
    fit = jo.ordinal(
        "poverty ~ age + religion + degree + country + gender",
        wvs.assign(n=wvs.psu + 1),
        offset="shift",
        freq_weights="n",
    )
    y, model = wvs.poverty.cat.codes, core.Ordinal(3)
    solution = core.fit(model, x.astype(float), y, wvs.psu + 1, offset=wvs["shift"])
    assert_allclose(solution.params, fit.params, atol=1e-9)
    assert_allclose(solution.vcov, fit.vcov, rtol=1e-6)


def test_a_batch_over_x_and_y_has_a_status_for_each():
    x, y = map(np.array, zip(*map(small, [0] * 7), strict=True))
    y[1] = np.where(x[1, :, 1], 3, y[1])
    x[2, :, 1] = 2 * x[2, :, 0]
    y[3] = np.digitize(x[3, :, 0], [-1, 0, 1])
    x[4, 0, 0], y[5, 0], x[6, :, 1] = np.nan, 4, 7
    solution = jax.jit(jax.vmap(partial(core.fit, ORDINAL)))(x, y)
    names = "CONVERGED SEPARATED UNIDENTIFIED SEPARATED NOT_CONVERGED NOT_CONVERGED UNIDENTIFIED"
    assert [core.Status(one).name for one in solution.status.tolist()] == names.split()
    assert solution.converged.tolist() == [True] + [False] * 6
    assert_allclose(solution.params[0], front_door(x[0], y[0]).params, atol=1e-9)
    with pytest.warns(jo.FitWarning, match="Quasi-separation"):
        separated = front_door(x[1], y[1])
    assert_allclose(solution.params[1], separated.params, atol=1e-7)
    assert_allclose(solution.vcov[1], separated.vcov, rtol=1e-5)
    assert np.isnan(solution.params[2, :2]).all()
    assert np.isnan(solution.params[3:6]).all()
    assert np.isfinite(solution.params[6]).tolist() == [True] + [False] * 4


@pytest.mark.parametrize("empty", range(4))
def test_an_empty_level_leaves_the_slopes_standing(empty):
    x, y = small()
    solution, fit = core.fit(ORDINAL, x, y, y != empty), front_door(x[y != empty], y[y != empty])
    low, high = fit.params.iloc[2:]
    thresholds = np.insert([low, high], min(empty, 2), [-np.inf, low, high, np.inf][empty])
    assert_allclose(solution.params, [*fit.params.iloc[:2], *thresholds], atol=1e-9)
    assert_allclose(solution.vcov[:2, :2], fit.vcov.iloc[:2, :2], rtol=1e-6)
    assert_allclose(solution.loglik, fit.loglik)
    assert solution.converged == (empty in (1, 2))
    assert_allclose(core.loglik(ORDINAL, solution.params, x, y, y != empty), fit.loglik)


def test_an_empty_level_leaves_a_multinomials_other_equations_standing():
    x, y = small()
    params = core.fit(core.Multinomial(4), x, y, y != 2).params.reshape(3, 3)
    assert_allclose(params[:, ::2].ravel(), front_door(x[y != 2], y[y != 2], jo.multinomial).params)
    assert not np.isfinite(params[:, 1]).any()


def test_free_curves_do_not_cross():
    x, y = small()
    y = np.where((x[:, 1] == 1) & (y == 1), 0, y)
    with pytest.warns(jo.FitWarning, match="would cross"):
        fit = front_door(x, y, nonparallel=["b"])
    model = core.Ordinal(4, nonparallel=[1])
    solution = core.fit(model, x, y)
    assert_allclose(solution.params, fit.params, atol=1e-5)
    # The barrier's curvature is known only as well as the tiny gap between the curves.
    assert_allclose(solution.vcov, fit.vcov, rtol=1e-3)
    assert_allclose(core.loglik(model, solution.params, x, y), fit.loglik)
    crossed = solution.params.at[2].add(0.1)
    assert core.loglik(model, crossed, x, y) == -np.inf
    assert (np.isnan(core.probabilities(model, crossed, x)).all(1) == (x[:, 1] == 1)).all()


@pytest.mark.parametrize("seed", range(8))
def test_a_repeated_column_is_seen_where_curves_touch(seed):
    x, y = small(seed)
    y = np.where((x[:, 1] == 1) & (y == 1), 0, y)
    solution = core.fit(core.Ordinal(4, nonparallel=[1]), np.c_[1 - x[:, 1], x[:, 1]], y)
    assert solution.status == core.Status.UNIDENTIFIED
    assert np.isnan(solution.params).all()


def test_thresholds_out_of_order_have_no_likelihood():
    assert core.loglik(ORDINAL, np.array([1, 1, 0.5, -1, 1]), *small()) == -np.inf


def test_a_column_too_small_to_square_is_not_taken_for_a_constant():
    x, y = small()
    solution = core.fit(ORDINAL, x * [1e-170, 1], y)
    assert solution.status == core.Status.NOT_CONVERGED
    assert np.isnan(solution.params).all()


def test_derivatives_through_a_fit_equal_differences():
    x, y = small()
    weights = np.r_[0, np.ones(119)]

    def estimates(move):
        solution = core.fit(
            ORDINAL, x + move[0] * x[::-1], y, weights + move[1] * (np.arange(120) < 9)
        )
        return jnp.array([*solution.params, solution.vcov[0, 0], solution.loglik])

    step = 1e-6
    differences = [(estimates(one) - estimates(np.zeros(2))) / step for one in step * np.eye(2)]
    assert_allclose(jax.jacrev(estimates)(np.zeros(2)).T, differences, rtol=1e-4, atol=1e-5)


def test_second_derivatives_through_a_fit_equal_the_closed_form():
    """With no predictor, the estimate is log(a / b)."""

    def log_odds(weights):
        return core.fit(core.Multinomial(2), np.zeros((2, 0)), np.array([1, 0]), weights).params[0]

    assert_allclose(
        jax.hessian(log_odds)(np.array([2.0, 5])), np.diag([-1 / 4, 1 / 25]), atol=1e-12
    )


@given(st.integers(0, 2**32 - 1), st.floats(-8, 8), st.floats(-1e4, 1e4), st.floats(-6, 6))
def test_units_origins_and_the_scale_of_weights_change_nothing(seed, unit, origin, weight):
    x, y = small(seed)
    plain = core.fit(ORDINAL, x, y)
    moved = core.fit(ORDINAL, (x + origin) * 10**unit, y, np.full(120, 10**weight))
    assert_allclose(moved.params[:2] * 10**unit, plain.params[:2], rtol=1e-7, atol=1e-9)
    assert_allclose(moved.loglik / 10**weight, plain.loglik, rtol=1e-9)


@pytest.mark.parametrize("outlier", [1e3, 1e6, 1e9])
def test_an_outlier_on_the_right_side_changes_nothing(outlier):
    x, y = small()
    x[0, 0], y[0] = outlier, 3
    assert_allclose(core.fit(ORDINAL, x, y).params, front_door(x[1:], y[1:]).params, atol=1e-6)


def test_draws_follow_the_probabilities():
    params, x = jnp.array([1.0, -1, 0, 1]), np.ones((20_000, 1))
    drawn = jax.jit(core.sample)(jax.random.key(0), ORDINAL, params, x)
    expected = np.diff(1 / (1 + np.exp([np.inf, 2, 1, 0, -np.inf])))
    assert_allclose(np.bincount(drawn) / len(x), expected, atol=0.012)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "loglog", "cauchit"])
@pytest.mark.slow
def test_single_precision_is_kept_and_stays_finite(link):
    (x, y), model = small(), core.Ordinal(4, link=link)
    params, x[0, 0] = np.array([1, 0.5, -1, 0, 1]), 16
    exact = jax.value_and_grad(core.loglik, 1)(model, params, x, y)
    assert core.loglik(model, params.astype("f4"), x.astype("f4"), y).dtype == np.float32
    with jax.enable_x64(False):
        rough = jax.value_and_grad(core.loglik, 1)(model, params, x, y)
        with pytest.raises(jo.DataError, match="jax_enable_x64"):
            core.fit(model, x, y)
    assert_allclose(np.r_[rough[0], rough[1]], np.r_[exact[0], exact[1]], rtol=2e-4, atol=2e-4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x, y: core.fit(ORDINAL, x, y + 1), "from 0 to 3"),
        (lambda x, y: core.fit(ORDINAL, x[:, 0], y), "rows × columns"),
        (lambda x, y: core.fit(ORDINAL, x, y[1:]), "one value for each"),
        (lambda x, y: core.fit(ORDINAL, x, y, -y), "negative"),
        (lambda x, y: core.fit(core.Ordinal(4, nonparallel=[2]), x, y), "columns of x"),
        (lambda x, y: core.Ordinal(4, nonparallel=[False, True]), "not True and False"),
        (lambda x, y: core.fit(ZERO_INFLATED, x, y), "'active'"),
        (lambda x, y: jax.jit(partial(core.fit, ZERO_INFLATED))(x, y), "levels="),
        (lambda x, y: core.loglik(ORDINAL, np.zeros(4), x, y), "5 numbers"),
        (lambda x, y: core.Ordinal(4, link="logti"), "logit"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(jo.DataError, match=message):
        call(*small())


@pytest.mark.slow
def test_a_finite_stereotype_fit_is_the_best_maximum():
    short = np.array([maxima.shortfalls(x, y) for x, y in maxima.data_sets(20, 4, 30)])
    assert np.isfinite(short).sum() > 20
    assert np.nanmax(short) < 0.01


@pytest.mark.parametrize("column", [0, 1])
def test_huge_values_on_the_side_that_the_slope_favours_count_for_nothing(column):
    x, y = small()
    extreme = np.flatnonzero(y == 3)[:6]
    expected = core.fit(ORDINAL, np.delete(x, extreme, 0), np.delete(y, extreme)).params
    x[extreme, column] = 1e9 * np.sign(expected[column])
    frame = pd.DataFrame({"y": y, "a": x[:, 0], "b": x[:, 1]})
    assert_allclose(core.fit(ORDINAL, x, y).params, expected, atol=1e-6)
    assert_allclose(jo.ordinal("y ~ I(a) + I(b)", frame).params, expected, atol=1e-6)


def test_nothing_is_finite_that_a_scale_takes_to_infinity():
    group, y = np.repeat([0.0, 1], 4)[:, None], np.tile(np.arange(4), 2)
    counts = np.array([5.0, 6, 3, 0, 1, 0, 0, 3])
    params = core.fit(ORDINAL, {"main": group, "scale": group}, y, counts).params
    assert np.isfinite(params).tolist() == [False, False, True, True, False]
    assert_allclose(params[2:4], np.log([5 / 9, 11 / 3]), atol=1e-4)


@pytest.mark.slow
def test_an_offset_of_zero_changes_no_stereotype_fit():
    for x, y in maxima.data_sets(400, 5, 6):
        plain, shifted = (core.fit(core.Stereotype(5), x, y, offset=o) for o in (None, 0.0 * y))
        assert_allclose(shifted.loglik, plain.loglik, atol=1e-5)
