"""A quick part of the calibration grid, and the inputs on which tests once lost their size."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jaxord as jo
from tests import datasets
from tests.calibration.cells import Cell
from tests.calibration.grid import CHANCE, GRID, LIMITS, rates

pytestmark = pytest.mark.filterwarnings("ignore::jaxord.FitWarning")
QUICK = [
    Cell("logit", 150, 4, traits="gap small"),
    Cell("logit", 600, 4, "12 clusters", "between"),
    Cell("logit", 600, 4, "weights", "small"),
    Cell("multinomial", 150, 4, then="imputations"),
]


@pytest.mark.parametrize("cell", QUICK, ids=str)
@pytest.mark.slow(but=["multinomial"])
def test_cell(cell):
    """With few runs, each function's rows are also judged together."""
    assert cell in GRID
    table = rates(cell, runs=40, faulty_runs=10)
    assert not table.fails.any(), table[table.fails]
    judged = table[table.kind != "power"]
    assert 0.02 < np.average(judged.rate.fillna(0), weights=judged.answered) < LIMITS["size"]
    assert table[table.kind == "power"].rate.median() > 0.3


@pytest.mark.slow
def test_an_effect_on_a_middle_level_is_covered():
    """It is a product of two uncertain estimates, and a symmetric interval misses 12% here."""
    cell, rng, missed = Cell("Firth", 60, 4, traits="small"), np.random.default_rng(0), []
    for data in (cell.draw(rng) for _ in range(300)):
        up, down = (cell.probabilities(data.assign(x=data.x + step)) for step in (1e-4, -1e-4))
        effect = jo.effects(cell.fit(data), "x").iloc[2]
        missed.append(not effect.conf_low < (up - down)[:, 2].mean() / 2e-4 < effect.conf_high)
    assert np.mean(missed) < LIMITS["miss"]


def sparse_levels(rng, spread):
    data = pd.DataFrame(rng.normal(size=(100, 3)), columns=list("abc"))
    latent = 0.5 * data.a + rng.logistic(size=100) * np.exp(spread * data.b)
    fit = jo.ordinal("y ~ a + b + c", data.assign(y=np.digitize(latent, np.linspace(-2.5, 2.5, 6))))
    return jo.parallel_tests(fit).p_value[["likelihood_ratio", "score", "brant"]]


def small_groups(rng, spread):
    group = np.arange(320) % 20
    y = np.digitize(rng.logistic(size=320) * np.exp(spread * (group % 2 - 0.5) * 2), [-1, 0, 1])
    fit = jo.ordinal("y ~ C(group)", pd.DataFrame({"y": y, "group": group}))
    return jo.parallel_tests(fit).p_value[["likelihood_ratio", "score"]]


def weak_scores(rng, effect):
    x = rng.normal(size=300)
    y = np.digitize(effect * x + rng.logistic(size=300), [-1.5, -0.5, 0.5, 1.5])
    try:
        return jo.term_tests(jo.stereotype("y ~ x", pd.DataFrame({"y": y, "x": x}))).p_value
    except jo.ConvergenceError:  # the end levels are alike, so the others' scores have no bound
        return pd.Series({"x": np.nan})


def sparse_patterns(rng, curve):
    data = datasets.wvs()
    latent = (
        0.01 * data.age + curve * ((data.age - 45) / 17) ** 2 / 2 + rng.logistic(size=len(data))
    )
    fit = jo.ordinal("y ~ age + gender + country", data.assign(y=np.digitize(latent, [0.5, 2.3])))
    return jo.goodness_of_fit(fit).p_value[["pearson", "deviance"]]


@pytest.mark.parametrize("tests", [sparse_levels, small_groups, weak_scores, sparse_patterns])
@pytest.mark.slow(but=["sparse_patterns"])
def test_size_and_power(tests):
    rng = np.random.default_rng(0)
    true, false = (
        pd.DataFrame([tests(rng, fault) for _ in range(runs)])
        for fault, runs in [(0, 100), (0.8, 20)]
    )
    assert (stats.binom.sf((true < 0.05).sum() - 1, true.count(), LIMITS["size"]) > CHANCE).all()
    assert (true.count() > 90).all()
    assert ((false < 0.05).mean() > 0.5).all()
