"""What a term, a function or an option means is never guessed from its name."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats

import jaxord as jo
from jaxord.sklearn import OrdinalClassifier
from tests import datasets

DATA, WVS = datasets.synthetic(), datasets.wvs()


def change(fit, data, **moved):
    return (fit.predict(data.assign(**moved)) - fit.predict(data)).mean()


@pytest.mark.parametrize(
    "term",
    ["I(age >= 65)", "I(age // 10)", "age + I(age > 40.5)", "I(age * (age > 50.5))", "C(age > 30)"],
)
def test_a_number_that_enters_in_steps_gets_the_change_for_one_unit(term):
    fit = jo.ordinal(f"poverty ~ {term} + gender", WVS)
    table = jo.effects(fit, "age")
    assert set(table.contrast) == {"+1"}
    assert_allclose(table.estimate, change(fit, WVS, age=WVS.age + 1), atol=1e-12)


@pytest.mark.parametrize(
    "term", ["np.abs(x)", "np.maximum(x, 0)", "np.exp(3 * x)", "np.log(x + 4)"]
)
def test_a_kink_or_a_steep_curve_is_neither_a_step_nor_a_spline(term):
    fit = jo.ordinal(f"y ~ {term}", DATA)
    assert_allclose(jo.effects(fit).estimate, change(fit, DATA, x=DATA.x + 1e-7) / 1e-7, rtol=1e-3)
    far = DATA.assign(x=3.5)
    assert_allclose(
        jo.effects(fit, at={"x": 3.5}, step=1).estimate, change(fit, far, x=4.5), atol=1e-12
    )


def test_a_spline_has_no_effect_beyond_its_range():
    fit = jo.ordinal("poverty ~ bs(age, df=4)", WVS)
    for options in ({"at": {"age": 100}}, {"at": {"age": 90}, "step": 5}, {"step": 100}):
        with pytest.raises(jo.DataError, match="spline"):
            jo.effects(fit, **options)


def test_the_ratio_for_a_zero_one_predictor_is_between_its_values():
    fit = jo.ordinal("poverty ~ usa + age", WVS.assign(usa=1 * (WVS.country == "USA")))
    plain, factor = (
        jo.effects(one, "usa", compare="ratio") for one in (fit, fit.update(". ~ C(usa) + age"))
    )
    assert_allclose(plain[["estimate", "std_error"]], factor[["estimate", "std_error"]], rtol=1e-7)


def test_a_main_effect_says_whom_it_is_for():
    fit = jo.ordinal(
        "poverty ~ usa + age + I(usa * age)", WVS.assign(usa=1 * (WVS.country == "USA"))
    )
    assert "For each unit more of usa, where age is 0" in jo.explain(fit)
    assert "usa: its effect where age is 0." in jo.table(fit).notes
    assert "usa: its effect where age is 0" in str(fit)
    labels = jo.plot.forest(fit, ax=Figure().subplots()).get_yticklabels()
    assert labels[0].get_text() == "usa, where age is 0"
    assert "where age is 0" not in jo.explain(fit.update(". ~ usa + age + I(usa * (age - 40))"))


def test_a_splines_columns_are_not_ratios():
    fit = jo.ordinal("poverty ~ bs(age, df=3) + gender", WVS)
    ratios = fit.tidy(exponentiate=True)
    assert ratios.measure.notna().tolist()[:4] == [False, False, False, True]
    assert_allclose(ratios.estimate[:3], fit.params[:3])
    assert jo.table(fit, names=["a"]).a[:3].tolist() == ["part of a curve"] * 3
    assert f"{np.exp(fit.params.iloc[2]):.3f}" not in str(fit)
    assert_allclose(
        jo.plot.forest(fit, ax=Figure().subplots()).lines[0].get_xdata(), ratios.estimate[3]
    )


def test_a_function_named_sd_is_no_standard_deviation():
    def sd(column):
        return column / 2

    small = jo.ordinal("y ~ x", DATA)
    test = jo.lr_test(small, jo.ordinal("y ~ x + sd(z)", DATA)).iloc[0]
    assert_allclose(test.p_value, stats.chi2.sf(test.statistic, 1))


def test_a_shared_name_does_not_make_models_nested():
    grouped = jo.ordinal("y ~ x", DATA, random_intercept="g")
    other_rows = jo.ordinal("y ~ x + f", DATA.assign(x=DATA.w))
    for small, large in [
        (grouped, grouped.update("y ~ x + z", random_intercept="s")),
        (jo.ordinal("y ~ x", DATA), other_rows),
    ]:
        with pytest.raises(jo.DataError, match="not nested"):
            jo.lr_test(small, large)
    with pytest.raises(jo.DataError, match="same kind of standard errors"):
        jo.lr_test(jo.ordinal("y ~ x", DATA, cluster="g"), jo.ordinal("y ~ x + z", DATA))
    clustered, shuffled = jo.ordinal("y ~ x", DATA, cluster="g"), DATA.assign(g=np.sort(DATA.g))
    for data, errors in [(shuffled, {"cluster": "g"}), (DATA, {"robust": True})]:
        with pytest.raises(jo.DataError, match="the same clusters"):
            jo.lr_test(clustered, jo.ordinal("y ~ x + z", data, **errors))
    assert jo.lr_test(clustered, jo.ordinal("y ~ x + z", DATA.eval("h = -g"), cluster="h")).size


STRETCH = 1.0


def binomial(y, eta):
    ways = jnp.log(jnp.where((y == 0) | (y == 3), 1.0, 3.0))
    return (
        ways + y * jax.nn.log_sigmoid(STRETCH * eta) + (3 - y) * jax.nn.log_sigmoid(-STRETCH * eta)
    )


def binomial_fit(formula):
    return jo.fit(
        jo.Family("binomial", binomial, {"eta": jo.Linear(intercept=True)}), formula, DATA
    )


def test_a_users_null_model_is_their_own():
    fit, successes = binomial_fit("y ~ x"), DATA.y - 1
    null = stats.binom.logpmf(successes, 3, successes.mean() / 3).sum()
    assert_allclose(
        fit.glance()[["null_loglik", "lr_statistic", "lr_df"]], [null, 2 * (fit.loglik - null), 1]
    )


def test_a_family_is_what_its_function_computes_when_it_is_fitted(monkeypatch):
    before = binomial_fit("y ~ x")
    monkeypatch.setitem(globals(), "STRETCH", 2.0)
    after = binomial_fit("y ~ x")
    assert_allclose(after.params, before.params / 2)
    assert_allclose(before.predict(), after.predict())


def test_willingness_to_pay_is_in_the_prices_own_units():
    data = datasets.travel()
    fit = jo.choice("choice ~ wait + gcost", data, case="individual", alternative="mode")
    columns = ["estimate", "std_error", "conf_low", "conf_high"]
    for term in ("I(-gcost)", "I(gcost / 100)", "scale(gcost)"):
        for name in (term, "gcost"):
            worth = jo.willingness_to_pay(fit.update(f". ~ wait + {term}"), name, ["wait"])
            assert_allclose(
                worth[columns], jo.willingness_to_pay(fit, "gcost", ["wait"])[columns], rtol=1e-6
            )
    logged = fit.update(". ~ wait + np.log(gcost)")
    expected = -logged.params["wait"] / logged.params["np.log(gcost)"] * data.gcost.mean()
    assert_allclose(jo.willingness_to_pay(logged, "gcost", ["wait"]).estimate, expected, rtol=1e-6)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_the_classifier_keeps_an_ordered_categoricals_order(library):
    names = ["low", "medium", "high", "top"]
    y = pd.Series(pd.Categorical.from_codes(DATA.y - 1, names, ordered=True))
    y = y if library == "pandas" else pl.Series(list(y), dtype=pl.Enum(names))
    fitted = OrdinalClassifier(alpha=0).fit(DATA[["x"]], y)
    assert_allclose(fitted.coef_.item(), jo.ordinal("y ~ x", DATA).params["x"], rtol=1e-7)


@pytest.mark.parametrize(
    ("option", "value"),
    [("robust", "no"), ("robust", "HC3"), ("inference", "exact"), ("crossing", True)],
)
def test_a_value_that_an_option_does_not_have_is_refused(option, value):
    with pytest.raises(jo.DataError, match=f"{option} must be"):
        jo.ordinal("y ~ x", DATA, **{option: value})


def test_a_root_at_zero_has_no_derivative():
    data = DATA.assign(k=DATA.g % 4)
    fit = jo.ordinal("y ~ np.sqrt(k)", data)
    assert_allclose(jo.effects(fit).estimate, change(fit, data, k=data.k + 1), atol=1e-12)


def test_what_the_thresholds_structure_fixes_is_not_tested():
    fit = jo.ordinal("y ~ x", DATA, thresholds="equidistant")
    for function in (jo.contrast, jo.wald_test):
        with pytest.raises(jo.DataError, match="cannot vary"):
            function(fit, "`1|2` + `3|4` - 2 * `2|3`")
