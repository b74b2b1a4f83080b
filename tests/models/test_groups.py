"""Models whose units are cases or groups: choices, and random intercepts."""

from functools import cache, partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import jaxord as jo
from jaxord.engine.execution.devices import Placement
from jaxord.estimation.grouped import choice as packing
from jaxord.estimation.grouped import mixing
from tests import datasets
from tests.checks import assert_same_fit, reference

R = reference("choices")
travel = partial(jo.choice, case="individual", alternative="mode", reference="car")
NESTS = {"public": ["train", "bus"], "other": ["car", "air"]}


@cache
def panel(people=300, seed=0):
    """Choices among three, by people with a normal and a lognormal taste and 1 to 9 cases each."""
    rng = np.random.default_rng(seed)
    person = np.arange(people).repeat(rng.integers(1, 10, people)).repeat(3)
    data = pd.DataFrame(
        {
            "person": person,
            "case": np.arange(len(person)) // 3,
            "option": np.tile(list("abc"), len(person) // 3),
        }
    )
    data[["x", "z"]] = rng.normal(size=(len(data), 2))
    utility = (
        rng.normal(1, 0.8, people)[person] * data.x
        + rng.lognormal(-0.5, 0.5, people)[person] * data.z
        + rng.gumbel(size=len(data))
    )
    return data.assign(y=utility == utility.groupby(data.case).transform("max"), n=person % 3 + 1)


choose = partial(jo.choice, "y ~ x + z", case="case", alternative="option")
GROUPED = {
    "conditional": lambda data, **more: choose(data, **more),
    "nested": lambda data, **more: choose(
        data, nests={"one": ["a"], "two": ["b", "c"]}, constants=False, **more
    ),
    "mixed": lambda data, **more: choose(
        data,
        random={"x": "normal", "z": "lognormal"},
        panel="person",
        draws=100,
        constants=False,
        **more,
    ),
    "random_intercept": lambda data, **more: jo.ordinal(
        "y ~ x + z + f", data, random_intercept="g", **more
    ),
}


def grouped_data(name):
    return datasets.synthetic() if name == "random_intercept" else panel()


@cache
def fitted(name):
    return GROUPED[name](grouped_data(name))


@pytest.mark.filterwarnings("ignore:lambda")
@pytest.mark.parametrize("name", GROUPED)
class TestContract:
    @pytest.mark.slow
    def test_derivatives_are_those_of_the_value(self, name):
        estimate = fitted(name).estimate
        objective, free, one = (
            estimate.optimum.problem.objective(),
            estimate.optimum.free + 0.05,
            np.zeros(1, int),
        )
        _, gradient, information = objective(free[None], one, 2)
        steps = 1e-5 * np.eye(len(free))
        up, down = (objective(free + side * steps, one.repeat(len(free)), 2) for side in (1, -1))
        assert_allclose((up.value - down.value) / 2e-5, gradient[0], rtol=1e-6, atol=1e-6)
        assert_allclose(
            (down.gradient - up.gradient) / 2e-5, information.matrix[0], rtol=1e-6, atol=1e-6
        )

    def test_probabilities_sum_to_one(self, name):
        p = fitted(name).predict()
        assert_allclose(
            p.sum(axis=1) if name == "random_intercept" else p.groupby(panel().case).sum(), 1
        )

    def test_row_order_changes_nothing(self, name):
        assert_same_fit(
            GROUPED[name](grouped_data(name).sample(frac=1, random_state=0)), fitted(name), 1e-6
        )

    def test_units_change_nothing(self, name):
        data = grouped_data(name)
        assert_allclose(
            GROUPED[name](data.assign(x=data.x * 1e5 + 1e6)).loglik, fitted(name).loglik, rtol=1e-9
        )

    @pytest.mark.slow
    def test_the_bootstrap_is_near_the_sandwich(self, name):
        assert_allclose(
            jo.bootstrap(fitted(name), 100, seed=1).tidy().std_error[:2],
            fitted(name).update(robust=True).tidy().std_error[:2],
            rtol=0.25,
        )


def test_counts_equal_repeats():
    data = panel()
    copies = pd.concat(
        data[data.n > k].assign(case=lambda rows, k=k: rows.case * 3 + k) for k in range(3)
    )
    assert_same_fit(choose(data, freq_weights="n"), choose(copies))
    rows = datasets.synthetic()
    assert_same_fit(
        GROUPED["random_intercept"](rows, freq_weights="n"),
        GROUPED["random_intercept"](rows.loc[rows.index.repeat(rows.n)]),
        1e-6,
    )


@pytest.mark.slow
def test_block_size_changes_nothing(monkeypatch):
    expected = fitted("mixed")
    monkeypatch.setattr(mixing, "DRAWS_AT_ONCE", 30)
    monkeypatch.setattr(packing, "_BLOCK_VALUES", 1 << 14)
    assert_same_fit(GROUPED["mixed"](panel()), expected, 1e-6)


def assert_matches_mlogit(fit, expected, estimates, errors):
    def label(name):
        term, _, level = name.replace("(Intercept)", "Intercept").partition(":")
        return f"lambda({level})" if term == "iv" else f"{level}: {term}" if level else term

    table = fit.tidy().set_axis(fit.params.index).loc[list(map(label, expected["estimate"]))]
    assert_allclose(table.estimate, list(expected["estimate"].values()), atol=estimates)
    assert_allclose(fit.loglik, expected["loglik"], rtol=1e-9)
    if errors:
        assert_allclose(table.std_error, list(expected["std_error"].values()), rtol=errors)


def test_conditional_logit_against_mlogit():
    data = datasets.travel()
    fit = travel("choice ~ wait + gcost", data, individual="~ income")
    assert_matches_mlogit(fit, R["conditional"], 1e-6, 1e-5)
    dearer = data.assign(gcost=data.gcost * np.where(data["mode"] == "air", 1.2, 1))
    assert_allclose(
        jo.shares(fit, dearer).estimate,
        [R["shares_dearer_air"][level] for level in fit.levels],
        rtol=1e-6,
    )
    number = data["mode"].map({"air": 1, "bus": 2, "car": 3, "train": 4})
    assert_matches_mlogit(
        travel(
            "choice ~ wait + gcost",
            data[(data.choice == "yes") | ((data.individual + number) % 5 > 0)],
        ),
        R["ragged"],
        1e-6,
        1e-5,
    )


def test_nested_logit_against_mlogit():
    with pytest.warns(jo.FitWarning, match=r"lambda\(other\) is .* outside \(0, 1\]"):
        fit = travel("choice ~ wait + gcost", datasets.travel(), nests=NESTS)
    assert_matches_mlogit(
        fit, R["nested"], 1e-4, None
    )  # mlogit uses BFGS, and outer-product errors
    test = jo.lr_test(fit, fit.update(nests=None)).iloc[0]
    assert_allclose(fit.glance()[["nest_lr_statistic", "nest_lr_df"]], [test.statistic, 2])


@pytest.mark.filterwarnings("ignore:lambda")
@pytest.mark.parametrize(("name", "value"), [("nested", 1), ("normal", 0)])
def test_nests_of_one_and_no_spread_are_conditional_logit(name, value):
    plain = choose(panel(), constants=False)
    estimate = (
        fitted(name) if name == "nested" else plain.update(random={"x": "normal"}, draws=20)
    ).estimate
    full = estimate.model.layout.full(np.r_[plain.params, value])
    assert_allclose(
        estimate.optimum.problem.likelihood(full[None], np.zeros(1, int), 2).value, plain.loglik
    )


def test_individual_predictors_alone_are_the_multinomial_model():
    wide = datasets.synthetic()
    long = wide.reset_index(names="case").merge(pd.DataFrame({"option": [1, 2, 3, 4]}), how="cross")
    design = jo.SurveyDesign(weights="w", strata="s", psu="g")
    fit, expected = (
        jo.choice(
            "I(y == option) ~ 1",
            long,
            case="case",
            alternative="option",
            individual="~ x + f",
            design=design,
        ),
        jo.multinomial("y ~ x + f", wide, design=design),
    )
    assert list(fit.params.index) == list(expected.params.index)
    assert_same_fit(fit, expected)
    for function in (jo.effects, partial(jo.predictions, by="f")):
        assert_allclose(
            function(fit)[["estimate", "std_error"]],
            function(expected)[["estimate", "std_error"]],
            rtol=1e-5,
        )
    plain = [jo.iia_tests(one.update(design=None), seed=1).statistic for one in (fit, expected)]
    assert_allclose(*plain, rtol=1e-3)


@pytest.mark.slow
def test_mixed_logit_recovers_the_truth():
    table = GROUPED["mixed"](panel(2500, 1)).tidy()
    assert (np.abs(table.estimate - [1, -0.5, 0.8, 0.5]) < 3.5 * table.std_error).all()


@pytest.mark.parametrize(
    ("name", "distribution"),
    [
        ("normal", stats.norm()),
        ("uniform", stats.uniform(-(3**0.5), 12**0.5)),
        ("triangular", stats.triang(0.5, -(6**0.5), 24**0.5)),
    ],
)
@pytest.mark.slow
def test_simulated_probabilities_are_near_the_integral(name, distribution):
    fit = jo.choice(
        "y ~ x",
        panel(),
        case="case",
        alternative="option",
        constants=False,
        random={"x": name},
        panel="person",
        draws=512,
    )
    (mean, sd), case = fit.params, panel().head(3)
    assert_allclose(
        fit.predict(case).iloc[0],
        distribution.expect(lambda u: special.softmax((mean + sd * u) * case.x)[0]),
        atol=1e-3,
    )


@pytest.mark.slow
def test_correlated_coefficients():
    independent = fitted("mixed")
    fit = independent.update(correlated=True)
    assert list(fit.params.index[2:]) == ["chol(x, x)", "chol(z, x)", "chol(z, z)"]
    assert jo.lr_test(independent, fit).df.item() == 1
    assert "r(x)" in str(fit)


def test_elasticities_effects_and_willingness_to_pay():
    data = datasets.travel()
    fit = travel("choice ~ wait + gcost", data)
    p, air, slope = fit.predict(), data["mode"] == "air", fit.params["gcost"]
    own = jo.elasticities(fit, "gcost").query("changed == 'air' and level == 'air'").estimate.item()
    assert_allclose(own, np.average((slope * data.gcost * (1 - p))[air], weights=p[air]), rtol=1e-6)
    assert_allclose(
        jo.effects(fit, "gcost").estimate[0], (slope * p * (1 - p))[air].mean(), rtol=1e-6
    )
    worth, gradient = (
        jo.willingness_to_pay(fit, "gcost").loc["wait"],
        np.array([-1 / slope, fit.params["wait"] / slope**2]),
    )
    assert_allclose(
        worth[["estimate", "std_error"]],
        [-fit.params["wait"] / slope, np.sqrt(gradient @ fit.vcov.iloc[:2, :2] @ gradient)],
    )


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (
            lambda d: d.assign(choice=d.choice.mask(d.individual == 7, "no")),
            {},
            "case 7 has no choice",
        ),
        (lambda d: d.assign(choice=d.choice.mask(d.index == 0, "yes")), {}, "case 1 has 2 choices"),
        (lambda d: pd.concat([d, d.loc[[5]]]), {}, "case 2 lists the alternative 'train' twice"),
        (lambda d: d.assign(gcost=d.income), {}, "'gcost' never varies within a case.*individual="),
        (lambda d: d, {"individual": "~ vcost"}, "'vcost' must be the same"),
        (lambda d: d, {"sampling_weights": "vcost"}, "'vcost' must be the same"),
        (
            lambda d: d,
            {"nests": {"a": ["air", "bus"], "b": ["bus", "car", "train"]}},
            "overlap: 'bus'",
        ),
        (lambda d: d, {"nests": {"a": ["air"], "b": ["car", "train"]}}, "leave out 'bus'"),
        (lambda d: d, {"random": {"gcost": "lognormal"}}, r"I\(-gcost\)"),
        (lambda d: d, {"panel": "size"}, "needs random="),
    ],
)
def test_faulty_choices(change, options, message):
    with pytest.raises(jo.DataError, match=message):
        travel("choice ~ wait + gcost", change(datasets.travel()), **options)


