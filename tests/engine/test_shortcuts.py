"""Each quicker way to a result gives what the plain way does."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special

import jaxord as jo
from jaxord.engine.execution import devices, uniforms
from jaxord.engine.likelihoods import score_sums
from jaxord.estimation import matrices
from jaxord.estimation.refits import replicates
from jaxord.models import elementary
from tests import datasets
from tests.checks import assert_same_fit

DESIGN = jo.SurveyDesign(weights="w", strata="s", psu="g")
LONG = datasets.synthetic(3000).assign(a=np.arange(3000) % 37, b=np.arange(3000) // 11 % 33)


@given(st.lists(st.floats(2.3e-308, 1e308), min_size=8, max_size=8))
def test_the_logarithm_and_mills_ratio_have_all_their_digits(values):
    x = np.r_[values, np.remainder(values, 40), 1 + 1e-9]
    with jax.enable_x64(True):
        logs, ratios = elementary.log(x), elementary.mills_ratio(jax.numpy.minimum(x, 1e30))
    with np.errstate(divide="ignore"):
        assert_allclose(logs, np.log(x), rtol=1e-15)
    expected = np.sqrt(np.pi / 2) * special.erfcx(np.minimum(x, 1e30) / np.sqrt(2))
    assert_allclose(ratios, expected, rtol=3e-15)


@given(st.integers(0, 2**70), st.integers(1, 40), st.integers(0, 10_000))
def test_the_stream_is_numpys(seed, each, first):
    jumps = uniforms.stream_jumps(seed, each, 40, 3)
    drawn = uniforms.uniforms(uniforms.state_at(seed, first * each), *jumps)[:, :each]
    assert (drawn == np.random.default_rng(seed).random((first + 3, each))[first:]).all()


@pytest.mark.parametrize(
    ("model", "options", "functions"),
    [
        (jo.ordinal, {"robust": True}, [jo.brant, lambda fit: jo.effects(fit, "x")]),
        (jo.ordinal, {"nonparallel": ["x"], "scale": "~ C(b)", "base": {"a": 5}}, []),
        (jo.multinomial, {"design": DESIGN, "inference": "asymptotic"}, []),
    ],
)
@pytest.mark.slow(but=["multinomial"])
def test_indexed_factors_equal_their_indicators(monkeypatch, model, options, functions):
    def results():
        fit = model("y ~ x + C(a) + f + C(b)", LONG, **options)
        return fit, [function(fit).select_dtypes(float) for function in functions]

    indexed, tables = results()
    monkeypatch.setattr(matrices, "FEWEST_INDEXED", 100)
    dense, expected = results()
    assert len(indexed.estimate.problem.matrices.whole.plan.arrangement.factors) == 2
    assert dense.estimate.problem.matrices.whole.plan.arrangement is None
    assert_same_fit(indexed, dense, 1e-9)
    assert_allclose(indexed.predict(), dense.predict(), atol=1e-10)
    for table, other in zip(tables, expected, strict=True):
        assert_allclose(table, other, rtol=1e-6)


@pytest.mark.parametrize("options", [{}, {"freq_weights": "n", "cluster": "g"}])
def test_merged_patterns_equal_the_rows(monkeypatch, options):
    data = LONG.assign(code=LONG.g % 3 - 1.0, zero=0)
    plain = jo.ordinal("y ~ f * code", data, **options)
    monkeypatch.setattr(matrices, "THIN_BEYOND", 100)
    merged = jo.ordinal("y ~ f * code", data, **options)
    assert merged.estimate.problem.merged.matrix.rows == 3 * 3 * 4
    assert_same_fit(merged, plain, 1e-9)
    assert_allclose(jo.term_tests(merged).statistic, jo.term_tests(plain).statistic, rtol=1e-6)


@pytest.mark.parametrize("options", [{"sampling_weights": "w"}, {"design": DESIGN}])
def test_sums_of_scores_equal_those_of_each_rows(monkeypatch, options):
    def results():
        fit = jo.ordinal("y ~ x + z + f", LONG, **options)
        return fit.vcov, jo.cutpoint_fits(fit).std_error, jo.brant(fit).statistic

    summed = results()
    monkeypatch.setattr(score_sums, "_MOST_GROUPS", 0)
    for one, other in zip(summed, results(), strict=True):
        assert_allclose(one, other, rtol=1e-9)


@pytest.mark.filterwarnings("ignore:In .* bootstrap replicates")
@pytest.mark.parametrize(
    ("options", "how"), [({}, {}), ({"design": DESIGN}, {}), ({}, {"parametric": True})]
)
def test_resident_replicates_equal_those_of_the_host(monkeypatch, options, how):
    data = datasets.synthetic()
    data.loc[data.index[data.y == 4][2:], "y"] = 3  # some replicates lose the last level
    fit = jo.ordinal("y ~ x + z + f", data, **options)
    expected = jo.bootstrap(fit, 70, seed=3, **how).replicates
    monkeypatch.setattr(replicates, "RESIDENT_BEYOND", 0)
    assert np.isinf(expected).any(axis=None)
    assert_allclose(jo.bootstrap(fit, 70, seed=3, **how).replicates, expected, atol=1e-6)


def test_a_card_is_sent_the_columns_in_their_own_types(monkeypatch):
    data = LONG.astype({"x": "float32", "g": "int8"})
    expected, sent = jo.ordinal("y ~ x + g + f + C(a)", data), []
    monkeypatch.setattr(devices.Placement, "on_cpu", False)
    monkeypatch.setattr(
        jax, "device_put", lambda a, *rest, put=jax.device_put, **k: sent.append(a) or put(a, *rest)
    )
    assert_same_fit(expected.update(), expected, 1e-10)
    # x, g, the codes of f and a, and the outcome.
    assert [one.itemsize for one in jax.tree.leaves(sent)] == [4, 1, 4, 4, 4]


def test_a_plugin_that_did_not_load_is_named(monkeypatch):
    def no_backend(platform):
        raise RuntimeError("Unknown backend")

    monkeypatch.setattr(devices, "_local_devices", no_backend)
    monkeypatch.setattr(devices, "_cuda_plugins", lambda: "jax-cuda13-pjrt 0.1")
    with pytest.raises(jo.DataError, match=r"CUDA plugin \(jax-cuda13-pjrt 0.1\).*failed to load"):
        devices.choose("gpu")
