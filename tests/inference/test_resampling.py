"""The bootstrap and simulation studies."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import jaxord as jo
from jaxord.engine.execution import drawing
from jaxord.estimation.refits import replicates
from tests import datasets
from tests.row_models import MODELS

DATA, FORMULA = datasets.synthetic(), "y ~ x + z + f"


def numpys_counts(seed, replicates, rows):
    """How often each row is drawn, by NumPy's own stream."""
    picks = (np.random.default_rng(seed).random((replicates, rows)) * rows).astype(int)
    return np.array([np.bincount(own, minlength=rows) for own in picks])


@pytest.mark.parametrize("name", ["logit", "partial", "scale", "multinomial", "stereotype"])
def test_batched_replicates_equal_refits_one_at_a_time(name):
    fit = MODELS[name](FORMULA, DATA)
    batch = jo.bootstrap(fit, 70, seed=5).replicates
    counts = numpys_counts(5, 70, 600)
    for k in (0, 33, 69):
        assert_allclose(
            batch.loc[k],
            fit.update(data=DATA.assign(n=counts[k]), freq_weights="n").params,
            atol=1e-7,
        )


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"freq_weights": "n"},
        {"cluster": "g"},
        {"design": jo.SurveyDesign(weights="w", strata="s", psu="g")},
        {"sampling_weights": "w"},
    ],
)
def test_bootstrap_errors_are_near_the_analytic_ones(options):
    fit = jo.ordinal(FORMULA, DATA, **options)
    assert_allclose(
        jo.bootstrap(fit, 1500, seed=1).tidy().std_error, fit.tidy().std_error, rtol=0.12
    )


@pytest.mark.parametrize("how", [{}, {"parametric": True}, {"strata": "gender"}])
def test_counts_resample_individuals(how):
    fit = jo.ordinal("cool ~ gender", datasets.youth_tobacco(), freq_weights="n")
    assert_allclose(
        jo.bootstrap(fit, 2000, seed=1, **how).tidy().std_error, fit.tidy().std_error, rtol=0.06
    )


@pytest.mark.parametrize("parametric", [False, True])
def test_a_seed_gives_the_same_draws_whatever_the_batches(monkeypatch, parametric):
    fit = jo.ordinal(FORMULA, DATA)
    expected = jo.bootstrap(fit, 100, seed=2, parametric=parametric).replicates
    monkeypatch.setattr(replicates, "BATCH_VALUES", 7 * 600)
    monkeypatch.setattr(drawing, "_VALUES_AT_ONCE", 2000)
    assert_allclose(
        jo.bootstrap(fit, 80, seed=2, parametric=parametric).replicates, expected[:80], atol=1e-7
    )


def test_replicates_that_separate_count_at_infinity():
    data = datasets.table((50, 50), (1, 19))
    with pytest.warns(jo.FitWarning, match=r"'f\[T.b\]' is infinite.*no standard error"):
        fit = jo.bootstrap(jo.ordinal("y ~ f", data, freq_weights="n"), 2000, seed=1)
    row, drawn = fit.tidy().iloc[0], fit.replicates["f[T.b]"]
    assert len(drawn) == 2000
    assert_allclose(np.isposinf(drawn).mean(), (1 - 1 / 120) ** 120, atol=0.035)
    assert (np.isnan(row.std_error), row.conf_high, row.method) == (
        True,
        np.inf,
        "bootstrap percentile",
    )
    # One event carries the estimate, so the percentile is too high, and is widened.
    exact = stats.contingency.odds_ratio([[19, 1], [50, 50]]).confidence_interval().low
    assert 0.7 < row.conf_low < np.log(exact) < np.sort(drawn)[50]
    with pytest.warns(jo.FitWarning):
        plain = jo.bootstrap(fit.update(inference="asymptotic"), 2000, seed=1).tidy()
    assert_allclose(plain.conf_low[0], np.sort(drawn)[50], atol=0.02)
    assert row.p_value < 0.01
    assert fit.vcov.iloc[0].isna().all()
    assert jo.contrast(fit, "-`f[T.b]`").conf_low.item() == -np.inf
    assert_allclose(jo.predictions(fit, at={"f": "b"}).conf_high[1], 1, atol=1e-6)