def test_a_missing_value_drops_the_whole_case():
    data = datasets.travel()
    fit = travel("choice ~ wait + gcost", data.assign(wait=data.wait.mask(data.index == 1)))
    assert_same_fit(fit, travel("choice ~ wait + gcost", data[data.individual > 1]))
    assert fit.nobs == 209
    assert fit.predict().isna().sum() == 4


def test_population_averaged_and_conditional_predictions():
    fit, row = fitted("random_intercept"), datasets.synthetic().head(1)
    gap, sd = fit.params["1|2"] - fit.predict(row, "linear").item(), fit.params["sd(Intercept)"]
    assert_allclose(
        fit.predict(row).iloc[0, 0],
        integrate.quad(lambda u: special.expit(gap - sd * u) * stats.norm.pdf(u), -9, 9)[0],
    )
    assert_allclose(fit.predict(row, conditional=True).iloc[0, 0], special.expit(gap))
    assert "Population-averaged" in repr(fit.predict(row))
    assert "Conditional" in repr(fit.predict(row, conditional=True))
    assert_allclose(fit.glance().icc, sd**2 / (sd**2 + np.pi**2 / 3))


def test_the_test_of_a_variance_uses_the_boundary_distribution():
    fit = fitted("random_intercept")
    test = jo.lr_test(fit, fit.update(random_intercept=None)).iloc[0]
    assert_allclose(
        [test.p_value, fit.glance().sd_lr_p_value], stats.chi2.sf(test.statistic, 1) / 2
    )


