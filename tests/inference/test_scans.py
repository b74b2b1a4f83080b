"""A scan is a loop of `update`, whichever way it is computed."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats

import jaxord as jo
from jaxord.api.scans import batch
from jaxord.api.scans.results import NUMBERS, q_values
from tests import datasets

pytestmark = pytest.mark.filterwarnings("ignore:There is no answer")


def awkward():
    data, rng = datasets.synthetic(1500), np.random.default_rng(1)
    noise = rng.normal(size=len(data))
    return data.assign(
        x=data.x.mask(data.index % 50 == 0),
        related=data.y + 4 * noise,
        holes=np.where(rng.random(len(data)) < 0.3, np.nan, noise),
        year=rng.integers(2000, 2020, len(data)),
        tiny=1e-9 * rng.normal(size=len(data)),
        flag=rng.integers(0, 2, len(data)),
        without_a_level=np.where(data.y == 4, np.nan, noise),
        without_a_group=np.where(data.f == "c", np.nan, noise),
        constant=0.1,
        twin=2 * data.z + 1,
        empty=np.nan,
        infinite=np.where(data.index == 1, np.inf, noise),
        coded=np.where(data.index < 30, 999, rng.integers(1, 6, len(data))),
        separating=1 * ((data.y == 4) & (data.index < 100)),
        text=rng.choice(["p", "q", "r"], len(data)),
    )


DATA = awkward()
EXPOSURES = list(DATA)[list(DATA).index("related") :]
FAILING = ["constant", "twin", "empty", "infinite", "coded", "separating"]


@pytest.mark.parametrize(
    ("model", "options"),
    [(jo.ordinal, {"freq_weights": "n", "thresholds": "equidistant"}), (jo.multinomial, {})],
)
def test_a_batch_equals_the_fits_one_at_a_time(monkeypatch, model, options):
    fit = model("y ~ x + z + f", DATA, **options)
    alone = jo.scan(fit, EXPOSURES)
    monkeypatch.setattr(batch, "FEWEST_BATCHED", 1)
    settled = batch.batched_exposures(fit.estimate, fit._call, EXPOSURES, 0.95)
    assert list(settled) == ["related", "holes", "year", "tiny", "flag"]
    together = jo.scan(fit, EXPOSURES)
    pd.testing.assert_frame_equal(together, alone, rtol=1e-6, atol=0, check_dtype=False)
    assert list(together.variable.unique()) == EXPOSURES
    assert set(together.variable[together.q_value.isna()]) <= set(FAILING)
    assert set(together.variable[together.failed]) >= set(FAILING[:-1])
    assert together.note[together.failed].all()


@pytest.mark.parametrize("model", [jo.ordinal, jo.multinomial])
def test_a_batch_may_settle_none(monkeypatch, model):
    monkeypatch.setattr(batch, "FEWEST_BATCHED", 1)
    table = jo.scan(model("y ~ x + z + f", DATA), ["constant", "twin", "infinite"])
    assert table.failed.all()
    assert table.q_value.isna().all()


@pytest.mark.parametrize(
    "options", [{}, {"cluster": "g"}, {"design": jo.SurveyDesign(weights="w", psu="g")}]
)
def test_each_row_is_that_of_update(options):
    fit = jo.ordinal("y ~ x + z + f", DATA, **options)
    table = jo.scan(fit, ["holes", "C(n)"], exponentiate=True, conf_level=0.9)
    for name, rows in table.groupby("variable"):
        own = fit.update(f". ~ . + {name}")
        expected = own.tidy(exponentiate=True, conf_level=0.9).query("variable == @name")
        assert_allclose(rows[NUMBERS], expected[NUMBERS])
        assert_allclose(rows.p_joint, jo.term_tests(own, "wald").p_value[name])
        assert (rows.nobs == own.nobs).all()


def test_each_outcome_has_its_own_rows_and_levels():
    data = datasets.bfi()
    table = jo.scan(jo.ordinal("N1 ~ age + gender", data), outcomes=["E1", "I(N2 > 3)"])
    for name, rows in table.groupby("variable"):
        own = jo.ordinal(f"{name} ~ age + gender", data)
        assert_allclose(rows[NUMBERS], own.tidy()[NUMBERS][:2])
        assert_allclose(rows.p_joint, jo.wald_test(own, ["age = 0", "gender = 0"]).p_value.iloc[0])
        assert (rows.nobs == own.nobs).all()


@given(st.lists(st.floats(0, 1) | st.just(np.nan), min_size=1, max_size=30))
def test_q_values_are_benjamini_and_hochbergs(values):
    p = np.array(values)
    made = ~np.isnan(p)
    assert np.isnan(q_values(p)[~made]).all()
    assert_allclose(q_values(p)[made], stats.false_discovery_control(p[made]), atol=1e-300)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({}, "exposures=.* or outcomes="),
        ({"exposures": ["yeer"]}, "no column 'yeer'.*'year'"),
        ({"outcomes": ["yeer"]}, "no column 'yeer'"),
        ({"exposures": ["year", "year"]}, "twice"),
        ({"exposures": []}, "from 1 to"),
    ],
)
def test_a_slip_in_the_names_is_refused_before_any_fit(given, message):
    with pytest.raises(jo.DataError, match=message):
        jo.scan(jo.ordinal("y ~ x + z + f", DATA), **given)


def test_the_plots_show_the_tables_numbers():
    table = jo.scan(jo.ordinal("y ~ x + z + f", DATA), ["holes", "related", "constant"])
    _, found, *_ = jo.plot.scan(table, ax=Figure().subplots()).lines
    assert_allclose(found.get_xydata(), [[table.estimate[1], 1]])
    many = pd.concat([table.assign(variable=table.variable + str(k)) for k in range(30)])
    _, found = jo.plot.scan(many, ax=Figure().subplots()).lines
    assert_allclose(found.get_xydata()[:2], [[k, -np.log10(table.p_joint[1])] for k in (2, 5)])
