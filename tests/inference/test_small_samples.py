"""Single cases of corrected tests and intervals. Their rates are the calibration grid's."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import jaxord as jo
from jaxord.estimation.uncertainty.joint_tests import effective_count
from jaxord.inference.calibration.score_test import NullFit
from tests import datasets
from tests.checks import reference
from tests.models.test_groups import choose, panel

DATA = datasets.synthetic()
SPARSE = datasets.synthetic(100, levels=7)


@pytest.mark.filterwarnings("ignore::jaxord.FitWarning")
@pytest.mark.parametrize("options", [{}, {"cluster": "s"}, {"sampling_weights": "w"}])
def test_only_p_values_and_limits_differ_from_the_textbooks(options):
    fit = jo.ordinal("y ~ x + z + f", SPARSE, **options)
    textbook = fit.update(inference="asymptotic")
    assert fit.vcov.equals(textbook.vcov)
    for function in (jo.Fit.tidy, jo.effects, jo.cutpoint_fits, jo.term_tests):
        ours, theirs = function(fit), function(textbook)
        kept = [name for name in ("estimate", "std_error", "statistic") if name in ours]
        assert_allclose(ours[kept], theirs[kept])
    tests = jo.parallel_tests(fit)
    assert "small-sample" in tests.method["likelihood_ratio"]
    assert "corrected score test" in repr(tests)
    assert "small-sample" not in repr(jo.parallel_tests(textbook)) + repr(
        jo.goodness_of_fit(textbook)
    )


def test_a_scale_model_is_widened_only_while_its_scale_is_uncertain(tmp_path):
    fit = jo.ordinal("y ~ x + z", DATA[:80], scale="~ x")
    ours, textbook = fit.tidy(), fit.update(inference="asymptotic").tidy()
    assert (ours.method == "widened for the scale").all()
    assert (ours.conf_high > textbook.conf_high).all()
    fit.save(tmp_path / "fit.json")
    pd.testing.assert_frame_equal(jo.load(tmp_path / "fit.json").tidy(), ours)
    assert "method" not in fit.update(data=datasets.synthetic(3000)).tidy()


def test_plentiful_data_keep_the_textbooks():
    fit = jo.ordinal("poverty ~ age + gender + country", datasets.wvs())
    for function in (jo.Fit.tidy, jo.effects, jo.brant, jo.parallel_tests, jo.term_tests):
        assert "method" not in function(fit)
        assert function(fit).equals(function(fit.update(inference="asymptotic")))


def test_the_score_test_nears_pearsons_as_a_table_fills():
    counts = np.array([(3000, 2000, 1000), (2950, 1970, 1080)])
    fit = jo.multinomial("y ~ f", datasets.table(*counts), freq_weights="n")
    null = NullFit(fit.estimate.problem, fit.estimate.problem.cold_start())
    hypothesis = null.hypothesis(np.eye(4)[fit.estimate.model.layout.where(kind="coefficient")])
    assert_allclose(hypothesis.test().p_value, stats.chi2_contingency(counts).pvalue, rtol=5e-3)


@pytest.mark.filterwarnings("ignore:Quasi-separation")
@pytest.mark.parametrize(
    ("rows", "share"), [(1, 0.1), (2, 0.3), (3, 0.5), (4, 0.5), (4, 0.3), (8, 0.1)]
)
def test_the_exact_size_for_a_tiny_group_beside_a_large_one(rows, share):
    size = 0
    for events in range(rows + 1):
        data = datasets.table((10_000 * (1 - share), 10_000 * share), (rows - events, events))
        p_value = jo.term_tests(jo.ordinal("y ~ f", data.round(), freq_weights="n")).p_value.item()
        size += stats.binom.pmf(events, rows, share) * (p_value < 0.05)
    assert size < 0.075


def test_a_sandwichs_bias_and_degrees_of_freedom_against_their_closed_forms():
    """With 3 of 12 like clusters treated, the variance is a sum of two scaled χ² on 2 and 8 df."""
    data = pd.DataFrame({"g": np.arange(1200) // 100, "y": np.arange(1200) % 2})
    fit = jo.ordinal("y ~ t", data.assign(t=data.g < 3), cluster="g")
    correction = fit.estimate.corrector.each(np.eye(2)[:1])
    means = np.array([2 / 9, 8 / 81]) * 12 / 11
    assert_allclose(correction.inflation, (1 / 3 + 1 / 9) / means.sum())
    assert_allclose(correction.df, means.sum() ** 2 / (means**2 / [2, 8]).sum(), rtol=0.2)


def test_equal_design_effects_count_in_full():
    assert effective_count(3 * np.eye(5), None) == pytest.approx(5)
    assert effective_count(np.diag([1.0, 0, 0]), None) == 1


def test_corrections_survive_saving_and_pooling(tmp_path):
    fit = jo.ordinal("y ~ x + z + f", DATA.assign(f=DATA.f.mask(DATA.g > 3, "a")), cluster="g")
    assert fit.tidy().method[2] == "Satterthwaite t"
    assert "some estimates of f" in str(fit)
    fit.save(tmp_path / "model.json")
    assert_allclose(jo.load(tmp_path / "model.json").tidy().conf_low, fit.tidy().conf_low)
    assert_allclose(jo.pool([fit, fit]).tidy().conf_low[2:4], fit.tidy().conf_low[2:4])


def test_the_pooled_joint_test_against_mice():
    data = datasets.bfi().dropna(subset=["N1", "E1"]).head(900)
    row = np.arange(1, 901)
    lost = data.education.isna() | (row % 3 == 0)
    completed = (
        data.assign(education=data.education.mask(lost, row * k % 7 % 5 + 1)) for k in range(1, 6)
    )
    pooled = jo.pool(jo.ordinal("I(N1 > 3) ~ C(education) + age", one) for one in completed)
    expected = reference("answers")["d1"]
    assert_allclose(
        jo.term_tests(pooled).loc["C(education)", list(expected)].tolist(),
        list(expected.values()),
        rtol=1e-5,
    )


def test_pooled_willingness_to_pay_has_barnard_and_rubins_degrees_of_freedom():
    data, rng = panel(), np.random.default_rng(0)
    pooled = jo.pool(
        choose(data.assign(z=data.z * rng.lognormal(0, 0.3)), inference="asymptotic")
        for _ in range(3)
    )
    worth, row = jo.willingness_to_pay(pooled, "x", ["z"]).iloc[0], pooled.tidy().iloc[1]
    reach = [(one.conf_high - one.estimate) / one.std_error for one in (worth, row)]
    assert reach[1] > 3
    assert_allclose(*reach, rtol=0.1)


@pytest.mark.slow
def test_a_random_term_is_dropped_with_all_its_parameters():
    options = {"panel": "person", "draws": 100, "constants": False}
    fit = choose(panel(), random={"x": "normal", "z": "lognormal"}, **options)
    without = fit.update("y ~ x", random={"x": "normal"})
    tests = jo.term_tests(fit)
    assert_allclose(
        tests.loc["z", ["statistic", "df"]].tolist(),
        [2 * (fit.loglik - without.loglik), 2],
        rtol=1e-5,
    )
    rescaled = jo.term_tests(fit.update(data=panel().assign(z=panel().z / 10)))
    assert_allclose(rescaled.statistic, tests.statistic, rtol=1e-4)
    assert np.isnan(fit.tidy().p_value[1])


def test_one_null_predictor_of_a_stereotype_model_is_tested_as_in_the_multinomial():
    fit = jo.stereotype("y ~ w", datasets.synthetic(levels=5))
    test = jo.term_tests(fit).iloc[0]
    assert test.method == "largest root"
    assert_allclose(test.p_value, stats.chi2.sf(test.statistic, 4), rtol=0.1)


@pytest.mark.slow
def test_quadrature_points_rise_until_the_answer_settles():
    rng, group = np.random.default_rng(0), np.arange(1200) // 4
    x = rng.normal(size=1200)
    y = np.digitize(0.5 * x + rng.normal(0, 8, 300)[group] + rng.logistic(size=1200), [-1, 0, 1])
    fit = jo.ordinal("y ~ x", pd.DataFrame({"x": x, "y": y, "g": group}), random_intercept="g")
    assert_allclose(fit.params, fit.update(points=100).params, rtol=5e-3, atol=5e-3)
    assert fit.params.iloc[-1] - fit.update(points=11).params.iloc[-1] > 0.5


def test_table_one_in_a_report_allows_for_a_random_intercepts_groups(tmp_path):
    data = DATA.assign(between=DATA.groupby("g").y.transform("mean").rank(method="dense") % 3 == 0)
    jo.report(jo.ordinal("y ~ between", data, random_intercept="g"), tmp_path / "report.html")
    table = (tmp_path / "report.html").read_text("utf-8").split("<h2>Table 1")[1].split("<h2>")[0]
    clustered = jo.table_one(data, "y", ["between"], jo.SurveyDesign(psu="g")).p[1]
    assert clustered in table
    assert clustered != jo.table_one(data, "y", ["between"]).p[1]


@pytest.mark.filterwarnings("ignore:.*separated")
@pytest.mark.parametrize("seed", range(12))
def test_brant_gives_a_table_with_a_rare_level_and_an_outlier(seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        {"y": np.repeat([1, 2, 3, 4], [40, 40, 2, 38]), "x": rng.uniform(18, 80, 120)}
    )
    data.loc[rng.integers(120), "x"] = 999
    tests = jo.brant(jo.ordinal("y ~ I(x)", data))
    assert tests.p_value.between(0, 1).all()
    assert np.isfinite(tests.probability_shift).all()


@pytest.mark.slow
def test_brant_on_more_than_four_hundred_columns():
    rng = np.random.default_rng(0)
    data = (
        pd.DataFrame(rng.normal(size=(3000, 401)))
        .add_prefix("x")
        .assign(y=rng.integers(0, 3, 3000))
    )
    tests = jo.brant(jo.ordinal("y ~ " + " + ".join(data.columns[:-1]), data))
    assert tests.df.iloc[0] == 401
    assert tests.p_value.iloc[0] > 0.001
    assert (tests.p_value < 0.05).mean() < 0.09


@pytest.mark.filterwarnings("ignore:Quasi-separation")
def test_a_probability_estimated_at_zero_gets_no_interval_of_no_width():
    fit = jo.multinomial("y ~ f", datasets.table((30, 40, 30), (9, 0, 6)), freq_weights="n")
    table = jo.predictions(fit, at={"f": "b"})
    assert table.conf_high.isna().tolist() == [False, True, False]
    assert "exactly 0 or 1" in repr(table)


@pytest.mark.filterwarnings("ignore:Quasi-separation")
@pytest.mark.parametrize("model", [jo.ordinal, jo.multinomial])
def test_nothing_depends_on_where_an_infinite_estimate_stopped(model, tmp_path):
    fit = model("y ~ r", pd.DataFrame({"r": [0] * 30 + [1] * 4, "y": [1, 2, 3] * 10 + [3] * 4}))
    for table in (jo.effects(fit), jo.predictions(fit, others="typical")):
        assert table[["estimate", "conf_low"]].isna().all(axis=None)
        assert "infinite estimate" in repr(table)
    assert_allclose(
        jo.predictions(fit, at={"r": [0, 1]}).estimate, [1 / 3] * 3 + [0, 0, 1], atol=1e-6
    )
    fit.save(tmp_path / "model.json")
    with pytest.warns(jo.FitWarning, match="1 rows depends on how far"):
        p = jo.load(tmp_path / "model.json").predict(pd.DataFrame({"r": [0, 0.1, 1]}))
    assert p.isna().all(axis=1).tolist() == [False, True, False]
    assert "inf·r" in jo.explain(fit)


@pytest.mark.parametrize("formula", ["y ~ g", "y ~ g + x"])
def test_a_factor_that_is_also_the_cluster_is_not_found_to_matter(formula):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"g": np.repeat(list("abcdefghij"), 200), "x": rng.normal(size=2000)})
    for _ in range(5):
        data["y"] = rng.integers(1, 4, 2000)
        ordinal, nominal = (
            model(formula, data, cluster="g") for model in (jo.ordinal, jo.multinomial)
        )
        tables = [
            jo.brant(ordinal),
            jo.term_tests(ordinal),
            jo.term_tests(nominal),
            jo.term_tests(nominal, "wald"),
        ]
        assert all(table.p_value["g"] > 0.05 for table in tables)
    assert ordinal.tidy().p_value[:9].isna().all()
    assert "absorbs the residuals" in str(ordinal).replace("\n" + " " * 15, " ")


def test_a_design_with_no_variance_to_show_is_refused():
    with pytest.raises(jo.DataError, match="whole population"):
        jo.ordinal("y ~ x", DATA.assign(size=600), design=jo.SurveyDesign(fpc="size"))
    with pytest.raises(jo.DataError, match="one PSU"):
        jo.ordinal("y ~ x", DATA, design=jo.SurveyDesign(psu="s"), subset="s == 1")


def test_a_sparse_table_follows_a_finite_population():
    tables = (
        jo.table_one(
            SPARSE.assign(share=share), "y", ["n"], jo.SurveyDesign(fpc="share"), categorical=["n"]
        )
        for share in (0.01, 0.99)
    )
    assert [table.p[1] == "<0.001" for table in tables] == [False, True]


@pytest.mark.parametrize(
    "groups", [((100_000, 100_000, 3), (100, 100, 2)), ((10**6, 10**6, 10), (50, 50, 3))]
)
def test_a_few_events_where_none_were_expected_are_evidence(groups):
    data = datasets.table(*groups)
    assert jo.term_tests(jo.multinomial("y ~ f", data, freq_weights="n")).p_value.item() < 0.02
    assert float(jo.table_one(data, "y", ["f"], freq_weights="n").p[1].lstrip("<")) < 0.02


@pytest.mark.filterwarnings("ignore::jaxord.FitWarning")
def test_willingness_to_pay_is_unbounded_where_it_should_be():
    data, options = datasets.travel(), {"case": "individual", "alternative": "mode"}
    separated = jo.choice("choice ~ I(wait > 30) + gcost", data, **options)
    assert (
        jo.willingness_to_pay(separated, "gcost")
        .iloc[0]
        .drop("method", errors="ignore")
        .isna()
        .all()
    )
    vague = jo.choice(
        "choice ~ wait + gcost", data[data.individual <= 25], constants=False, **options
    )
    for fit in (vague, jo.bootstrap(vague, 50, seed=1)):
        assert jo.willingness_to_pay(fit, "gcost")[["conf_low", "conf_high"]].iloc[0].tolist() == [
            -np.inf,
            np.inf,
        ]


def test_a_large_variance_with_a_flat_likelihood_is_still_not_zero():
    rng, group = np.random.default_rng(1), np.arange(60) // 2
    y = np.digitize(rng.normal(0, 6, 30)[group] + rng.logistic(size=60), [-2, 2])
    fit = jo.ordinal("y ~ 1", pd.DataFrame({"y": y, "g": group}), random_intercept="g")
    assert fit.glance().sd_lr_p_value < 0.001
    assert fit.tidy().conf_low.iloc[-1] > 0


def test_few_groups_do_not_blind_a_joint_test_to_what_varies_within_them():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=150), "g": np.arange(150) % 3})
    data["y"] = np.digitize(data.x + rng.logistic(size=150), [-0.5, 0.5, 1.5])
    with warnings.catch_warnings(action="ignore", category=jo.FitWarning):
        fit = jo.ordinal("y ~ x + t", data.assign(t=data.g == 0), random_intercept="g")
    alone = fit.tidy().p_value[0]
    assert alone < fit.glance().lr_p_value < 100 * alone < 1e-3


def test_separated_replicates_have_no_mean_slope():
    rng = np.random.default_rng(2)
    data = pd.DataFrame({"x": rng.normal(size=30), "g": rng.choice(["a", "b"], 30, p=[0.8, 0.2])})
    fit = jo.ordinal("y ~ x + g", data.assign(y=2.5 * data.x + rng.logistic(size=30) > 0))
    with pytest.warns(jo.FitWarning, match="'x'.* is infinite"):
        resampled = jo.bootstrap(fit, 500, seed=1)
    slope = jo.effects(resampled, "x").iloc[-1]
    assert slope.std_error < 1.5 * jo.effects(fit, "x").std_error.iloc[-1]
    assert slope.conf_low > 0.01


@pytest.mark.slow
def test_like_groups_give_a_sandwich_nearly_all_their_degrees_of_freedom():
    data = datasets.synthetic(120).assign(g=np.arange(120) % 15)
    fit = jo.ordinal("y ~ x", data, random_intercept="g", robust=True)
    assert 10 < fit.estimate.corrector.each(np.eye(len(fit.params))).df[0] <= 14


def test_a_random_intercepts_sandwich_is_the_same_from_counts_and_in_any_order():
    data = datasets.synthetic(600).assign(
        t=lambda d: d.x > 0, g=lambda d: pd.qcut(d.z, 15, labels=False)
    )
    counted = data.value_counts(["y", "t", "g"]).reset_index()
    a, b = (
        jo.ordinal("y ~ t", rows, random_intercept="g", robust=True, **counts).tidy()
        for rows, counts in [(data, {}), (counted, {"freq_weights": "count"})]
    )
    assert set(a.method) != {"Wald"}
    assert_allclose(a.conf_high, b.conf_high, rtol=1e-3)


@pytest.mark.slow
def test_a_sandwich_never_narrows_the_interval_of_a_few_groups_deviation():
    rng, group = np.random.default_rng(0), np.arange(1600) % 8
    for _ in range(4):
        y = np.digitize(rng.normal(size=8)[group] + rng.logistic(size=1600), [-0.5, 1.2])
        fit = jo.ordinal("y ~ 1", pd.DataFrame({"y": y, "g": group}), random_intercept="g")
        plain, robust = (one.tidy().conf_high.iloc[-1] for one in (fit, fit.update(robust=True)))
        assert robust > plain * (1 - 1e-6)
