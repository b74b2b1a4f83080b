"""Each family against tightly converged R, on real data."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxord as jo
from tests import datasets
from tests.checks import assert_matches, reference

POVERTY = "poverty ~ religion + degree + country + age + gender"
ANGER = "N1 ~ N2 + E1 + age + gender"


def bfi():
    return datasets.bfi().dropna()


EXACT = {
    **{
        link: (partial(jo.ordinal, POVERTY, link=link), datasets.wvs)
        for link in ("logit", "probit", "cloglog", "loglog")
    },
    "splines": (partial(jo.ordinal, "poverty ~ bs(age, df=5) + country * gender"), datasets.wvs),
    "offset": (partial(jo.ordinal, "poverty ~ age + gender", offset="shift"), datasets.wvs),
    "counts": (
        partial(jo.ordinal, "Sat ~ Infl + Type + Cont", freq_weights="Freq"),
        datasets.housing,
    ),
    "brfss": (
        partial(
            jo.ordinal, "GenHealth ~ BMI + Sex + Race + AgeCategory + Smoking + PhysicalActivity"
        ),
        datasets.brfss,
    ),
    "scale": (partial(jo.ordinal, "N1 ~ N2 + E1 + age", scale="~ N2 + gender"), bfi),
    "equidistant": (partial(jo.ordinal, "N1 ~ N2 + E1 + age", thresholds="equidistant"), bfi),
    "symmetric": (partial(jo.ordinal, "N1 ~ N2 + E1 + age", thresholds="symmetric"), bfi),
    "partial": (
        partial(jo.ordinal, "N1 ~ N2 + age + gender + E1", nonparallel=["gender", "E1"]),
        bfi,
    ),
    "multinomial": (partial(jo.multinomial, POVERTY, reference="About Right"), datasets.wvs),
    "adjacent": (partial(jo.adjacent_category, ANGER), bfi),
    "adjacent_partial": (partial(jo.adjacent_category, ANGER, nonparallel=["gender"]), bfi),
    "lower": (partial(jo.continuation_ratio, ANGER, against="lower"), bfi),
    "higher": (partial(jo.continuation_ratio, ANGER, against="higher"), bfi),
}
# R's standard errors are from the expected information, which differs for these.
ESTIMATES_ONLY = {
    "cauchit": (partial(jo.ordinal, POVERTY, link="cauchit"), datasets.wvs),
    "higher_cloglog": (
        partial(jo.continuation_ratio, ANGER, against="higher", link="cloglog"),
        bfi,
    ),
    "stereotype": (partial(jo.stereotype, ANGER), bfi),
}


@pytest.mark.parametrize("name", [*EXACT, *ESTIMATES_ONLY])
def test_family(name):
    model, data = (EXACT | ESTIMATES_ONLY)[name]
    assert_matches(model(data()), reference("models")[name], errors=1e-5 if name in EXACT else None)


def test_many_levels_against_orm():
    fit = jo.ordinal("wage ~ education + experience + gender", datasets.wages())
    assert_matches(fit, reference("rms")["orm"])
    assert_allclose(np.sqrt(np.diag(fit.vcov)), reference("rms")["orm"]["std_error"], rtol=1e-5)
    assert len(str(fit).splitlines()) < 40


def test_rank_correlations_against_lrm():
    glance = jo.ordinal("poverty ~ country + gender", datasets.wvs()).glance()
    assert_allclose(
        glance[["c_index", "somers_d", "gamma", "tau_a", "nagelkerke"]],
        list(reference("rms")["ranks"].values()),
        rtol=1e-6,
    )


@pytest.mark.parametrize("name", ["multinomial", "adjacent"])
def test_firth_against_brglm2(name):
    model = jo.multinomial if name == "multinomial" else jo.adjacent_category
    assert_matches(
        model("rating ~ temp + contact", datasets.wine(), penalty="firth"),
        reference("brglm2")[name],
    )


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "cauchit"])
@pytest.mark.parametrize(
    "model",
    [jo.ordinal, partial(jo.continuation_ratio, against="higher")],
    ids=["cumulative", "continuation"],
)
def test_binary_firth_against_brglm2(model, link):
    assert_matches(
        model("I(rating > 2) ~ temp + contact", datasets.wine(), link=link, penalty="firth"),
        reference("brglm2")[link],
    )


def test_random_intercept_against_clmm():
    expected = reference("models")["random_intercept"]
    fit = jo.ordinal("SURENESS ~ PROD + DAY", datasets.soup(), random_intercept="RESP")
    table = fit.tidy()
    # clmm's derivatives are finite differences, and its last parameter is log(sd).
    assert_allclose(table.estimate, expected["estimate"], atol=1e-4)
    assert_allclose(
        table.std_error / np.r_[[1] * 7, fit.params.iloc[-1]], expected["std_error"], rtol=1e-3
    )
    assert_allclose(fit.loglik, expected["loglik"], atol=1e-5)
    assert_allclose(jo.group_effects(fit).estimate[:6], expected["modes"], atol=1e-4)
    assert_allclose(
        fit.update(points=1).loglik, reference("models")["laplace"]["loglik"], atol=1e-5
    )
