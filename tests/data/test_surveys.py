"""Design-based estimates, against R's survey package."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import jaxord as jo
from tests import datasets
from tests.checks import assert_matches, assert_printed, assert_same_fit, reference

R = reference("surveys")
BINARY = "I(poverty != 'Too Little') ~ age + gender"
STRATIFIED = {"weights": "weight", "strata": "stratum", "psu": "psu"}
NHANES = jo.SurveyDesign(weights="WTINT2YR", strata="SDMVSTRA", psu="SDMVPSU")


def with_lonely_psu():
    return datasets.wvs().query("stratum > 0 or psu == 0")


@pytest.mark.parametrize(
    ("name", "design"),
    [
        ("stratified", STRATIFIED),
        ("weights_only", {"weights": "weight"}),
        ("strata_only", {"weights": "weight", "strata": "stratum"}),
        ("fpc", {**STRATIFIED, "fpc": "psus"}),
        ("two_stage", {**STRATIFIED, "psu": ["psu", "household"], "fpc": ["psus", "households"]}),
    ],
)
def test_designs(name, design):
    fit = jo.ordinal(BINARY, datasets.wvs(), design=jo.SurveyDesign(**design))
    assert_matches(fit, R[name])
    row = fit.tidy().iloc[1]
    assert_allclose(row.p_value, 2 * stats.t.sf(abs(row.statistic), R[name]["df"]))


def test_sampling_weights_whatever_their_scale():
    data = datasets.wvs()
    fit = jo.ordinal(BINARY, data, sampling_weights="weight")
    assert_matches(fit, R["weights_only"])
    assert_same_fit(fit.update(data=data.assign(weight=data.weight * 1e4)), fit)
    assert np.isnan(fit.bic)
    assert "lr_statistic" not in fit.glance()


def test_a_domain_or_missing_values_that_empty_a_psu():
    data, design = datasets.wvs(), jo.SurveyDesign(**STRATIFIED)
    fit = jo.ordinal(BINARY, data, design=design, subset="age > 40 and cluster != 3")
    assert_matches(fit, R["domain"])
    assert_same_fit(
        jo.ordinal(BINARY, data.assign(age=data.age.where(fit.used)), design=design), fit
    )


@pytest.mark.parametrize(
    ("choice", "name"), [("center", "adjust"), ("certainty", "certainty"), ("average", "average")]
)
def test_lonely_psus(choice, name):
    assert_matches(
        jo.ordinal(
            BINARY, with_lonely_psu(), design=jo.SurveyDesign(**STRATIFIED, lonely_psu=choice)
        ),
        R[name],
    )


def test_faulty_designs():
    data, design = datasets.wvs(), jo.SurveyDesign(**STRATIFIED)
    with pytest.raises(jo.DataError, match=r"stratum = 0 has only one PSU.*lonely_psu"):
        jo.ordinal(BINARY, with_lonely_psu(), design=design)
    holed = data.assign(psu=data.psu.mask(data.index == 5))
    with pytest.raises(jo.DataError, match="'psu' is missing in 1 rows"):
        jo.ordinal(BINARY, holed, design=design)
    assert (
        jo.ordinal(
            BINARY, holed.assign(weight=data.weight.mask(data.index == 5, 0)), design=design
        ).nobs
        == len(data) - 1
    )
    with pytest.raises(jo.DataError, match="needs rho"):
        jo.SurveyDesign(weights="w", replicate_weights="r", method="fay")


def test_stratified_jackknife_and_the_methods_scales():
    data = datasets.wvs()
    columns = {
        f"r{cluster}": data.weight
        * np.where(data.cluster == cluster, 0, np.where(data.stratum == cluster // 6, 6 / 5, 1))
        for cluster in range(54)
    }
    data = pd.concat([data, pd.DataFrame(columns)], axis=1)

    def fit(**method):
        return jo.ordinal(
            BINARY, data, design=jo.SurveyDesign(weights="weight", replicate_weights="r", **method)
        )

    jackknife = fit(method="jkn", replicate_scales=[5 / 6] * 54)
    assert_matches(jackknife, R["jkn"])
    assert f"{reference('answers')['replicate_df']} df" in str(jackknife)
    squares = np.array(R["jkn"]["std_error"]) ** 2 * 6 / 5
    for method, scale in {
        "brr": 1 / 54,
        "jk1": 53 / 54,
        "sdr": 4 / 54,
        "bootstrap": 1 / 53,
    }.items():
        assert_allclose(np.diag(fit(method=method).vcov), scale * squares, rtol=1e-5)
    assert_allclose(np.diag(fit(method="brr", scale=2).vcov), 2 * squares, rtol=1e-5)


def test_tests_and_tables_follow_the_design():
    data, design = datasets.wvs(), jo.SurveyDesign(**STRATIFIED)
    fit = jo.ordinal(f"{BINARY} + country", data, design=design)
    assert_allclose(
        jo.term_tests(fit, "wald").loc["country", "statistic"],
        R["wald_country"] * 43 / (45 * 3),
        rtol=1e-5,
    )
    ratio = jo.lr_test(fit, fit.update(BINARY)).iloc[0]
    assert_allclose(ratio.statistic, R["rao_scott_country"], rtol=1e-5)
    assert ratio.method == "Rao-Scott F"
    assert_allclose(jo.term_tests(fit).loc["country", "statistic"], ratio.statistic, rtol=1e-6)
    assert_allclose(jo.frequencies(data, "poverty", design=design).percent, R["percent"])
    crude, model = (
        jo.frequencies(data, "poverty", "gender", design).iloc[3],
        fit.update(". ~ gender").tidy(exponentiate=True).iloc[0],
    )
    assert_allclose([crude.odds_ratio, crude.conf_low], [model.estimate, model.conf_low])
    assert jo.table_one(data, "poverty", ["age"], design).p[1] == "<0.001"
    assert R["rank_test"] < 0.001


def test_the_textbook_table_one_under_a_design_is_rs():
    data = datasets.wvs().eval("third = household % 3")
    data["untied"] = data["shift"] + np.arange(len(data)) / 1e5
    design = jo.SurveyDesign(weights="weight", strata="stratum", psu="psu")
    table = jo.table_one(
        data,
        "poverty",
        ["untied", "religion", "third"],
        design,
        categorical=["third"],
        subset="age > 60",
        inference="asymptotic",
    )
    assert_printed(R["table_one"], " ".join(filter(None, table.p)))


def test_the_design_based_aic_is_the_usual_one_for_a_simple_random_sample():
    data = jo.simulate(jo.ordinal("y ~ x + f", datasets.synthetic()), 20_000, seed=1).assign(w=50)
    assert (
        abs(
            jo.ordinal("y ~ x + f", data, sampling_weights="w").aic
            - jo.ordinal("y ~ x + f", data).aic
        )
        < 0.3
    )


def test_pooling_under_a_design_starts_from_its_degrees_of_freedom():
    fit = jo.ordinal(BINARY, datasets.wvs(), design=jo.SurveyDesign(**STRATIFIED))
    row = jo.pool([fit, fit, fit]).tidy().iloc[1]
    assert_allclose(row.std_error, R["stratified"]["std_error"][1], rtol=1e-5)
    assert_allclose(row.p_value, 2 * stats.t.sf(abs(row.statistic), 45 * 46 / 48))


def test_nhanes():
    formula = "HUQ010 ~ I(RIDAGEYR / 50) + C(RIAGENDR) + C(RIDRETH3)"
    fit = jo.ordinal(formula, datasets.nhanes(), design=NHANES, subset="RIDAGEYR >= 18")
    assert_matches(
        fit, R["nhanes"], estimates=1e-5, errors=1e-4
    )  # svyolr's derivatives are numerical
    assert "15 strata, 30 PSUs, 15 df" in str(fit)
    textbook = jo.brant(fit.update(inference="asymptotic"))
    assert list(textbook.method) == ["Rao-Scott F", *["adjusted Wald F"] * 3]
    assert list(textbook.df_denom[1:]) == [13, 13, 1]


def test_nhanes_with_as_many_constraints_as_degrees_of_freedom():
    """The adjusted Wald test is then F(15, 1), which is blind."""
    data = jo.recode(datasets.nhanes(), missing={"DMDEDUC2": [7, 9], "DMDMARTL": [77, 99]})
    fit = jo.ordinal("HUQ010 ~ RIDAGEYR + C(RIAGENDR) + C(RIDRETH3)", data, design=NHANES)
    assert jo.brant(fit).p_value["C(RIDRETH3)"] < 0.01
    assert "C(RIDRETH3)" in fit.update(nonparallel="auto").estimate.model.spec.nonparallel
    wide = fit.update("HUQ010 ~ RIDAGEYR + C(RIDRETH3) + C(DMDEDUC2) + C(DMDMARTL)")
    assert wide.update(inference="asymptotic").glance()[["wald_df", "wald_df_denom"]].tolist() == [
        15,
        1,
    ]
    assert wide.glance().wald_p_value < 1e-15


def test_predictions_by_group_have_the_errors_of_svyby():
    design, expected = jo.SurveyDesign(**STRATIFIED), reference("answers")["by_gender"]
    fit = jo.ordinal(f"{BINARY} + country", datasets.wvs(), design=design)
    means = jo.predictions(fit, by="gender").query("level")
    assert_allclose(means[["estimate", "std_error"]].T, list(expected.values()), rtol=1e-6)
    held = jo.predictions(fit, by="gender", variance="conditional").query("level")
    assert not np.allclose(held.std_error, means.std_error, rtol=0.05)


def test_recs_with_fays_replicates():
    design = jo.SurveyDesign(weights="NWEIGHT", replicate_weights="BRRWT", method="fay", rho=0.5)
    fit = jo.ordinal("YearMade ~ size + Region + MSAStatus", datasets.recs(), design=design)
    assert_matches(fit, R["recs"])
    assert "MSAStatus[T.None]" in fit.params


def test_too_few_clusters_never_give_a_pseudo_inverse():
    tests = jo.brant(jo.ordinal("y ~ x + z + f", datasets.synthetic(), cluster="s"))
    assert tests.method.iloc[0] == "Rao-Scott F"
    assert 0 < tests.p_value.iloc[0] < 1
