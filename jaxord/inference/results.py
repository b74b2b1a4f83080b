"""The frames that tests and estimates are returned in."""

from collections.abc import Mapping, Sequence
from typing import Any
lazy from html import escape

import numpy as np
import pandas as pd

from jaxord.console import for_console
from jaxord.estimation.uncertainty.joint_tests import Test


class FrameWithNotes(pd.DataFrame):
    """A data frame that shows the sentences in `attrs["notes"]` beneath it."""

    def __repr__(self) -> str:
        with pd.option_context("display.max_columns", 30):  # a terminal would hide the p-values
            return for_console("\n".join([super().__repr__(), *self.attrs.get("notes", ())]))

    def _repr_html_(self) -> str | None:
        table = super()._repr_html_()
        return table and table + "".join(
            f"<p>{escape(note)}</p>" for note in self.attrs.get("notes", ())
        )


def annotated(frame: pd.DataFrame, notes: Sequence[str]) -> pd.DataFrame:
    result = FrameWithNotes(frame)
    result.attrs["notes"] = list(notes)
    return result


SCORE, SAMPLED_SCORE = "small-sample score", "small-sample Rao-Scott score"
PEARSON, LARGEST_ROOT, WILLIAMS = "small-sample Pearson", "largest root", "Williams-corrected"
_SPARSE = "the data are too sparse for this statistic's usual p-value, so p is that of a corrected"
EXPLAINED = {
    SCORE: f"{SCORE}: {_SPARSE} score test of the same hypothesis.",
    SAMPLED_SCORE: f"{SAMPLED_SCORE}: {_SPARSE} score test of the same hypothesis, by the design.",
    PEARSON: f"{PEARSON}: {_SPARSE} Pearson's χ² on the same cells.",
    LARGEST_ROOT: f"{LARGEST_ROOT}: p allows for the scores having been fitted to what is tested.",
}


def p_phrase(p_value: float) -> str:
    if np.isnan(p_value):
        return "no test"
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"


def test_table(
    tests: Mapping[Any, Test], notes: Sequence[str] = (), **columns: Any
) -> pd.DataFrame:
    """A row per test. `df_denom` and `method` appear if any test has them."""
    frame = pd.DataFrame(list(tests.values()), pd.Index(list(tests)), Test._fields)
    frame["df_denom"] = frame["df_denom"].astype(float)
    plain = (frame["method"] == "") & frame["p_value"].notna()
    if frame["method"].any():
        frame.loc[plain, "method"] = "χ²"
    notes = [*notes, *(text for name, text in EXPLAINED.items() if name in set(frame["method"]))]
    unused = (["df_denom"] if frame["df_denom"].isna().all() else []) + (
        ["method"] if not frame["method"].any() else []
    )
    return annotated(frame.drop(columns=unused).assign(**columns), notes)
