"""Simulation studies, against loops of the front door, R and closed forms."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special, stats

import jaxord as jo
from benchmarks.timing import peak_megabytes
from jaxord.api.studies import running
from jaxord.api.studies.dependence import correlation
from jaxord.engine.execution import devices
from tests import datasets
from tests.checks import reference
from tests.row_models import ZERO_INFLATED

R = reference("trials")
RANKIN = dict(enumerate([0.08, 0.12, 0.13, 0.17, 0.22, 0.1, 0.18]))
RARE = dict(enumerate([0.01, 0.09, 0.2, 0.3, 0.25, 0.14, 0.01]))
ARM, BENEFIT = "arm[T.treated]", -np.log(1.6)
FIELDS = ["estimate", "std_error", "conf_low", "conf_high", "p_value"]


def trial(effect=BENEFIT, levels=RANKIN, z=None, arms=("control", "treated")):
    predictors, params = {"arm": arms}, {ARM: effect}
    if z is not None:
        predictors, params = predictors | {"z": stats.norm()}, params | {"z": z}
    formula = f"y ~ {' + '.join(predictors)}"
    return jo.assume(jo.ordinal, formula, predictors=predictors, params=params, levels=levels)


def mixed():
    predictors = {"arm": [0, 1], "z": stats.norm(), "f": {"a": 0.5, "b": 0.4, "c": 0.1}}
    params = {"arm": 0.8, "z": 0.5, "f[T.b]": 0.3, "f[T.c]": 0}
    levels = {1: 0.03, 2: 0.4, 3: 0.32, 4: 0.25}
    return jo.assume(
        jo.ordinal, "y ~ arm + z + f", predictors=predictors, params=params, levels=levels
    )


def wards(rng, n):
    ward = np.arange(n) // 20
    return {"ward": ward, "arm": np.where(ward % 2, "treated", "control")}


def cluster_trial():
    params = {ARM: 0.6, "sd(Intercept)": 1}
    return jo.assume(
        jo.ordinal,
        "y ~ arm",
        predictors=wards,
        params=params,
        levels=RANKIN,
        random_intercept="ward",
    )


ANALYSES = {
    "true": (jo.ordinal, "y ~ arm + z + f", {}),
    "interaction": (jo.ordinal, "y ~ arm * z", {}),
    "dichotomised": (jo.ordinal, "I(y > 2) ~ arm + f", {}),
    "sliding": (jo.ordinal, "I((y > 2) | (z > 1)) ~ arm", {}),
    "spline": (jo.ordinal, "y ~ arm + bs(z, df=3)", {}),
    "multinomial": (jo.multinomial, "y ~ arm + z", {"reference": 2}),
    "nonparallel": (jo.ordinal, "y ~ arm + z", {"nonparallel": ["arm"]}),
    "robust": (jo.ordinal, "y ~ arm", {"robust": True}),
    "firth": (jo.ordinal, "y ~ arm", {"penalty": "firth"}),
}


@pytest.mark.filterwarnings("ignore::jaxord.FitWarning")
@pytest.mark.parametrize("name", ANALYSES)
@pytest.mark.parametrize("n", [60, 500])
@pytest.mark.slow(but=["-true", "60-robust"])
def test_a_study_is_a_loop_of_simulate_and_the_front_door(monkeypatch, name, n):
    monkeypatch.setattr(running, "FEWEST_BATCHED", 1)
    truth, runs, (model, formula, options) = mixed(), 12, ANALYSES[name]
    changes = {"model": model, "formula": formula, **options}
    study = jo.simulation_study(truth, n, runs, seed=3, per_run=True, **changes)
    p_values = []
    for run, own in study.set_index("parameter").groupby("run"):
        table = pd.DataFrame(columns=FIELDS, dtype=float)
        with suppress(jo.ConvergenceError, jo.DataError):
            fit = model(formula, jo.simulate(truth, n, seed=3, run=run), **options)
            table = fit.tidy().set_axis(fit.params.index)[FIELDS]
            p_values.append(jo.term_tests(fit, "wald").p_value)
        expected = table[np.isfinite(table.estimate)].reindex(own.index)
        assert_allclose(own[FIELDS], expected, rtol=1e-4, atol=1e-6)
        assert own.failure.isna().equals(own.estimate.notna())
    for alpha in (0.02, 0.3, 0.7):
        power = jo.power(truth, n, runs, seed=3, alpha=alpha, **changes).set_index("term").power
        assert_allclose(power, (pd.DataFrame(p_values) < alpha).sum()[power.index] / runs)


@pytest.mark.slow
def test_a_study_of_the_true_model():
    truth = trial(0.0, {"low": 0.3, "middle": 0.4, "high": 0.3}, z=0)
    study = jo.simulation_study(truth, n=800, runs=2000, seed=1, brant=True)
    parameters = study.drop("brant")
    assert (parameters.bias.abs() < 4 * parameters.bias_mc_error).all()
    assert (np.abs(parameters.coverage - 0.95) < 3.5 * parameters.coverage_mc_error).all()
    assert_allclose(study.rejection[[ARM, "z", "brant"]], 0.05, atol=0.017)
    assert_allclose(parameters.rmse, parameters.mean_std_error, rtol=0.06)


def test_the_measures_are_those_of_morris_white_and_crowther():
    truth, count = trial(z=0.5), 300
    row = jo.simulation_study(truth, 200, count, seed=1).loc[ARM]
    runs = jo.simulation_study(truth, 200, count, seed=1, per_run=True).query("parameter == @ARM")
    sd, squares, variances = runs.estimate.std(), (runs.estimate - BENEFIT) ** 2, runs.std_error**2
    covered = ((runs.conf_low < BENEFIT) & (runs.conf_high > BENEFIT)).mean()
    rejected = (runs.p_value < 0.05).mean()
    expected = {
        "bias": (runs.estimate.mean() - BENEFIT, sd / count**0.5),
        "sd": (sd, sd / (2 * (count - 1)) ** 0.5),
        "model_std_error": (
            variances.mean() ** 0.5,
            (variances.var() / (4 * count * variances.mean())) ** 0.5,
        ),
        "rmse": (squares.mean() ** 0.5, squares.sem() / (2 * squares.mean() ** 0.5)),
        "coverage": (covered, (covered * (1 - covered) / count) ** 0.5),
        "rejection": (rejected, (rejected * (1 - rejected) / count) ** 0.5),
    }
    for name, pair in expected.items():
        assert_allclose(row[[name, f"{name}_mc_error"]].tolist(), pair, err_msg=name)


def test_power_against_hmisc_and_the_two_proportion_formula():
    assert_allclose(jo.power(trial(), 400, 4000, seed=1).power, R["power_at_400"], atol=0.02)
    table = jo.power(trial(), 600, 4000, seed=1, formula="I(y > 1) ~ arm")
    assert_allclose(table.power, R["dichotomised_at_600"], atol=0.025)
    assert table.hypothesis.item() == f"{ARM} = 0"


def test_sample_size_against_hmisc():
    equal = jo.sample_size(trial(), "arm", seed=1)
    unequal = jo.sample_size(trial(arms={"control": 1, "treated": 2}), "arm", 0.8, seed=1)
    assert_allclose([equal.n, unequal.n], [R["equal"], R["two_to_one"]], rtol=0.07)
    assert (equal.n % 2, unequal.n % 3) == (0, 0)
    assert equal.power == jo.power(trial(), equal.n, 2000, seed=1).power.item()
    assert abs(equal.power - 0.9) < 2 * equal.mc_error
    with pytest.raises(jo.DataError, match="too small an effect, or none"):
        jo.sample_size(trial(0), "arm")


def test_the_unadjusted_analysis_has_wilcoxons_size_and_power():
    truth, analyses = trial(z=1.5), {"adjusted": {}, "unadjusted": {"formula": "y ~ arm"}}
    table = jo.power(truth, 600, 2000, seed=1, analyses=analyses, effects={ARM: [0, -0.6]})
    power = table.query("term == 'arm'").set_index(["analysis", f"true {ARM}"]).power
    rng, thresholds = np.random.default_rng(0), truth.estimate.params[2:]
    latent = 1.5 * rng.normal(size=(2, 4000, 300)) + rng.logistic(size=(2, 4000, 300))
    y = np.digitize(latent + np.reshape([0, -0.6], (2, 1, 1)), thresholds)
    wilcoxon = (stats.mannwhitneyu(*y, axis=1).pvalue < 0.05).mean()
    assert_allclose(power["unadjusted", -0.6], wilcoxon, atol=0.025)
    assert_allclose(power[:, 0], 0.05, atol=0.015)
    assert power["adjusted", -0.6] > wilcoxon + 0.08


def test_a_run_that_lacks_a_level_still_has_its_slopes():
    truth = trial(np.log(3), RARE)
    assert_allclose(jo.power(truth, 120, 2000, seed=1).power, 0.918, atol=0.02)  # Whitehead's
    study = jo.simulation_study(truth, 120, 500, seed=1)
    assert study.failed[ARM] == 0
    assert_allclose(study.failed["0|1"] / 500, (0.99 * (1 - 0.00336)) ** 60, atol=0.07)
    assert f"'0|1': {study.failed['0|1']} for a level with no rows" in repr(study)


def test_separated_runs_are_reported_and_do_not_reject():
    truth = trial(2.5, {0: 0.6, 1: 0.4})
    wald, ratio = (
        jo.power(truth, 24, 60, seed=1, test=test) for test in ("wald", "likelihood_ratio")
    )
    all_treated_at_the_top = special.expit(special.logit(0.4) + 2.5) ** 12
    assert stats.binomtest(wald.failed.item(), 60, all_treated_at_the_top).pvalue > 0.01
    assert wald.power.item() <= 1 - wald.failed.item() / 60 < 1 - ratio.failed.item() / 60
    assert f"{wald.failed.item()} for separation" in repr(wald)


@given(st.sampled_from([jo.ordinal, jo.multinomial, jo.adjacent_category]), st.floats(-0.08, 0.08))
def test_stated_shares_are_the_reference_groups_own(model, slope):
    shares, age = {"a": 0.5, "b": 0.32, "c": 0.18}, stats.norm(70, 12)
    prefixes = ["b: ", "c: "] if model is jo.multinomial else [""]
    params = {at + name: value for at in prefixes for name, value in [("arm", 1), ("age", slope)]}
    truth = jo.assume(
        model, "y ~ arm + age", predictors={"arm": [0, 1], "age": age}, params=params, levels=shares
    )
    rows = pd.DataFrame({"arm": 0, "age": age.ppf((np.arange(2000) + 0.5) / 2000)})
    assert_allclose(jo.Fit(truth.estimate).predict(rows).mean(), list(shares.values()), atol=1e-4)


@pytest.mark.slow
def test_a_users_model_on_correlated_predictors():
    def correlated(rng, n):
        x, v = rng.multivariate_normal([0, 0], [[1, 0.7], [0.7, 1]], n).T
        return pd.DataFrame({"x": x, "v": v})

    formulas = {"active": "~ v"}
    data = datasets.synthetic().eval("v = z")
    labels = jo.fit(ZERO_INFLATED, "y ~ x", data, formulas=formulas).params.index
    params = dict.fromkeys(labels, 0.8) | {"1|2": -1.5, "2|3": -0.5, "3|4": 0.4, "4|5": 1.4}
    truth = jo.assume(
        ZERO_INFLATED,
        "y ~ x",
        predictors=correlated,
        params=params,
        levels=range(1, 6),
        formulas=formulas,
    )
    assert jo.simulate(truth, 3000, seed=1)[["x", "v"]].corr().x.v == pytest.approx(0.7, abs=0.04)
    study = jo.simulation_study(truth, 3000, 200, seed=1)
    assert (study.bias.abs() < 0.35 * study.sd).all()
    assert (study.coverage > 0.89).all()


@pytest.mark.slow
def test_a_cluster_trial_loses_its_power_to_the_clusters():
    analyses = {"sandwich": {"cluster": "ward"}, "naive": {}}
    table = jo.power(cluster_trial(), 600, 300, seed=1, analyses=analyses, random_intercept=None)
    assert_allclose(table.power[0], 0.33, atol=0.08)
    assert table.power[1] > 0.7


def test_a_pilots_clusters_are_simulated_and_its_design_refused():
    data = jo.simulate(cluster_trial(), 8000, seed=2)
    pilot = jo.ordinal("y ~ arm", data, cluster="ward")
    study = jo.simulation_study(pilot, 600, 600, seed=1, cluster=None).loc[ARM]
    assert_allclose(study.sd, pilot.tidy().std_error[0] * np.sqrt(8000 / 600), rtol=0.15)
    assert study.sd > 2 * study.model_std_error
    assert jo.simulate(pilot, 600, seed=1).ward.value_counts().tolist() == [20] * 30
    with pytest.raises(jo.DataError, match="'ward', which is a predictor too"):
        jo.power(pilot.update("y ~ arm + ward"), 600)
    design = jo.SurveyDesign(weights="w", psu="ward")
    with pytest.raises(jo.DataError, match="how its sample was drawn cannot be simulated"):
        jo.power(jo.ordinal("y ~ arm", data.assign(w=1.0), design=design), 600)


@given(st.floats(0.05, 0.8), st.sampled_from([[0.85, 0.15], [0.2, 0.5, 0.3]]))
def test_the_correlation_within_clusters_is_recovered(rho, shares):
    rng, cluster = np.random.default_rng(0), np.arange(120_000) // 4
    noise = rho**0.5 * rng.normal(size=30_000)[cluster] + (1 - rho) ** 0.5 * rng.normal(
        size=120_000
    )
    y = np.digitize(noise, special.ndtri(np.cumsum(shares)[:-1]))
    assert abs(correlation(np.tile(shares, (len(y), 1)), y, cluster) - rho) < 0.025


def test_a_parameter_that_has_changed_its_meaning_has_no_truth():
    analyses = {
        "merged": {"formula": "I(y > 1) ~ arm"},
        "reversed": {"formula": "I(y <= 1) ~ arm"},
        "other model": {"model": jo.adjacent_category},
    }
    truths = jo.simulation_study(trial(), 300, 4, seed=1, analyses=analyses).truth
    assert truths.dropna().to_dict() == {("merged", ARM): BENEFIT}
    rebased = jo.simulation_study(mixed(), 300, 4, seed=1, base={"f": "b"}).truth
    assert rebased.dropna().index.tolist() == ["arm", "z"]


def test_a_slope_beside_a_changed_interaction_has_no_truth():
    predictors, params = {"arm": [0, 1], "x": stats.norm()}, {"arm": 0, "x": 0.3, "arm:x": 0.5}
    truth = jo.assume(
        jo.ordinal, "y ~ arm * x", predictors=predictors, params=params, levels=RANKIN
    )
    for formula in ("y ~ arm * I(x - 2)", "y ~ arm + x"):
        assert jo.simulation_study(truth, 300, 2, seed=1, formula=formula).truth.isna().all()


def test_an_adjacent_category_slope_is_not_doubled_by_a_lost_level():
    stated = {"predictors": {"arm": [0, 1]}, "params": {"arm": 1}}
    truth = jo.assume(jo.adjacent_category, "y ~ arm", levels={1: 60, 2: 1, 3: 39}, **stated)
    row = jo.simulation_study(truth, 120, 200, seed=1).loc["arm"]
    assert row.failed > 30
    assert abs(row.bias) < 0.1


def test_the_reference_group_has_its_shares_when_a_covariate_differs_by_arm():
    def confounded(rng, n):
        arm = np.resize(["c", "t"], n)
        return {"arm": arm, "x": rng.normal(size=n) + 2 * (arm == "t")}

    params = {"I(arm == 't')": 0.7, "x": 0.8}
    formula = f"y ~ {' + '.join(params)}"
    truth = jo.assume(jo.ordinal, formula, predictors=confounded, params=params, levels=RANKIN)
    controls = jo.simulate(truth, 100_000, seed=1).query("arm == 'c'").y
    assert_allclose(
        controls.value_counts(normalize=True, sort=False), list(RANKIN.values()), atol=0.007
    )


def test_a_counted_pilots_table_keeps_its_counts_and_its_codes_are_not_guessed():
    table = datasets.table((300, 400, 300), (20, 40, 40))
    pilot = jo.ordinal("y ~ f", table, freq_weights="n")
    assert jo.simulate(pilot, data=table, seed=1).f.value_counts().tolist() == [1000, 100]
    with pytest.raises(jo.DataError, match="could mean the codes or the levels"):
        jo.power(pilot.update(levels=pilot.levels[::-1]), 200, formula="I(y >= 2) ~ f")


def test_a_fit_as_the_truth():
    truth = jo.ordinal("poverty ~ country + age", datasets.wvs(), nonparallel=["country"])
    study = jo.simulation_study(truth, 1000, runs=100, seed=1, brant=True, nonparallel=None)
    assert study.rejection["brant"] > 0.9
    other = jo.simulation_study(
        truth, 1000, runs=70, seed=1, model=jo.multinomial, formula="poverty ~ age"
    )
    assert other.bias.isna().all()
    assert other.rejection.notna().all()
    rows = datasets.wvs()[::20]
    fixed, drawn = (
        [jo.simulate(truth, n, 1, rows, run=k).age for k in (0, 1)] for n in (None, 270)
    )
    assert fixed[0].equals(fixed[1])
    assert not drawn[0].equals(drawn[1])


def test_a_seed_gives_the_same_runs_however_many_there_are_and_on_any_cores(monkeypatch):
    many = jo.simulation_study(trial(z=1), 300, 400, seed=5, per_run=True)
    monkeypatch.setattr(devices, "cores", lambda: 1)
    few = jo.simulation_study(trial(z=1), 300, 150, seed=5, per_run=True)
    pd.testing.assert_frame_equal(few, many[: len(few)], check_exact=True)


def test_memory_does_not_grow_with_the_runs():
    truth = trial(z=1)
    jo.power(truth, 4000, 400, seed=1)
    assert peak_megabytes(lambda: jo.power(truth, 4000, 3000, seed=1)) < 100  # the data are 400


def test_what_cannot_be_simulated_says_why():
    for call, message in [
        (lambda: jo.power(trial()), "needs n= or data="),
        (lambda: jo.power(trial(), 300, effects={"arm": [1]}), "effects names 'arm'"),
        (lambda: jo.power(trial(), 300, analyses=["y ~ arm"]), "each name its changes"),
        (lambda: jo.power(trial(), 300, formula="y ~ arm + age"), "no column 'age'"),
        (lambda: jo.sample_size(trial(), "arms"), "Did you mean 'arm'"),
        (lambda: jo.power(trial(), 300, alpha=5), "between 0 and 1"),
    ]:
        with pytest.raises(jo.DataError, match=message):
            call()
    with pytest.raises(jo.DataError, match="params must also give 'age'"):
        jo.assume(
            jo.ordinal, "y ~ age", predictors={"age": [1, 2]}, params={}, levels={1: 0.5, 2: 0.5}
        )


def test_each_plot_shows_its_tables_numbers():
    from matplotlib.figure import Figure

    truth, analyses = trial(z=1), {"adjusted": {}, "unadjusted": {"formula": "y ~ arm"}}
    table = jo.power(truth, 300, 100, seed=1, analyses=analyses, effects={ARM: [-0.6, -0.3, 0]})
    line = jo.plot.power(table, term="arm", ax=Figure().subplots()).lines[0]
    own = table.query("term == 'arm' and analysis == 'adjusted'")
    assert_allclose(line.get_xydata().astype(float), own[[f"true {ARM}", "power"]])
    study = jo.simulation_study(truth, 300, 100, seed=1, analyses=analyses)
    dots = jo.plot.performance(study, "coverage", parameter=ARM, ax=Figure().subplots()).lines[0]
    assert_allclose(dots.get_xdata().astype(float), study.coverage[:, ARM])
    runs = jo.simulation_study(truth, 300, 100, seed=1, per_run=True)
    covering = jo.plot.coverage(runs, ax=Figure().subplots()).collections[0].get_segments()
    assert len(covering) == round(100 * study.coverage["adjusted", ARM])


def test_a_rare_reference_group_has_its_own_shares_or_is_refused():
    def assumed(rate):
        def people(rng, n):
            arm = 1 * (rng.random(n) > rate)
            return pd.DataFrame({"arm": arm, "x": rng.normal(3 * arm, 1)})

        params, shares = {"arm": 0.5, "x": 1}, {"low": 0.3, "high": 0.7}
        return jo.assume(jo.ordinal, "y ~ arm + x", predictors=people, params=params, levels=shares)

    threshold = assumed(0.003).estimate.params[-1]
    assert_allclose(stats.norm.expect(lambda x: special.expit(threshold - x)), 0.3, atol=0.006)
    with pytest.raises(jo.DataError, match="are in the reference group"):
        assumed(0.00005)


def test_an_assumed_spline_goes_on_beyond_its_knots():
    formula, params = "y ~ bs(x, df=3)", {f"bs(x, df=3)[{k}]": k for k in (1, 2, 3)}
    truth = jo.assume(
        jo.ordinal,
        formula,
        predictors={"x": stats.norm()},
        params=params | {"0|1": 0},
        levels=[0, 1],
    )
    # These coefficients make a straight line, from 0 to 3 over the range of typical rows.
    edge = stats.norm.isf(0.5 / 25_200)
    drawn = jo.simulate(truth, data=pd.DataFrame({"x": np.full(20_000, -2 * edge)}), seed=1)
    assert_allclose((drawn.y == 1).mean(), special.expit(-1.5), atol=0.01)
