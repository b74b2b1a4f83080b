"""Figures published from Stata and R."""

import pandas as pd
import pytest

import jaxord as jo
from tests import datasets
from tests.checks import assert_printed

STATA, MLOGIT, LOOSE_R = 1e-5, 1e-7, 1e-3
WARM = "warm ~ yr89 + male + white + age + ed + prst"


@pytest.fixture(scope="module")
def tobacco():
    return jo.ordinal("cool ~ gender", datasets.youth_tobacco(), freq_weights="n")


@pytest.fixture(scope="module")
def warm():
    return jo.ordinal(WARM, datasets.ordwarm())


def test_ologit_on_youth_tobacco(tobacco):
    table, glance = tobacco.tidy(), tobacco.glance()
    assert_printed(table.estimate, ".4605529 -2.525572 -1.375663 -.4159722", STATA)
    assert_printed(table.std_error, ".0476442 .0529346 .0380258 .0336987", STATA)
    assert_printed(table.loc[0, ["conf_low", "conf_high"]], ".367172 .5539338", STATA)
    assert_printed(
        glance[["loglik", "null_loglik", "lr_statistic", "mcfadden"]],
        "-7418.0256 -7465.0108 93.97 .0063",
    )
    assert_printed(
        glance[["c_index", "somers_d", "gamma", "tau_a", "nagelkerke"]], ".552 .104 .206 .054 .014"
    )


def test_wolfe_gould_and_cutpoint_ratios_on_youth_tobacco(tobacco):
    assert_printed(jo.parallel_tests(tobacco).loc["wolfe_gould"], "2.43 2 .2964")
    # The source prints 1.59 for the middle one, but its own table gives (3425/541)/(2850/724).
    ratios = f"1.81 {(3425 / 541) / (2850 / 724):.6f} 1.57"
    assert_printed(
        jo.cutpoint_fits(tobacco, exponentiate=True).query("term == 'gender'").estimate, ratios
    )
    crude = jo.frequencies(datasets.youth_tobacco(), "cool", by="gender", freq_weights="n")
    assert_printed(crude.odds_ratio[4:7], ratios)


def test_mlogit_on_youth_tobacco():
    fit = jo.multinomial(
        "cool ~ gender", datasets.youth_tobacco(), freq_weights="n", reference="definitely not"
    )
    assert_printed(fit.params, "-2.049316 -1.576618 -1.137351 -.7108369 -.4625306 -.3564113", STATA)
    assert_printed(
        fit.tidy().std_error, ".0637222 .0520148 .0436861 .1003382 .0762255 .0621157", STATA
    )
    assert_printed(fit.glance()[["loglik", "lr_statistic"]], "-7416.8737 96.27")


def test_multinom_on_nhanes():
    data, levels = (
        jo.read(datasets.file("nhanes_teaching.csv")),
        ["Excellent", "Vgood", "Good", "Fair", "Poor"],
    )
    fit = jo.multinomial("HealthGen ~ Age + PhysActive", data, levels=levels, subset="Age >= 18")
    assert fit.nobs == 6710
    assert_printed(fit.glance()[["deviance", "aic"]], "17588.88 17612.88")
    estimates = (
        "1.2053460 1.9476261 .9145492 -1.5211414 .0009101848 -.0023686122 .0030462534 .0221905681 "
        "-.3209047 -1.0014925 -1.6454297 -2.6556343"
    )
    assert_printed(fit.params, estimates, LOOSE_R)
    assert_printed(
        fit.tidy().std_error,
        ".145 .141 .164 .290 .00246 .00242 .00288 .00491 .0929 .0901 .107 .236",
    )


def test_ologit_oprobit_and_fitstat_on_warm(warm):
    assert_printed(
        warm.params,
        ".5239025 -.7332997 -.3911595 -.0216655 .0671728 .0060727 -2.465362 -.630904 1.261854",
        STATA,
    )
    assert_printed(
        warm.tidy().std_error[:6], ".0798988 .0784827 .1183808 .0024683 .015975 .0032929", STATA
    )
    assert_printed([warm.loglik, warm.update(link="probit").loglik], "-2844.9123 -2848.611")
    names = [
        "mcfadden",
        "mcfadden_adjusted",
        "cox_snell",
        "nagelkerke",
        "mckelvey_zavoina",
        "aic",
        "bic",
    ]
    assert_printed(
        warm.glance()[names],
        ".05035704 .04735281 .12329214 .13304665 .12682954 5707.8246 5759.4631",
        1e-7,
    )
    assert_printed(
        jo.predictions(warm, others="means").estimate,
        ".11125716 .32816544 .39936733 .16121005",
        1e-7,
    )


