"""Each test rejects a true null about as often as it should, and a false one often."""

import numpy as np
import pytest

from tests.sizes import SETTINGS, rejection_rates

RUNS = 300
MARGIN = 3 * np.sqrt(0.05 * 0.95 / RUNS)
# These textbook tests are known not to hold their size; docs/validation.md gives their rates.
INEXACT = ["hausman_mcfadden", "small_hsiao"]


@pytest.mark.parametrize("setting", SETTINGS)
def test_size(setting):
    rates = rejection_rates(setting, 0, RUNS).drop(INEXACT, errors="ignore")
    assert (np.abs(rates - 0.05) < MARGIN).all(), rates


@pytest.mark.parametrize("setting", SETTINGS)
def test_power(setting):
    rates = rejection_rates(setting, 1, 40)
    assert (rates > 0.25).all(), rates
