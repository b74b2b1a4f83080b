"""A scale on the calendar year is the same model as one on the years since any other."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxord as jo
from tests import datasets

pytestmark = pytest.mark.filterwarnings("ignore:The scale's")


def by_year(growth):
    """The latent outcome's spread grows by `growth` a year."""
    data, rng = datasets.synthetic(400), np.random.default_rng(1)
    since = rng.integers(0, 20, len(data))
    index = data.x + rng.normal(size=30)[data.g]
    latent = index + np.exp(growth * (since - 10)) * rng.logistic(size=len(data))
    return data.assign(y=np.digitize(latent, [-1, 0, 1]), since=since, year=2000 + since, zero=0.0)


@pytest.mark.parametrize(
    ("growth", "options"),
    [(0.05, {}), (-0.05, {"offset": "zero"}), (0.05, {"random_intercept": "g"})],
)
@pytest.mark.slow(but=["options0"])
def test_a_scale_on_the_calendar_year_is_the_centred_model(growth, options):
    data = by_year(growth)
    near = jo.ordinal("y ~ x", data, scale="~ since", **options)
    with pytest.warns(jo.FitWarning, match="lies far from zero"):
        far = jo.ordinal("y ~ x", data, scale="~ year", **options)
    slope = near.params.iloc[1]
    factors = np.where(near.tidy().kind == "scale", 1, np.exp(2000 * slope))
    assert_allclose(far.params, near.params * factors, rtol=1e-5)
    assert_allclose(far.predict(data), near.predict(data), atol=1e-7)
    for result, column in [(jo.term_tests, "statistic"), (jo.effects, "std_error")]:
        assert_allclose(result(far)[column], result(near)[column], rtol=1e-4)
    if not options:
        draws = [jo.bootstrap(fit, 20, seed=1).replicates.iloc[:, 1] for fit in (far, near)]
        assert_allclose(*draws, atol=1e-5)


def test_a_remote_scale_can_hide_an_offset_that_does_not_belong():
    data = by_year(0.05)
    hidden = jo.ordinal("y ~ x", data, scale="~ year", offset="z")
    assert_allclose(hidden.loglik, jo.ordinal("y ~ x", data, scale="~ since").loglik)
    x = {"main": data[["x"]].to_numpy(), "scale": data[["year"]].to_numpy()}
    with jax.enable_x64(True):
        solution = jo.core.fit(jo.core.Ordinal(4), x, data.y.to_numpy(), offset=data.z.to_numpy())
    assert_allclose(solution.params, hidden.params, rtol=1e-6)


