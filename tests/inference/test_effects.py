"""Predictions and effects, against marginaleffects and against `predict` on changed data."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxord as jo
from tests import datasets
from tests.checks import reference
from tests.models.test_contract import data
from tests.row_models import MODELS


@cache
def curved():
    return jo.ordinal("poverty ~ age + I(age ** 2) + gender + country + age:gender", datasets.wvs())


@pytest.mark.parametrize(
    ("name", "compute"),
    [
        ("slopes", lambda fit: jo.effects(fit, ["age", "country", "gender"])),
        ("by", lambda fit: jo.predictions(fit, by="gender")),
        ("at", lambda fit: jo.predictions(fit, at={"age": [30, 60]})),
        ("step", lambda fit: jo.effects(fit, "age", step=10)),
        ("ratio", lambda fit: jo.effects(fit, "gender", compare="ratio")),
    ],
)
def test_against_marginaleffects(name, compute):
    actual, expected = compute(curved()), reference("inference")[name]
    assert_allclose(actual.estimate, expected["estimate"], rtol=1e-6)
    assert_allclose(actual.std_error, expected["std_error"], rtol=1e-4)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.slow(but=["logit", "multinomial", "partial", "scale"])
def test_effects_are_changes_in_the_mean_prediction(name):
    rows = data()
    fit = MODELS[name]("y ~ x + z + f", rows, sampling_weights="w")

    def mean(**changes):
        return np.average(fit.predict(rows.assign(**changes)), axis=0, weights=rows.w)

    slope = (mean(z=rows.z + 1e-5) - mean(z=rows.z - 1e-5)) / 2e-5
    assert_allclose(
        jo.effects(fit, ["z", "f"]).estimate,
        np.r_[slope, mean(f="b") - mean(f="a"), mean(f="c") - mean(f="a")],
        atol=1e-8,
    )
    # The same model, written so that no shortcut applies and the matrix is built again.
    rebuilt = fit.update("y ~ x + I(z + 0 * x) + f")
    for options in ({}, {"at": {"x": 1}}, {"step": 0.5}):
        assert_allclose(
            *(jo.effects(one, "z", **options)[["estimate", "std_error"]] for one in (fit, rebuilt)),
            rtol=1e-5,
            atol=1e-9,
        )


def test_a_splines_slope_is_one_sided_at_its_ends():
    rows = datasets.synthetic()
    spline, cubic = jo.ordinal("y ~ bs(x, df=3)", rows), jo.ordinal("y ~ poly(x, 3)", rows)
    assert_allclose(jo.effects(spline).iloc[:, 3:5], jo.effects(cubic).iloc[:, 3:5], rtol=1e-5)
    inside = rows[rows.x + 1 <= rows.x.max()]
    assert_allclose(
        jo.effects(spline, step=1).estimate,
        (spline.predict(inside.assign(x=inside.x + 1)) - spline.predict(inside)).mean(),
    )


def test_typical_values_and_differences():
    fit, rows = curved(), datasets.wvs()
    typical = rows.head(1).assign(
        age=rows.age.mean(), gender=rows.gender.mode()[0], country=rows.country.mode()[0]
    )
    assert_allclose(jo.predictions(fit, others="typical").estimate, fit.predict(typical).iloc[0])
    assert_allclose(
        jo.predictions(fit, others="typical", cumulative=True).estimate,
        fit.predict(typical, "cumulative").iloc[0, :2],
    )
    by = jo.effects(fit, "age", by="gender").estimate.to_numpy()
    assert_allclose(jo.effects(fit, "age", by="gender", difference=True).estimate, by[3:] - by[:3])
    columns = ["estimate", "std_error", "p_value"]
    assert_allclose(
        jo.predictions(fit, {"gender": ["female", "male"]}, difference=True)[columns],
        jo.effects(fit, "gender")[columns],
    )


def test_intervals_for_probabilities_stay_within_zero_and_one():
    table = jo.predictions(
        jo.multinomial("y ~ x", datasets.synthetic(60)), at={"x": [-30, -5, 5, 30]}
    )
    assert (table.estimate - 2 * table.std_error < 0).any()
    assert ((table.conf_low >= 0) & (table.conf_high <= 1)).all()