def test_a_variance_at_zero_is_reported_as_such():
    data = datasets.synthetic().sort_values(["y", "x"]).assign(g=np.arange(600) % 30)
    with pytest.warns(jo.FitWarning, match="variance is at zero"):
        fit = GROUPED["random_intercept"](data)
    assert fit.tidy().estimate.iloc[-1] == 0
    assert fit.glance().sd_lr_p_value == 1
    assert_allclose(fit.params[:-1], jo.ordinal("y ~ x + z + f", data).params, atol=1e-7)


def test_a_likelihood_ratio_does_not_compare_two_quadratures():
    large = jo.ordinal("rating ~ temp + contact", datasets.wine(), random_intercept="judge")
    alike, rough = (large.update("rating ~ temp", points=points) for points in (None, 1))
    assert_allclose(jo.lr_test(rough, large).statistic, jo.lr_test(alike, large).statistic, 1e-7)


@pytest.mark.parametrize(
    "options",
    [
        {"penalty": "firth"},
        {"random_intercept": "g", "points": 11},
        {"random_intercept": "g", "points": 11, "robust": True},
    ],
)
@pytest.mark.slow
def test_a_batch_of_cutpoints_equals_the_fits_one_at_a_time(options):
    data = datasets.synthetic(levels=3)
    data["y"] = np.clip(data.y + (data.g % 3 == 0), 1, 3) - (data.g % 3 == 1) * (data.y > 1)
    fit = jo.ordinal("y ~ x + z + f", data, **options)
    table = jo.cutpoint_fits(fit).query("kind == 'coefficient'")
    for cutpoint, alone in jo.binary_fits(fit).items():
        columns = ["estimate", "std_error", "conf_low"]
        expected = alone.tidy().query("kind == 'coefficient'")[columns]
        assert_allclose(table[table.level == cutpoint][columns], expected, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("options", [{"penalty": "firth"}, {"random_intercept": "judge"}])
@pytest.mark.slow
def test_replicates_are_the_same_in_batches_of_any_size(options, monkeypatch):
    fit = jo.ordinal(
        "rating ~ temp", datasets.wine().assign(rating=lambda d: d.rating.clip(2, 4)), **options
    )
    alone = jo.bootstrap(fit, 5, seed=1).replicates
    monkeypatch.setattr(Placement, "batch_size", lambda *_, **__: 2)
    assert_allclose(jo.bootstrap(fit, 5, seed=1).replicates, alone, atol=1e-7)
