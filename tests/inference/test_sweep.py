"""A quick part of the sweep: few models and one number of levels, so that little is compiled."""

import pytest

from tests import sweep


@pytest.mark.parametrize("model", [0, 3, 5])
@pytest.mark.slow(but=["0"])
def test_every_call_ends_in_an_answer_or_a_refusal(model):
    seeds = range(16 * model, 16 * model + 8)
    results = [sweep.faults(seed, [sweep.MODELS[model]], [4], 80) for seed in seeds]
    assert not [fault for wrong, _ in results for fault in wrong]
    assert sum(counts["answered"] for _, counts in results) > 100


@pytest.mark.parametrize("seed", [1489, 1513, 1560, 1647])
@pytest.mark.slow(but=["1489"])
def test_ratios_to_a_probability_of_almost_zero(seed, monkeypatch):
    functions = sweep.functions
    monkeypatch.setattr(sweep, "functions", lambda *given: {"ratio": functions(*given)["ratio"]})
    assert sweep.faults(seed, slow_every=1000) == ([], {"answered": 2})
