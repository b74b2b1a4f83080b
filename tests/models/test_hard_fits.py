"""Likelihoods with no peak, or with an awkward one."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import jaxord as jo
from jaxord.models.links import LINKS
from tests import datasets
from tests.checks import assert_printed, assert_same_fit
from tests.datasets import table

DATA = datasets.synthetic()


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("rows", [600, 60_000])
@pytest.mark.slow
def test_a_group_wholly_in_an_end_level(link, rows):
    data = datasets.synthetic(rows)
    data = data.assign(y=data.y.mask(data.f == "c", 4))
    with pytest.warns(jo.FitWarning, match=r"'f\[T.c\]'.*penalty=\"firth\""):
        fit = jo.ordinal("y ~ x + f", data, link=link)
    rest, tidy = jo.ordinal("y ~ x + f", data[data.f != "c"], link=link), fit.tidy()
    assert tidy.estimate[2] == np.inf
    assert tidy.loc[2, ["std_error", "p_value", "conf_low"]].isna().all()
    assert_allclose(
        tidy.drop(2)[["estimate", "std_error"]], rest.tidy()[["estimate", "std_error"]], rtol=1e-4
    )
    assert_allclose(fit.predict()[data.f == "c"][4], 1, atol=1e-6)


def test_a_separated_base_group_takes_the_thresholds_with_it():
    with pytest.warns(jo.FitWarning, match="Quasi-separation"):
        fit = jo.ordinal("y ~ x + f", DATA.assign(y=DATA.y.mask(DATA.f == "a", 1)))
    assert np.isfinite(fit.params["x"])
    assert (fit.params.drop("x") == np.inf).all()


@pytest.mark.parametrize(
    ("model", "options", "counts", "infinite"),
    [
        (jo.multinomial, {}, (25, 0, 20, 10), {"2: f[T.b]": -np.inf}),
        (jo.multinomial, {}, (0, 30, 20, 10), {f"{k}: f[T.b]": np.inf for k in (2, 3, 4)}),
        (jo.ordinal, {"nonparallel": True}, (25, 30, 20, 0), {"3|4: f[T.b]": -np.inf}),
    ],
)
def test_a_group_that_lacks_a_level(model, options, counts, infinite):
    data = table((30, 40, 30, 20), counts)
    with pytest.warns(jo.FitWarning, match="Quasi-separation"):
        fit = model("y ~ f", data, freq_weights="n", **options)
    assert fit.params[np.isinf(fit.params)].to_dict() == infinite
    assert_allclose(fit.predict(data.tail(1)).iloc[0], np.array(counts) / sum(counts), atol=1e-8)
    assert np.isfinite(fit.update(penalty="firth").tidy().std_error).all()


def test_a_group_that_lacks_a_level_is_ordinary_with_parallel_slopes():
    fit = jo.ordinal("y ~ f", table((30, 40, 30, 20), (25, 30, 20, 0)), freq_weights="n")
    assert_printed(fit.tidy().loc[0, ["estimate", "std_error"]], "-0.668 0.268")
    with pytest.warns(jo.FitWarning, match="'f' is separated"):
        assert jo.brant(fit).statistic.isna().all()


def test_brant_names_a_separated_term_and_tests_the_rest():
    fit = jo.ordinal(
        "y ~ x + z + f", DATA.assign(y=DATA.y.mask((DATA.f == "c") & (DATA.y == 4), 3))
    )
    with pytest.warns(jo.FitWarning, match="'f' is separated"):
        tests = jo.brant(fit)
    assert tests.p_value.isna().tolist() == [False, False, False, True]
    assert tests.df.iloc[0] == 4


@pytest.mark.parametrize("model", [jo.ordinal, jo.multinomial, jo.adjacent_category])
def test_complete_separation(model):
    data = DATA.assign(y=np.digitize(DATA.x, [-0.5, 0.5])).head(100)
    with pytest.raises(jo.ConvergenceError, match="Complete separation"):
        model("y ~ x", data)
    assert np.isfinite(model("y ~ x", data, penalty="firth").params).all()


@settings(max_examples=60)
@given(
    st.integers(0, 10_000), st.sampled_from([12, 25]), st.sampled_from([jo.ordinal, jo.multinomial])
)
def test_firth_converges_on_tiny_separated_samples(seed, rows, model):
    data = datasets.synthetic(rows, seed).assign(f=np.resize(list("aaabbc"), rows))
    data["y"] = np.digitize(data.x.rank(pct=True) + data.z / 20, [0.4, 0.6, 0.85])
    assert np.isfinite(model("y ~ x + f", data, penalty="firth").tidy().std_error).all()


def test_a_model_that_is_not_identified_says_so():
    with pytest.raises(jo.ConvergenceError, match=r"not identified.*scale: f\[T.b\]"):
        jo.ordinal("y ~ f", DATA, nonparallel=True, scale="~ f")


@pytest.mark.parametrize("link", LINKS)
def test_linear_predictors_of_forty(link):
    fit = jo.ordinal("y ~ x", DATA, link=link)
    far = pd.DataFrame({"x": np.array([-40, 40]) / fit.params["x"], "y": [1, 4]})
    p = fit.predict(far).to_numpy()
    assert (p >= 0).all()
    assert_allclose(p.sum(1), 1)
    if link != "cauchit":
        assert_same_fit(fit.update(data=pd.concat([DATA, far])), fit, 1e-6)


@pytest.mark.parametrize("link", LINKS)
def test_a_level_with_one_row_in_a_million(link):
    counts = np.array([400_000, 1, 599_998, 1])
    fit = jo.ordinal("y ~ 1", table(counts), freq_weights="n", link=link)
    assert_allclose(fit.predict().iloc[0], counts / 1e6, rtol=1e-6)


def test_the_thinned_start_survives_sorted_rows_and_rare_levels():
    data = (
        datasets.synthetic(100_000)
        .round({"x": 1})
        .astype({"y": float})
        .sort_values(["y", "x"], ignore_index=True)
    )
    data.loc[[50_001], "y"], data.loc[[3, 40_003, 70_003, 99_004], "f"] = 2.5, "rare"
    counted = data.groupby(["y", "x", "f"], as_index=False).size()
    assert_same_fit(
        jo.ordinal("y ~ x + f", data), jo.ordinal("y ~ x + f", counted, freq_weights="size"), 1e-6
    )


@pytest.mark.parametrize("model", [jo.ordinal, jo.multinomial, jo.adjacent_category])
@pytest.mark.parametrize("outlier", [1e6, 1e9, 99_999_999_999, 1e15])
def test_an_extreme_outlier_is_not_separation_and_does_not_stop_the_climb(model, outlier):
    extreme = pd.concat([DATA, pd.DataFrame({"y": [4], "x": [outlier]})])
    assert_same_fit(model("y ~ x", extreme), model("y ~ x", DATA), 1e-6)


def test_a_family_that_does_not_sum_to_one_is_refused():
    family = jo.Family("slip", lambda y, eta: -(eta**2) - y, {"eta": jo.Linear(intercept=True)})
    with pytest.raises(jo.DataError, match="not to 1"):
        jo.fit(family, "y ~ x", DATA)


def test_a_family_that_cannot_be_traced_is_refused():
    family = jo.Family("branching", lambda y, eta: eta if y else -eta, {"eta": jo.Linear()})
    with pytest.raises(jo.DataError, match=r"jnp\.where"):
        jo.fit(family, "y ~ x", DATA)


def test_the_log_of_nothing_over_nothing_has_no_sign(tmp_path):
    counts = {"a": [30, 20, 25, 10], "b": [0, 0, 9, 7]}
    rows = [(g, y, n) for g, own in counts.items() for y, n in enumerate(own)]
    with pytest.warns(jo.FitWarning, match=r"Any value of '1: g\[T.b\]' then fits"):
        fit = jo.multinomial("y ~ g", pd.DataFrame(rows, columns=["g", "y", "n"]), freq_weights="n")
    fit.save(tmp_path / "fit.json")
    for one in (fit, jo.load(tmp_path / "fit.json")):
        np.testing.assert_array_equal(one.params.iloc[3:], [np.nan, np.inf, np.inf])
    limits = fit.tidy(interval="profile").loc[3, ["conf_low", "conf_high"]]
    assert limits.tolist() == [-np.inf, np.inf]
    assert "any value fits" in str(jo.explain(fit))


@pytest.mark.parametrize("robust", [False, True])
def test_brant_keeps_its_digits_beside_the_square_of_a_year(robust):
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"x": rng.integers(0, 6, 800)})
    data["y"] = np.digitize(0.3 * data.x + rng.logistic(size=800), [-0.5, 0.5, 1.5, 2.5])
    near, far = (
        jo.brant(jo.ordinal("y ~ x + I(x**2)", data.assign(x=data.x + origin), robust=robust))
        for origin in (0, 2000)
    )
    assert far.statistic["omnibus"] == pytest.approx(near.statistic["omnibus"], 1e-6)


@pytest.mark.parametrize("bound", [np.inf, 30.0])
def test_a_users_thresholds_absorb_a_remote_predictor_only_if_they_can(bound):
    def log_prob(y, cuts, eta):
        eta = eta.clip(-bound, bound)
        return LINKS["logit"].log_between(cuts[0] - eta, cuts[1] - eta)

    family = jo.Family("own", log_prob, {"cuts": jo.Thresholds(), "eta": jo.Linear()})
    data = datasets.synthetic()
    data = data.assign(x=data.x + (1e8 if bound == np.inf else 0))
    own, built_in = jo.fit(family, "y ~ x", data), jo.ordinal("y ~ x", data)
    assert_allclose(own.tidy().std_error, built_in.tidy().std_error, rtol=1e-8)
    declared = own.estimate.model.family.parameters["eta"].subtracted_from
    assert declared == ("cuts" if bound == np.inf else None)


def test_a_stereotype_term_is_tested_although_its_refit_runs_along_a_ridge():
    data = datasets.synthetic(90, 256)
    whole, without = (jo.stereotype(formula, data) for formula in ("y ~ x + z + f", "y ~ x + z"))
    assert_allclose(jo.term_tests(whole).statistic["f"], 2 * (whole.loglik - without.loglik), 1e-4)