@pytest.mark.parametrize(
    ("model", "levels"),
    [(jo.ordinal, 65), (jo.ordinal, 200), (jo.multinomial, 5), (jo.adjacent_category, 5)],
)
@pytest.mark.filterwarnings("ignore:.*a level is lost")
def test_a_replicate_that_loses_a_level_has_the_slopes_of_the_rest(model, levels):
    data = DATA.head(200).copy()
    ranks = (data.y + data.w).rank(method="first").astype(int) - 1
    data["y"] = ranks * levels // 200 if levels > 5 else data.y.mask(data.index == 0, 5)
    drawn = jo.bootstrap(model("y ~ x + z", data), 70, seed=5).replicates
    counts = numpys_counts(5, 70, 200)
    lost = [k for k in range(70) if data.y[counts[k] > 0].nunique() < levels]
    assert len(drawn) == 70
    assert len(lost) > 15
    for k in lost[:4]:
        refit = model("y ~ x + z", data.assign(n=counts[k]), freq_weights="n")
        slopes = refit.params[(refit.tidy().kind == "coefficient").to_numpy()]
        assert_allclose(drawn.loc[k, slopes.index], slopes, atol=1e-4)


def test_a_replicate_with_one_level_has_no_slope():
    table = pd.DataFrame({"x": [0, 0, 0, 1, 1, 1], "y": [0, 1, 2] * 2, "n": [3, 1, 1, 1, 1, 3]})
    fit = jo.ordinal("y ~ x", table, penalty="firth", freq_weights="n")
    with pytest.warns(jo.FitWarning, match="a level is lost"):
        slopes = jo.bootstrap(fit, 200, seed=1).replicates.x
    assert slopes.isna().any()
    assert not np.isinf(slopes).any()


def test_firth_refuses_errors_from_the_rows_of_separated_data():
    data = datasets.table((30, 34, 30), (0, 0, 6))
    fit = jo.ordinal("y ~ f", data, freq_weights="n", penalty="firth")
    for work in (lambda: fit.update(robust=True), lambda: jo.bootstrap(fit, 50, seed=1)):
        with pytest.raises(jo.DataError, match="separated"):
            work()


def test_percentile_and_bca_intervals():
    y = np.repeat([0, 1], [44, 16])
    fit = jo.bootstrap(jo.ordinal("y ~ 1", pd.DataFrame({"y": y})), 999, seed=1)
    drawn, estimate = fit.replicates.iloc[:, 0].to_numpy(), fit.params.item()
    assert_allclose(
        fit.tidy()[["conf_low", "conf_high"]].iloc[0], np.quantile(drawn, [0.025, 0.975])
    )
    bias, z = (
        stats.norm.ppf(stats.percentileofscore(drawn.round(6), round(estimate, 6), "mean") / 100),
        stats.norm.ppf([0.025, 0.975]),
    )
    acceleration = -stats.skew(y) / (6 * np.sqrt(60))
    expected = np.quantile(
        drawn, stats.norm.cdf(bias + (bias + z) / (1 - acceleration * (bias + z)))
    )
    assert_allclose(
        fit.tidy(interval="bca")[["conf_low", "conf_high"]].iloc[0], expected, atol=1e-6
    )
    assert_allclose(jo.predictions(fit).conf_low[0], np.quantile(stats.logistic.cdf(drawn), 0.025))


def test_bootstrap_intervals_for_effects_are_near_the_delta_methods():
    fit = jo.ordinal("y ~ x + I(z ** 2) + f", DATA)
    bootstrapped, delta = jo.bootstrap(fit, 1000, seed=1), jo.effects(fit)
    for interval in ("percentile", "bca"):
        assert (
            np.abs(jo.effects(bootstrapped, interval=interval).conf_high - delta.conf_high)
            < 0.6 * delta.std_error
        ).all()


@pytest.mark.filterwarnings("ignore::jaxord.FitWarning")
@pytest.mark.parametrize("formula", ["y ~ x + rare", "y ~ rare + x"])
def test_a_replicate_that_lacks_a_group_says_nothing_of_it(formula):
    data = DATA.assign(rare="common")
    data.loc[:11, "rare"], data.loc[:11, "y"] = np.repeat(list("pqrs"), 3), [2, 3, 2] * 4
    drawn = jo.bootstrap(jo.ordinal(formula, data), 100, seed=5).replicates.filter(like="rare")
    is_absent = ~numpys_counts(5, 100, 600)[:, :12].reshape(100, 4, 3).any(2)
    assert (drawn.isna() == is_absent).all(axis=None)
    assert not np.isinf(drawn).any(axis=None)


@pytest.mark.filterwarnings("ignore::jaxord.FitWarning")
def test_a_group_is_separated_once_the_level_above_it_is_lost():
    data = datasets.synthetic(6000).assign(rare=0)
    data.loc[:2, "rare"], data.loc[:4, "y"] = 1, [4, 4, 2, 5, 5]
    drawn = jo.bootstrap(jo.ordinal("y ~ rare + x", data), 200, seed=5).replicates.rare
    counts = numpys_counts(5, 200, 6000)
    is_top = counts[:, :2].any(1) & ~counts[:, 2:5].any(1)
    assert is_top.any()
    assert ((drawn == np.inf) == is_top).all()