def near_and_far(data, **options):
    """The first has the year measured from the median, where the second's tests are made."""
    data = data.assign(since=data.year - np.sort(data.year)[(len(data) - 1) // 2])
    return [jo.ordinal("y ~ x + z", data, scale=f"~ {z}", **options) for z in ("since", "year")]


@pytest.mark.parametrize(("growth", "options"), [(0.05, {}), (-0.05, {"cluster": "g"})])
@pytest.mark.slow(but=["options0"])
def test_tests_do_not_depend_on_the_origin_of_the_year(growth, options):
    near, far = near_and_far(by_year(growth), **options)
    for result in [
        lambda fit: fit.tidy()[["statistic", "p_value"]],
        lambda fit: jo.term_tests(fit, test="wald")[["statistic", "p_value"]],
        lambda fit: jo.term_tests(fit)[["statistic", "p_value"]],
        lambda fit: jo.wald_test(fit, "x = z")[["statistic", "p_value"]],
        lambda fit: jo.parallel_tests(fit)[["statistic", "p_value"]],
        lambda fit: jo.parallel_tests(fit, by_term=True)[["p_value", "probability_shift"]],
        lambda fit: jo.contrast(fit, lambda p: p["z"] / p["x"])[["conf_low", "conf_high"]],
        lambda fit: jo.effects(jo.bootstrap(fit, 20, seed=1), "x").std_error,
        lambda fit: jo.residuals(fit, seed=1),
        lambda fit: jo.influence(fit).abs().max(),
        lambda fit: jo.goodness_of_fit(fit).p_value,
    ]:
        assert_allclose(result(far), result(near), rtol=2e-3, atol=1e-30)


@pytest.mark.parametrize("growth", [0.05, -0.05])
def test_a_remote_slope_is_rejected_just_at_its_limits(growth):
    far = near_and_far(by_year(growth))[1]
    for limit in far.tidy().loc[0, ["conf_low", "conf_high"]]:
        assert jo.wald_test(far, f"x = {limit:.12e}").p_value.item() == pytest.approx(0.05, 1e-3)
        assert jo.contrast(far, f"x - {limit:.12e}").p_value.item() == pytest.approx(0.05, 1e-3)
    textbook = far.update(inference="asymptotic").tidy()
    assert_allclose(textbook.statistic, textbook.estimate / textbook.std_error)


def test_fits_on_the_year_are_pooled_as_centred_ones_are():
    data = by_year(0.05)
    imputed = [data.assign(x=data.x + np.random.default_rng(k).normal(0, 0.3, 400)) for k in (1, 2)]
    near, far = map(jo.pool, zip(*map(near_and_far, imputed), strict=True))
    data["since"] = data.year - np.sort(data.year)[199]
    assert_allclose(far.predict(data), near.predict(data), atol=1e-7)
    assert_allclose(far.tidy().p_value, near.tidy().p_value, rtol=1e-4)


@pytest.mark.slow
def test_a_tiny_remote_random_intercept_is_not_taken_for_none():
    near, far = near_and_far(by_year(-0.05), random_intercept="g")
    assert far.glance().sd_lr_statistic == pytest.approx(near.glance().sd_lr_statistic)
    ratios = [jo.group_effects(fit).conf_high / fit.params.iloc[-1] for fit in (far, near)]
    assert_allclose(*ratios, atol=1e-3)


def test_the_core_takes_thresholds_of_any_size():
    data = by_year(0.05)
    far = near_and_far(data)[1]
    x = {"main": data[["x", "z"]].to_numpy(), "scale": data[["year"]].to_numpy()}
    with jax.enable_x64(True):
        p = jo.core.probabilities(jo.core.Ordinal(4), far.params.to_numpy(), x)
    assert_allclose(p, far.predict(data), atol=1e-9)


def test_replicates_that_are_extreme_or_lose_a_level_are_those_of_the_centred_model():
    data = by_year(-0.1)[:150]
    data.loc[data.index[data.y == 1][1:], "y"] = 2
    near, far = (jo.bootstrap(fit, 60, seed=1) for fit in near_and_far(data))
    assert (far.replicates.iloc[:, 2] < -0.15).any()
    assert_allclose(far.replicates.iloc[:, 2], near.replicates.iloc[:, 2], atol=1e-5)
    assert_allclose(far.tidy().p_value, near.tidy().p_value, rtol=2e-3)


def test_corrections_and_replicate_weights_do_not_depend_on_the_origin(tmp_path):
    data = by_year(-0.05).assign(few=lambda d: d.g.clip(upper=7))
    near, far = near_and_far(data, cluster="few")
    assert "Satterthwaite" in far.tidy().method[0]
    far.save(tmp_path / "far.json")
    assert_allclose(jo.load(tmp_path / "far.json").tidy().p_value, near.tidy().p_value, rtol=1e-5)
    other = near_and_far(data.assign(x=data.x + 0.5 * np.cos(data.index)), cluster="few")
    pooled = [jo.pool(pair).tidy().p_value for pair in zip((near, far), other, strict=True)]
    assert_allclose(*pooled, rtol=1e-4)
    left_out = {f"r{k}": (data.few != k) * 8 / 7 for k in range(8)}
    design = jo.SurveyDesign(weights="one", replicate_weights=list(left_out), method="jk1")
    near, far = near_and_far(data.assign(one=1.0, **left_out), design=design)
    assert_allclose(far.tidy().p_value, near.tidy().p_value, rtol=1e-4)
