"""Free cumulative curves never cross in a fitted row, and nothing rests on a fit where they do."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import xlogy

import jaxord as jo
from tests import datasets
from tests.checks import reference

TOUCHING = "best fit in which they do not"


def saturated(*groups):
    counts = np.array(groups)
    return xlogy(counts, counts / counts.sum(1, keepdims=True)).sum()


@pytest.mark.parametrize("other", [(60, 50, 2, 39), (6000, 5000, 2000, 3900)])
def test_a_group_that_lacks_a_middle_level(other):
    groups = (60, 50, 0, 39), other
    parallel = jo.ordinal("y ~ f", datasets.table(*groups), freq_weights="n")
    with pytest.warns(jo.FitWarning, match=TOUCHING):
        free = parallel.update(nonparallel=True)
    assert_allclose(free.loglik, saturated(*groups), rtol=1e-8)
    assert_allclose(free.params.iloc[0], np.log(sum(other[1:]) / other[0] * 60 / 89), atol=1e-6)
    most = 2 * (saturated(*groups) - parallel.loglik)
    assert_allclose(jo.lr_test(parallel, free).statistic, most, rtol=1e-5)
    assert_allclose(jo.parallel_tests(parallel).statistic["likelihood_ratio"], most, rtol=1e-5)


@given(st.lists(st.tuples(*[st.sampled_from([0, 0, 1, 7, 300])] * 5), min_size=1, max_size=3))
@pytest.mark.filterwarnings("ignore::jaxord.FitWarning")
def test_a_free_factor_is_the_saturated_model(sparse):
    groups = [(20, 10, 5, 10, 20), *(counts for counts in sparse if sum(counts)), (3, 4, 5, 6, 7)]
    fit = jo.ordinal("y ~ f", datasets.table(*groups), freq_weights="n", nonparallel=True)
    assert -1e-4 < fit.loglik - saturated(*groups) <= 1e-9


def wages():
    data = datasets.wages()
    return data.assign(y=np.digitize(data.wage, [6.3, 6.45, 12]))


def test_the_constrained_maximum_against_r():
    with pytest.warns(jo.FitWarning, match=TOUCHING):
        fit = jo.ordinal("y ~ education + experience", wages(), nonparallel=True)
    assert_allclose(fit.loglik, reference("answers")["not_crossing"]["loglik"], atol=1e-4)
    assert (fit.predict() >= 0).all(axis=None)
    limits = fit.tidy(interval="profile")
    assert ((limits.conf_low < limits.estimate) & (limits.estimate < limits.conf_high)).all()
    drawn = jo.bootstrap(fit, 20, seed=1).replicates
    for _, params in drawn.iterrows():
        slopes = params.to_numpy()[:6].reshape(2, 3)
        cuts = params.to_numpy()[6:] - wages()[["education", "experience"]].to_numpy() @ slopes
        assert np.diff(cuts).min() > -1e-9
    assert len(drawn) == 20


def test_the_streptomycin_trial_is_judged_against_a_real_model():
    data = datasets.streptomycin()
    chosen = jo.select_model("rad_num ~ arm + baseline_condition + gender", data)
    for fit in chosen.fits.values():
        assert fit.predict().notna().all(axis=None)
    free = chosen.comparison.loglik["generalized ordered logit"]
    counts = pd.crosstab([data.arm, data.baseline_condition, data.gender], data.rad_num).to_numpy()
    assert chosen.comparison.loglik["proportional odds"] < free < saturated(*counts)


@pytest.fixture(scope="module")
def allowed():
    rng = np.random.default_rng(0)
    x, u = rng.uniform(-1, 1, 2000), rng.logistic(size=2000)
    y = 1 + (u > -0.5 + 0.2 * x) + (u > 0.5 - 0.4 * x)
    data = pd.DataFrame({"x": np.r_[x, 3, 4], "y": np.r_[y, 1, 3]})
    with pytest.warns(jo.FitWarning, match="curves cross for some of the rows"):
        return jo.ordinal("y ~ x", data, nonparallel=True, crossing="allow")


def test_crossing_can_be_allowed(allowed):
    with pytest.warns(jo.FitWarning, match="cross for 2 rows"):
        p = allowed.predict()
    assert p.tail(2).isna().all(axis=None)
    assert (p.head(2000) > 0).all(axis=None)
    with pytest.warns(jo.FitWarning, match="cross"):
        unknown = jo.predictions(allowed, at={"x": [0, 4]}).estimate.isna()
    assert unknown.tolist() == [False] * 3 + [True] * 3


def test_nothing_uses_the_likelihood_of_crossed_curves(allowed, tmp_path):
    allowed.save(tmp_path / "model.json")
    parallel = allowed.update(nonparallel=None)
    for fit in (allowed, jo.load(tmp_path / "model.json")):
        assert np.isnan([fit.aic, fit.bic, fit.glance().mcfadden]).all()
        assert "Wald χ²" in str(fit)
        for compare in (jo.lr_test, jo.compare):
            with pytest.raises(jo.DataError, match="curves cross"):
                compare(parallel, fit)
    pd.testing.assert_frame_equal(jo.term_tests(allowed), jo.term_tests(allowed, "wald"))


def test_curves_that_cross_only_on_new_rows_give_nan_there():
    data = datasets.synthetic()
    fit = jo.ordinal("y ~ x", data, nonparallel=True)
    with pytest.warns(jo.FitWarning, match="cross for 1 rows"):
        p = fit.predict(pd.DataFrame({"x": [-500, 0]}))
    assert p.isna().all(axis=1).tolist() == [True, False]
