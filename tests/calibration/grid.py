"""Run cells many times, and compare their rates with the limits."""

import warnings
import zlib

import numpy as np
import pandas as pd
from scipy import stats

import jaxord as jo
from tests.calibration import outputs
from tests.calibration.cells import CELLS, Cell
from tests.calibration.choices import CHOICE_CELLS

GRID = [*CELLS, *CHOICE_CELLS]
LIMITS = {"size": 0.075, "miss": 0.08}
CHANCE = 0.001
"""A rate is beyond Monte Carlo error if one at the limit would reach it less often than this."""


def rates(cell, runs, faulty_runs, seed=0):
    """For each output: how often it was `answered`, and the `rate` of rejections or misses then."""
    rng, records = np.random.default_rng([seed, zlib.crc32(str(cell).encode())]), []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", jo.FitWarning)
        for fault in [False] * runs + [True] * faulty_runs:
            records += (
                outputs.records(cell, rng, fault)
                if isinstance(cell, Cell)
                else cell.records(rng, fault)
            )
    frame = pd.DataFrame(records, columns=["function", "row", "kind", "outcome"])
    outcomes = frame.astype({"outcome": float}).groupby(["function", "row", "kind"]).outcome
    table = outcomes.agg(answered="count", rate="mean").reset_index()
    hits = (table.rate * table.answered).round()
    chance = stats.binom.sf(hits - 1, table.answered, table.kind.map(LIMITS))
    return table.assign(cell=str(cell), fails=chance < CHANCE)
