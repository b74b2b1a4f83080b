"""What is said of the data does not depend on how they were coded.

Each property draws a model, a kind of errors and a sample that may be sparse, and compares every
function's answer. A new function of a fit adds a line to `answers`.
"""

from contextlib import suppress
from functools import partial

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import xlogy

import jaxord as jo
from tests import datasets

pytestmark = pytest.mark.filterwarnings("ignore::jaxord.FitWarning")

FORMULA = "y ~ x + z + f"
MODELS = {
    "logit": jo.ordinal,
    "partial": partial(jo.ordinal, nonparallel=["f"]),
    "continuation": partial(jo.continuation_ratio, against="higher"),
    "multinomial": jo.multinomial,
    "stereotype": jo.stereotype,
}
ERRORS = {
    "model": {},
    "robust": {"robust": True},
    "cluster": {"cluster": "g"},
    "weights": {"sampling_weights": "w"},
    "design": {"design": jo.SurveyDesign(weights="w", strata="s", psu="g")},
}
JOINT = ["statistic", "df", "p_value"]
NUMBERS = ["estimate", "std_error", "conf_low", "conf_high"]
few = settings(max_examples=settings().max_examples // 2)


@st.composite
def fits(draw, errors=tuple(ERRORS), rows=(90, 700)):
    data = datasets.synthetic(draw(st.sampled_from(rows)), draw(st.integers(0, 10_000)))
    model, kind = draw(st.sampled_from(list(MODELS))), draw(st.sampled_from(errors))
    try:
        fit = MODELS[model](FORMULA, data, **ERRORS[kind])
    except jo.ConvergenceError, jo.DataError:
        assume(False)
    assume(np.isfinite(fit.params).all())
    return fit, data


def answers(fit, groups=("a", "b", "c"), x=lambda value: value):
    """`groups` are the factor's levels as they are now named, and `x` converts that number."""
    unit = x(1) - x(0)
    functions = {
        "glance": lambda: fit.glance().drop(["iterations", "max_gradient"]),
        "predictions": lambda: jo.predictions(fit, at={"f": list(groups), "x": x(0.5)})[NUMBERS],
        "by": lambda: jo.predictions(fit, by="s", difference=True)[[*NUMBERS, "p_value"]],
        "slope": lambda: jo.effects(fit, "x")[NUMBERS] * unit,
        "step": lambda: jo.effects(fit, "x", step=unit, compare="ratio")[[*NUMBERS, "p_value"]],
        "term_tests": lambda: jo.term_tests(fit)[JOINT].sort_values(["df", "statistic"]),
        "wald": lambda: jo.term_tests(fit, "wald")[JOINT].sort_values(["df", "statistic"]),
        "lr_test": lambda: jo.lr_test(fit, fit.update("y ~ z", nonparallel=None, base=None))[JOINT],
        "brant": lambda: jo.brant(fit)[[*JOINT, "probability_shift"]].sort_values("statistic"),
        "parallel_tests": lambda: jo.parallel_tests(fit)[JOINT],
        "goodness_of_fit": lambda: jo.goodness_of_fit(fit)[JOINT],
        "merge_tests": lambda: jo.merge_tests(fit)[JOINT],
        "iia_tests": lambda: jo.iia_tests(fit, seed=1).drop("small_hsiao", level=0)[JOINT],
    }
    if fit.estimate.model.spec.name in ("multinomial", "stereotype"):
        functions["lr_test"] = lambda: jo.lr_test(fit, fit.update("y ~ z", base=None))[JOINT]
    results = {}
    for name, function in functions.items():
        with suppress(jo.DataError, jo.ConvergenceError):
            results[name] = np.asarray(function(), float)
    return results


def assert_same(one, other):
    assert one.keys() == other.keys()
    for name in one:
        assert_allclose(one[name], other[name], rtol=2e-3, atol=2e-5, err_msg=name)


@few
@given(fits(), st.sampled_from("bc"))
@pytest.mark.slow
def test_the_base_level(sample, base):
    fit, _ = sample
    other = fit.update(base={"f": base})
    assert_same(answers(fit), answers(other))
    old, new = (one.tidy().set_index("term").estimate for one in (fit, other))
    assert_allclose(new["f[T.a]"], -old[f"f[T.{base}]"], atol=1e-5)


@few
@given(fits(), st.permutations(["p", "Q", "10"]))
def test_the_names_and_order_of_a_factors_levels_and_of_the_rows(sample, names):
    fit, data = sample
    renamed = data.assign(f=data.f.map(dict(zip("abc", names, strict=True))))
    other = fit.update(data=renamed.sample(frac=1, random_state=0))
    assert_same(answers(fit), answers(other, names))
    assert_allclose(other.predict().sort_index(), fit.predict(), atol=1e-6)
    for function in (jo.influence, jo.residuals):
        assert_allclose(
            function(other).sort_index().iloc[:, 0], function(fit).iloc[:, 0], rtol=1e-3, atol=1e-6
        )


@few
@given(fits(), st.sampled_from([1e-4, 12.0, 1e5]), st.sampled_from([0, 3, 2000]))
def test_a_predictors_units_and_origin(sample, unit, origin):
    fit, data = sample

    def convert(value):
        return (value + origin) * unit

    other = fit.update(data=data.assign(x=convert(data.x)))
    assert_same(answers(fit), answers(other, x=convert))
    old, new = (one.tidy().query("variable == 'x'")[NUMBERS] for one in (fit, other))
    assert_allclose(new * unit, old, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("errors", ERRORS)
def test_a_scan_in_other_units_with_another_base_and_order_of_rows(errors):
    data = datasets.synthetic(700)
    changed = data.assign(z=(data.z + 2000) * 12, f=data.f.replace("a", "q")).iloc[::-1]
    one, other = (
        jo.scan(jo.ordinal("y ~ x", own, **ERRORS[errors]), ["z", "f"]) for own in (data, changed)
    )
    assert_allclose(one[["p_joint", "q_value"]], other[["p_joint", "q_value"]], rtol=1e-5)
    assert_allclose(one[NUMBERS][:1], 12 * other[NUMBERS][:1], rtol=1e-5)


@few
@given(fits(errors=("model", "robust", "cluster"), rows=(60, 400)))
def test_counts_against_repeated_rows(sample):
    fit, data = sample
    try:
        counted = fit.update(freq_weights="n")
    except jo.ConvergenceError:
        assume(False)
    repeated = fit.update(data=data.loc[data.index.repeat(data.n)])
    assert_same(answers(counted), answers(repeated))
    assert_allclose(counted.tidy()[NUMBERS], repeated.tidy()[NUMBERS], rtol=1e-4, atol=1e-6)


@few
@given(fits(), st.sampled_from([1e-4, 12.0]), st.sampled_from("bc"))
def test_a_function_of_a_slope_in_other_units_and_with_another_base(sample, unit, base):
    fit, data = sample
    other, slope = fit.update(data=data.assign(x=data.x * unit), base={"f": base}), fit.params.index
    slope = slope[fit.tidy().variable == "x"][-1]
    one, two = (
        jo.contrast(own, lambda p, step=step: jnp.exp(step * p[slope]))[NUMBERS]
        for own, step in [(fit, 1), (other, unit)]
    )
    assert_allclose(one, two, rtol=2e-3)


@given(st.sampled_from([1e-3, 50.0]), st.sampled_from([0, 2000]))
def test_a_study_in_other_units_and_from_another_origin(unit, origin):
    data = datasets.synthetic(200)
    pilots = (
        jo.ordinal("y ~ x + f", rows) for rows in (data, data.assign(x=(data.x + origin) * unit))
    )
    one, other = (jo.power(pilot, 200, runs=32, seed=1, alpha=0.3).power for pilot in pilots)
    assert_allclose(one, other)


@pytest.mark.parametrize("terms", ["scale(x) * f", "bs(z, df=5)", "poly(x, 2)", "center(z)"])
def test_transforms_learn_from_counts_as_from_repeated_rows(terms):
    data = datasets.synthetic(200)
    counted = jo.ordinal(f"y ~ {terms}", data, freq_weights="n")
    repeated = jo.ordinal(f"y ~ {terms}", data.loc[data.index.repeat(data.n)])
    assert_allclose(counted.params, repeated.params, atol=1e-6)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("options", [{}, {"sampling_weights": "w"}])
def test_the_order_of_rows_and_the_base_under_separation(seed, options):
    data = datasets.synthetic(100, seed)
    data["f"] = ["c"] * 4 + list(data.f[4:].replace("c", "a"))
    data.loc[:3, "y"] = [1, 2, 1, 2]
    p_values = []
    for order, base in enumerate("aabc"):
        rows = data.sample(frac=1, random_state=order)
        fit = jo.ordinal(FORMULA, rows, nonparallel=["f"], base={"f": base}, **options)
        p_values.append([*jo.term_tests(fit).p_value, *jo.goodness_of_fit(fit).p_value])
    assert_allclose(p_values[1:], p_values[:1] * 3, rtol=0.01)


def test_the_size_of_an_interactions_departure_has_no_base():
    data = datasets.synthetic(90, 4)
    one, other = (jo.brant(jo.ordinal("y ~ x * f", data, base={"f": base})) for base in "ac")
    sizes = ["probability_shift", "probability_ratio"]
    assert_allclose(one[sizes], other[sizes], rtol=1e-4)
    assert (one.probability_ratio < 2 * len(data)).all()


def test_aliasing_is_found_beside_a_calendar_year():
    data = datasets.synthetic(300).eval("year = 2015 + g % 6").eval("cell = year * 3 + (f == 'b')")
    fits = [jo.ordinal(f"y ~ {year} * f + C(cell)", data) for year in ("year", "center(year)")]
    assert len(fits[0].params) == len(fits[1].params)
    assert_allclose(fits[0].loglik, fits[1].loglik)


@few
@given(
    fits(),
    st.sampled_from(["f + z + x", "scale(x) + I(2 * z - 1) + f", "0 + f + center(x) + poly(z, 1)"]),
)
@pytest.mark.slow
def test_the_spelling_of_the_formula(sample, terms):
    fit, _ = sample
    assert_same(answers(fit), answers(fit.update(f"y ~ {terms}")))


@few
@given(fits(errors=("design",), rows=(3000,)))
def test_a_design_given_as_replicates_agrees_to_first_order(sample):
    fit, data = sample
    columns = {
        f"r{g}": data.w * (data.g != g) * np.where(data.s == g % 5, 6 / 5, 1) for g in range(30)
    }
    design = jo.SurveyDesign(
        weights="w", replicate_weights="r", method="jkn", replicate_scales=[5 / 6] * 30
    )
    other = fit.update(data=data.assign(**columns), design=design)
    assert other.estimate.df == fit.estimate.df
    for function in (jo.Fit.tidy, jo.effects, partial(jo.predictions, by="f")):
        assert_allclose(function(other).std_error, function(fit).std_error, rtol=0.1)
    assert_allclose(jo.term_tests(other).statistic, jo.term_tests(fit).statistic, rtol=0.1)


@given(fits(errors=("model",), rows=(60, 90)))
def test_no_likelihood_beats_the_saturated_one_and_the_null_is_that_of_no_predictors(sample):
    fit, data = sample
    data = data.assign(x=np.sign(data.x))
    counts = pd.crosstab([data.x, data.f], data.y).to_numpy()
    options = {"nonparallel": True} if fit.estimate.model.spec.name == "ordinal" else {}
    with suppress(jo.ConvergenceError):
        free = fit.update("y ~ x + f", data=data, **options)
        assert free.loglik <= xlogy(counts, counts / counts.sum(1, keepdims=True)).sum() + 1e-8
    assert_allclose(fit.glance().null_loglik, jo.ordinal("y ~ 1", data).loglik)


@given(fits(), st.sampled_from(["x + z + f", "x * f + np.log(z)", "x + I(x**2) + z + f"]))
def test_effects_equal_brute_force_from_predict(sample, terms):
    fit, data = sample
    with suppress(jo.ConvergenceError):
        fit = fit.update(f"y ~ {terms}")
    weights = data.w if fit.estimate.weighted else None

    def mean(**at):
        return np.average(fit.predict(data.assign(**at)), axis=0, weights=weights)

    slopes = [(mean(**{v: data[v] + 1e-6}) - mean(**{v: data[v] - 1e-6})) / 2e-6 for v in "xz"]
    expected = np.concatenate([*slopes, mean(f="b") - mean(f="a"), mean(f="c") - mean(f="a")])
    known = ~np.isnan(expected)  # moved rows may lie where free curves cross
    assert_allclose(jo.effects(fit, ["x", "z", "f"]).estimate[known], expected[known], atol=1e-6)
