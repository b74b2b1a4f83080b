"""A departure from parallel slopes matters by what it does to any group and any level."""

import html
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jaxord as jo
from tests import datasets

HARM = (5000, 4960, 40), (6000, 3880, 120)
MINORITY = (12375, 24750, 12375), (200, 100, 200)
NO_DEATHS = (500, 496, 0), (600, 388, 14)


@pytest.mark.parametrize("groups", [HARM, MINORITY, NO_DEATHS])
@pytest.mark.parametrize("as_rows", [False, True])
def test_a_rare_level_or_a_small_group_is_not_averaged_away(groups, as_rows):
    data = datasets.table(*groups)
    data = data.loc[data.index.repeat(data.n)].assign(n=1) if as_rows else data
    chosen = jo.select_model("y ~ f", data, freq_weights="n")
    assert chosen.evidence.verdict.tolist() == ["not parallel"] * 2
    assert not chosen.comparison.adequate["proportional odds"]
    observed = np.array(groups) / np.sum(groups, axis=1, keepdims=True)
    assert_allclose(chosen.fit.predict(pd.DataFrame({"f": ["a", "b"]})), observed, atol=1e-6)
    parallel = chosen.fits["proportional odds"].predict(pd.DataFrame({"f": ["a", "b"]}))
    assert_allclose(
        chosen.evidence.probability_shift["f"], np.abs(observed - parallel).max(axis=None), rtol=0.1
    )


@pytest.mark.filterwarnings("ignore:Quasi-separation")
def test_auto_keeps_a_separated_term_free_if_the_data_demand_it():
    fit = jo.ordinal("y ~ f", datasets.table(*NO_DEATHS), freq_weights="n", nonparallel="auto")
    assert len(fit.params) == 4


def assert_report_agrees(fit, path):
    """The verdicts, the recommendation, the plots and the methods name the same terms."""
    jo.report(fit, path)
    page = html.unescape(path.read_text("utf-8"))
    table = page.split("Are the slopes parallel?")[1].split("</table>")[0]
    rows = [re.findall(r"<td[^>]*>(.*?)</td>", row) for row in table.split("<tr")[3:]]
    failing = [row[0] for row in rows if any(cell.startswith("not parallel") for cell in row)]
    recommended = re.search(r"Recommendation: the (.*?) model", page)[1]
    methods = page.split("<h2>Methods")[1]
    assert f"That was so for {', '.join(failing) or 'no term'}." in methods
    assert (recommended == "proportional odds") == (not failing)
    assert f"From the {recommended}" in page
    assert not failing or f"recommend the {recommended} model" in methods
    return failing


def test_the_report_agrees_with_itself(tmp_path):
    fit = jo.ordinal("poverty ~ country + age + gender", datasets.wvs())
    assert assert_report_agrees(fit, tmp_path / "report.html") == ["country"]


@pytest.mark.slow
def test_brfss(tmp_path):
    formula = "GenHealth ~ BMI + Sex + Smoking + PhysicalActivity"
    failing = assert_report_agrees(jo.ordinal(formula, datasets.brfss()), tmp_path / "report.html")
    assert "PhysicalActivity" in failing
    assert "Sex" not in failing


@pytest.mark.slow
def test_nhanes(tmp_path):
    design = jo.SurveyDesign(weights="WTINT2YR", strata="SDMVSTRA", psu="SDMVPSU")
    fit = jo.ordinal(
        "HUQ010 ~ RIDAGEYR + C(RIAGENDR) + C(RIDRETH3)", datasets.nhanes(), design=design
    )
    assert assert_report_agrees(fit, tmp_path / "report.html")
