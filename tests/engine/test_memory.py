"""Memory follows the job. NumPy's allocations are traced, and padding is counted."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jaxord as jo
from jaxord.engine.execution import memory
from jaxord.engine.likelihoods import groups
from jaxord.estimation.grouped import quadrature as clustered
from tests import datasets
from tests.checks import assert_same_fit


def peak(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_counts_are_resampled_within_many_strata():
    data = datasets.synthetic(20_000).assign(s=np.arange(20_000) % 200)
    fit = jo.ordinal("y ~ x", data, freq_weights="n")
    assert peak(lambda: jo.bootstrap(fit, 20, seed=1, strata="s")) < 100e6


def test_many_levels():
    data = datasets.synthetic(6000).eval("y = x + z + w")
    fit = jo.ordinal("y ~ x", data)
    assert peak(lambda: fit.predict(kind="level")) < 6000**2 * 8

    def refused():
        with pytest.raises(jo.DataError, match="at most 100"):
            jo.effects(fit)

    assert peak(refused) < 1e6


def cells(fit):
    return sum(chunk.data.x.size for chunk in fit.estimate.problem.likelihood.chunks)


def test_one_huge_choice_set_pads_no_other():
    rng = np.random.default_rng(0)
    sizes = np.r_[[2] * 1000, 300, [2] * 1000]
    data = pd.DataFrame({"case": np.arange(2001).repeat(sizes), "x": rng.normal(size=4300)})
    data["option"] = data.groupby("case").cumcount()
    utility = data.x + rng.gumbel(size=4300)
    data["chosen"] = utility == utility.groupby(data.case).transform("max")
    options = {"case": "case", "alternative": "option", "constants": False, "robust": True}
    fit = jo.choice("chosen ~ x", data, **options)
    assert cells(fit) < 4 * cells(fit.update(subset="case != 1000"))
    odds = np.exp(data.x * fit.params.x)
    p = odds / odds.groupby(data.case).transform("sum")
    assert_allclose(fit.predict(), p)
    scores = ((data.chosen - p) * data.x).groupby(data.case).sum()
    information = (p * data.x**2).sum() - ((p * data.x).groupby(data.case).sum() ** 2).sum()
    assert_allclose(fit.vcov.x.x, (scores**2).sum() * 2001 / 2000 / information**2, 1e-5)


@pytest.mark.slow
def test_one_huge_group_pads_no_other(monkeypatch):
    data = datasets.synthetic(4200)
    data["pair"] = np.r_[np.arange(1000) // 2, [500] * 2200, 501 + np.arange(1000) // 2]
    data["y"] = data.y.mask(data.index % 6 == 1, data.y.shift())
    fit = jo.ordinal("y ~ x", data, random_intercept="pair", inference="asymptotic")
    monkeypatch.setattr(clustered, "size_classes", lambda sizes, **_: [np.arange(len(sizes))])
    together = fit.update()
    assert_same_fit(fit, together, 1e-6)
    assert_allclose(*(jo.group_effects(one).estimate for one in (fit, together)), atol=1e-6)
    assert len(groups.size_classes(data.pair.value_counts().to_numpy(), 128, 16)) == 2


@pytest.mark.parametrize(
    ("own", "files"),
    [
        ("0::/job/step", {"job/memory.max": "2000000000", "job/step/memory.max": "max"}),
        ("4:memory:/docker/1\n3:cpu:/", {"memory/memory.limit_in_bytes": "2000000000"}),
    ],
)
def test_a_containers_limit(tmp_path, monkeypatch, own, files):
    for name, text in {"own": own, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(memory, "CONTROL_GROUPS", tmp_path)
    monkeypatch.setattr(memory, "OWN_GROUPS", tmp_path / "own")
    data = datasets.synthetic(200_000).assign(id=np.arange(200_000) % 1000)
    with pytest.raises(jo.DataError, match=r"this process has 2\.0 GB"):
        jo.ordinal("y ~ x:C(id)", data)
