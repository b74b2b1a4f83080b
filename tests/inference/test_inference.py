"""Tests, intervals and diagnostics, against R and closed forms."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import jaxord as jo
from jaxord.inference.choice.omitted_level import OmittedLevel, WholeFit
from jaxord.inference.diagnostics.discrimination import rank_correlations
from tests import datasets
from tests.checks import reference

R = reference("inference")
DATA, FORMULA = datasets.synthetic(), "y ~ x + z + f"


@pytest.fixture(scope="module")
def poverty():
    return jo.ordinal("poverty ~ religion + degree + country + age + gender", datasets.wvs())


def test_term_tests_against_drop1(poverty):
    assert_allclose(jo.term_tests(poverty).statistic, R["drop1"], rtol=1e-6)
    assert list(jo.term_tests(poverty).df) == [1, 1, 3, 1, 1]
    assert_allclose(
        jo.term_tests(poverty, "wald").statistic["age"],
        poverty.tidy().set_index("term").statistic["age"] ** 2,
    )


def test_term_tests_respect_marginality(poverty):
    fit = poverty.update("poverty ~ country * age")
    assert_allclose(jo.term_tests(fit).statistic, R["type_two"], rtol=1e-6)
    rebased = fit.update("poverty ~ country * I(age - 40)", base={"country": "USA"})
    assert_allclose(
        jo.term_tests(fit, "wald").statistic, jo.term_tests(rebased, "wald").statistic, rtol=1e-6
    )


def test_profile_intervals_against_confint(poverty):
    assert_allclose(
        poverty.tidy(interval="profile")[["conf_low", "conf_high"]][:7], R["profile"], atol=1e-5
    )


def test_a_separated_parameter_has_a_one_sided_profile_interval():
    data = pd.DataFrame({"y": [0, 1, 1], "x": [0, 0, 1], "n": [10, 10, 8]})
    with pytest.warns(jo.FitWarning):
        fit = jo.ordinal("y ~ x", data, freq_weights="n")
    low, high = fit.tidy(interval="profile").loc[0, ["conf_low", "conf_high"]]
    held = jo.ordinal("y ~ 1", data.assign(o=low * data.x), freq_weights="n", offset="o")
    assert high == np.inf
    assert_allclose(2 * (fit.loglik - held.loglik), stats.chi2.ppf(0.95, 1), rtol=1e-4)


def test_parallel_tests(poverty):
    tests = jo.parallel_tests(poverty)
    assert list(tests.index) == [
        "brant",
        "score",
        "wald",
        "likelihood_ratio",
        "wolfe_gould",
        "multinomial",
    ]
    assert_allclose(tests.statistic["likelihood_ratio"], R["parallel_lr"], rtol=1e-7)
    assert_allclose(tests.statistic["wald"], R["parallel_wald"], rtol=1e-6)
    for model in (
        jo.adjacent_category(FORMULA, DATA),
        jo.continuation_ratio(FORMULA, DATA, against="lower"),
    ):
        assert list(jo.parallel_tests(model).index) == ["score", "wald", "likelihood_ratio"]
        assert list(jo.parallel_tests(model, by_term=True).df) == [8, 2, 2, 4]


def test_brants_sizes_are_those_of_the_refits(poverty):
    row, freed = jo.brant(poverty).loc["country"], poverty.update(nonparallel=["country"])
    before, after = (
        fit.predict().groupby(datasets.wvs().country).mean() for fit in (poverty, freed)
    )
    assert_allclose(row.probability_shift, (after - before).abs().max(axis=None), rtol=0.1)
    assert_allclose(
        row.probability_ratio, np.maximum(after / before, before / after).max(axis=None), rtol=0.1
    )
    ratios = (
        jo.cutpoint_fits(poverty, exponentiate=True)
        .query("variable == 'country'")
        .groupby("term")
        .estimate
    )
    widest = (ratios.max() / ratios.min()).idxmax()
    assert_allclose(row[["ratio_low", "ratio_high"]], [ratios.min()[widest], ratios.max()[widest]])


def test_cutpoint_fits_are_the_binary_fits():
    fit = jo.ordinal(FORMULA, DATA, link="cloglog", cluster="g", offset="w")
    table = jo.cutpoint_fits(fit).query("kind == 'coefficient'")
    for cut, binary in jo.binary_fits(fit).items():
        assert_allclose(
            table[table.level == cut][["estimate", "std_error", "p_value"]],
            binary.tidy()[["estimate", "std_error", "p_value"]][:4],
            rtol=1e-4,
        )
    alone = jo.cutpoint_fits(fit, adjusted=False).query("term == 'x'")
    assert_allclose(
        alone.estimate,
        jo.cutpoint_fits(fit.update("y ~ x")).query("term == 'x'").estimate,
        rtol=1e-7,
    )


def test_sandwiches_and_binary_diagnostics_against_glm():
    fit = jo.ordinal("I(poverty != 'Too Little') ~ age + gender", datasets.wvs())
    assert_allclose(fit.update(robust=True).tidy().std_error, R["robust"], rtol=1e-6)
    assert_allclose(fit.update(cluster="cluster").tidy().std_error, R["cluster"], rtol=1e-6)
    actual = pd.concat([jo.influence(fit), jo.residuals(fit)], axis=1).head(6)
    for name, expected in R["binary"].items():
        assert_allclose(actual[name], expected, rtol=1e-6)


def test_dfbetas_are_near_the_refits():
    fit = jo.multinomial(FORMULA, DATA)
    change = (fit.params - fit.update(data=DATA.drop(7)).params) / fit.tidy().std_error.to_numpy()
    assert_allclose(jo.influence(fit).filter(like="dfbeta").loc[7], change, atol=0.01)


@pytest.mark.parametrize(
    ("link", "latent"), [("logit", stats.logistic()), ("cloglog", stats.gumbel_l(np.euler_gamma))]
)
def test_residuals(link, latent):
    truth = jo.ordinal(FORMULA, DATA, link=link)
    fit = truth.update(data=(data := jo.simulate(truth, 5000, seed=1)))
    actual, p = jo.residuals(fit, seed=2), fit.predict().to_numpy()
    assert_allclose(
        actual.probability_scale,
        (p * np.sign(data.y.cat.codes.to_numpy()[:, None] - np.arange(4))).sum(1),
        atol=1e-12,
    )
    assert stats.kstest(actual.surrogate, latent.cdf).pvalue > 0.05


def test_goodness_of_fit_against_its_definitions(poverty):
    tests, names = (
        jo.goodness_of_fit(poverty),
        ["hosmer_lemeshow", "lipsitz", "pulkstenis_robinson"],
    )
    assert_allclose(tests.statistic[names], [R[name] for name in names], rtol=1e-6)
    assert list(tests.df[:2]) == [17, 9]
    table = jo.observed_expected(poverty)
    assert_allclose(
        ((table.observed - table.expected) ** 2 / table.expected).sum(), R["hosmer_lemeshow"]
    )


def test_the_deviance_of_repeated_patterns_is_against_the_saturated_model():
    fit = jo.ordinal("Sat ~ Infl + Type + Cont", datasets.housing(), freq_weights="Freq")
    saturated = jo.multinomial("Sat ~ Infl * Type * Cont", datasets.housing(), freq_weights="Freq")
    assert_allclose(
        jo.goodness_of_fit(fit).loc["deviance", ["statistic", "df"]],
        [2 * (saturated.loglik - fit.loglik), 40],
    )


@pytest.mark.parametrize(
    ("small", "large", "df"),
    [
        (lambda: jo.ordinal("y ~ x", DATA), lambda: jo.ordinal(FORMULA, DATA), 3),
        (lambda: jo.ordinal("y ~ x", DATA), lambda: jo.ordinal("y ~ bs(x, df=4)", DATA), 3),
        (
            lambda: jo.ordinal("y ~ s", DATA, thresholds="equidistant"),
            lambda: jo.ordinal("y ~ C(s)", DATA),
            4,
        ),
        (lambda: jo.ordinal(FORMULA, DATA), lambda: jo.ordinal(FORMULA, DATA, scale="~ f"), 2),
        (
            lambda: jo.ordinal(FORMULA, DATA),
            lambda: jo.ordinal(FORMULA, DATA, nonparallel=["f"], base={"f": "b"}),
            4,
        ),
        (
            lambda: jo.adjacent_category(FORMULA, DATA),
            lambda: jo.multinomial(FORMULA, DATA, reference=3),
            8,
        ),
        (lambda: jo.adjacent_category(FORMULA, DATA), lambda: jo.stereotype(FORMULA, DATA), 2),
        (lambda: jo.stereotype(FORMULA, DATA), lambda: jo.multinomial(FORMULA, DATA), 6),
    ],
)
def test_lr_test_of_nested_models(small, large, df):
    small, large = small(), large()
    statistic = 2 * (large.loglik - small.loglik)
    assert_allclose(jo.lr_test(large, small)[["statistic", "df"]], [[statistic, df]])
    textbook = jo.lr_test(large.update(inference="asymptotic"), small)
    assert_allclose(textbook.iloc[0], [statistic, df, stats.chi2.sf(statistic, df)])


def test_lr_test_and_compare_refuse_what_they_cannot_compare():
    fit = jo.ordinal("y ~ x", DATA)
    for other in (
        jo.multinomial(FORMULA, DATA),
        fit.update("y ~ z + f"),
        fit.update(FORMULA, link="probit"),
        fit.update(FORMULA, offset="w"),
        fit,
    ):
        with pytest.raises(jo.DataError, match=r"not nested.*parallel_tests"):
            jo.lr_test(fit, other)
    for function in (jo.lr_test, jo.compare):
        with pytest.raises(jo.DataError, match=r"subset=fit\.used"):
            function(
                fit.update(subset=DATA.index > 0), fit.update(FORMULA, subset=DATA.index < 599)
            )
        with pytest.raises(jo.DataError, match="same outcome"):
            function(fit, fit.update("n ~ x + z"))


def test_compare():
    fits = [jo.ordinal(FORMULA, DATA), jo.multinomial(FORMULA, DATA)]
    table = jo.compare(*fits)
    assert_allclose(table.aic, [-2 * fit.loglik + 2 * len(fit.params) for fit in fits])
    assert_allclose(table.bic, [-2 * fit.loglik + np.log(600) * len(fit.params) for fit in fits])


def test_typed_hypotheses():
    fit = jo.multinomial(FORMULA, DATA)
    rebased = fit.update(reference=2).tidy().set_index(["level", "term"]).loc[3, "x"]
    for text in ("`3: x` - `2: x`", "3: x - 2: x", "(2 * `3: x` - `2: x` * 2) / 2"):
        assert_allclose(
            jo.contrast(fit, text).iloc[0, :2], [rebased.estimate, rebased.std_error], rtol=1e-7
        )
    assert_allclose(jo.wald_test(fit, "`3: x` = `2: x`").statistic, rebased.statistic**2, rtol=1e-7)
    joint = jo.wald_test(fit, ["2: x = 3: x = 4: x = 0", "2: x == 0"]).iloc[0]
    assert_allclose(joint, jo.term_tests(fit, "wald").loc["x"])
    assert_allclose(
        jo.contrast(fit, "10 * `2: f[T.b]`", exponentiate=True).estimate,
        np.exp(10 * fit.params["2: f[T.b]"]),
    )
    merged = jo.wald_test(
        fit, [f"3: {term} = 4: {term}" for term in ("x", "z", "f[T.b]", "f[T.c]")]
    )
    assert_allclose(jo.merge_tests(fit).loc["3 & 4"], merged.iloc[0])
    for text, message in [
        ("`2: xx` = 0", "Did you mean"),
        ("2: x * 2: z", "not linear"),
        ("2: x = 0, 2: x = 1", "contradict"),
        ("__import__('os')", "not a label"),
    ]:
        with pytest.raises(jo.DataError, match=message):
            jo.wald_test(fit, text)


def test_exponentiate_names_its_measure():
    fit = jo.ordinal(FORMULA, DATA, link="cloglog")
    plain, ratios = fit.tidy(), fit.tidy(exponentiate=True)
    assert_allclose(
        ratios.loc[0, ["estimate", "conf_low"]].tolist(),
        np.exp(-plain.loc[0, ["estimate", "conf_high"]].astype(float)),
    )
    assert ratios.measure[0] == "hazard ratio"
    assert ratios.estimate.iloc[-1] == plain.estimate.iloc[-1]
    assert "hazard ratio above 1: towards 1" in str(fit)
    with pytest.raises(jo.DataError, match="exponentiate"):
        fit.update(link="probit").tidy(exponentiate=True)


def test_the_score_test_of_iia_is_hausmans_on_one_step_when_nothing_is_sparse():
    data = datasets.synthetic(300).eval("y = y % 3").assign(n=10**10)
    fit = jo.multinomial("y ~ x + z", data, freq_weights="n")
    x, p = np.c_[np.ones(300), data[["x", "z"]]], fit.predict().to_numpy()
    share = p[:, 1] / (p[:, 0] + p[:, 1])
    score = 1e10 * x.T @ ((data.y < 2) * (data.y - share))
    variance = np.linalg.inv(1e10 * x.T * (1 - p[:, 2]) * share * (1 - share) @ x)
    step, added = variance @ score, variance - fit.vcov.to_numpy()[::2, ::2]
    problem, free = fit.estimate.problem, fit.estimate.optimum.free
    test = OmittedLevel(problem, free, WholeFit(problem, free, fit.estimate), 2).added().test()
    assert_allclose([test.statistic, test.df], [step @ np.linalg.solve(added, step), 3], rtol=1e-4)


def test_iia_p_values_are_the_same_from_a_multinomial_and_from_its_long_form():
    data = datasets.synthetic(300).eval("y = y % 3")
    long = data.assign(case=range(300)).merge(pd.DataFrame({"option": [0, 1, 2]}), how="cross")
    long["chosen"] = long.y == long.option
    choice = jo.choice("chosen ~ 1", long, case="case", alternative="option", individual="~ x + z")
    a, b = (
        jo.iia_tests(fit, seed=1).loc["hausman_mcfadden"]
        for fit in (jo.multinomial("y ~ x + z", data), choice)
    )
    assert set(a.method) == {"small-sample score"}
    assert_allclose(a.p_value, b.p_value, rtol=1e-4)


def test_saturated_predictors_have_no_iia_test():
    tests = jo.iia_tests(jo.multinomial("y ~ f", datasets.synthetic(300)), seed=1)
    assert tests.p_value.isna().all()
    assert "saturated" in repr(tests)


def test_iia_tests_show_a_negative_statistic_without_a_textbook_p_value(poverty):
    tests = jo.iia_tests(jo.multinomial(FORMULA, DATA, inference="asymptotic"), seed=1)
    hausman = tests.loc["hausman_mcfadden"]
    assert (hausman.statistic < 0).any()
    assert hausman.p_value.isna().equals(hausman.statistic < 0)
    assert (tests.loc[["generalized_hausman", "small_hsiao"]].statistic > 0).all()
    assert "often disagree" in repr(tests)
    assert_allclose(
        jo.iia_tests(jo.multinomial(FORMULA, DATA, reference=3), seed=1).statistic,
        tests.statistic,
        rtol=1e-4,
    )


@given(st.integers(0, 10_000), st.integers(2, 40))
def test_rank_correlations_against_all_pairs(seed, levels):
    rng = np.random.default_rng(seed)
    score, y, weights = (
        rng.integers(0, 9, 60) / 7,
        rng.integers(0, levels, 60),
        rng.integers(1, 4, 60) * 1.0,
    )
    pairs, agree = (
        np.outer(weights, weights),
        np.sign(score[:, None] - score) * np.sign(y[:, None] - y),
    )
    actual = rank_correlations(score, y, weights)
    assert_allclose(
        actual["somers_d"], (pairs * agree).sum() / pairs[y[:, None] != y].sum(), atol=1e-12
    )
    assert_allclose(actual["gamma"], (pairs * agree).sum() / pairs[agree != 0].sum(), atol=1e-12)


def test_brier_score():
    fit = jo.multinomial(FORMULA, DATA)
    assert_allclose(
        fit.glance().brier, ((fit.predict() - np.eye(4)[DATA.y - 1]) ** 2).sum(axis=1).mean()
    )


def test_select_model(poverty):
    assert jo.select_model(FORMULA, datasets.synthetic(3000)).recommended == "proportional odds"
    assert jo.select_model(FORMULA, DATA, outcome="nominal").recommended == "multinomial"
    assert (
        jo.select_model(
            FORMULA, DATA, outcome="sequential", against="higher", alpha=0.001
        ).recommended
        == "continuation-ratio"
    )
    chosen = jo.select_model(poverty.formula, datasets.wvs())
    assert chosen.recommended == "partial proportional odds"
    assert "About Right|Too Much: country[T.USA]" in chosen.fit.params
    assert_allclose(chosen.fit.update().loglik, chosen.fit.loglik)
    assert {"generalized ordered logit", "adjacent-category", "stereotype"} <= chosen.fits.keys()
    assert "optimistic" in repr(chosen)


def test_a_violation_that_is_significant_but_tiny_is_tolerated():
    data = datasets.youth_tobacco().assign(n=lambda table: table.n * 100)
    chosen = jo.select_model("cool ~ gender", data, freq_weights="n")
    assert chosen.comparison.p_value.iloc[0] < 1e-6
    assert chosen.recommended == "proportional odds"
    assert (
        jo.select_model("cool ~ gender", data, freq_weights="n", tolerance=0.001).recommended
        != "proportional odds"
    )


def test_pooling_against_mice():
    data = datasets.bfi().dropna(subset="N1")
    filled = (
        data.assign(
            education=data.education.fillna(
                pd.Series(np.arange(1, len(data) + 1) * k % 5 + 1, data.index)
            )
        )
        for k in range(1, 6)
    )
    pooled = jo.pool(jo.ordinal("N1 ~ education + age", one) for one in filled)
    row, expected = pooled.tidy().iloc[0], R["pooled"]
    assert_allclose(
        [row.estimate, row.std_error], [expected["estimate"], expected["std_error"]], rtol=1e-6
    )
    assert_allclose(row.p_value, 2 * stats.t.sf(abs(row.statistic), expected["df"]), rtol=1e-5)
    assert_allclose(jo.wald_test(pooled, "education = 0").p_value, row.p_value)
    assert "Rubin" in str(pooled)
