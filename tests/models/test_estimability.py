"""What the data cannot tell is marked so, and what they can does not depend on the coding."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jaxord as jo
from tests import datasets

pytestmark = pytest.mark.filterwarnings("ignore:Dropped")
MODELS = [jo.ordinal, jo.multinomial, lambda *a, **k: jo.ordinal(*a, **k, nonparallel=True)]


def sites(names="abcd"):
    data = datasets.table((40, 15, 5), (5, 15, 40), (40, 15, 5), (5, 15, 40))
    site = data.f.map(dict(zip("abcd", names, strict=True)))
    return data.assign(site=site, region=np.where(data.f < "c", "north", "south"))


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("names", ["abcd", "abdc", "dcba"])
def test_sites_within_regions(model, names):
    fit = model("y ~ region + site", sites(names), freq_weights="n")
    region = fit.tidy().query("variable == 'region'")
    assert not region.estimable.any()
    assert region[["p_value", "conf_low"]].isna().all(axis=None)
    assert jo.effects(fit, "region").estimate.isna().all()
    for test in ("wald", "likelihood_ratio"):
        assert jo.term_tests(fit, test).df["region"] == 0
    gain = 2 * (fit.loglik - fit.update("y ~ region").loglik)
    assert_allclose(jo.term_tests(fit).statistic["site"], gain, rtol=1e-5)
    for text in (str(fit), jo.explain(fit), repr(jo.table(fit)), repr(jo.term_tests(fit))):
        assert "not estimable" in text
    label = fit.params.index[region.index[0]]
    assert np.isnan(jo.contrast(fit, f"`{label}`").estimate.item())
    with pytest.raises(jo.DataError, match="not estimable"):
        jo.wald_test(fit, f"`{label}` = 0")


def test_a_contrast_that_the_data_can_tell_is_given(tmp_path):
    jo.ordinal("y ~ region + site", sites(), freq_weights="n").save(tmp_path / "model.json")
    fit, plain = jo.load(tmp_path / "model.json"), jo.ordinal("y ~ site", sites(), freq_weights="n")
    both = jo.contrast(fit, ["`site[T.b]`", "`region[T.south]` + `site[T.c]`"])
    assert_allclose(
        both[["estimate", "std_error"]], plain.tidy()[["estimate", "std_error"]][:2], atol=1e-7
    )
    with pytest.warns(jo.FitWarning, match="1 rows is not estimable"):
        p = fit.predict(pd.DataFrame({"region": ["north", "north"], "site": ["a", "c"]}))
    assert p.isna().all(axis=1).tolist() == [False, True]


@pytest.mark.parametrize("empty", [("a", 1), ("c", 3)])
@pytest.mark.parametrize("base", [{}, {"f": "c", "n": 3}, {"f": "b", "n": 2}])
def test_an_interaction_with_an_empty_cell(empty, base):
    data = datasets.synthetic().query("not (f == @empty[0] and n == @empty[1])")
    fit = jo.ordinal("y ~ x + f * C(n)", data, base=base)
    cells = jo.ordinal("y ~ x + cell", data.assign(cell=data.f + data.n.astype(str)))
    table = jo.predictions(fit, at={"f": list("abc"), "n": [1, 2, 3]})
    unknown = (table.f == empty[0]) & (table.n == empty[1])
    assert table.estimate.isna().equals(unknown)
    known = jo.predictions(
        cells, at={"cell": sorted(cells.estimate.model.coding.variables["cell"].levels)}
    )
    assert_allclose(
        table[~unknown][["estimate", "std_error"]], known[["estimate", "std_error"]], rtol=1e-6
    )
    assert_allclose(jo.effects(fit, "x").estimate, jo.effects(cells, "x").estimate, rtol=1e-6)
    tests, additive = jo.term_tests(fit), fit.update("y ~ x + f + C(n)")
    assert tests.df.tolist() == [1, 2, 2, 3]
    assert_allclose(tests.statistic[1:3], jo.term_tests(additive).statistic[1:], rtol=1e-4)


def test_numbers_that_sum_to_another_have_no_separate_effects():
    data = datasets.synthetic().assign(total=lambda d: d.x + d.z + 2000)
    fit = jo.ordinal("y ~ x + z + total + w", data)
    assert jo.effects(fit, ["x", "z", "total", "w"]).groupby("term").estimate.count().to_dict() == {
        "total": 0,
        "w": 4,
        "x": 0,
        "z": 0,
    }
    assert jo.brant(fit).df.tolist() == [6, 0, 0, 2]
    assert jo.cutpoint_fits(fit, adjusted=False).term.nunique() == 4


def test_a_term_cannot_be_free_while_one_that_it_determines_is_not():
    with pytest.raises(jo.DataError, match="'site' determines 'region'"):
        jo.ordinal("y ~ region + site", sites(), freq_weights="n", nonparallel=["site"])


def test_choice_attributes_that_move_together():
    data = datasets.travel().assign(both=lambda d: d.wait + d.gcost + d.income)
    fit = jo.choice(
        "choice ~ wait + gcost + both + travel", data, case="individual", alternative="mode"
    )
    assert fit.tidy().estimable.tolist()[:3] == [False, False, True]
    assert jo.elasticities(fit, "travel").estimate.notna().all()
    assert jo.effects(fit, "wait").estimate.isna().all()
    assert jo.shares(fit).estimate.notna().all()