def test_brant_on_warm(warm):
    table = jo.brant(warm)
    assert_printed(
        table.statistic, "49.181219 13.01311 22.2379 1.267856 7.383264 4.310353 4.331991", STATA
    )
    assert list(table.df) == [12, 2, 2, 2, 2, 2, 2]
    assert_printed(
        jo.cutpoint_fits(warm).query("term == 'yr89'").estimate,
        ".9647422 .56540626 .31907316",
        STATA,
    )


def test_gologit2_on_warm(warm):
    free = warm.update(nonparallel=True)
    male = free.tidy().query("term == 'male'")
    assert_printed([free.loglik, jo.lr_test(warm, free).statistic.item()], "-2820.311 49.20")
    assert_printed(
        [male.estimate, male.std_error],
        "-.3009776 -.717995 -1.085618 .1287712 .0894852 .1217755",
        STATA,
    )


def test_autofit_on_warm(warm):
    fit = warm.update(nonparallel="auto")
    steps = [("white", "0.7136"), ("ed", "0.1589"), ("prst", "0.2046"), ("age", "0.0743")]
    for number, (term, p) in enumerate(steps, 1):
        assert f"{number}. {term} made parallel (Wald p = {p})" in str(fit)
    year = fit.tidy().query("term == 'yr89'")
    assert_printed([fit.loglik], "-2826.6182")
    assert_printed(
        [year.estimate, year.std_error], ".98368 .534369 .3258098 .1530091 .0913937 .1125481", STATA
    )


def test_slogit_on_warm():
    fit = jo.stereotype(WARM, datasets.ordwarm())
    assert_printed(
        [fit.loglik, *fit.params[["yr89", "male"]], *(1 - fit.params[["2: score", "3: score"]])],
        "-2845.595 .9440522 -1.256064 .7488452 .3183653",
        STATA,
    )


def test_gologit2_svy_on_nhanes2():
    data = jo.recode(jo.read(datasets.file("nhanes2.dta")), missing={"hlthstat": [8]})
    age = data.age - data.age.mean()
    data = data.assign(
        health=6 - data.hlthstat,
        female=1 * (data.sex == "Female"),
        black=1 * (data.race == "Black"),
        c_age=age,
        c_age2=age**2,
    )
    design = jo.SurveyDesign(weights="finalwgt", strata="strata", psu="psu")
    fit = jo.ordinal(
        "health ~ female + black + c_age + c_age2",
        data,
        nonparallel=["female", "c_age", "c_age2"],
        design=design,
    )
    table = fit.tidy().head(5)
    assert fit.nobs == 10335
    assert "31 df" in str(fit)
    assert_printed(table.estimate, ".1681817 -.1545385 -.1576817 -.2133394 -1.008808", STATA)
    assert_printed(table.std_error, ".1034177 .0680284 .0596012 .0636419 .0836513", STATA)
    assert_printed(fit.glance()[["wald_statistic", "wald_df", "wald_df_denom"]], "52.24 13 19")


def test_profile_intervals_and_score_test_on_apply():
    fit = jo.ordinal("apply ~ pared + public + gpa", jo.read(datasets.file("ologit.dta")))
    assert_printed([fit.loglik, jo.parallel_tests(fit).statistic["score"]], "-358.51244 4.845")
    bounds = fit.tidy(interval="profile")[["conf_low", "conf_high"]].head(3)
    assert_printed(bounds, ".5281768 1.5721750 -.6522060 .5191384 .1076202 1.1309148", LOOSE_R)


def test_conditional_logit_and_hausman_mcfadden_on_travel_mode():
    fit = jo.choice(
        "choice ~ wait + gcost + air_income",
        datasets.travel(),
        case="individual",
        alternative="mode",
        reference="car",
    )
    table = fit.tidy().head(2)
    assert_printed(
        [fit.loglik, *table.estimate, *table.std_error],
        "-199.13 -.096125 -.015501 .010440 .004408",
        MLOGIT,
    )
    assert_printed(
        jo.iia_tests(fit, seed=0).loc[("hausman_mcfadden", "air"), ["statistic", "df"]], "33.337 4"
    )


def test_mixed_logit_on_electricity():
    terms = ["pf", "cl", "loc", "wk", "tod", "seas"]
    data = pd.read_csv(datasets.file("electricity_long.csv"))
    fit = jo.choice(
        f"choice ~ {' + '.join(terms)}",
        data,
        case="chid",
        alternative="alt",
        constants=False,
        random=dict.fromkeys(terms, "normal"),
        panel="id",
        draws=600,
    )
    table = fit.tidy().set_index("term")
    # Plain draws bias the simulated log-likelihood down, so the published one is a lower bound.
    assert -3888.47 < fit.loglik < -3888.47 + 12
    assert abs(fit.update(seed=1).loglik - fit.loglik) < 1.5
    assert abs(table.estimate["pf"] + 0.997) < 2 * table.std_error["pf"]
    assert abs(table.estimate["sd(pf)"] - 0.221) < 2 * table.std_error["sd(pf)"]
    assert (table.estimate[table.kind == "sd"] > 0).all()
